"""The default folds suit the rows. Each right value is planted, or comes from the true groups."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, codes, lower_limit, planted, slow
from scipy.signal import lfilter
from sklearn.datasets import load_digits
from sklearn.model_selection import KFold

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")


def subjects(count, n_rows, seed=0, d=48):
    """Subjects of uneven sizes in turn. The features tell who it is, and nothing of the label."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(count), rng.integers(n_rows // 2, 3 * n_rows // 2, count))
    x = rng.normal(size=(count, d))[who] + 0.6 * rng.normal(size=(len(who), d))
    return x, rng.normal(size=count)[who], who


def fed(x, z, saved_at=None, **made):
    stream = ep.Accumulator(**made)
    for start in range(0, len(x), 250):
        stream.update(x[start : start + 250], z[start : start + 250])
        if start == saved_at:
            stream.save("state")
            stream = ep.load("state")
    return stream


X, Y, WHO = subjects(40, 40)


@pytest.fixture
def few_kept(monkeypatch, cli):
    """Samples that are a small part of the rows, as they are of a large input."""
    lower_limit(monkeypatch, "sample.MOST_ROWS", 512)
    monkeypatch.setattr("everyprobe.api.accumulator.kept_rows.MOST_ROWS", 600)
    monkeypatch.setattr("everyprobe.api.accumulator.batch_buffer._MOST_ROWS", 500)


@pytest.mark.parametrize("order", ["as drawn", "by a factor", "by a bent factor", "by class"])
def test_independent_rows_keep_their_folds(order):
    x, z = planted(rows=1200, d=12)
    if order == "by a bent factor":
        z = np.sort(z[:, 0])
        x[:, :6] += 9 * np.cos(np.outer(z / z.std(), np.linspace(0.5, 1.5, 6)))
    elif order == "by class":
        z = x[:, :4].argmax(axis=1)
        x, z = x[z.argsort()], np.array(list("abcd"))[np.sort(z)]
    elif order == "by a factor":
        x, z = x[z[:, 1].argsort()], z[z[:, 1].argsort()]
    result = ep.audit(x, z)
    assert (result.split, result.settled) == ("shuffled", True)
    assert_same_audit(result, ep.audit(x, z, split="shuffled"), 0)


def test_subjects_in_turn_show_no_skill():
    result = ep.audit(X, Y)
    assert ep.audit(X, Y, split="shuffled").mean_r2 > 0.6
    assert result.mean_r2 < 0.05
    assert (result.split, result.settled) == ("blocked", True)
    assert "Neighbouring rows are alike" in result.split_reason
    assert "Caution" not in result.verdict
    folds = result._held_rows().scored.layout.folds
    assert all(len(set(folds[who == WHO])) == 1 for who in range(40))


def test_a_series_gets_the_very_folds_of_blocked():
    series = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(1500, 9)), axis=0)
    x, y = series[:, :8], series[:, 0] + series[:, 8]
    result = ep.audit(x, y)
    assert result.settled
    for same in (ep.audit(x, y, split="blocked"), ep.audit(x, y, cv=KFold(5))):
        assert_same_audit(result, same, differing={"dependent_rows"})
        assert result.r2_ci["0"] == pytest.approx(same.r2_ci["0"])


def test_a_spike_does_not_hide_related_rows():
    x = X.copy()
    x[700] = 1e5
    assert ep.audit(x, Y, as_is="*").split == "blocked"


@pytest.mark.parametrize("form", ["words", "one-hot", "numbers", "two sorted parts"])
def test_stretches_are_cut_within_classes(form):
    x, digit = load_digits(return_X_y=True)
    part = np.arange(len(x)) > 1300 if form == "two sorted parts" else 0
    order = np.argsort(digit + 10 * part, kind="stable")
    z = {"one-hot": np.eye(10)[digit], "numbers": digit}.get(
        form, np.array(list("abcdefghij"))[digit]
    )
    result = ep.audit(x[order], z[order])
    assert result.split == "blocked, stratified"
    assert 0.52 < result.mean_r2 < 0.6


def test_subjects_stay_whole_within_their_classes():
    diagnosis = np.array(list("abcdefghij"))[np.random.default_rng(0).permutation(40) % 10]
    assert (
        ep.audit(X, diagnosis[WHO]).mean_r2
        < 0.1
        < 0.5
        < ep.audit(X, diagnosis[WHO], split="shuffled").mean_r2
    )


