import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, refit
from sklearn.metrics import r2_score
from sklearn.model_selection import StratifiedKFold

import everyprobe as ep

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(1500, 3))
A = Z + RNG.normal(size=Z.shape) * [0.1, 0.5, 1.0]
B = Z + RNG.normal(size=Z.shape) * [2.0, 0.5, 0.1]


def test_each_wins_its_planted_task_by_what_a_refit_shows():
    result = ep.compare({"b": B, "a": A}, Z, ridge=1)
    assert result.ranking == ["a", "b"]
    assert_same_audit(result.audits["a"], ep.audit(A, Z, ridge=1))
    pair = result.difference("a", "b")
    assert (pair.winner, pair.dominant) == ("a", None)
    for name, factor, sign in (("a", "0", 1), ("b", "2", -1)):
        advantage = pair.advantages[name]
        assert advantage.task_standardized[factor] > 0.99
        label = Z @ list(advantage.task.values())
        a, b = (r2_score(label, refit(x, label, ep.assign_folds(1500), 1)) for x in (A, B))
        assert_allclose(advantage.r2_gain, sign * (a - b), 1e-8)
    assert_allclose(result.difference("b", "a").worst_loss_ci, -np.flip(pair.worst_loss_ci))


def test_dominance_and_ties():
    noisy = A + RNG.normal(size=A.shape)
    result = ep.compare({"noisy": noisy, "a": A, "twin": 2 * A}, Z, ridge=0)
    assert result.ranking[-1] == "noisy"
    assert result.difference("noisy", "a").dominant == "a"
    assert result.difference("a", "twin").winner is None
    assert "score the same" in result.verdict


def test_on_a_test_set():
    train, test = slice(1000), slice(1000, None)
    held = {"a": A[test], "b": B[test]}, Z[test]
    result = ep.compare({"a": A[train], "b": B[train]}, Z[train], test=held)
    assert_same_audit(result.audits["b"], ep.audit(B[train], Z[train], test=(B[test], Z[test])))


@pytest.mark.parametrize("given", [{"a": A}, [A, B], {"a": A, "b": B[:9]}])
def test_refusals(given):
    with pytest.raises(ep.InputError):
        ep.compare(given, Z)


CLASSES = np.eye(3)[np.arange(1500) % 3]
STRATIFIED = [
    list(StratifiedKFold(shuffle=True, random_state=seed).split(A, np.arange(1500) % 3))
    for seed in (0, 1)
]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"features": B[:300], "factors": Z[:300]}, "scored 1,500 and 300 rows"),
        ({}, {"features": B[::-1], "factors": Z[::-1]}, "same factors, row by row"),
        ({}, {"factors": Z[:, :2]}, "same factors"),
        ({}, {"random_state": 1}, "same folds"),
        ({}, {"cv": None}, "same folds"),
        ({}, {"scale": "raw"}, "whitened and the raw scale"),
        ({"split": "blocked"}, {"split": "blocked", "cv": 10}, "same folds"),  # the same blocks
        # Each fold then has the same counts of each class, and only its rows differ.
        (*({"factors": CLASSES, "cv": each} for each in STRATIFIED), "same folds"),
    ],
)
def test_audits_that_cannot_be_paired_are_refused(first, second, cause):
    a = ep.audit(**{"features": A, "factors": Z} | first)
    b = ep.audit(**{"features": B, "factors": Z} | second)
    with pytest.raises(ep.InputError, match=cause):
        ep.Comparison({"a": a, "b": b})


@pytest.mark.parametrize("groups", [None, np.arange(1500) // 9])
def test_audits_of_the_same_rows_pair_whichever_way_they_came(groups, tmp_path):
    halves = [
        ep.Accumulator(first_row=rows.start).update(
            B[rows], Z[rows], groups=None if groups is None else groups[rows]
        )
        for rows in (slice(0, 700), slice(700, None))
    ]
    halves[1].merge(halves[0]).audit().save(tmp_path / "b")
    found = ep.Comparison({"a": ep.audit(A, Z, groups=groups), "b": ep.load(tmp_path / "b")})
    expected = ep.compare({"a": A, "b": B}, Z, groups=groups)
    assert_allclose(*(each.difference("a", "b").worst_loss_ci for each in (found, expected)))
