"""Each finding speaks where its fault is planted, and none does on clean data."""

import re
import threading

import numpy as np
import pytest
from oracles import codes, planted
from scipy.signal import lfilter

import everyprobe as ep
from everyprobe.cli import terminal

X, Z = planted(rows=1000, d=20)


def message(result, code):
    (found,) = [finding.message for finding in result.warnings if finding.code == code]
    return found


def clean(kind, seed):
    """One task is clearly the worst, and the features have skill."""
    rng = np.random.default_rng(seed)
    x = {
        "sparse": lambda: np.maximum(rng.normal(size=(3000, 40)) - 1, 0),
        "binary": lambda: rng.integers(2, size=(3000, 6)) * 1.0,
        "one-hot": lambda: np.eye(30)[rng.integers(30, size=3000)][:, 1:],
    }.get(kind, lambda: rng.normal(size=(3000, 12)))()
    signal = x @ rng.normal(size=(x.shape[1], 2))
    signal = np.linalg.qr(signal - signal.mean(axis=0))[0] * 3000**0.5
    noise = rng.laplace(size=(3000, 2)) if kind == "heavy" else rng.normal(size=(3000, 2))
    z = signal + noise * [0.3, 1]
    order = np.argsort(z[:, 0]) if kind == "sorted" else np.arange(3000)
    return x[order], z[order]


@pytest.mark.parametrize("kind", ["gaussian", "heavy", "sparse", "binary", "one-hot", "sorted"])
def test_clean_data_has_no_finding(kind):
    assert [codes(ep.audit(*clean(kind, seed))) for seed in range(10)] == [set()] * 10


def test_rows_sorted_by_class_are_not_dependent():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(5), 200)
    x = rng.normal(size=(5, 30))[labels] + rng.normal(size=(1000, 30))
    assert "dependent_rows" not in codes(ep.audit(x, np.eye(5)[labels]))


def test_leakage_in_time():
    series = lfilter([1], [1, -0.99], np.random.default_rng(0).normal(size=(2000, 67)), axis=0)
    x, z = series[:, :64], series[:, 64:]
    shuffled, stream = ep.audit(x, z, split="shuffled"), ep.Accumulator(split="shuffled")
    for rows in np.split(np.arange(2000), 40):
        stream.update(x[rows], z[rows])
    assert shuffled.mean_r2 > 0.7
    assert "too good" in shuffled.verdict
    for result in (shuffled, stream.audit(), ep.audit(x, z, cv=np.arange(2000) % 5)):
        assert "all but seen; leave out" in message(result, "dependent_rows")
    for honest in (ep.audit(x, z, split="blocked"), ep.audit(x, z, groups=np.arange(2000) // 400)):
        assert honest.mean_r2 < 0.05
        assert "dependent_rows" not in codes(honest)


def test_copies_in_folds_that_were_asked_for(tmp_path):
    rows = np.r_[np.arange(1000), np.arange(50)]
    result, folds = ep.audit(X[rows], Z[rows], split="shuffled"), ep.assign_folds(1050)
    parted = np.flatnonzero(folds[:50] != folds[1000:])
    assert f"{2 * len(parted)} of 1,050" in message(result, "duplicate_rows")
    assert f"row {parted[0]}," in message(result, "duplicate_rows")
    result.save(tmp_path / "saved")
    assert ep.load(tmp_path / "saved").rescale("raw").warnings[0] == result.warnings[0]
    assert "duplicate_rows" not in codes(ep.audit(X[rows], Z[rows], groups=rows))
    overlap = ep.audit(X[:800], Z[:800], test=(X[770:], Z[770:]))
    assert "30 of 230" in message(overlap, "duplicate_rows")


def test_too_few_rows():
    assert "20 features to 36 rows" in message(ep.audit(X[:45], Z[:45, 0]), "few_rows")
    assert "50 rows for 3 independent" in message(ep.audit(X[:50, :3], Z[:50]), "few_rows")
    assert "2 blocks" in message(ep.audit(X, Z, groups=np.arange(1000) % 2, cv=2), "few_rows")


def test_uneven_weights_count_as_fewer_rows():
    weights = np.where(np.arange(1000) < 40, 1, 1e-6)
    assert "40 rows' worth" in message(ep.audit(X, Z, sample_weight=weights), "few_rows")
    assert "few_rows" not in codes(ep.audit(X, Z, sample_weight=np.full(1000, 1e-6)))


def test_an_unstable_worst_direction():
    tied = X[:, :3] / X[:, :3].std(axis=0)
    tied = np.linalg.qr(tied - tied.mean(axis=0))[0] * 1000**0.5
    noisy = tied + np.random.default_rng(1).normal(size=tied.shape)
    assert "unstable_worst_task" in codes(ep.audit(X, noisy))


def test_notes_share_one_closing_line(cli):
    done = cli("demo")
    assert (done.err.count("Warning"), "collinear" in done.err) == (0, False)
    assert done.err.splitlines()[-1].startswith("Notes: ")
    assert all(words in done.err.splitlines()[-1] for words in ("constant", "one-hot"))


def test_a_warning_fits_its_case():
    def found(*rows, **options):
        return {each.code: each for each in ep.audit(*rows, **options).warnings}

    rng = np.random.default_rng(0)
    x, classes = rng.normal(size=(300, 4)), np.eye(3)[np.arange(300) % 3]
    assert found(x, classes)["collinear_factors"].rank == "note"
    assert found(x, classes[:, [0, 0, 1]])["collinear_factors"].rank == "note"
    wide = x @ rng.normal(size=(4, 200)) + rng.normal(0, 0.1, (300, 200))
    few = [found(wide, z)["few_rows"] for z in (x, x + rng.normal(size=x.shape))]
    assert [(each.rank, "poor" in each.message) for each in few] == [
        ("note", False),
        ("warning", True),
    ]
    walk = np.tile(rng.normal(size=(300, 8)).cumsum(axis=0), (2, 1))
    for groups in (None, np.arange(600) // 2):
        own = found(walk[:, :6], walk[:, 6:], groups=groups, split="shuffled")
        assert ("larger groups" in own["dependent_rows"].message) == (groups is not None)


def test_long_work_leaves_plain_lines_in_a_file(capsys, monkeypatch):
    told = threading.Event()
    monkeypatch.setattr(terminal, "LINE_SECONDS", 0.05)
    with terminal.working("Fitting") as tell:
        tell("3 of 9 rows")
        monkeypatch.setattr(
            terminal, "aside", lambda *a, real=terminal.aside: (real(*a), told.set())
        )
        assert told.wait(10)
    assert re.match(r"Fitting: 3 of 9 rows; \d+ s so far\n", capsys.readouterr().err)
