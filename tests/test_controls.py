"""Controls and weights, against probes that are refitted one by one."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, codes, planted
from scipy.linalg import eigh, lstsq
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
X, Z = planted()
W = RNG.exponential(size=300) * (RNG.random(300) > 0.1)
SITE = np.array(["north", "south", "west"])[(X[:, 0] > 0) * 1 + (Z[:, 0] > 2)]
AGE = X[:, 1] + Z[:, 1] + RNG.normal(size=300)
CONTROLS = pd.DataFrame({"age": AGE, "site": SITE})
K = pd.get_dummies(CONTROLS, dtype=float).to_numpy()
FOLDS = ep.assign_folds(300)


def joint(x, k, z, w, train, ridge, intercept=True, controls_ridge=0):
    """Least squares with a further row for each penalty."""
    both = np.c_[x, k]
    both = (
        StandardScaler(with_mean=intercept).fit(both[train], sample_weight=w[train]).transform(both)
    )
    both = np.c_[both, np.ones((len(z), int(intercept)))]
    costs = np.r_[[ridge] * x.shape[1], [controls_ridge] * k.shape[1], [0] * intercept]
    rows = np.vstack([both[train] * w[train, None] ** 0.5, np.diag(costs**0.5)])
    labels = np.vstack([z[train] * w[train, None] ** 0.5, np.zeros((len(costs), z.shape[1]))])
    return both @ lstsq(rows, labels, 1e-10, lapack_driver="gelsy")[0]


def held_out(x, k, z, w, *settings):
    folds = ep.assign_folds(len(z))
    every = np.array([joint(x, k, z, w, folds != fold, *settings) for fold in range(5)])
    return every[folds, range(len(z))]


def assert_matches(result, errors, reference, w):
    products = [(each.T * w) @ each for each in (errors, reference)]
    assert_allclose(result.spectrum, eigh(*products, eigvals_only=True)[::-1], 1e-8)
    assert_allclose([*result.r2.values()], 1 - np.divide(*map(np.diag, products)), atol=1e-8)


@pytest.mark.parametrize("width", [7, 1100])
@pytest.mark.parametrize("standardize", [True, False])
def test_weights_equal_scikit_learn(width, standardize):
    x, predicted = (
        np.c_[X, np.random.default_rng(1).normal(size=(300, width - 7))],
        np.empty_like(Z),
    )
    for train in (fold != FOLDS for fold in range(5)):
        own = (
            StandardScaler(with_std=standardize).fit(x[train], sample_weight=W[train]).transform(x)
        )
        predicted[~train] = Ridge(3).fit(own[train], Z[train], W[train]).predict(own[~train])
    result = ep.audit(x, Z, sample_weight=W, ridge=3, standardize=standardize)
    assert_matches(result, Z - predicted, Z - np.average(Z, 0, W), W)
    assert_allclose(result.mean_r2, r2_score(Z, predicted, sample_weight=W))
    assert_allclose(result.predictions().values, predicted, atol=1e-8)


def test_a_weight_counts_as_that_many_rows_and_its_unit_is_free():
    counts = RNG.integers(0, 4, 300)
    rows = np.repeat(range(300), counts)
    repeated = ep.audit(X[rows], Z[rows], cv=FOLDS[rows], ridge=5)
    assert_allclose(ep.audit(X, Z, ridge=5, sample_weight=counts).spectrum, repeated.spectrum)
    assert_same_audit(ep.audit(X, Z, sample_weight=W), ep.audit(X, Z, sample_weight=W * 7e-5), 1e-8)
    assert_same_audit(ep.audit(X, Z, sample_weight=np.ones(300)), ep.audit(X, Z))


@pytest.mark.parametrize(
    ("ridge", "width", "weighted", "intercept"),
    [*product([0, 4], [7], [False, True], [True, False]), (4, 1020, True, True)],
)
def test_a_few_controls_are_fitted_in_each_fold_with_no_penalty(ridge, width, weighted, intercept):
    x, w = np.c_[X, np.random.default_rng(1).normal(size=(300, width - 7))], W**weighted
    more = {"ridge": ridge, "intercept": intercept, "sample_weight": W if weighted else None}
    result = ep.audit(x, Z, controls=CONTROLS, **more)
    full, alone = (held_out(own, K, Z, w, ridge, intercept) for own in (x, x[:, :0]))
    assert_matches(result, Z - full, Z - alone, w)
    assert_allclose(
        [*result.controls_r2.values()],
        r2_score(Z, alone, sample_weight=w, multioutput="raw_values"),
    )
    assert_allclose(result.predictions().values, full, atol=1e-7)
    expected = joint(x, K, Z, w, slice(None), ridge, intercept)
    assert_allclose(result.predict(x[:2], controls=CONTROLS[:2]), expected[:2], atol=1e-7)
    assert "collinear_features" not in codes(result)


def test_many_controls_get_penalties_of_their_own():
    k, ones, z = (
        np.c_[AGE, np.random.default_rng(2).normal(size=(300, 200))],
        np.ones(300),
        Z[:, 1:2],
    )
    own = ep.audit(k, z).penalties[0]
    full, alone = (held_out(x, k, z, ones, 2, True, own) for x in (X, X[:, :0]))
    assert_matches(ep.audit(X, z, controls=k, ridge=2), z - full, z - alone, ones)
    result = ep.audit(X, Z, controls=k)
    assert result.controls_r2 == pytest.approx(ep.audit(k, Z).r2, abs=0.1)
    assert result.r2["0"] > 0.9


@pytest.mark.parametrize("width", [5, 60])
def test_a_copy_of_the_controls_adds_nothing_even_beside_a_factor_of_noise(width):
    k = RNG.normal(size=(600, width))
    z = np.c_[k.sum(axis=1) + 0.1 * RNG.normal(size=600), RNG.normal(size=(600, 4))]
    for x in (k, k @ RNG.normal(size=(width, width))):
        result = ep.audit(x, z, controls=k)
        assert "no_skill" in codes(result)
        assert max(result.r2.values()) < 0.02


def test_a_test_set_brings_its_own_controls_and_weights():
    train, test, more = slice(200), slice(200, None), {"controls": CONTROLS, "sample_weight": W}
    ours, theirs = ({k: each[rows] for k, each in more.items()} for rows in (train, test))
    result = ep.audit(X[train], Z[train], test=(X[test], Z[test], theirs), ridge=1, **ours)
    full, alone = (joint(x, K, Z, W, train, 1) for x in (X, X[:, :0]))
    assert_matches(result, (Z - full)[test], (Z - alone)[test], W[test])
    table = CONTROLS.assign(w=W, a=Z[:, 0], b=Z[:, 1], c=Z[:, 2])
    named = {"controls": ["age", "site"], "sample_weight": "w", "ridge": 1}
    assert_same_audit(
        ep.audit(X[train], table[train], test=(X[test], table[test]), **named), result
    )
    with pytest.raises(ep.InputError, match="test rows lack the controls"):
        ep.audit(X[train], Z[train], test=(X[test], Z[test]), controls=K[train])


def test_controls_in_a_file_are_joined_by_id_and_may_be_declared_classes(cli):
    ids, numbered = [f"row {at}" for at in range(300)], pd.factorize(SITE, sort=True)[0]
    np.save("x.npy", X)
    pd.DataFrame(Z, columns=[*"abc"]).assign(id=ids).to_csv("z.csv", index=False)
    CONTROLS.assign(id=ids, site=numbered).sample(frac=1, random_state=0).to_csv(
        "k.csv", index=False
    )
    found = ep.audit("x.npy", "z.csv", controls="k.csv", ids="id", categorical="site")
    assert_same_audit(found, ep.audit(X, Z, controls=CONTROLS))
    done = cli("audit", "x.npy", "z.csv", "--controls", "k.csv", "--id", "id", "--json", "k.csv")
    assert "would be overwritten" in done.err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"sample_weight": W - 1}, "weight cannot be negative"),
        ({"sample_weight": 0 * W}, "Every weight is zero"),
        ({"sample_weight": np.where(W > 0, W, np.nan)}, "weights has no value in row"),
        ({"sample_weight": W[1:]}, "299 rows in the weights"),
        ({"sample_weight": K}, "several columns of weights"),
        ({"controls": Z[:, 1]}, "Factor '1' is also a control"),
        ({"controls": "2", "factor_columns": "0,2"}, "Factor '2' is also a control"),
        ({"controls": np.c_[Z[:, 0] - AGE, AGE]}, "Factor '0' .* follows from the controls"),
        ({"controls": np.c_[RNG.normal(size=(300, 50)), Z[:, 1]]}, "Factor '1' is also a control"),
        ({"controls": np.where(W > 0, AGE, np.nan)}, "controls has no value in row"),
        ({"controls": "height"}, "no column 'height'"),
        ({"controls": AGE, "window": 3}, "not windows"),
    ],
)
def test_bad_input(more, message):
    with pytest.raises(ep.InputError, match=message):
        ep.audit(X, Z, **more)


def test_batches_must_agree_on_what_they_bring():
    stream = ep.Accumulator().update(X, Z, sample_weight=W)
    with pytest.raises(ep.InputError, match="sample_weight with every batch"):
        stream.update(X, Z)
    with pytest.raises(ep.InputError, match="controls with every batch"):
        stream.merge(ep.Accumulator().update(X, Z, sample_weight=W, controls=K))
    assert stream.n_rows == 300


@pytest.mark.parametrize("keyword", ["controls", "sample_weight"])
def test_a_named_column_is_no_feature_though_both_tables_hold_it(keyword):
    age = np.exp(Z[:, 0] / 4)
    x, z = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Z).add_prefix("z").assign(age=age)
    expected = ep.audit(x, z, **{keyword: "age"})
    assert_allclose(ep.audit(x.assign(age=age), z, **{keyword: "age"}).spectrum, expected.spectrum)
    listed = ep.audit(x.assign(age=age), z, feature_columns=["x*", "age"], **{keyword: "age"})
    assert listed.n_features == expected.n_features + 1
