"""Faults that users of other tools have met. Those of shards, time, losses and saved models are
with the tests of those parts."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from oracles import assert_same_audit, planted

import everyprobe as ep
from everyprobe import metrics

X, Z = planted(rows=1000, d=4)
SCORES = {
    "audit": lambda x, z: ep.audit(x, z).worst_r2,
    "batches": lambda x, z: ep.Accumulator().update(x, z).audit().worst_r2,
    "pearson": lambda x, z: metrics.mcc(x, z).score,
    "spearman": lambda x, z: metrics.mcc(x, z, "spearman").score,
    "rdc": lambda x, z: metrics.mcc(x, z, "rdc").score,
    "sap": metrics.sap,
    "mig": metrics.mig,
    "dci": lambda x, z: metrics.dci(x, z, max_rows=100).completeness,
}
SIMILARITIES = {"cka": metrics.linear_cka, "rank": lambda x, z: metrics.effective_rank(x)}
EVERY = SCORES | SIMILARITIES


@pytest.mark.parametrize("name", EVERY)
def test_a_constant_column_changes_nothing(name):
    flat = np.full(1000, 0.1)
    assert EVERY[name](np.c_[X, flat], np.c_[Z, flat]) == pytest.approx(EVERY[name](X, Z), 1e-6)


def test_a_constant_column_is_named_and_never_matched():
    x, z = np.c_[X, np.ones(1000)], np.c_[Z, np.ones(1000)]
    result = ep.audit(x, z)
    assert "constant feature ('4')" in str(result)
    assert "constant factor ('3')" in str(result)
    assert np.isnan(result.r2["3"])
    assert "3" not in metrics.mcc(x, z).matches


@pytest.mark.parametrize("name", EVERY)
def test_a_large_mean_changes_nothing(name):
    x, z = (3e5 + 5 * X).astype(np.float32), (3e5 + 5 * Z).astype(np.float32)
    expected = EVERY[name](x.astype(float) - 3e5, z.astype(float) - 3e5)
    assert EVERY[name](x, z) == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize(("kind", "size"), [(np.float16, 30), (ml_dtypes.bfloat16, 1e6)])
@pytest.mark.parametrize("name", EVERY)
def test_half_precision_counts_as_its_values(name, kind, size):
    x, z = (size * X).astype(kind), (size * Z).astype(kind)
    assert EVERY[name](x, z) == pytest.approx(EVERY[name](x.astype(float), z.astype(float)), 1e-9)


@pytest.mark.parametrize("name", SCORES)
def test_tiny_units_change_nothing(name):
    assert SCORES[name](X * [1e-7, 1, 1, 1], Z) == pytest.approx(SCORES[name](X, Z), 1e-6)


def test_more_features_than_rows():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(50, 200)), rng.normal(size=(50, 3))
    assert ep.audit(x, z).mean_r2 < 0.05
    assert "can interpolate any label" in str(ep.audit(x, z, cv=None, ridge=0))


def test_rows_out_of_step():
    assert "same order" in str(ep.audit(X, np.roll(Z, 1, axis=0)))


@pytest.mark.parametrize("name", ["rdc", "cka"])
def test_memory_is_linear_in_the_rows(name):
    x, z = planted(rows=50_000, d=3)
    tracemalloc.start()
    EVERY[name](x, z)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000**2 / 10  # an N x N matrix would take 80 times as much


def test_tiny_batches():
    stream = ep.Accumulator().merge(ep.Accumulator())
    for rows in np.split(np.arange(100), [0, 0, 1, 2]):
        stream.update(X[rows], Z[rows])
    for _ in range(2):
        assert_same_audit(stream.audit(), ep.audit(X[:100], Z[:100]))