def test_one_plan_serves_every_question():
    rng = np.random.default_rng(1)
    both = {"noise": rng.normal(size=(len(X), 3)), "subjects": X}
    for compared in (ep.compare(both, Y), ep.audit_layers(both, factors=Y)):
        assert (
            {audit.split for audit in compared.audits.values()} == {compared.split} == {"blocked"}
        )
        assert compared.audits["subjects"].mean_r2 < 0.05
    curve = ep.learning_curve(X, Y, sizes=[20, 1000], n_resamples=2)
    assert curve.split == "blocked"
    assert curve.probe.expected_loss.min() > 0.7
    unrelated = ep.retention(
        X, {"other": rng.normal(size=(40, 48))[WHO] + 0.6 * rng.normal(size=X.shape)}
    )
    assert unrelated.split == "blocked"
    assert unrelated.kept["other"] < 0.1


@pytest.mark.parametrize(
    "way", ["shards", "row groups", "batches", "saved", "merged", slow("cluster")]
)
def test_long_runs_are_seen_however_the_rows_come(way, few_kept, streaming, request, monkeypatch):
    x, y, _ = subjects(24, 700, d=32)
    if way in ("shards", "cluster"):
        np.save("x.npy", x)
        cluster = request.getfixturevalue("client") if way == "cluster" else None
        result = ep.audit("x.npy", y, cluster=cluster)
    elif way == "row groups":
        monkeypatch.setattr("everyprobe.rows.sample._ROWS_AFTER_A_SEAM", 64)
        pd.DataFrame(x).rename(columns=str).to_parquet("x.parquet", row_group_size=600)
        result = ep.audit("x.parquet", y)
    elif way == "merged":
        result = fed(x[:8000], y[:8000]).merge(fed(x[8000:], y[8000:], first_row=8000)).audit()
    else:
        result = fed(x, y, saved_at=6000 if way == "saved" else None).audit()
    assert ep.audit(x, y, split="shuffled").mean_r2 > 0.6
    assert result.split == "blocked"
    assert result.mean_r2 < 0.15
    assert result.n_rows == len(x)


def test_an_accumulator_of_many_independent_rows_keeps_one_set_of_moments(few_kept):
    x, z = planted(rows=5000)
    stream = fed(x, z)
    assert_same_audit(stream.audit(), ep.audit(x, z))
    assert stream._memory._stretches is None
    assert len(stream._memory._kept) <= 512


def test_an_accumulator_takes_blocked_folds_when_asked(few_kept):
    x, z = planted(rows=5120)  # whose stretches are whole segments
    assert_same_audit(fed(x, z, split="blocked").audit(), ep.audit(x, z, split="blocked"))


def test_an_accumulator_that_cannot_mend_its_folds_is_not_settled(few_kept):
    x, digit = load_digits(return_X_y=True)
    order = np.argsort(digit, kind="stable")
    assert not fed(x[order], np.eye(10)[digit[order]]).audit().settled
    rng, thrice = np.random.default_rng(0), np.random.default_rng(0).permutation(900) // 3
    x, y = rng.normal(size=(300, 40))[thrice], rng.normal(size=300)[thrice] > 0
    assert not fed(x, y).audit().settled
    assert fed(x, y, split="shuffled").audit().settled


@pytest.mark.parametrize(("count", "times"), [(200, 3), (50, 12), slow(3000, 2)])
@pytest.mark.parametrize("jitter", [0, 1e-9, 0.03, 0.3])
def test_copies_share_a_fold(count, times, jitter):
    rng = np.random.default_rng(0)
    item = rng.permutation(count * times) // times
    x = rng.normal(size=(count, 160))[item] + jitter * rng.normal(size=(len(item), 160))
    result = ep.audit(x, rng.normal(size=count)[item], ridge=30)
    folds = result._held_rows().scored.layout.folds
    assert len(set(zip(item, folds, strict=True))) <= 1.01 * count
    assert (result.split, result.settled) == ("grouped", True)
    assert result.mean_r2 < 0.05


def test_copies_must_be_copies_in_every_representation():
    x, z = planted(rows=600)
    assert ep.compare({"a": x[np.arange(600) % 300], "b": x}, z).split == "shuffled"


