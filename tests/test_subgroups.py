"""`by=`: each subgroup against refits, and a weak one named only where it holds up."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_document, planted, refit, slow, spectrum
from sklearn.metrics import accuracy_score, r2_score
from subgroups import trial

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

N = 600
RNG = np.random.default_rng(1)
X, Z = planted(rows=N)
SITE = RNG.choice(["north", "south", "west"], N)
WEIGHTS, GROUPS = RNG.integers(0, 4, N) / 2, RNG.integers(40, size=N)
COLOURS = np.array(["blue", "green", "red"])[(Z / Z.std(axis=0)).argmax(axis=1)]


def plain_rows(n_rows=4_000):
    """Three factors that each have R² 0.8, and four sites."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 6))
    return x, x[:, :3] + 0.5 * rng.normal(size=(n_rows, 3)), rng.choice([*"abcd"], n_rows)


@pytest.mark.parametrize("options", [{}, {"groups": GROUPS}, {"cv": None}, {"split": "blocked"}])
def test_a_subgroup_is_what_refits_give(options):
    result = ep.audit(X, Z, by=SITE, ridge=3.0, **options)
    folds = None if "cv" in options else ep.assign_folds(N, **options)
    predicted = refit(X, Z, folds, 3.0)
    assert [*result.slices] == ["north", "south", "west"]
    for site, part in result.slices.items():
        z, guess = Z[site == SITE], predicted[site == SITE]
        assert part.n_rows == len(z)
        assert_allclose([*part.r2.values()], r2_score(z, guess, multioutput="raw_values"), 1e-9)
        assert_allclose(part.spectrum, spectrum(z, guess, "whitened"), 1e-9)
        assert part.worst_r2_ci[0] < part.worst_r2_ci[1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"probe": "knn"},
        {"probe": "rbf", "n_landmarks": 30},
        {"missing": "available"},
    ],
)
def test_every_probe_scores_weighted_subgroups_on_its_own_predictions(options, tmp_path):
    z = np.where(np.arange(N)[:, None] % 7 == [0, 1, 2], np.nan, Z) if "missing" in options else Z
    result = ep.audit(X, z, by=SITE, sample_weight=WEIGHTS, **options)
    assert result.r2 == ep.audit(X, z, sample_weight=WEIGHTS, **options).r2
    predicted = result.predictions().values
    for site, part in result.slices.items():
        for at, r2 in enumerate(part.r2.values()):
            own = (site == SITE) & ~np.isnan(z[:, at])
            assert r2 == pytest.approx(
                r2_score(z[own, at], predicted[own, at], sample_weight=WEIGHTS[own])
            )
    part.report(tmp_path / "part.html")
    part.save(tmp_path / "part")
    assert ep.load(tmp_path / "part").to_dict() == part.to_dict()


def test_beside_controls_a_subgroup_is_a_share_of_what_they_leave():
    controls = X[:, :2] + RNG.normal(size=(N, 2))
    result = ep.audit(X, Z, by=SITE, controls=controls, ridge=0)
    folds, own = ep.assign_folds(N), SITE == "west"
    errors = [(Z - refit(given, Z, folds, 0))[own] for given in (np.c_[X, controls], controls)]
    expected = 1 - np.sum(errors[0] ** 2, axis=0) / np.sum(errors[1] ** 2, axis=0)
    assert_allclose([*result.slices["west"].r2.values()], expected, 1e-8)


def test_the_accuracy_of_a_subgroup_is_that_of_the_whole_audits_classifier():
    result = ep.audit(X, COLOURS, by=SITE, sample_weight=WEIGHTS, probe="rbf", n_landmarks=30)
    guesses = np.unique(COLOURS)[result.predictions().values.argmax(axis=1)]
    for site, part in result.slices.items():
        own = site == SITE
        expected = accuracy_score(COLOURS[own], guesses[own], sample_weight=WEIGHTS[own])
        assert part.accuracy == pytest.approx(expected)
    usual = ep.audit(X, COLOURS, by=SITE)
    confusions = [part.classify().confusion for part in usual.slices.values()]
    assert (sum(confusions) == ep.audit(X, COLOURS).classify().confusion).all()


