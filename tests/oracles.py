"""The slow ways, and data with a known structure."""

import json
import math
import sys
import time

import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn import config_context
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import everyprobe as ep


def slow(*values):
    """A case of a parametrized test that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def planted(seed=0, rows=300, d=7, n=3):
    """Correlated features and factors, off centre and in mixed units."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, d)) @ (np.eye(d) + 0.3 * rng.normal(size=(d, d)))
    z = x @ rng.normal(size=(d, n)) + rng.normal(size=(rows, n)) * np.linspace(0.5, 3, n)
    return x * rng.uniform(0.2, 5, d) + rng.normal(size=d), z * rng.uniform(0.5, 3, n) + 2


def probe(ridge, intercept=True):
    model = Ridge(ridge, fit_intercept=intercept)
    plain = LinearRegression(fit_intercept=intercept)
    return make_pipeline(StandardScaler(with_mean=intercept), model if ridge else plain)


def refit(x, y, folds, ridge, intercept=True):
    """Predictions of a label, in sample where there are no folds."""
    x, y = np.asarray(x), np.asarray(y)
    with config_context(assume_finite=True, skip_parameter_validation=True):  # they take longest
        if folds is None:
            return probe(ridge, intercept).fit(x, y).predict(x)
        predicted = np.empty(y.shape)
        for fold in np.unique(folds):
            held = np.asarray(folds) == fold
            fitted = probe(ridge, intercept).fit(x[~held], y[~held])
            predicted[held] = fitted.predict(x[held]).reshape(predicted[held].shape)
        return predicted


def spectrum(z, predicted, scale):
    errors = z - predicted
    covariance = np.atleast_2d(np.cov(z.T, bias=True))
    metric = {"raw": None, "standardized": np.diag(covariance.diagonal()), "whitened": covariance}
    return eigh(errors.T @ errors / len(z), metric[scale], eigvals_only=True)[::-1]


def codes(result):
    return {finding.code for finding in result.warnings}


def assert_same_audit(first, second, tolerance=1e-9, but=None, differing=()):
    """`but` is a figure, and `differing` the codes of warnings, on which the two must not agree."""
    for name in {"spectrum", "worst_loss_ci", "worst_loss_confirmed", "mean_r2", "n_rows"} - {but}:
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), tolerance, 1e-12)
    assert codes(first) ^ codes(second) == set(differing)


def assert_same_document(found, expected, tolerance):
    """Two results as `to_dict` gives them: every figure, setting and warning."""
    assert found["warnings"] == expected["warnings"]
    assert found["settings"] == expected["settings"]
    for name in expected.keys() - {"warnings", "settings", "inputs", "verdict"}:
        _assert_close(found[name], expected[name], tolerance)


def _assert_close(found, expected, tolerance):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected.keys() - {"inputs", "verdict"}:
            _assert_close(found[name], expected[name], tolerance)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            _assert_close(*pair, tolerance)
    elif isinstance(expected, float):
        assert math.isclose(found, expected, rel_tol=tolerance, abs_tol=tolerance)
    else:
        assert found == expected


def assert_same_json(done, expected, tolerance=1e-10):
    """A command's `--json -` against an audit of arrays."""
    assert done.status == 0, done.err
    document = json.loads(done.out)
    document["ridge"] = math.inf if document["ridge"] is None else document["ridge"]
    for name in ("spectrum", "worst_loss_ci", "mean_r2", "ridge", "n_rows"):
        np.testing.assert_allclose(document[name], getattr(expected, name), tolerance, 0)
    assert {each["code"] for each in document["warnings"]} == codes(expected)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def lower_limit(monkeypatch, name, value):
    """Set a constant, given as NAME or as module.NAME, wherever the package has imported it."""
    ep.audit(*planted(rows=30, d=2, n=1), ridge=1)  # a later import would keep the lowered value
    ending, _, constant = name.rpartition(".")
    modules = [
        module
        for path, module in list(sys.modules.items())
        if path.startswith("everyprobe.") and path.endswith(ending) and constant in vars(module)
    ]
    assert modules, name
    for module in modules:
        monkeypatch.setattr(module, constant, value)
