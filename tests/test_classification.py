"""Classes against scikit-learn, and thresholds against the Gaussian formula."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
CODES = RNG.choice(4, 500, p=[0.4, 0.3, 0.2, 0.1])
NAMES = np.array(["<b>", "ant", "bee", "wasp"])[CODES]
X = np.array([[4, 0, 0], [0, 4, 0], [0, 0, 4], [0.7, 0.7, 4]])[CODES] + RNG.normal(size=(500, 3))
FACTORS = pd.DataFrame({"size": X[:, 0] + RNG.normal(size=500), "kind": NAMES})


@pytest.mark.parametrize("test_set", [False, True])
@pytest.mark.parametrize(
    ("probe", "model"), [("ridge", RidgeClassifier(3)), ("logistic", LogisticRegression())]
)
def test_classes_equal_scikit_learn(probe, model, test_set):
    pipeline = make_pipeline(StandardScaler(), model)
    if test_set:
        result = ep.audit(X[:300], FACTORS[:300], test=(X[300:], FACTORS[300:]), ridge=3)
        true, predicted = NAMES[300:], pipeline.fit(X[:300], NAMES[:300]).predict(X[300:])
    else:
        result, folds = ep.audit(X, FACTORS, ridge=3), PredefinedSplit(ep.assign_folds(500))
        true, predicted = NAMES, cross_val_predict(pipeline, X, NAMES, cv=folds)
    scores = result.classify("kind", probe)
    assert (
        scores.confusion == metrics.confusion_matrix(true, predicted, labels=scores.levels)
    ).all()
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(true, predicted))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(true, predicted)
    )
    assert scores.hardest_pair == ("bee", "wasp")


def test_the_gaussian_error_holds_only_for_gaussian_data():
    noise = RNG.normal(size=(40_000, 2))
    z = RNG.normal(size=noise.shape)
    found = ep.audit(z + noise * [1, 0.3], z + 9).threshold_errors()
    assert found.gaussian[0] == pytest.approx(0.25, abs=0.005)  # rho is the root of a half
    assert np.abs(found.measured - found.gaussian).max() < 0.01
    signs = ep.audit(np.sign(z) + 0.3 * noise, np.sign(z)).threshold_errors(["0"])
    assert signs.measured[0] < 0.002 < 0.08 < signs.gaussian[0]


def test_the_command_shows_both(cli, open_page, tmp_path):
    np.save("x.npy", X)
    FACTORS.to_csv("z.csv", index=False)
    done = cli("audit", "x.npy", "z.csv", "--classification", "--json", "-", "--report", "r.html")
    expected = ep.audit(X, FACTORS).classify(probe="logistic")
    assert (
        json.loads(done.out)["classes"]["kind"]["logistic"]["confusion"]
        == expected.confusion.tolist()
    )
    for text in (done.err, open_page(tmp_path / "r.html").inner_text("#classification")):
        assert "bee and wasp" in text
        assert "Gaussian" in text
    with pytest.raises(ep.InputError, match="not one of the categories"):
        ep.audit(X, FACTORS).classify("size")