@pytest.mark.parametrize("kind", ["one-hot", "wide one-hot", "a few vectors", "tight classes"])
def test_a_few_values_repeated_are_no_copies(kind):
    rng, count = np.random.default_rng(0), 8 if kind in ("one-hot", "a few vectors") else 150
    level = rng.integers(count, size=1200)
    x = np.eye(count)[level] if "one-hot" in kind else rng.normal(size=(count, 160))[level]
    z = rng.normal(size=count)[level] + 0.1 * rng.normal(size=1200)
    if kind == "tight classes":
        x, z = x + 0.05 * rng.normal(size=x.shape), np.char.add("class ", level.astype(str))
    result = ep.audit(x, z, ridge=1)
    assert (result.split, result.settled) == ("shuffled", True)
    assert result.mean_r2 > 0.9


def test_the_command_says_which_folds_it_took(cli):
    np.save("x.npy", X), np.save("z.npy", Y)
    done = cli("audit", "x.npy", "z.npy", "--json", "-", "--fail-below", 0.3)
    document = json.loads(done.out)
    assert (done.status, document["split"], document["settings"]["split"]) == (1, "blocked", "auto")
    assert document["split_reason"] in " ".join(done.err.split())


def test_a_split_that_would_be_ignored_is_refused():
    for folds in (KFold(5), WHO % 5):
        with pytest.raises(ep.InputError, match="would be ignored"):
            ep.audit(X, Y, cv=folds, split="blocked")
    with pytest.raises(ep.InputError, match="would be ignored"):
        ep.Accumulator(split="blocked").update(X, Y, groups=WHO)


def test_a_test_set_of_known_groups_is_refused():
    table = pd.DataFrame({"who": WHO, "y": Y})
    even, odd, early = slice(0, None, 2), slice(1, None, 2), WHO < 30
    with pytest.raises(ep.InputError, match="not held out by group"):
        ep.audit(X[even], table[even], test=(X[odd], table[odd]), groups="who")
    with pytest.raises(ep.InputError, match="not held out by group"):
        ep.audit(X[even], Y[even], test=(X[odd], Y[odd], {"groups": WHO[odd]}), groups=WHO[even])
    train, test = (ep.Accumulator().update(X[at], Y[at], groups=WHO[at]) for at in (even, odd))
    with pytest.raises(ep.InputError, match="not held out by group"):
        train.audit(test=test)
    apart = ep.audit(X[early], table[early], test=(X[~early], table[~early]), groups="who")
    assert "no_skill" in codes(apart)


def test_rows_that_are_sorted_by_a_feature_keep_their_folds():
    rng = np.random.default_rng(0)
    weight = np.sort(rng.uniform(1, 3, 600))
    x = np.column_stack([weight, weight[:, None] + 0.3 * rng.normal(size=(600, 4))])
    result = ep.audit(x, 1 / weight**2 + 0.1 * rng.normal(size=600))
    assert (result.split, result.settled) == ("shuffled", True)


@pytest.mark.parametrize("change", ["noise on blank columns", "brightness"])
def test_augmented_images_share_a_fold(change):
    rng = np.random.default_rng(0)
    images = np.hstack([rng.exponential(size=(150, 80)), np.zeros((150, 160))])
    image = rng.permutation(np.tile(np.arange(150), 5))
    if change == "brightness":
        x = images[image] * rng.uniform(0.6, 1.4, (750, 1))
    else:
        x = images[image] + 0.01 * rng.normal(size=(750, 240))
    label = rng.normal(size=150)[image]
    assert ep.audit(x, label, split="shuffled").mean_r2 > 0.2
    result = ep.audit(x, label)
    assert result.split == "grouped"
    assert result.mean_r2 < 0.05


def resumed(parts, path):
    stream = ep.Accumulator()
    for x, z in parts:
        stream.update(x, z).save(path)
        stream = ep.load(path)
    return stream.audit()


def test_rows_that_were_saved_apart_are_compared(tmp_path):
    path, (x, z) = tmp_path / "state", planted(rows=400, d=40)
    assert resumed(zip(np.split(x, 8), np.split(z, 8), strict=True), path).settled
    for parts, code in [
        ([(X[one == WHO], Y[one == WHO]) for one in range(20)], "dependent_rows"),
        ([(x, z)] * 3, "duplicate_rows"),
    ]:
        doubts = [finding.code for finding in resumed(parts, path).warnings if finding.ambiguous]
        assert code in doubts
