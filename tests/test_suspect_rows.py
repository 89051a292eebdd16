"""Rows and labels that would give a wrong figure quietly. Each remedy is followed, too."""

import unicodedata

import numpy as np
import pytest
from oracles import assert_same_audit, codes, planted

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

X, Z = planted(rows=600)
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(600, 6))
CLASS = NOISE[:, :4].argmax(axis=1)


@pytest.mark.parametrize("respell", [str.lower, "{} ".format])
def test_groups_spelled_two_ways_are_one(respell):
    groups = np.array([f"Pat{row // 20}" for row in range(600)], object)
    typed = np.where(np.arange(600) % 2, [*map(respell, groups)], groups)
    expected, stream = ep.audit(X, Z, groups=groups), ep.Accumulator()
    for row in range(0, 600, 3):
        stream.update(X[row : row + 3], Z[row : row + 3], groups=typed[row : row + 3])
    for found in (ep.audit(X, Z, groups=typed), stream.audit()):
        assert_same_audit(found, expected, differing={"respelled_groups"})
    with pytest.raises(ep.InputError, match="spell them alike"):
        stream.merge(ep.Accumulator().update(X[:1], Z[:1], groups=["PAT0"]))


@pytest.mark.parametrize(
    "odd", [unicodedata.normalize("NFD", "café"), "\uff43\uff41\uff46é", "café\u200b"]
)
def test_a_class_in_another_form_of_unicode(odd):
    labels = np.array(["café", "tea", "milk", "juice"], object)[CLASS]
    typed = np.where(np.arange(600) == CLASS.argmin(), odd, labels)
    found, expected = ep.audit(NOISE, typed), ep.audit(NOISE, labels)
    assert found.level_r2 == pytest.approx(expected.level_r2)


@pytest.mark.parametrize(
    "rounded",
    [
        lambda s: s.round(2),
        lambda s: s.round(4).astype("f4"),
        lambda s: (100 * s).round(),
        np.float16,
    ],
)
def test_shares_that_sum_to_1_but_for_rounding(rounded, tmp_path):
    shares = np.exp(0.4 * NOISE[:, :3])
    shares /= shares.sum(axis=1, keepdims=True)
    result, exact = ep.audit(NOISE, rounded(shares)), ep.audit(NOISE, shares)
    assert result.worst_r2 == pytest.approx(exact.worst_r2, abs=0.01)
    assert "collinear_factors" in codes(result)
    ep.Accumulator().update(NOISE, rounded(shares)).save(tmp_path / "state")
    ep.load(tmp_path / "state").audit().save(tmp_path / "result")
    assert_same_audit(ep.load(tmp_path / "result"), result)


def test_blocked_folds_on_rows_sorted_by_class():
    labels = np.repeat(list("abcde"), 120)
    x = NOISE + 2 * np.eye(6)[np.arange(600) // 120]
    assert "absent_classes" in codes(ep.audit(x, labels, split="blocked"))
    assert "absent_classes" not in codes(ep.audit(x, labels))


def test_one_factor_has_one_interval_and_no_blind_spot():
    result = ep.audit(X, Z[:, 2])
    low, high = result.worst_loss_ci
    assert result.r2_ci["0"] == pytest.approx((1 - high, 1 - low))
    assert "blind" not in result.verdict.lower()
