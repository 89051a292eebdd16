"""A penalty for each direction, features that seldom fire, and features that are not scaled."""

import numpy as np
import penalties
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, codes, planted, probe, refit, slow, spectrum
from scipy.stats import ortho_group
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 40))
CLEAN = X @ RNG.normal(size=40) + 0.3 * RNG.normal(size=500)
Z = np.c_[CLEAN, RNG.normal(size=(500, 8))]


@pytest.mark.parametrize("shape", [*penalties.SHAPES[:2], *map(slow, penalties.SHAPES[2:])])
def test_a_factor_gets_what_it_gets_alone(shape):
    found = np.array([penalties.beside_noise(shape, seed) for seed in penalties.SEEDS])
    gaps = found[:, 1:] - found[:, :1]
    assert np.abs(gaps.mean(axis=0)).max() < 0.005
    assert np.abs(gaps).max() < 0.02


def test_pure_noise_shows_no_skill():
    mean, best = np.transpose([penalties.pure_noise(seed) for seed in range(3)])
    assert np.abs(mean).max() < 0.005
    assert best.max() < 0.02


def test_the_probe_is_one_ridge_for_each_direction_and_the_closed_forms_hold():
    z = Z @ RNG.normal(size=(9, 9))
    result = ep.audit(X, z)
    assert result.penalties[0] < 10 < 1e4 < result.penalties[-1]
    assert_allclose(result.spectrum, spectrum(z, result.predictions().values, "whitened"), 1e-8)
    # Some task is predicted exactly as a refit at the smallest penalty predicts it.
    gaps = result.predict(X) - probe(result.penalties[0]).fit(X, z).predict(X)
    sizes = np.linalg.svd(gaps, compute_uv=False)
    assert sizes[-1] < 1e-8 * sizes[0]
    assert ep.audit(X, z, ridge=3).penalties.tolist() == [3] * 9


WAYS = {
    "test": lambda z: ep.audit(X[:400], z[:400], test=(X[400:], z[400:])).r2["0"],
    "many folds": lambda z: ep.audit(X, z, cv=25).r2["0"],
    "two folds": lambda z: ep.audit(X, z, cv=2).r2["0"],
    "no intercept": lambda z: ep.audit(X, z, intercept=False).r2["0"],
    "rbf": lambda z: ep.audit(
        X[:, :3], np.c_[np.sin(2 * X[:, 0]), z[:, 1:]], probe="rbf", n_landmarks=60, bandwidth=2
    ).r2["0"],
    "wide": lambda z: ep.audit(np.tile(X[:200], 30), z[:200]).r2["0"],
}


@pytest.mark.parametrize("way", WAYS)
def test_noise_drags_nothing_down_whichever_way_the_rows_come(way):
    assert WAYS[way](Z) == pytest.approx(WAYS[way](Z[:, :1]), abs=0.01)


def test_curves_and_classes_are_spared_too():
    curve = ep.learning_curve(X, Z, sizes=[400], n_resamples=1).probe
    shared = ep.learning_curve(X, Z, sizes=[400], n_resamples=1, ridge="shared").probe
    assert curve.expected_loss.item() < shared.expected_loss.item() - 0.02
    kind = np.where(CLEAN > 0, "up", "down")
    noise = {str(at): each for at, each in enumerate(Z[:, 1:].T)}
    alone, beside = (ep.audit(X, {"kind": kind} | more).classify().accuracy for more in ({}, noise))
    assert beside == pytest.approx(alone, abs=0.02)


def test_with_few_rows_it_is_no_worse_than_a_shared_penalty():
    gaps = []
    for rng in map(np.random.default_rng, range(16)):
        classes = rng.integers(8, size=520)
        x = 1.5 * rng.normal(size=(8, 20))[classes] + rng.normal(size=(520, 20))
        z = np.eye(8)[classes]
        auto, shared = (
            ep.audit(x[:20], z[:20], test=(x[20:], z[20:]), ridge=each).mean_r2
            for each in ("auto", "shared")
        )
        gaps.append(shared - auto)
    assert np.mean(gaps) < 0.05


def test_a_random_category_leaves_two_embeddings_in_their_order():
    rng = np.random.default_rng(1)
    wide = rng.normal(size=(600, 200))
    y = wide.sum(axis=1)
    both = {
        "wide": wide + 0.05 * rng.normal(size=wide.shape),
        "narrow": y + 7.5 * rng.normal(size=600),
    }
    alone = ep.compare(both, {"y": y})
    beside = ep.compare(both, {"y": y, "random": rng.choice(list("abcdefgh"), 600)})
    for name in both:
        assert beside.audits[name].r2["y"] == pytest.approx(alone.audits[name].r2["y"], abs=0.005)
    assert beside.ranking == alone.ranking == ["wide", "narrow"]


