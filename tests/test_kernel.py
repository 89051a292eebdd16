"""The nonlinear probe, and tasks that are not linear in the factors."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import slow
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import PolynomialFeatures, scale

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(1_500, 3))
X = np.column_stack([np.sin(2 * Z[:150]), 50 * Z[:150, 0] + 3, np.ones(150)])
SMALL = {"probe": "rbf", "n_landmarks": 150}


def test_it_equals_kernel_ridge():
    z, folds = Z[:150], ep.assign_folds(150)
    keywords = {"probe": "rbf", "bandwidth": 1.5, "ridge": 0.1, "intercept": False, "scale": "raw"}
    oracle = KernelRidge(alpha=0.1, kernel="rbf", gamma=1 / (2 * 1.5**2))
    predicted = cross_val_predict(oracle, scale(X), z, cv=PredefinedSplit(folds))
    result = ep.audit(X, z, **keywords)
    assert_allclose(result.predictions().values, predicted, atol=1e-7)
    assert_allclose(
        result.spectrum[::-1], np.linalg.eigvalsh((z - predicted).T @ (z - predicted) / 150), 1e-7
    )
    new = X[:9] + 0.1 * (X.std(axis=0) > 0)
    expected = oracle.fit(scale(X), z).predict(
        (new - X.mean(axis=0)) / np.where(X.std(0), X.std(0), 1)
    )
    assert_allclose(result.predict(new), expected, atol=1e-7)
    on_test = ep.audit(X, z, test=(new, z[:9]), **keywords)
    assert on_test.expected_loss == pytest.approx(np.mean((z[:9] - expected) ** 2))


@pytest.mark.parametrize("warp", [slow(lambda z: z**3), np.exp, slow(lambda z: np.tanh(3 * z))])
def test_a_monotone_warp_hides_nothing(warp):
    result = ep.audit(warp(Z), Z, **SMALL)
    assert result.worst_r2 > 0.95 > 0.85 > result.linear.worst_r2
    assert result.linear.worst_r2 == ep.audit(warp(Z), Z).worst_r2
    assert np.mean(result.predictions().worst_task_error ** 2) == pytest.approx(result.worst_loss)


def test_blind_spots_are_told_apart_saved_and_reported(cli, open_page, tmp_path):
    x = Z[:, :2]
    z = np.column_stack([Z[:, 0], Z[:, 1] ** 2, Z[:, 2]])  # linear, nonlinear, left out
    result = ep.audit(x, z, **SMALL)
    assert abs(result.worst_r2) < 0.03 > abs(result.linear.worst_r2)
    heaviest = [(max(spot.task, key=spot.task.get), spot.kind) for spot in result.blind_spots]
    assert heaviest == [("2", "missing"), ("1", "nonlinear")]
    result.save("saved")
    assert ep.load("saved").to_dict() == result.to_dict()
    assert_allclose(ep.load("saved").predict(x), result.predict(x))
    np.save("x.npy", x), np.save("z.npy", z)
    done = cli(
        "audit",
        "x.npy",
        "z.npy",
        "--probe",
        "rbf",
        "--landmarks",
        150,
        "--json",
        "-",
        "--report",
        "r.html",
    )
    assert json.loads(done.out)["blind_spots"] == result.to_dict()["blind_spots"]
    assert "missing" in open_page(tmp_path / "r.html").inner_text("#nonlinear")


def test_a_folds_labels_never_choose_its_kernel():
    x, z, held = Z[:400, :2], np.sin(2 * Z[:400, :1]), ep.assign_folds(400) == 0
    spoiled = np.where(held[:, None], 30 * np.sin(9 * x[:, 1:]), z)
    first, second = (
        ep.audit(x, each, ridge=0.01, **SMALL).predictions().values for each in (z, spoiled)
    )
    assert_allclose(first[held], second[held], atol=1e-6)


def test_a_factor_map_equals_polynomial_features():
    z, x = Z[:, :2] + 5, np.column_stack([Z[:, :2], Z[:, 0] ** 2])
    mapped = PolynomialFeatures(2, include_bias=False).fit_transform(z - z[:1_000].mean(axis=0))
    result = ep.audit(x[:1_000], z[:1_000], test=(x[1_000:], z[1_000:]), factor_map="quadratic")
    oracle = ep.audit(x[:1_000], mapped[:1_000], test=(x[1_000:], mapped[1_000:]))
    assert list(result.r2) == ["0", "1", "0²", "0×1", "1²"]
    assert list(result.r2.values()) == pytest.approx(list(oracle.r2.values()))
    assert list(ep.audit(x, z, factor_map="squares").r2) == ["0", "1", "0²", "1²"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bandwidth": 1}, "set probe to 'rbf'"),
        ({"probe": "rbf", "bandwidth": 0}, "bandwidth is 0"),
        ({"probe": "rbf", "n_landmarks": 10**6}, "at most 4,096"),
        ({"factor_map": "cubes"}, "'quadratic'"),
    ],
)
def test_bad_settings_are_named(keywords, message):
    with pytest.raises(ep.InputError, match=message):
        ep.audit(X, Z[:150], **keywords)


def test_linear_features_have_no_blind_spot_and_no_false_alarm():
    result = ep.audit(Z[:400, :2] @ [[1, 1], [1, -1]], Z[:400, :2], probe="rbf", n_landmarks=20)
    assert result.blind_spots == ()
    assert "dominant_rows" not in {each.code for each in result.warnings}
    assert "blind spots: none" in result.verdict
