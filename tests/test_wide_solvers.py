"""The Krylov space of wide layers, against the eigenvectors and against refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import codes, refit
from shapes import layer
from sklearn.linear_model import Ridge

import everyprobe as ep
from everyprobe.probes.ridge.folds import FoldMoments
from everyprobe.probes.ridge.solvers import subspace
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.run.doubts import Audited
from everyprobe.scores.spectrum import end_tasks, spectrum_of

pytestmark = pytest.mark.usefixtures("one_thread")


def with_faint_signal(x, z, size):
    """The first factor shows only in the small difference of two columns."""
    x = x.astype(float)
    x[:, 1] = x[:, 0] + size * x[:, 0].std() * z[:, 0]
    return x, z


def with_penalties_far_apart(x, z):
    """One factor has no noise, and one has nothing else."""
    z = z.astype(float)
    z[:, 0] = x[:, :50].sum(axis=1)
    z[:, 2] = np.random.default_rng(1).normal(size=len(z))
    return x, z


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (layer(900, 400, 2), {}),
        (layer(450, 900, 2), {}),
        (with_penalties_far_apart(*layer(900, 400, 3)), {}),
        (with_penalties_far_apart(*layer(450, 900, 3)), {}),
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


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(200, 400), (900, 1_000), (900, 40)])
def test_auto_scales_once_for_all_the_folds(shape, intercept):
    x, z = (each.astype(float) for each in layer(*shape, 1))
    x, z = x + 0.01, z[:, 0] + 1
    x[:, 3] = 0
    x[7, 3] = 1  # constant in one fold's training rows
    weights = np.random.default_rng(0).uniform(0.5, 2, len(x))
    mean = np.average(x, axis=0, weights=weights)
    scaled = x / np.sqrt(np.average((x - mean) ** 2, axis=0, weights=weights))
    result = ep.audit(x, z, intercept=intercept, sample_weight=weights)
    folds, predicted = ep.assign_folds(len(x)), result.predictions().values.ravel()
    for held_out in (folds == fold for fold in range(5)):
        # Each fold has the penalty that the others chose, so one of those nearby must match.
        ridges = result.ridge * 10 ** (np.arange(-3, 4) / 4)
        fits = (Ridge(ridge, fit_intercept=intercept) for ridge in ridges)
        fits = (fit.fit(scaled[~held_out], z[~held_out], weights[~held_out]) for fit in fits)
        gaps = [np.abs(fit.predict(scaled[held_out]) - predicted[held_out]).max() for fit in fits]
        assert min(gaps) < 1e-6


def test_thin_errors_choose_as_whole_matrices_do(monkeypatch):
    x, z = (each.astype(float) for each in layer(1_500, 40, 150))
    z[:, 0] = x[:, 0] + 1e-4 * x[:, 0].std() * z[:, 0]  # it needs a penalty of its own
    thin = ep.audit(x, z)
    monkeypatch.setattr(FoldMoments, "_is_thin", False)
    whole = ep.audit(x, z)
    assert thin.r2["0"] > 1 - 1e-6
    assert_allclose(thin.penalties, whole.penalties)
    assert_allclose(thin.spectrum, whole.spectrum, atol=1e-9)


def test_the_end_tasks_are_those_of_the_whole_spectrum():
    residuals = ep.audit(*layer(900, 30, 140), ridge=10)._outcome.residuals
    expected = spectrum_of(residuals, "whitened").tasks[:, [0, -1]]
    assert_allclose(np.abs(end_tasks(residuals, "whitened")), np.abs(expected), atol=1e-7)


@pytest.mark.parametrize("useful", [False, True])
def test_a_far_row_in_a_wide_layer_costs_a_second_audit_only_if_it_may_matter(useful, monkeypatch):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(1_500, 20)) @ rng.normal(size=(20, 1_100))).astype(np.float32)
    x += 0.1 * rng.normal(size=x.shape).astype(np.float32)
    x[:, 0] = rng.normal(size=1_500)
    z = x[:, 1] / x[:, 1].std() + useful * x[:, 0] + 0.3 * rng.normal(size=1_500)
    x[5, 0] = 1e4
    audits, again = [], Audited.again
    monkeypatch.setattr(Audited, "again", lambda *given: audits.append(1) or again(*given))
    assert ("dominant_rows" in codes(ep.audit(x, z))) == useful
    assert bool(audits) == useful
