"""The probe outside its audit: as weights, as directions, in PyTorch and in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import planted, probe, spectrum
from safetensors.numpy import load_file
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

X, Z = planted()


def test_the_weights_are_scikit_learns_in_the_features_own_units():
    result, (scaler, ridge) = ep.audit(X, Z, ridge=3.0), probe(3.0).fit(X, Z)
    assert_allclose(result.coef, ridge.coef_ / scaler.scale_, 1e-9)
    assert_allclose(result.intercept, ridge.intercept_ - result.coef @ scaler.mean_, 1e-9)
    assert_allclose(result.direction({"0": 1, "2": -2}), result.coef[0] - 2 * result.coef[2])


def test_they_fit_the_columns_as_they_were_given(tmp_path):
    frame = pd.DataFrame(X).add_prefix("x")
    frame.insert(2, "row_id", np.arange(len(X)))
    ep.audit(frame, Z, controls=Z[::-1, :1]).save(tmp_path / "audit")
    result = ep.load(tmp_path / "audit")
    assert result.n_features == 7
    predicted = np.c_[frame, Z[::-1, :1]] @ result.coef.T + result.intercept
    assert_allclose(predicted, result.predict(frame, controls=Z[::-1, :1]), 1e-9)
    assert [result.direction("0", kind).shape for kind in ("weights", "pattern")] == [(8,), (8,)]


def test_a_pattern_is_a_covariance_and_for_two_classes_the_difference_of_their_means():
    label, weights = Z @ [1, 0, -2], np.arange(300) % 3
    covariances = np.cov(np.c_[X, label].T, aweights=weights)[-1]
    found = ep.audit(X, Z, sample_weight=weights).direction([1, 0, -2], kind="pattern")
    assert_allclose(found, covariances[:-1] / covariances[-1], 1e-9)
    true = Z[:, 0] > 4
    difference = X[true].mean(axis=0) - X[~true].mean(axis=0)
    for labels in (true, np.where(true, "yes", "no")):
        assert_allclose(
            ep.audit(X, {"true": labels}).direction("true", "pattern"), difference, 1e-9
        )


def test_what_has_no_direction_says_so():
    with pytest.raises(ep.InputError, match="knn probe has no weights"):
        ep.audit(X, Z, probe="knn").direction("0")
    with pytest.raises(ep.InputError, match="has 3 classes; name one, as in 'kind=a'"):
        ep.audit(X, {"kind": np.array([*"abc"])[Z.argmax(axis=1)]}).direction("kind")
    with pytest.raises(ep.InputError, match="label is constant"):
        ep.audit(X, Z).direction([0, 0, 0], "pattern")


def test_pytorch_loads_the_saved_probe(cli):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    np.save("x.npy", X)
    np.save("z.npy", Z)
    assert cli("audit", "x.npy", "z.npy", "--save-probe", "probe.safetensors").status == 0
    layer = torch.nn.Linear(7, 3)
    layer.load_state_dict(load_file("probe.safetensors"))
    predicted = layer(torch.tensor(X, dtype=torch.float32)).detach().numpy()
    assert_allclose(predicted, ep.audit(X, Z).predict(X), atol=1e-4)
    assert cli("audit", "x.npy", "z.npy", "--save-probe", "x.npy").status == 2
    assert "probe.safetensors" in cli("audit", "x.npy", "z.npy", "--save-probe", "probe.pt").err


@pytest.mark.parametrize("n_rows", [600, 1_200])
def test_the_saved_classifier_has_the_accuracy_that_was_reported(n_rows, tmp_path):
    pixels, digit = load_digits(return_X_y=True)
    names = np.array([*"abcdefghij"])[digit]
    result = ep.audit(pixels[:n_rows], names[:n_rows], test=(pixels[n_rows:], names[n_rows:]))
    result.save_probe(tmp_path / "classifier", classifier=True)
    saved = load_file(tmp_path / "classifier")
    guesses = (pixels[n_rows:] @ saved["weight"].T + saved["bias"]).argmax(axis=1)
    assert np.mean(guesses == digit[n_rows:]) == pytest.approx(result.accuracy)


def test_a_saved_ridge_classifier_scores_both_classes(tmp_path, monkeypatch):
    monkeypatch.setattr("everyprobe.run.classifying._MOST_SOFTMAXES", 0)
    result = ep.audit(X, 3 + 2 * (Z[:, :2] > 2))
    result.save_probe(tmp_path / "classifier", classifier=True)
    saved = load_file(tmp_path / "classifier")
    second = (result.predict(X) - 3) / 2
    scores = X @ saved["weight"].T + saved["bias"]
    assert_allclose(scores, np.stack([1 - second, second], axis=2).reshape(-1, 4), atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_regressor_passes_scikit_learns_checks():
    check_estimator(ep.RidgeProbe())


def test_the_regressor_is_the_audits_probe():
    targets = pd.DataFrame(Z, columns=[*"pqr"])
    fitted, result = ep.RidgeProbe().fit(X, targets), ep.audit(X, targets)
    assert fitted.audit_.r2 == pytest.approx(result.r2)
    assert_allclose(fitted.predict(X), result.predict(X), 1e-9)


def test_the_worst_r2_of_any_model():
    predicted, weights = Ridge(300).fit(X, Z).predict(X), np.arange(300) % 3
    assert ep.worst_r2_score(Z, predicted) == pytest.approx(
        1 - spectrum(Z, predicted, "whitened")[0]
    )
    repeated = [np.repeat(values, weights, axis=0) for values in (Z, predicted)]
    assert ep.worst_r2_score(Z, predicted, sample_weight=weights) == pytest.approx(
        ep.worst_r2_score(*repeated)
    )
    assert ep.worst_r2_score(Z[:, 0], predicted[:, 0]) == pytest.approx(
        r2_score(Z[:, 0], predicted[:, 0])
    )
    search = GridSearchCV(Ridge(), {"alpha": [1, 1e6]}, scoring=make_scorer(ep.worst_r2_score))
    assert search.fit(X, Z).best_params_ == {"alpha": 1}
    with pytest.raises(ep.InputError, match="Found 2 columns in y_pred"):
        ep.worst_r2_score(Z, predicted[:, :2])