def test_with_a_test_set_the_subgroups_are_of_its_rows():
    frame = pd.DataFrame({"y": Z[:, 0], "site": SITE})
    named = ep.audit(X[:400], frame[:400], test=(X[400:], frame[400:]), by="site")
    given = ep.audit(X[:400], Z[:400, 0], test=(X[400:], Z[400:, 0], {"by": SITE[400:]}))
    own = SITE[400:] == "west"
    expected = r2_score(Z[400:, 0][own], named.predict(X[400:])[own])
    assert [named.slices["west"].mean_r2, given.slices["west"].mean_r2] == pytest.approx(
        [expected] * 2
    )


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (np.arange(N) % 20, [*range(20)]),
        (np.arange(N) % 2 == 0, [False, True]),
        (np.float32([0.1, 0.5, np.nan])[np.arange(N) % 3], [0.1, 0.5, "(missing)"]),
        (["Male", "male ", "Male", None, "f", "f"] * 100, ["f", "Male", "(missing)"]),
        (20 + np.arange(N) % 40, ["20 to 29", "30 to 39", "40 to 49", "50 to 59"]),
        (np.where(np.arange(N) < 500, 0, np.arange(N) + 0.5), ["0", "500 to 600"]),
        (pd.Categorical(20 + np.arange(N) % 15), [*range(20, 35)]),
        (pd.Series(101 + np.arange(N) % 14, name="subject"), [*range(101, 115)]),
        (np.delete(np.arange(1, 16), 2)[np.arange(N) % 14], [1, 2, *range(4, 16)]),
        (pd.Series(np.arange(N) % 40, name="Age"), ["0 to 9", "10 to 19", "20 to 29", "30 to 39"]),
        (pd.cut(np.arange(N), [-1, 99, N]), ["(-1, 99]", "(99, 600]"]),
        (
            np.arange(N).astype("m8[s]") // 5 % np.timedelta64(20, "s"),
            [f"{at} s to {at + 4} s" for at in range(0, 20, 5)],
        ),
        (["1", "2", "3", "roof"] * 150, ["1", "2", "3", "roof"]),
    ],
)
def test_labels_are_subgroups_and_quantities_are_cut_into_quartiles(values, labels):
    assert [*ep.audit(X, Z, by=values).slices] == labels


def test_dates_are_cut_into_quartiles(tmp_path):
    days = np.datetime64("2020-01-01") + np.arange(N)
    pd.DataFrame({"y": Z[:, 0], "day": days}).to_csv(tmp_path / "z.csv", index=False)
    for result in (ep.audit(X, Z, by=days), ep.audit(X, tmp_path / "z.csv", by="day")):
        assert next(iter(result.slices)) == "2020-01-01 to 2020-05-29"


def test_several_columns_are_taken_in_turn_and_follow_a_join(cli):
    frame = pd.DataFrame({"id": np.arange(N) + 1000, "y": Z[:, 0], "old": X[:, 0] > 0})
    features = pd.DataFrame(X).add_prefix("x").assign(id=frame["id"], Site=SITE)
    features.sample(frac=1, random_state=0).to_parquet("x.parquet", index=False)
    frame.to_csv("z.csv", index=False, float_format="%.17g")
    done = cli("audit", "x.parquet", "z.csv", "--id", "id", "--by", "site, old", "--json", "-")
    slices = json.loads(done.out)["slices"]
    expected = ep.audit(X, Z[:, 0], by={"Site": SITE, "old": frame["old"]}).slices
    assert (
        [*slices]
        == [*expected]
        == [*(f"Site={site}" for site in np.unique(SITE)), "old=False", "old=True"]
    )
    assert [one["mean_r2"] for one in slices.values()] == pytest.approx(
        [one.mean_r2 for one in expected.values()]
    )


def test_streams_give_the_same_subgroups(streaming, tmp_path, monkeypatch):
    monkeypatch.setattr("everyprobe.probes.interface._GATHERED_VALUES", 300)
    np.save(tmp_path / "x.npy", X)
    streamed, held = (ep.audit(x, Z, by=SITE).to_dict() for x in (tmp_path / "x.npy", X))
    assert_same_document(streamed, held, 1e-9)


@pytest.mark.parametrize(
    ("change", "cause", "words"),
    [
        (lambda x, z, noise: z + noise, None, "factor 1 has R² 0.4"),
        (lambda x, z, noise: z + 1, "offset", "constant offset"),
    ],
)
def test_the_weakest_subgroup_is_named_with_its_task_and_its_cause(change, cause, words):
    x, z, site = plain_rows()
    own = site == "c"
    z[own, 1] = change(x[own], z[own, 1], RNG.normal(size=own.sum()))
    result = ep.audit(x, z, by=site)
    assert (result.weakest_slice, result.weak_slices) == ("c", {"c": cause})
    assert words in result.verdict
    assert "clearly weaker for subgroup c" in result.verdict.split("\n")[0]


