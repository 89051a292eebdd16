"""Each closed form against probes that scikit-learn fits one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, codes, planted, probe, refit, spectrum
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

import everyprobe as ep
from everyprobe.probes.ridge.penalty import penalty_grid

X, Z = planted()
GROUPS = np.random.default_rng(1).integers(37, size=len(X))
SPLITS = {
    "shuffled": {},
    "seeded": {"cv": 3, "random_state": 7},
    "many": {"cv": 23},
    "blocked": {"split": "blocked", "cv": 7},
    "grouped": {"groups": GROUPS},
    "blocked groups": {"groups": GROUPS, "split": "blocked"},
    "labels": {"cv": np.arange(len(X)) % 4},
    "in sample": {"cv": None},
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 30.0])
@pytest.mark.parametrize("split", SPLITS)
def test_every_figure_equals_the_refit(split, ridge, intercept):
    folds = None if split == "in sample" else ep.assign_folds(len(X), **SPLITS[split])
    result = ep.audit(X, Z, ridge=ridge, intercept=intercept, **SPLITS[split])
    predicted = np.column_stack([refit(X, y, folds, ridge, intercept) for y in Z.T])
    assert_allclose(result.predictions().values, predicted, atol=1e-8)
    assert_allclose(
        list(result.r2.values()), r2_score(Z, predicted, multioutput="raw_values"), 1e-8
    )
    assert_allclose(result.predict(X[:9]), refit(X, Z, None, ridge, intercept)[:9], atol=1e-8)
    for scale in ("whitened", "standardized", "raw"):
        scaled, expected = result.rescale(scale), spectrum(Z, predicted, scale)
        assert_allclose(scaled.spectrum, expected, 1e-8)
        assert_allclose(scaled.expected_loss, expected.mean(), 1e-8)
        assert_allclose(scaled.worst_r2, 1 - spectrum(Z, predicted, "whitened")[0], 1e-8)
        label = Z @ list(scaled.worst_task.values())
        own = refit(X, label, folds, ridge, intercept)
        assert_allclose(scaled.worst_loss, np.mean((label - own) ** 2), 1e-8)
        assert_allclose(scaled.loss(scaled.worst_task), scaled.worst_loss, 1e-8)
        assert_allclose(scaled.worst_task_r2, r2_score(label, own), 1e-8)
        assert_allclose(scaled.predictions().worst_task_error, label - own, atol=1e-8)


@pytest.mark.parametrize("ridge", [0, 5.0, "shared"])
def test_a_test_set_is_scored_by_the_probe_of_all_training_rows(ridge):
    result = ep.audit(X[:200], Z[:200], test=(X[200:], Z[200:]), ridge=ridge)
    predicted = probe(result.ridge).fit(X[:200], Z[:200]).predict(X[200:])
    assert_allclose(result.spectrum, spectrum(Z[200:], predicted, "whitened"), 1e-8)
    assert result.ridge == ep.audit(X[:200], Z[:200], ridge=ridge).ridge
    assert result.n_rows == 100


@pytest.mark.parametrize("intercept", [True, False])
def test_the_shared_ridge_has_the_lowest_held_out_standardized_loss(intercept):
    x, z = planted(rows=60, d=25)
    folds, grid = ep.assign_folds(60), penalty_grid(60)
    losses = [np.mean((z - refit(x, z, folds, a, intercept)) ** 2 / z.var(axis=0)) for a in grid]
    shared = ep.audit(x, z, intercept=intercept, ridge="shared")
    assert shared.ridge == grid[np.argmin(losses)] > 0
    assert_same_audit(ep.audit(x, z, intercept=intercept, ridge=shared.ridge), shared)


def test_blocked_folds_are_those_of_kfold():
    folds = ep.assign_folds(103, split="blocked")
    for fold, (_, rows) in enumerate(KFold(5).split(folds)):
        assert (folds[rows] == fold).all()


def test_groups_stay_whole():
    folds = ep.assign_folds(len(X), groups=[f"person {group}" for group in GROUPS])
    assert set(folds) == set(range(5))
    assert all(len(set(folds[group == GROUPS])) == 1 for group in GROUPS)


def test_projected_gradient_ascent_finds_the_thesis_worst_task():
    result = ep.audit(X, Z, cv=None, ridge=0, intercept=False, scale="raw")
    task = np.ones(3)
    for _ in range(300):
        error = Z @ task - X @ np.linalg.lstsq(X, Z @ task)[0]
        task += 0.1 * 2 * Z.T @ error / len(X)
        task /= np.linalg.norm(task)
    assert_allclose(result.worst_loss, np.mean(error**2), 1e-8)
    assert_allclose(abs(task @ list(result.worst_task.values())), 1, 1e-8)


def test_priors_average_their_tasks():
    result, tasks = ep.audit(X, Z, ridge=1), np.array([[1, 0, 2.0], [0, -1, 0.5]])
    losses = [np.mean((Z @ b - refit(X, Z @ b, ep.assign_folds(300), 1)) ** 2) for b in tasks]
    assert_allclose(result.prior_loss(tasks), np.mean(losses), 1e-8)
    assert_allclose(
        result.prior_loss({"a": {"0": 1, "2": 2}, "b": tasks[1]}), np.mean(losses), 1e-8
    )
    assert_allclose(result.prior_loss(tasks, weights=[3, 1]), np.average(losses, weights=[3, 1]))
    assert_allclose(result.prior_loss(second_moment=tasks.T @ tasks / 2), np.mean(losses), 1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_bound_holds_for_nonlinear_labels_and_is_tight_on_the_worst_task(intercept):
    result = ep.audit(X, Z, cv=None, ridge=0, intercept=intercept, scale="raw")
    labels = np.column_stack([np.abs(Z[:, 0]), Z.max(axis=1), Z[:, 1] * Z[:, 2], np.sin(Z[:, 0])])
    losses = np.mean((labels - refit(X, labels, None, 0, intercept)) ** 2, axis=0)
    assert (losses <= result.loss_bound(labels)).all()
    assert_allclose(result.loss_bound(Z @ list(result.worst_task.values())), result.worst_loss)
    with pytest.raises(ep.InputError, match="only in sample"):
        ep.audit(X, Z).loss_bound(labels)


@pytest.mark.parametrize("ridge", [0, 10.0])
def test_constant_and_collinear_features(ridge):
    x = np.column_stack([X, np.zeros(300), np.full(300, 0.1), X[:, 0], X[:, 1] - 2 * X[:, 2]])
    result = ep.audit(x, Z, ridge=ridge)
    usable = x[:, :7] if ridge == 0 else np.delete(x, [7, 8], axis=1)
    predicted = refit(usable, Z, ep.assign_folds(300), ridge)
    assert_allclose(result.spectrum, spectrum(Z, predicted, "whitened"), 1e-8)
    assert "constant_features" in codes(result)


def test_constant_and_collinear_factors():
    result = ep.audit(X, np.column_stack([Z, np.full(300, 0.1), Z[:, 0] + Z[:, 1]]), ridge=1)
    assert_allclose(result.spectrum, ep.audit(X, Z, ridge=1).spectrum, 1e-8)
    assert np.isnan(result.r2["3"])
    assert {"constant_factors", "collinear_factors"} <= codes(result)


def test_changed_input_is_noticed_before_rows_are_reported():
    x = X.copy()
    result = ep.audit(x, Z)
    x *= 2
    with pytest.raises(ep.InputError, match="changed since"):
        result.predictions()
