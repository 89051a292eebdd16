"""Where two readings give clearly different answers, both are given and no gate passes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import lower_limit
from scipy.signal import lfilter
from sklearn.datasets import load_wine
from test_auto_split import WHO, X, Y

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
ORDER = RNG.permutation(len(X))
PLAIN = RNG.normal(size=(1500, 8))
LABEL = PLAIN[:, 0] + 0.4 * RNG.normal(size=1500)


def doubt(result, code):
    """The verdict opens with it."""
    (finding,) = [finding for finding in result.warnings if finding.ambiguous]
    assert (finding.code, result.settled) == (code, False)
    assert result.verdict.startswith(f"This is not settled. {finding.message}")
    return finding.message


def figure(r2):
    return f"{r2:,.2f} ".replace("-0.00", "0.00")


@pytest.mark.parametrize("label", ["quantity", "class"])
@pytest.mark.parametrize("named_by", ["column", "column of the features", "index"])
def test_hidden_subjects(label, named_by):
    y = pd.Series(Y if label == "quantity" else np.where(Y > 0, "ill", "well"), name="y")
    x, patient = pd.DataFrame(X).add_prefix("f"), pd.Index(WHO + 100, name="patient")
    given, options = (X[ORDER], y.to_frame().set_index(patient).iloc[ORDER]), {}
    if named_by == "column":
        given, options = (given[0], given[1].reset_index()), {"factor_columns": "y"}
    elif named_by == "column of the features":
        given = x.assign(patient=patient).iloc[ORDER], y.iloc[ORDER]
        options = {"feature_columns": "f*"}
    result, grouped = (ep.audit(*given, groups=g, **options) for g in (None, "patient"))
    message = doubt(result, "hidden_groups")
    assert all(words in message for words in ("--groups patient", figure(result.mean_r2)))
    assert grouped.mean_r2 < 0.1 < 0.5 < result.mean_r2
    assert grouped.settled
    assert ep.audit(*given, split="shuffled", **options).settled


def test_subjects_that_only_the_label_names(tmp_path):
    stream = ep.Accumulator().update(X[ORDER], Y[ORDER])
    stream.save(tmp_path / "state")
    for result in (
        ep.audit(X[ORDER], Y[ORDER]),
        stream.audit(),
        ep.load(tmp_path / "state").audit(),
    ):
        doubt(result, "hidden_groups")


def test_subjects_with_a_real_signal_or_their_own_class_are_no_doubt():
    real = pd.DataFrame({"patient": WHO, "y": X[:, 0] + 0.3 * RNG.normal(size=len(X))})
    assert ep.audit(X[ORDER], real.iloc[ORDER], factor_columns="y").settled
    nested = pd.DataFrame({"fine": WHO, "coarse": np.char.add("tag", (WHO % 25).astype(str))})
    assert ep.audit(X[ORDER], nested.iloc[ORDER], factor_columns="coarse").settled


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_drifting", [1, 32])
def test_random_walks_cannot_tell(seed, n_drifting):
    x, y = np.hsplit(np.random.default_rng(seed).normal(size=(2000, 33)), [32])
    x[:, :n_drifting] = x[:, :n_drifting].cumsum(axis=0)
    result = ep.audit(x, y.cumsum())
    assert not result.settled or result.mean_r2 < 0.05
    if n_drifting > 1:
        assert "cannot tell" in doubt(result, "drifting_rows")


@pytest.mark.parametrize("cause", ["drift", "two subjects each"])
def test_classes_that_each_come_in_one_block(cause):
    shown = np.repeat(list("abcdef"), 200)
    slow = RNG.normal(size=(1200, 16)).cumsum(axis=0) / 5
    if cause != "drift":
        slow = np.repeat(RNG.normal(size=(12, 16)), 100, axis=0)
    result = ep.audit(slow + 0.7 * RNG.normal(size=(1200, 16)), shown)
    assert "only when each came" in doubt(result, "drifting_rows")


def test_an_unused_column_that_cannot_be_read_stops_nothing(cli):
    Path("shards").mkdir()
    for at, note in enumerate([[b"\xff"] * 750, [pd.Timestamp(0)] * 750]):
        table = pd.DataFrame({"y": LABEL[750 * at : 750 * (at + 1)], "note": note})
        table.to_parquet(f"shards/{at}.parquet")
    assert ep.audit(PLAIN, "shards", factor_columns="y").mean_r2 == ep.audit(PLAIN, LABEL).mean_r2


def test_a_walk_whose_steps_are_predicted_is_settled():
    x = RNG.normal(size=(2000, 8)).cumsum(axis=0)
    result = ep.audit(x, x[:, 0] - x[:, 1] + 0.5 * RNG.normal(size=2000))
    assert result.settled
    assert result.mean_r2 > 0.95


def test_stretches_alone_never_rule_out_a_leak(cli):
    x = lfilter([1], [1, -0.9], RNG.normal(size=(2000, 8)), axis=0)
    age = np.sort(RNG.normal(size=2000))
    x[:, 0] += 1.8 * age
    shuffled = ep.audit(x, age, split="shuffled", leak=True)
    result = ep.audit(x, age, leak=True)
    assert not result.settled
    assert all(figure(one.best_r2) in result.verdict for one in (result, shuffled))
    np.save("x.npy", x), np.save("z.npy", age)
    for flags in (["--leak"], []):
        assert cli("audit", "x.npy", "z.npy", *flags, "--fail-above", 0.2).status == 1


def test_related_rows_without_a_leak_pass_their_gate(cli):
    series = lfilter([1], [1, -0.6], RNG.normal(size=(20_000, 5)), axis=0)
    np.save("x.npy", series[:, :4]), np.save("z.npy", series[:, 4])
    done = cli("audit", "x.npy", "z.npy", "--leak", "--fail-above", 0.02)
    assert (done.status, "in shuffled folds" in " ".join(done.err.split())) == (0, True)


@pytest.mark.parametrize("place", ["feature", "factor", "both", "test row", "control"])
@pytest.mark.parametrize("sampled", [4096, 256])
def test_far_rows(place, sampled, monkeypatch):
    lower_limit(monkeypatch, "sample.MOST_ROWS", sampled)
    x, y, k, far = PLAIN[:, :7].copy(), LABEL.copy(), PLAIN[:, 7] + 3 * PLAIN[:, 0], [17, 400]
    if place == "both":
        x[far, 3] = y[far] = 800
    else:
        {"factor": y, "control": k}.get(place, x[:, 0])[far] = 1e6, -3e5

    def audit(rows, **options):
        if place == "test row":
            test, train = rows[rows < 500], rows[rows >= 500]
            return ep.audit(x[train], y[train], test=(x[test], y[test]), **options)
        return ep.audit(
            x[rows], y[rows], controls=k[rows] if place == "control" else None, **options
        )

    result, without = audit(np.arange(1500)), audit(np.delete(np.arange(1500), far))
    message = doubt(result, "dominant_rows")
    assert all(words in message for words in ("17, 400", figure(result.mean_r2)))
    assert float(message.split("with them, and ")[1].split()[0]) == pytest.approx(
        without.mean_r2, abs=0.02
    )
    assert audit(np.arange(1500), as_is="*").settled


def test_a_typing_error_that_only_a_difference_shows():
    z = np.c_[PLAIN[:, 0], PLAIN[:, 0] + 0.05 * PLAIN[:, 1]] + 0.005 * RNG.normal(size=(1500, 2))
    z[5, 1] += 2
    assert "the worst task has" in doubt(ep.audit(PLAIN, z), "dominant_rows")


def test_a_far_row_that_an_accumulator_did_not_keep(monkeypatch):
    monkeypatch.setattr("everyprobe.api.accumulator.kept_rows.MOST_ROWS", 300)
    lower_limit(monkeypatch, "sample.MOST_ROWS", 300)
    for row in (3, 500, 1001):
        y = LABEL.copy()
        y[row] = 1e6
        doubt(ep.Accumulator().update(PLAIN, y).audit(), "dominant_rows")


def test_a_heavy_tail_is_no_doubt():
    labels = [np.exp(PLAIN[:, at] + 0.3 * PLAIN[:, at - 1]) for at in range(8)]
    assert all(ep.audit(PLAIN, y).settled for y in labels)


def test_a_far_row_that_is_kept_does_not_hide_the_skill():
    y = LABEL.copy()
    y[7] = 30
    result = ep.audit(PLAIN, y, as_is="*")
    assert "no skill" not in str(result)
    assert result.r2_ci["0"][0] > 0


def test_a_label_left_among_the_features():
    x = np.c_[PLAIN[:, 1:], (32 - 1.8 * LABEL).astype(np.float32)]
    for result in (ep.audit(x, LABEL), ep.Accumulator().update(x, LABEL).audit()):
        assert "1.00 with them" in doubt(result, "copied_factor")
    assert ep.audit(x, LABEL, as_is="7").settled
    assert ep.audit(PLAIN, PLAIN).settled


def test_a_test_set_that_repeats_training_rows():
    x, y = RNG.normal(size=(300, 150)), RNG.normal(size=300)
    given = x[:200], y[:200]
    assert "50% of the scored" in doubt(
        ep.audit(*given, test=(x[100:], y[100:]), ridge=30), "duplicate_rows"
    )
    assert ep.audit(*given, test=(x[100:], y[100:]), ridge=30, split="shuffled").settled


@pytest.mark.parametrize("command", ["audit", "compare", "layers", "retention"])
def test_no_gate_passes_until_a_reading_is_chosen(command, cli):
    x, y = PLAIN.copy(), LABEL.copy()
    x[9, 3] = y[9] = 5e3
    np.save("x.npy", x), np.save("other.npy", x[:, ::-1]), np.save("z.npy", y)
    np.save("layers.npy", np.stack([x, x[:, ::-1]]))
    files = {
        "audit": ["x.npy", "z.npy"],
        "compare": ["x.npy", "other.npy", "z.npy"],
        "layers": ["layers.npy", "z.npy"],
        "retention": ["x.npy", "--try", "pca:1"],
    }[command]
    line = [command, *files, "--fail-below", 0]
    if command != "retention":
        line = [command, *files, "--fail-below=-1e9"]
    done = cli(*line)
    assert (done.status, "not settled" in done.err) == (1, True)
    assert done.out.startswith("This is not settled.")
    assert cli(*line, "--as-is", "*").status == 0
    assert cli(command, *files).status == 0


def test_rows_that_may_only_be_sorted_get_both_figures():
    rng = np.random.default_rng(0)
    species = np.repeat([0, 1, 2], [150, 150, 60])
    x = np.array([[0, 0, 0], [3, 1, 0], [1, 4, 3]])[species] + rng.normal(size=(360, 3))
    mass = np.array([0, 0, 9])[species] + 2 * x[:, 0] + rng.normal(size=360)
    result, shuffled = ep.audit(x, mass), ep.audit(x, mass, split="shuffled")
    message = doubt(result, "drifting_rows")
    assert f"{figure(result.mean_r2)}in stretches" in message
    assert f"{figure(shuffled.mean_r2)}in shuffled" in message


def test_sorted_wines_are_told_to_shuffle_and_that_settles_it():
    wine = load_wine(as_frame=True).frame
    wine["cultivar"] = wine.pop("target").astype("category")
    factors = ["cultivar", "alcohol", "proline"]
    message = doubt(ep.audit(wine, factor_columns=factors), "drifting_rows")
    assert "drift so slowly" in message
    assert "(--split shuffled) if the rows are independent samples that are only sorted" in message
    shuffled = ep.audit(wine, factor_columns=factors, split="shuffled")
    assert shuffled.settled
    # The warning that is left must not simply send the reader back.
    (warning,) = [found for found in shuffled.warnings if found.code == "dependent_rows"]
    assert warning.message.endswith("unless the rows are independent samples that are only sorted.")


@pytest.mark.parametrize(("name", "count"), [("state", 40), ("speaker", 8)])
def test_the_figure_for_new_subjects_is_the_one_that_the_remedy_gives(name, count):
    rows = ORDER[WHO[ORDER] < count]
    table = pd.DataFrame({name: [f"no. {who}" for who in WHO[rows]], "label": Y[rows]})
    message = doubt(ep.audit(X[rows], table, factor_columns="label"), "hidden_groups")
    grouped = ep.audit(X[rows], table, factor_columns="label", groups=name)
    assert f"{figure(grouped.mean_r2)}on new ones" in message
