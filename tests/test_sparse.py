"""Sparse features give what their dense copy gives, and are never made dense whole."""

import tracemalloc

import numpy as np
import pytest
from oracles import assert_same_audit, refit, slow, spectrum
from scipy import sparse

import everyprobe as ep


def counts(n_rows, d, density):
    rng = np.random.default_rng(0)
    x = sparse.random_array((n_rows, d), density=density, format="csr", random_state=rng)
    return x, x @ rng.normal(size=(d, 2)) + 0.2 * rng.normal(size=(n_rows, 2))


def test_sparse_products_beside_constant_and_offset_columns():
    x, z = counts(2_000, 150, 0.02)
    dense = np.c_[x.toarray(), np.full(2_000, 0.1), 1e7 + z[:, 0].round(), np.zeros(2_000)]
    result = ep.audit(sparse.coo_matrix(dense), z, ridge=3)
    assert_same_audit(result, ep.audit(dense, z, ridge=3))
    predicted = refit(np.delete(dense, [150, 152], axis=1), z, ep.assign_folds(2_000), 3)
    np.testing.assert_allclose(result.spectrum, spectrum(z, predicted, "whitened"), 1e-8)
    np.testing.assert_allclose(result.predict(sparse.csr_array(dense)), result.predict(dense))


@pytest.mark.parametrize("way", ["matrix", "tensor", slow("file"), "shards", "accumulator"])
def test_no_dense_copy_is_made(way, cli):
    x, z = counts(120_000, 300, 0.01)
    given = x
    if way == "tensor":
        given = pytest.importorskip("torch").asarray(x.toarray()).to_sparse()
    elif way != "matrix" and way != "accumulator":
        for at, rows in enumerate(np.split(np.arange(120_000), 3 if way == "shards" else 1)):
            sparse.save_npz(f"{at}.npz", x[rows], compressed=False)
        given = "?.npz" if way == "shards" else "0.npz"
    tracemalloc.start()
    result = ep.Accumulator().update(x, z).audit() if way == "accumulator" else ep.audit(given, z)
    result.report("report.html")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 120_000 * 300 / 3
    assert result.mean_r2 == pytest.approx(1 - np.mean(0.2**2 / z.var(axis=0)), abs=0.005)


def test_classes_and_recovery_scores():
    x, z = counts(400, 20, 0.3)
    labels, dense = np.where(z[:, 0] > np.median(z[:, 0]), "high", "low"), x.toarray()
    found, expected = (ep.audit(each, labels).classify(probe="logistic") for each in (x, dense))
    assert found.accuracy == pytest.approx(expected.accuracy, abs=0.01)
    for score in (ep.metrics.mig, ep.metrics.sap, ep.metrics.linear_cka):
        assert score(x, z) == pytest.approx(score(dense, z))
    assert ep.metrics.mcc(x, z).matches == ep.metrics.mcc(dense, z).matches
