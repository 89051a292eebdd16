"""`transfer` against refits, and the four things that can become of a probe."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, codes, planted, probe, spectrum
from sklearn.metrics import r2_score

import everyprobe as ep
from everyprobe.run.state import State

pytestmark = pytest.mark.usefixtures("one_thread")

N = 900
RNG = np.random.default_rng(2)
X, Z = planted(rows=N)
SITE = RNG.choice([*"abc"], N)
X = X + (SITE == "b")[:, None]
WEIGHTS = RNG.integers(0, 4, N) / 2
COLOURS = np.array(["blue", "green", "red"])[(Z / Z.std(axis=0)).argmax(axis=1)]
CHANGES = {
    "transfers": lambda z: z,
    "shifted": lambda z: 3 * z + 20,
    "inverted": lambda z: -z,
    "lost": lambda z: z[::-1],
}


def rows_of(trained, scored):
    return (scored != SITE) if trained == "(rest)" else (trained == SITE)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_every_pair_is_what_a_refit_gives(weights):
    result = ep.transfer(X, Z, by=SITE, ridge=3.0, sample_weight=weights)
    assert len(result.audits) == 12
    every = np.ones(N) if weights is None else weights
    for trained, scored in result.fates:
        train, test, audit = (
            rows_of(trained, scored),
            scored == SITE,
            result.audits[trained, scored],
        )
        own = {f"{step}__sample_weight": every[train] for step in ("standardscaler", "ridge")}
        predicted = probe(3.0).fit(X[train], Z[train], **own).predict(X[test])
        expected = r2_score(Z[test], predicted, sample_weight=every[test], multioutput="raw_values")
        assert_allclose([*audit.r2.values()], expected, 1e-8)
        assert_allclose(audit.predict(X[test]), predicted, 1e-8)
        if weights is None:
            assert_allclose(audit.spectrum, spectrum(Z[test], predicted, "whitened"), 1e-8)


@pytest.mark.parametrize("factors", [Z, COLOURS])
@pytest.mark.parametrize("grouped", [False, True])
def test_at_the_defaults_a_pair_is_an_audit_with_a_test_set(factors, grouped):
    groups = np.char.add(SITE, (np.arange(N) % 30).astype(str))
    result, a, b = (
        ep.transfer(X, factors, by=SITE, groups=groups if grouped else None),
        SITE == "a",
        SITE == "b",
    )
    options = {"groups": groups[a]} if grouped else {}
    alone = ep.audit(X[a], factors[a], **options)
    assert_same_audit(result.audits["a", "a"], alone)
    tested = ep.audit(X[a], factors[a], test=(X[b], factors[b]), **options)
    assert_allclose(result.audits["a", "b"].spectrum, tested.spectrum, 1e-6)
    assert [result.audits["a", scored].accuracy for scored in "ab"] == [
        alone.accuracy,
        tested.accuracy,
    ]


def test_a_subject_in_two_domains_is_never_scored_by_a_probe_that_has_seen_it():
    subject = RNG.integers(30, size=N)
    x = RNG.normal(size=(30, 40))[subject] + 0.1 * RNG.normal(size=(N, 40))
    z = RNG.normal(size=30)[subject]
    result = ep.transfer(x, z, by=SITE, groups=subject, ridge=3.0)
    folds, predicted = ep.assign_folds(N, groups=subject), np.empty(N)
    for fold in range(5):
        train = (SITE == "a") & (folds != fold)
        predicted[folds == fold] = probe(3.0).fit(x[train], z[train]).predict(x[folds == fold])
    assert result.audits["a", "b"].mean_r2 == pytest.approx(
        r2_score(z[SITE == "b"], predicted[SITE == "b"])
    )
    assert max(audit.mean_r2 for audit in result.audits.values()) < 0.4


def test_copies_in_two_domains_do_not_pass_for_transfer():
    x, z = RNG.normal(size=(150, 120)), RNG.normal(size=150)
    result = ep.transfer(np.r_[x, x], np.r_[z, z], by=np.repeat(["a", "b"], 150), ridge=1.0)
    assert result.audits["a", "b"].mean_r2 < 0
    assert "duplicate_rows" in codes(result)


def test_a_domain_may_be_one_group():
    result = ep.transfer(X, Z, by=SITE, groups=SITE)
    assert result.audits["a", "b"].r2 == ep.transfer(X, Z, by=SITE).audits["a", "b"].r2


@pytest.mark.parametrize("fate", CHANGES)
@pytest.mark.parametrize(
    "more", [{}, {"probe": "knn"}, {"missing": "available"}, {"controls": "c"}]
)
def test_a_test_set_gets_the_same_words(fate, more):
    x, z = planted(rows=1_200, d=3, n=2)
    z = np.r_[z[:600], CHANGES[fate](z[600:])]
    frame = pd.DataFrame(z, columns=["p", "q"])
    if "controls" in more:
        frame["c"] = RNG.normal(size=1_200)
    if "missing" in more:
        frame.loc[::9, "p"] = np.nan
    result = ep.audit(x[:600], frame[:600], test=(x[600:], frame[600:]), **more)
    assert result.transfer == fate
    assert {"shifted": "only shifted or rescaled"}.get(fate, fate) in result.verdict
    assert ("no_skill" in codes(result)) == (fate == "lost")
    if "probe" not in more and "missing" not in more:
        both = ep.transfer(x, frame, by=np.arange(1_200) // 600, **more)
        assert both.fates == {(0, 1): fate, (1, 0): None if fate == "lost" else fate}


def test_labels_that_vary_less_do_not_make_a_probe_lost():
    x = RNG.normal(size=(6_000, 3))
    label, narrow = x[:, 0] + 0.3 * RNG.normal(size=6_000), np.abs(x[3_000:, 0]) < 0.4
    result = ep.audit(x[:3_000], label[:3_000], test=(x[3_000:][narrow], label[3_000:][narrow]))
    assert (result.transfer, result.mean_r2 < 0.5) == ("transfers", True)
    assert "these labels vary less" in result.verdict


def test_labels_in_a_smaller_unit_are_rescaled_and_not_narrow():
    x = RNG.normal(size=(4_000, 1))
    label = x[:, 0] + RNG.normal(size=4_000)
    assert (
        ep.audit(x[:2_000], 3 * label[:2_000], test=(x[2_000:], label[2_000:])).transfer
        == "shifted"
    )


def test_few_test_rows_with_unrelated_labels_neither_transfer_nor_are_inverted():
    fates = {
        ep.audit(X[:200], Z[:200, 0], test=(X[at : at + 30], Z[at - 30 : at, 0])).transfer
        for at in range(240, 870, 30)
    }
    assert fates <= {"lost", "unclear"}


def test_an_inversion_is_seen_though_the_training_rows_are_too_few_to_show_skill():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_020, 1))
    label = x[:, 0] + 1.5 * rng.normal(size=1_020)
    assert "no_skill" in codes(ep.audit(x[:20], label[:20], ridge=1.0))
    assert (
        ep.audit(x[:20], label[:20], test=(x[20:], -label[20:]), ridge=1.0).transfer == "inverted"
    )


def test_a_trend_that_turns_over_between_the_domains_is_said_of_the_rest():
    level, x = np.unique(SITE, return_inverse=True)[1], RNG.normal(size=N)
    result = ep.transfer(x + 9 * level, x - 9 * level + 0.3 * RNG.normal(size=N), by=SITE)
    assert {result.fates["a", "b"], result.fates["(rest)", "a"]} == {"shifted", "inverted"}
    assert "It is inverted in a, b, c." in result.verdict


def test_subjects_that_recur_in_another_domain_are_warned_of():
    subject = np.arange(1_200) // 40
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 40))[subject] + rng.normal(size=(1_200, 40))
    result = ep.transfer(x, rng.normal(size=30)[subject], by=np.arange(1_200) % 40 < 20)
    assert "These figures may be too good" in result.verdict
    assert "seen the same subjects" in str(result)


def test_the_figures_behind_the_words_are_those_of_the_predictions():
    a, b = SITE == "a", SITE == "b"
    label = 5 - 2 * Z[b, 0]
    result = ep.audit(X[a], Z[a, 0], test=(X[b], label))
    predicted = result.predict(X[b])[:, 0]
    figures = result.to_dict()["transfer_by_factor"]["0"]
    assert figures["correlation"] == pytest.approx(np.corrcoef(label, predicted)[0, 1])
    assert figures["slope"] == pytest.approx(np.polyfit(predicted, label, 1)[0])
    assert figures["offset"] == pytest.approx((predicted - label).mean() / label.std())


def test_the_task_that_transfers_worst_is_the_one_that_was_changed():
    x = RNG.normal(size=(4_000, 5))
    z, second = x[:, :3] + 0.3 * RNG.normal(size=(4_000, 3)), np.arange(4_000) % 2 == 1
    z[second, :2] = z[second, 1::-1]  # their sum is as it was, and their difference is inverted
    result = ep.transfer(x, z, by=second)
    task = np.array([*result.audits[False, True].worst_transfer_task.values()])
    assert abs(task @ [1, -1, 0]) / np.linalg.norm(task) > 0.99 * 2**0.5
    assert "Transfers worst" in result.verdict


def test_the_rows_are_multiplied_once(streaming, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", X)
    expected, counts, update = ep.transfer(X, Z, by=SITE), [], State.update

    def counting(state, batch, in_place=False):
        counts.append(len(batch))
        update(state, batch, in_place)

    monkeypatch.setattr(State, "update", counting)
    streamed = ep.transfer(tmp_path / "x.npy", Z, by=SITE)
    assert sum(counts) == N
    for pair, audit in expected.audits.items():
        assert_same_audit(streamed.audits[pair], audit)


@pytest.mark.parametrize("form", ["mapping", "array", "folder"])
def test_the_layer_that_transfers_best_is_not_the_best_at_home(form, tmp_path):
    sign, label = np.where(SITE == "a", 1, -1), RNG.normal(size=N)
    noise = RNG.normal(size=(2, N, 3))
    layers = np.array([label[:, None] + noise[0], (sign * label)[:, None] + 0.1 * noise[1]])
    given = {"mapping": dict(enumerate(layers)), "array": layers, "folder": tmp_path}[form]
    for at, layer in enumerate(layers):
        np.save(tmp_path / f"{at}.npy", layer)
    result = ep.transfer(given, label, by=SITE)
    assert (result.best_layer, result.layers["1"].fates["a", "b"]) == ("0", "inverted")
    assert "Within the domains, layer 1 scores highest" in result.verdict
    assert result.audits["a", "b"].r2 == ep.transfer(layers[0], label, by=SITE).audits["a", "b"].r2


def test_shards_are_no_layers(tmp_path):
    for at, shard in enumerate(np.split(X, 3)):
        np.save(tmp_path / f"{at}.npy", shard)
    assert ep.transfer(tmp_path, Z, by=SITE).layers == {}


def test_small_and_missing_domains():
    site = SITE.astype(object)
    site[:3], site[3:90] = "tiny", None
    result = ep.transfer(X, Z, by=site)
    assert (result.domains, result.unscored) == ([*"abc", "(missing)"], {"tiny": 3})
    assert "tiny (3 rows)" in result.verdict


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": np.arange(N) % 33}, "33 domains and the limit is 32"),
        ({"by": np.zeros(N)}, "needs two domains .* found 0;"),
        ({"by": {"p": SITE, "q": SITE}}, "gives 2 columns"),
        ({"by": None}, "There are no domains"),
        ({"by": SITE, "cv": None}, "needs folds"),
        ({"by": SITE, "missing": "available"}, "needs complete rows"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(ep.InputError, match=message):
        ep.transfer(X, Z, **options)


@pytest.mark.parametrize("width", [390, 1100])
def test_the_command_and_a_matrix_that_follows_the_sliders(cli, open_page, tmp_path, width):
    site = np.where(SITE == "a", "</script><b>", SITE)
    np.save("x.npy", X)
    pd.DataFrame(Z).add_prefix("z").assign(site=site).to_parquet("z.parquet")
    done = cli(
        "transfer", "x.npy", "z.parquet", "--by", "site", "--report", "page.html", "--json", "-"
    )
    result = ep.transfer(X, Z, by=site)
    assert [one["mean_r2"] for one in json.loads(done.out)["audits"]] == pytest.approx(
        [audit.mean_r2 for audit in result.audits.values()]
    )
    page = open_page(tmp_path / "page.html", width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_text("Clear").click()
    page.get_by_label("Weight of z1").fill("1")
    shown = [*map(float, page.locator("output").all_inner_texts())]
    assert shown == pytest.approx([audit.r2["1"] for audit in result.audits.values()], abs=1e-3)
