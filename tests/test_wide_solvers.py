"""The Krylov space of wide layers, against the eigenvectors and against refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import refit
from shapes import layer

import everyprobe as ep
from everyprobe.probes.ridge.solvers import subspace
from everyprobe.probes.ridge.solvers.cholesky import cholesky

pytestmark = pytest.mark.usefixtures("one_thread")


def with_faint_signal(x, z, size):
    """The first factor shows only in the small difference of two columns."""
    x = x.astype(float)
    x[:, 1] = x[:, 0] + size * x[:, 0].std() * z[:, 0]
    return x, z


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (layer(900, 400, 2), {}),
        (layer(450, 900, 2), {}),
        (layer(900, 400, 2), {"ridge": "shared", "intercept": False, "standardize": False}),
        (with_faint_signal(*layer(900, 400, 2), 3e-3), {}),
        (with_faint_signal(*layer(900, 400, 2), 3e-5), {}),
    ],
)
def test_the_small_space_chooses_and_scores_as_the_eigenvectors_do(
    monkeypatch, caplog, rows, options
):
    exact = ep.audit(*rows, **options, precision="exact")
    caplog.set_level("DEBUG", "everyprobe.solvers")
    caplog.clear()
    monkeypatch.setattr(subspace, "_WIDE", 1)
    found = ep.audit(*rows, **options)
    assert "subspace" in caplog.messages
    assert found.ridge == exact.ridge
    assert_allclose(found.penalties, exact.penalties)
    assert_allclose(
        [*found.r2.values(), found.worst_r2], [*exact.r2.values(), exact.worst_r2], atol=1e-6
    )


@pytest.mark.parametrize("n_rows", [300, 480, 1200])
def test_folds_that_are_kept_as_rows_score_as_refits_do(n_rows):
    x, z = (each.astype(float) for each in layer(n_rows, 520, 3))
    errors = z - refit(x, z, ep.assign_folds(n_rows), 300)
    expected = 1 - np.mean(errors**2, axis=0) / z.var(axis=0)
    assert_allclose([*ep.audit(x, z, ridge=300).r2.values()], expected, atol=1e-9)


@pytest.mark.parametrize("decades", [1, 9])
def test_the_factor_by_panels_is_backward_stable(decades):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(600, 600)))[0]
    gram, right = turn * np.logspace(0, -decades, 600) @ turn.T, rng.normal(size=(600, 2))
    found = cholesky(gram, 0, None)(right)
    assert np.abs(gram @ found - right).max() < 1e-13 * np.abs(found).max()
    assert cholesky(gram, 0, 10.0 ** (decades - 1)) is None