def test_many_factors_get_their_penalties_and_very_many_a_warning(monkeypatch):
    z = np.c_[CLEAN, np.random.default_rng(1).normal(size=(500, 130))]
    assert ep.audit(X, z).r2["0"] > 0.98
    for module in ("probes.ridge.folds", "checks.outcome_checks"):
        monkeypatch.setattr(f"everyprobe.{module}.MAX_OWN_PENALTIES", 8)
    auto, shared = (ep.audit(X, Z, ridge=each, standardize=False) for each in ("auto", "shared"))
    assert_same_audit(auto, shared, differing={"shared_penalty"})


def test_a_unit_that_seldom_fires_ruins_nothing():
    y, folds = X[:, :6].sum(axis=1) + 0.5 * RNG.normal(size=500), ep.assign_folds(500)
    rare = np.zeros(500)
    rare[[np.argmax(folds == 0), 450 + np.argmax(folds[450:] == 1)]] = 0.01, 1
    x = np.c_[X[:, :6], rare]
    for scored in (
        lambda x: ep.audit(x, y).mean_r2,
        lambda x: ep.audit(x[:400], y[:400], test=(x[400:], y[400:])).mean_r2,
    ):
        assert scored(x) == pytest.approx(scored(x[:, :6]), abs=0.01)
    layer = penalties.rare_units(0)
    assert ep.audit(*layer).mean_r2 > ep.audit(*layer, standardize=False).mean_r2 - 0.02


@pytest.mark.parametrize("missing", ["error", "available"])
def test_the_ridge_of_a_result_is_that_of_its_best_direction(missing):
    rng = np.random.default_rng(3)
    z = np.c_[X[:, :6].sum(axis=1) + 0.3 * rng.normal(size=500), rng.normal(size=(500, 2))]
    if missing == "available":
        z[::7, 1] = np.nan
    result = ep.audit(X, z, missing=missing)
    assert result.ridge == result.penalties[0] < result.penalties[-1] / 100
    if missing == "error":  # that task alone has the same probe, under a fixed penalty
        task = np.array([*result.best_task.values()])
        assert_allclose(result.predict(X) @ task, refit(X, z @ task, None, result.ridge), atol=0.02)


def test_a_heavy_tail_that_carries_signal_is_kept():
    x = np.exp(2.5 * X[:, :2])
    assert ep.audit(x, x.sum(axis=1) + RNG.normal(size=500)).mean_r2 > 0.999


@pytest.mark.parametrize("intercept", [True, False])
def test_without_scaling_it_is_plain_ridge(intercept):
    (x, z), folds = planted(), PredefinedSplit(ep.assign_folds(300))
    predicted = cross_val_predict(Ridge(40, fit_intercept=intercept), x, z, cv=folds)
    result = ep.audit(x, z, ridge=40, standardize=False, intercept=intercept)
    assert_allclose(result.predictions().values, predicted, 0, 1e-8)


@pytest.mark.parametrize("more", [{}, {"probe": "rbf", "n_landmarks": 30, "bandwidth": 3}])
def test_without_scaling_a_rotation_changes_nothing(more):
    x = RNG.normal(size=(400, 100)) * np.r_[[1] * 3, [0.01] * 97]
    z, turned = x[:, :3] + 0.3 * RNG.normal(size=(400, 3)), x @ ortho_group.rvs(100, random_state=0)
    assert_same_audit(*(ep.audit(each, z, standardize=False, **more) for each in (x, turned)), 1e-6)
    assert ep.audit(x, z, standardize=False).mean_r2 > ep.audit(x, z).mean_r2 + 0.02


def test_skill_that_rests_on_a_faint_column_is_named():
    y = RNG.normal(size=500)
    x = np.c_[X[:, :5], 1e-17 * (y + RNG.normal(size=500))]
    assert "faint_features" in codes(result := ep.audit(x, y))
    assert result.mean_r2 > 0.4
    assert ep.audit(x, y, standardize=False).mean_r2 < 0.02
    assert "faint_features" not in codes(
        ep.audit(x[:, ::-1] * 1e-30, X[:, 0] + 0.1 * RNG.normal(size=500))
    )