def test_an_offset_shows_in_few_rows_with_heavy_tails():
    rng = np.random.default_rng(0)
    x, site = rng.standard_t(3, size=(450, 2)), np.arange(450) % 5
    result = ep.audit(x, x[:, 0] + rng.standard_t(3, 450) + 2 * (site == 2), by=site)
    assert result.weak_slices == {2: "offset"}


def test_labels_that_vary_little_are_told_from_larger_errors():
    x, z, _ = plain_rows()
    result = ep.audit(x, z[:, 0], by=np.abs(x[:, 0]) < 0.4)
    assert result.weak_slices == {True: "narrow labels"}


def test_a_mix_that_fails_in_one_subgroup_is_found():
    x, z, site = plain_rows()
    z = 5 * x[:, :1] + 0.2 * z[:, 1:]  # two factors that are nearly the same
    z[site == "b"] = z[site == "b"][:, ::-1]
    result = ep.audit(x, z, by=site)
    assert result.weakest_slice == "b"
    assert "where the task 0.71 × factor" in result.verdict


def test_skill_that_lies_only_between_the_subgroups_is_said_to():
    x, z, site = plain_rows()
    level = 3.0 * np.unique(site, return_inverse=True)[1]
    result = ep.audit(np.c_[x[:, 3:], level], z[:, 0] + level, by=site)
    assert (result.mean_r2 > 0.85, result.weakest_slice) == (True, None)
    assert "Within the subgroups, the mean R² is only 0.00" in result.verdict


def test_sorted_subgroups_have_intervals_though_each_lies_in_one_block():
    x, z, _ = plain_rows()
    z[-200:] += RNG.normal(size=(200, 3))
    result = ep.audit(x, z, by=np.arange(4_000) // 200, split="blocked")
    assert result.weakest_slice == 19


def test_small_and_constant_subgroups_are_listed():
    site, z = SITE.astype(object), Z.copy()
    site[:4], z[SITE == "west"] = "tiny", 0.1
    result = ep.audit(X, z, by=site)
    assert result.unscored_slices == {"tiny": 4, "west": np.sum(site == "west")}
    assert "under 10 rows: subgroup tiny" in result.verdict


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": SITE[:-1]}, r"by has shape \(599,\) but there are 600 rows"),
        ({"by": "nowhere"}, "has no column 'nowhere'"),
        ({"by": SITE, "window": 4}, "by= describes single rows"),
    ],
)
def test_a_bad_by_is_refused(options, message):
    with pytest.raises(ep.InputError, match=message):
        ep.audit(X, Z, **options)


def test_too_many_subgroups_are_refused():
    x, z, _ = plain_rows()
    with pytest.raises(ep.InputError, match="1,001 subgroups and the limit is 1,000"):
        ep.audit(x, z, by=np.arange(4_000) % 1_001)


def test_a_comparison_says_where_the_ranking_reverses(open_page, tmp_path):
    x, z, site = plain_rows()
    site = np.where(site == "a", "<img src=x onerror=alert(1)>", site)
    noise = RNG.normal(size=x.shape)
    both = {"uneven": x + 1.5 * noise * (site < "a")[:, None], "even": x + noise}
    compared = ep.compare(both, z, by=site)
    assert (compared.best("mean"), compared.reversals) == ("uneven", {min(site): "even"})
    assert "where even beats uneven" in compared.verdict
    assert not ep.compare({"all": x, "noisy": x + noise}, z, by=site).reversals
    compared.report(tmp_path / "page.html")
    assert min(site) in open_page(tmp_path / "page.html").inner_text("#subgroups")


def test_the_sliders_score_each_subgroup(open_page, tmp_path):
    result = ep.audit(X, Z, by=SITE)
    result.report(tmp_path / "page.html")
    shown = open_page(tmp_path / "page.html", 390).locator("output").all_inner_texts()
    expected = [one.task_r2(result.worst_task) for one in (result, *result.slices.values())]
    assert [*map(float, shown)] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("design", "n_trials"), [("one factor", 10), slow("five factors", 100)])
def test_chance_names_no_subgroup_and_a_weak_one_is_found(design, n_trials):
    seeds = range(1_000, 1_000 + n_trials)
    assert np.mean([trial(seed, design, 20, 0) is not None for seed in seeds]) < 0.07
    assert np.mean([trial(seed, design, 10, 0.2) == 0 for seed in seeds]) >= 0.9
