"""Features that the moments cannot carry, and features that outnumber the rows."""

import nist
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, codes, planted, probe, refit, spectrum

import everyprobe as ep
from everyprobe.moments.accumulate import moments_of
from everyprobe.probes.ridge import penalty
from everyprobe.probes.ridge.equations import Equations, Objective

# Two columns whose tiny difference holds all the signal, and the same span well conditioned.
RNG = np.random.default_rng(0)
BULK, SIGNAL, OTHER = RNG.normal(size=(3, 400))
NEAR = np.c_[BULK, BULK + 1e-9 * SIGNAL, OTHER]
APART = np.c_[BULK, 1e9 * (NEAR[:, 1] - BULK), OTHER]
LABELS = np.c_[SIGNAL, OTHER] + 0.3 * RNG.normal(size=(400, 2))


@pytest.mark.parametrize("name", nist.DEGREES)
def test_certified_values(real_data, name):
    problem = nist.read(real_data / "nist", name)
    assert problem.error(nist.audited(problem)) < 1e-9


@pytest.mark.parametrize(
    "keywords", [{}, {"ridge": 0}, {"ridge": 0, "cv": None}, {"ridge": 0, "intercept": False}]
)
def test_signal_in_a_direction_that_the_moments_lose(keywords):
    result = ep.audit(NEAR, LABELS, **keywords)
    assert_same_audit(result, ep.audit(APART, LABELS, **keywords | {"ridge": 0}), 1e-5)
    assert "collinear_features" not in codes(result)
    assert_allclose(np.mean(result.predictions().worst_task_error ** 2), result.worst_loss, 1e-5)


@pytest.mark.parametrize("ridge", [0, "auto"])
def test_an_accumulator_names_the_option_that_it_needs(ridge, tmp_path):
    plain = ep.Accumulator().update(NEAR, LABELS).audit(ridge=ridge)
    assert plain.worst_r2 < 0.1
    assert "qr=True" in str(plain)
    ep.Accumulator(qr=True).update(NEAR[:150], LABELS[:150]).save(tmp_path / "state")
    rest = ep.Accumulator(qr=True, first_row=150).update(NEAR[150:], LABELS[150:])
    merged = ep.load(tmp_path / "state").merge(rest)
    assert_same_audit(merged.audit(ridge=ridge), ep.audit(APART, LABELS, ridge=0), 1e-5)
    with pytest.raises(ep.InputError, match="differ in qr"):
        merged.merge(ep.Accumulator())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 3.0, "auto"])
def test_qr_equals_the_moments_where_both_can_be_trusted(ridge, intercept):
    x, z = planted()
    x = np.c_[x, np.full(300, 0.1)]
    found = ep.Accumulator(qr=True).update(x, z).audit(ridge=ridge, intercept=intercept)
    assert_same_audit(found, ep.audit(x, z, ridge=ridge, intercept=intercept))


def test_an_exact_dependency_far_from_the_origin_adds_no_direction():
    x, z = planted()
    x = (x * 64).round()
    result = ep.audit(np.c_[x, x[:, 0] + x[:, 1]] + 1e9, z, ridge=0)
    assert_same_audit(result, ep.audit(x, z, ridge=0), 1e-6, differing={"collinear_features"})
    assert "collinear_features" in codes(result)


@pytest.mark.parametrize(("rows", "ridge"), [(100, 0), (100, "shared"), (600, 50.0), (1500, 50.0)])
def test_wide_features(rows, ridge, two_threads):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(rows, 2))
    x = z @ rng.normal(size=(2, 1030)) + 9 * rng.normal(size=(rows, 1030)) + 5
    result = ep.audit(x, z, ridge=ridge, cv=3)
    predicted = refit(x, z, ep.assign_folds(rows, cv=3), result.ridge)
    assert_allclose(result.spectrum, spectrum(z, predicted, "whitened"), 1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "repeated rows", "low rank"])
def test_the_penalty_for_wide_features_is_the_one_that_refits_choose(kind, intercept, one_thread):
    rng = np.random.default_rng(1)
    z = rng.normal(size=(60, 2))
    x = z @ rng.normal(size=(2, 1030)) + 9 * rng.normal(size=(60, 1030)) + 1
    if kind == "repeated rows":
        x[50:] = x[:10]
    elif kind == "low rank":
        x = x[:, :20] @ rng.normal(size=(20, 1030))
    result, folds = (
        ep.audit(x, z, cv=3, intercept=intercept, ridge="shared", split="shuffled"),
        ep.assign_folds(60, cv=3),
    )

    def loss(ridge):
        return np.sum((z - refit(x, z, folds, ridge, intercept)) ** 2 / z.var(axis=0))

    losses = {ridge: loss(ridge) for ridge in penalty.penalty_grid(60)[17:]}  # from 0.01
    assert loss(result.ridge) <= min(losses.values()) * (1 + 1e-9)
    predicted = refit(x, z, folds, result.ridge, intercept)
    assert_allclose(result.spectrum, spectrum(z, predicted, "whitened"), 1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "repeated column", "few rows"])
def test_both_ways_of_searching_give_the_losses_of_refits(kind, intercept, monkeypatch):
    x, z = planted(rows=90 if kind == "few rows" else 400, d=100, n=2)
    x[:, 5] = 0
    if kind == "repeated column":
        x[:, 1] = x[:, 0]
    grid, weight = np.array([0, 0.1, 10, 1e4]), np.array([1, 0.2])
    train, held_out = moments_of(x[30:], z[30:]), moments_of(x[:30], z[:30])
    own = np.sum((weight * (z[:30] - intercept * z[30:].mean(axis=0))) ** 2)
    fits = (probe(ridge, intercept).fit(x[30:], z[30:]) for ridge in grid)
    expected = [np.sum((weight * (z[:30] - each.predict(x[:30]))) ** 2) for each in fits]
    if kind == "few rows":
        expected[0] = np.inf
    for wide in (1, 10**6):
        monkeypatch.setattr("everyprobe.probes.ridge.solvers.tridiagonal._WIDE", wide)
        equations = Equations.of(train, Objective("auto", intercept, True), penalised=True)
        losses, lost, matrices, _ = penalty.search(equations, held_out, grid, weight, True)
        assert_allclose(matrices[1:-1].diagonal(0, 1, 2) @ weight**2, expected[1:], 1e-5)
        assert_allclose(losses + own, expected, 1e-5)
        assert lost == (kind == "repeated column")
