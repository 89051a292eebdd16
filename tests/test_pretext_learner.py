"""The smoother and the two-step learner."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import slow
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.linear_model import Ridge as PlainRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

import everyprobe as ep
from everyprobe.pretext import (
    Smoother,
    TwoStepClassifier,
    TwoStepRegressor,
    approximation_error,
    classification_example,
    excess_risk,
    regression_example,
)
from everyprobe.pretext.ridge import PENALTIES, Ridge

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("width", [3, 30])
def test_left_out_residuals_equal_refits(width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, width))
    y = np.column_stack([x[:, 0] + 0.1 * rng.normal(size=12), rng.normal(size=12)]) + 5
    refits = np.array(
        [y - cross_val_predict(PlainRidge(a), x, y, cv=LeaveOneOut()) for a in PENALTIES]
    )
    losses = (refits**2).sum(axis=1)
    shared, best = Ridge(x).fit(y), losses.sum(axis=1).argmin()
    assert_allclose(shared.residuals, refits[best], atol=1e-7)
    whole = PlainRidge(PENALTIES[best]).fit(x, y)
    assert_allclose(x @ shared.coefficients + shared.intercept, whole.predict(x), atol=1e-8)
    assert_allclose(
        (Ridge(x).residuals(y, penalty_each=True) ** 2).sum(axis=0), losses.min(axis=0), 1e-6
    )


@pytest.mark.parametrize("dial", [0, 1])
@pytest.mark.parametrize("classes", [False, True])
def test_pretraining_wins_only_where_the_target_matches(classes, dial):
    example = classification_example(dial, random_state=7) if classes else regression_example(dial)
    pairs, (x, _, y), (test, *_) = (example.sample(n, n) for n in (10_000, 100, 3_000))
    learner = (TwoStepClassifier if classes else TwoStepRegressor)().pretrain(*pairs[:2])
    f = example.f(test)
    learned = approximation_error(f, learner.transform(test))
    assert learned > (0.6 if classes else 0.95) if dial else learned < (0.2 if classes else 0.01)
    assert excess_risk(example.psi(test), learner.transform(test)) < 0.15
    for n in (50, 100):
        learner.fit(x[:n], y[:n])
        ours = learner.class_scores(test) if classes else learner.predict(test)
        theirs = Smoother().fit(x[:n], np.eye(3)[y[:n]] if classes else y[:n]).predict(test)
        assert (excess_risk(f, ours) < excess_risk(f, theirs)) == (dial == 0)


X1, X2, Y = regression_example().sample(600)


@pytest.mark.parametrize("model", [SVR(), slow("network")])
def test_other_pretext_models_give_features_for_an_audit(model):
    if model == "network":
        pytest.importorskip("jax")
    learner = TwoStepRegressor(model).fit(X1[:60], Y[:60], unlabelled=(X1, 1e3 * X2))
    x, _, y = regression_example().sample(500, 1)
    assert learner.score(x, y) > 0.7
    assert ep.audit(learner.transform(x), y).worst_r2 > 0.7
    assert learner.transform(x).std() == pytest.approx(1e3 * X2.std(), rel=0.3)


def test_the_network_is_saved_whole(tmp_path):
    pytest.importorskip("jax")
    network = ep.learn.Reconstructor(max_steps=200).fit(X1, X2)
    network.save(tmp_path / "network")
    assert_allclose(ep.load(tmp_path / "network").predict(X1), network.predict(X1))


def test_it_works_in_cross_validation_with_named_classes():
    names = np.where(X1[:, 0] > 0, "right", "left")
    learner, pairs = TwoStepClassifier(LinearRegression()), {"unlabelled": (X1, X1[:, 0])}
    for scoring in ("accuracy", "roc_auc"):
        assert cross_val_score(learner, X1, names, scoring=scoring, params=pairs).min() > 0.95


def test_a_probe_never_outlives_its_features():
    with pytest.raises(ep.InputError, match="unlabelled="):
        TwoStepRegressor().fit(X1, Y)
    learner = TwoStepRegressor(LinearRegression()).fit(X1, Y, (X1, X2))
    with pytest.raises(NotFittedError):
        learner.pretrain(X1, -X2).predict(X1)


def test_a_pipeline_that_leaves_the_pairs_unscaled_is_named():
    x1, x2, y = ep.pretext.regression_example().sample(400)
    x1 = 50 * x1 + 200
    pipeline = make_pipeline(StandardScaler(), ep.pretext.TwoStepRegressor())
    with pytest.warns(UserWarning, match="through the same steps"):
        pipeline.fit(x1[:100], y[:100], twostepregressor__unlabelled=(x1, x2))
    pairs = pipeline[0].transform(x1), x2
    with warnings.catch_warnings(action="error"):
        pipeline.fit(x1[:100], y[:100], twostepregressor__unlabelled=pairs)
    assert pipeline.score(x1[100:], y[100:]) > 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_smoother_passes_the_checks_of_scikit_learn(one_thread):
    kept = {"check_fit1d": "a vector is one column here, and programs rely on that"}
    check_estimator(ep.pretext.Smoother(), expected_failed_checks=kept)
    assert ep.pretext.Smoother().fit(np.arange(9), np.arange(9)).n_features_in_ == 1
