"""The theory against planted solutions, and each counterexample to the claims made for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from everyprobe import InputError, pretext
from everyprobe.pretext import (
    approximation_error,
    best_decoder,
    classification_example,
    exact_match_weights,
    linear_encoding,
    regression_example,
    remark_example,
)

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (4_000, 4))
Q = RNG.uniform(0.1, 0.9, 4_000)
F = np.column_stack([1 - Q, Q])


def encoded(matrices, f):
    return (matrices @ f[:, :, None])[:, :, 0]


@pytest.mark.parametrize("seed", range(5))
def test_exact_match_weights_reproduce_f(seed):
    cmi, partly, low = (classification_example(0, v, seed) for v in ("cmi", "dial", "lowrank"))
    assert_allclose(cmi.psi(X) @ exact_match_weights(cmi.a).T, cmi.f(X), atol=1e-10, rtol=0)
    for each in (partly, low):
        weights = exact_match_weights(each.a, each.b)
        assert_allclose(each.psi(X) @ weights.T, each.f(X), atol=1e-10, rtol=0)
    a, b, psi = partly.a, partly.b, partly.psi(X)
    off_b = np.eye(8) - b @ np.linalg.pinv(b)
    assert_allclose(exact_match_weights(a, b), np.linalg.pinv(off_b @ a) @ off_b, atol=1e-10)
    pivot = b[2:] @ np.linalg.inv(b[:2])  # the route of Lemma 3.2's proof
    pivoted = (psi[:, 2:] - psi[:, :2] @ pivot.T) @ np.linalg.pinv(a[2:] - pivot @ a[:2]).T
    assert_allclose(psi @ exact_match_weights(a, 1e-12 * b).T, pivoted, atol=1e-10)


def test_rank_conditions_are_checked():
    collide = classification_example(variant="collide")
    for arguments in ((collide.a, collide.b), (collide.a[:2],), (np.zeros((3, 1)),)):
        with pytest.raises(InputError, match="an exact match needs"):
            exact_match_weights(*arguments)


def test_the_regression_example():
    example = regression_example(0)
    assert_allclose(exact_match_weights(example.a, example.b), [[0.5, 0.5]])
    errors = [approximation_error(example.f(X), regression_example(t).psi(X)) for t in (0, 0.5, 1)]
    assert errors[0] < 1e-20
    assert errors[1:] == pytest.approx([0.17, 1], abs=0.015)


def test_remark_2_2():
    x = remark_example().sample(400_000)[0]
    decoder = best_decoder(remark_example().f(x), remark_example().psi(x))
    assert decoder.exact
    assert_allclose(decoder.weights, [[-1, 2]])
    for distribution, error in {"normal": 0.079, "uniform": 0.009}.items():
        example = remark_example(False, distribution)
        x = example.sample(400_000)[0]
        assert approximation_error(example.f(x), example.psi(x)) == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize(
    "example",
    [regression_example(0.7), remark_example(False), classification_example(0.6)]
    + [classification_example(variant=v) for v in ("cmi", "lowrank", "nolabel", "collide")],
)
def test_samples_have_the_conditional_means_that_are_exposed(example):
    x1, x2, y = example.sample(40_000, 1)
    labels = np.eye(3)[y] if example.encoding else y[:, None]
    f = example.f(x1).reshape(labels.shape)
    given_x = np.column_stack([np.ones(len(y)), x1, f, example.psi(x1)])
    cases = [(labels - f, given_x), (x2 - example.psi(x1), given_x)]
    for rest, functions in [*cases, (x2 - example.h(x1, y), np.hstack([given_x, labels]))]:
        products = rest[:, :, None] * functions[:, None]
        assert (np.abs(products.mean(axis=0)) < 4.5 * products.std(axis=0) / 200).all()


def test_linear_encoding_suffices():
    example = classification_example(variant="lowrank")
    found = linear_encoding(example.encoding(X))
    assert found.exact
    assert_allclose(example.psi(X) @ found.weights.T + found.intercept, example.f(X), atol=1e-10)
    assert not linear_encoding(classification_example(0.5).encoding(X)).exact


def test_linear_encoding_is_not_necessary():
    v = np.column_stack([Q, Q - 1])
    matrices = np.eye(2) + v[:, :, None] * v[:, None]
    assert np.linalg.det(matrices).min() >= 1.5 - 1e-12
    assert not linear_encoding(matrices).exact
    assert linear_encoding(matrices, F).exact
    assert approximation_error(F, encoded(matrices, F)) < 1e-20


def test_full_rank_is_not_necessary():
    example = classification_example(variant="nolabel")
    assert set(np.linalg.matrix_rank(example.encoding(X))) == {1}
    assert approximation_error(example.f(X), example.psi(X)) < 1e-20


def test_full_rank_is_not_sufficient():
    f, signs = np.vstack([F, F]), np.repeat([1, -1], len(F))
    assert linear_encoding(signs[:, None, None] * np.eye(2), f).error == pytest.approx(1)


def test_separability_and_low_rank_are_not_sufficient():
    example = classification_example(variant="collide")
    matrices, f = example.encoding(X), example.f(X)
    assert np.ptp(matrices - matrices.mean(axis=0), axis=2).max() < 1e-12
    assert pretext.redundancy_error(matrices, f, 2) < 1e-20
    assert approximation_error(f, example.psi(X)) == pytest.approx(0.80, abs=0.02)


def test_redundancy_error_equals_direct_minimisation():
    example, x = classification_example(0.5), X[:200]
    matrices, f = example.encoding(x), example.f(x)
    rest = example.psi(x) - f @ matrices.mean(axis=0).T

    def error(flat):
        basis = flat.reshape(8, 2)
        return np.mean((rest.T - basis @ np.linalg.lstsq(basis, rest.T)[0]) ** 2)

    least = minimize(error, np.random.default_rng(0).normal(size=16)).fun
    assert pretext.redundancy_error(matrices, f, 2) == pytest.approx(least, rel=1e-5)


def test_errors_are_relative_unless_asked_and_ignore_units():
    f = np.array([0.0, 2, 4, 6])
    assert pretext.excess_risk(f, f + 1, relative=False) == 1
    assert pretext.excess_risk(f, f + 1) == 1 / 5
    assert approximation_error(f, [0, 0, 1, 1], relative=False) == pytest.approx(1)
    assert approximation_error(X[:, 0] + X[:, 1], X * [1e-12, 1e9, 1, 0]) < 1e-20


def test_discretised_classes_are_equally_full_and_in_order():
    classes = pretext.discretise(X[:, 0], 4)
    assert np.bincount(classes).tolist() == [1_000] * 4
    assert (np.diff(classes[np.argsort(X[:, 0])]) >= 0).all()
    assert pretext.discretise([5, 5, 5, 5, 5, 9], 3).tolist() == [0, 0, 0, 0, 0, 1]
