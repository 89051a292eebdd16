"""A large category is held as codes, and gives the figures of its one-hot matrix."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracles import assert_same_audit
from sklearn.model_selection import StratifiedKFold

import everyprobe as ep
from everyprobe.io.sources.arrays import as_factors
from everyprobe.rows.coded import Coded, level_numbers

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5))
FACTORS = pd.DataFrame(
    {
        "size": X[:, 0] + RNG.normal(size=600),
        "kind": np.array(list("abcde"))[(X + RNG.normal(size=X.shape)).argmax(axis=1)],
        "age": X[:, 1] + RNG.normal(size=600),
        "site": RNG.choice(["north", "south", "west"], 600),
    }
)
GAPS = FACTORS.mask(RNG.random(FACTORS.shape) < 0.05)
OTHER_LEVELS = GAPS.replace({"a": "f"})[["site", "age", "kind", "size"]]


def as_codes(monkeypatch):
    monkeypatch.setattr("everyprobe.rows.coded.HELD_CELLS", 0)


@pytest.mark.parametrize(
    ("factors", "more"),
    [
        (FACTORS, {}),
        (FACTORS["kind"], {"cv": StratifiedKFold(3)}),
        (FACTORS, {"controls": "site"}),
        (FACTORS, {"factor_map": "quadratic"}),
        (FACTORS, {"precision": "fast", "noise": {"size": 0.1}}),
        (GAPS, {"missing": "drop"}),
        (GAPS.fillna({"age": -999, "kind": "-999"}), {"missing": "drop", "missing_value": -999}),
        (GAPS, {"missing": "available"}),
        (GAPS, {"missing": "drop", "test": (X + 0.1, OTHER_LEVELS)}),
    ],
)
def test_codes_give_the_audit_of_the_one_hot_matrix(factors, more, monkeypatch):
    expected = ep.audit(X, factors, **more)
    as_codes(monkeypatch)
    result = ep.audit(X, factors, **more)
    assert isinstance(result._held_rows().scored.factors.matrix, Coded)
    assert_same_audit(result, expected)
    assert (result.n_dropped, result.warnings) == (expected.n_dropped, expected.warnings)


def test_codes_are_indexed_as_an_array_is(monkeypatch):
    expected = as_factors(GAPS, "z").matrix
    as_codes(monkeypatch)
    matrix, rows = as_factors(GAPS, "z").matrix, RNG.permutation(600)[:200]
    for index in (rows, slice(3, 90), (rows, 2), (rows, slice(2, 7)), (slice(None), [8, 0, 8])):
        assert type(matrix[index]) is np.ndarray
        assert_array_equal(matrix[index], expected[index])
    assert_array_equal(matrix.incomplete(), GAPS.isna().any(axis=1))
    assert_array_equal(level_numbers(matrix, [7, 8, 9]), expected[:, 7:].argmax(axis=1))
    with pytest.raises(ep.InputError, match="has no value in row"):
        ep.audit(X, GAPS)


def test_reading_many_levels_takes_the_memory_of_their_codes():
    labels = pd.Categorical.from_codes(np.arange(100_000) % 1_000, range(1_000))
    frame = pd.DataFrame({"level": labels, "size": np.arange(100_000.0)})
    tracemalloc.start()
    factors = as_factors(frame, "z").take(np.arange(0, 100_000, 2)).without_empty_levels()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert factors.matrix.shape == (50_000, 501)
    assert peak < 20e6  # one-hot, they would take 800 MB
