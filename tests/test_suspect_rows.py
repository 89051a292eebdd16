"""Rows and labels that would give a wrong figure quietly. Each remedy is followed, too."""

import json
import unicodedata

import false_alarms
import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, codes, planted, slow

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

X, Z = planted(rows=600)
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(600, 6))
CLASS = NOISE[:, :4].argmax(axis=1)


def both_ways(x, z, **keywords):
    """The codes that an audit and an accumulator agree on."""
    return codes(ep.audit(x, z, **keywords)) & codes(ep.Accumulator().update(x, z).audit())


@pytest.mark.parametrize("count", [60, slow(200)])
def test_clean_audits_seldom_get_these_warnings(count):
    assert max(false_alarms.alarms(range(count)).values(), default=0) < 0.02 * count


@pytest.mark.parametrize(("count", "value"), [(4, -999), (12, -999), (6, 80)])
def test_a_few_rows_carry_the_score(count, value):
    x, y = NOISE[:, :5].copy(), NOISE[:, 5].copy()
    x[:count, 0] = y[:count] = value
    result = ep.audit(x, y)
    assert "rows_carry_score" in codes(result)
    assert "too good" in result.verdict


@pytest.mark.parametrize("code", [-999, 9999, -1e6])
def test_a_code_for_missing(code, cli):
    z, kept = Z.copy(), RNG.random(600) > 0.15
    z[~kept, 1] = code
    assert "missing_code" in both_ways(X, z)
    np.save("x.npy", X), np.save("z.npy", z.astype(np.float32))
    remedy = cli("audit", "x.npy", "z.npy").err.split("(--missing-value")[1].split(")")[0].split()
    done = cli("audit", "x.npy", "z.npy", "--missing-value", *remedy, "--json", "-")
    assert json.loads(done.out)["mean_r2"] == pytest.approx(ep.audit(X[kept], Z[kept]).mean_r2)
    with pytest.raises(ep.InputError, match="has no value"):
        ep.audit(X, z, missing_value=code)


def test_a_code_among_the_features_or_the_classes():
    x, labels = X.copy(), CLASS.copy()
    x[:30, 2], labels[30:50] = -999, -1
    assert "missing_code" in both_ways(x, Z)
    found = ep.audit(x, labels, categorical="0", missing_value=[-999, -1], missing="drop")
    expected = ep.audit(X[50:], CLASS[50:], categorical="0")
    assert_same_audit(found, expected, differing={"rows_dropped"})


@pytest.mark.parametrize("form", ["frames", "csv", "parquet"])
def test_the_same_index_in_another_order(form, cli):
    x = pd.DataFrame(X).add_prefix("e").sample(frac=1, random_state=0)
    given = [x, pd.DataFrame(Z).add_prefix("z")]
    if form != "frames":
        for name, frame in zip("xz", given, strict=True):
            getattr(frame, f"to_{form}")(f"{name}.{form}")
        given = [f"x.{form}", f"z.{form}"]
    assert "index_order" in codes(ep.audit(*given))
    assert_same_audit(ep.audit(*given, ids="index"), ep.audit(X, Z))
    groups = pd.Series(np.arange(600) // 9)[::-1]
    assert "index_order" in codes(ep.audit(X, pd.DataFrame(Z), groups=groups))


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


@pytest.mark.parametrize("jitter", [1e-9, 1e-6, 1e-4])
def test_copies_with_jitter(jitter):
    rows = np.repeat(RNG.permutation(150), 4)
    x = RNG.normal(size=(150, 200))[rows] + jitter * RNG.normal(size=(600, 200))
    assert "duplicate_rows" in both_ways(x, NOISE[rows, 0])
    assert "duplicate_rows" in codes(ep.audit(x[::2], Z[::2], test=(x[1::2], Z[1::2])))
    assert "duplicate_rows" not in codes(ep.audit(x, NOISE[rows, 0], groups=rows))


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


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("subject", 1000 + RNG.permutation(600)),
        ("level_0", np.sort(RNG.choice(5000, 600, replace=False))),
        ("subject_id", 1000 + np.arange(600) // 2),
    ],
)
def test_an_id_among_the_factors(name, column):
    factors = pd.DataFrame(Z).add_prefix("z").assign(**{name: column})
    assert "id_factor" in both_ways(X, factors)
    assert_same_audit(ep.audit(X, factors, factor_columns="z*"), ep.audit(X, Z))


@pytest.mark.parametrize("first", [0, 1])
def test_class_numbers_as_a_factor(first):
    assert "class_codes" in both_ways(NOISE, {"y": CLASS + first})
    declared = ep.audit(NOISE, {"y": CLASS + first}, categorical="y")
    assert declared.worst_r2 == pytest.approx(ep.audit(NOISE, np.eye(4)[CLASS]).worst_r2)
    assert "class_codes" not in codes(declared)


def test_blocked_folds_on_rows_sorted_by_class():
    labels = np.repeat(list("abcde"), 120)
    x = NOISE + 2 * np.eye(6)[np.arange(600) // 120]
    assert "absent_classes" in codes(ep.audit(x, labels, split="blocked"))
    assert "absent_classes" not in codes(ep.audit(x, labels))


@pytest.mark.parametrize("signed", [False, True])
def test_packed_bits(signed):
    bits = RNG.normal(size=(600, 64)) > 0
    z = bits @ RNG.normal(size=(64, 2)) + RNG.normal(size=(600, 2))
    packed = np.packbits(bits, axis=1)
    packed = (packed.astype(int) - 128).astype(np.int8) if signed else packed
    assert "packed_bits" in both_ways(packed, z)
    result = ep.audit(packed, z, unpack_bits=True)
    assert_same_audit(result, ep.audit(bits, z))
    assert result.predict(packed, unpack_bits=True) == pytest.approx(
        ep.audit(bits, z).predict(bits)
    )


def test_one_factor_has_one_interval_and_no_blind_spot():
    result = ep.audit(X, Z[:, 2])
    low, high = result.worst_loss_ci
    assert result.r2_ci["0"] == pytest.approx((1 - high, 1 - low))
    assert "blind" not in result.verdict.lower()
