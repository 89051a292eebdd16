"""Learning curves, against the known excess loss of least squares."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits

import everyprobe as ep
from everyprobe.api.curves.result import Curve

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
RAW = RNG.normal(size=(6_000, 30))
X = RAW[:, :3]
Z = X[:, :2] + RNG.normal(size=(6_000, 2)) * [0.5, 1]


def test_curves_follow_the_theory_and_count_the_saving():
    sizes = np.array([40, 80, 400])
    found = ep.learning_curve(
        X, Z, raw=RAW, supervised=LinearRegression(), ridge=0, sizes=sizes, n_resamples=40, r2=0.5
    )
    for curve, d in ((found.probe, 3), (found.supervised, 30)):
        excess = (1 + 1 / sizes) * (sizes - 2) / (sizes - d - 2)
        assert curve.expected_loss.mean(axis=1) == pytest.approx(0.35 * excess, rel=0.15)
    assert found.probe.worst_loss[-1].mean() == pytest.approx(0.5, abs=0.04)
    assert found.probe.labels_for(0.5) == 40
    assert 85 < found.supervised.labels_for(0.5) < 260
    assert found.probe.labels_for(0.6, "worst") is None


def test_the_probe_and_the_same_model_from_scratch_agree():
    found = ep.learning_curve(
        X, Z, raw=X, supervised=LinearRegression(), ridge=0, sizes=[10, 50], n_resamples=2
    )
    assert found.probe.worst_loss == pytest.approx(found.supervised.worst_loss)


def test_a_curve_warns_as_an_audit_does(cli):
    series = lfilter([1], [1, -0.99], np.random.default_rng(0).normal(size=(2000, 67)), axis=0)
    x, z = series[:, :64], series[:, 64:]
    found = ep.learning_curve(x, z, sizes=[50, 1000], n_resamples=1, split="shuffled")
    assert found.warnings == ep.audit(x, z, split="shuffled").warnings
    assert "too good" in found.verdict
    assert "Neighbouring rows are alike" in str(found)
    np.save("x.npy", x), np.save("z.npy", z)
    flags = "--sizes", "50,1000", "--resamples", 1, "--report", "r.html", "--json", "-"
    done = cli("curve", "x.npy", "z.npy", *flags, "--split", "shuffled")
    for text in (done.err, done.out, Path("r.html").read_text()):
        assert "dependent_rows" in text
    assert "dependent_rows" not in cli("curve", "x.npy", "z.npy", *flags, "--split", "blocked").err


def test_nearly_collinear_features_are_solved_as_in_an_audit():
    bulk, signal = RAW[:1000, :2].T
    near, z = np.c_[bulk, bulk + 1e-9 * signal], signal + 0.3 * RAW[:1000, 2]
    found, apart = (
        ep.learning_curve(x, z, ridge=0, sizes=[50, 800], n_resamples=2).probe.worst_loss
        for x in (near, np.c_[bulk, signal])
    )
    assert found == pytest.approx(apart, abs=1e-5)
    assert 1 - found[-1] == pytest.approx(ep.audit(near, z, ridge=0).worst_r2, abs=0.03)


def test_labels_are_read_from_the_last_crossing():
    losses = np.array([[0.4], [0.9], [0.1]])
    assert Curve(np.array([10, 100, 10_000]), losses, losses).labels_for(0.5) == 1_000


def test_groups_stay_out_of_the_test_rows():
    subjects = np.arange(600) // 20
    x, z = np.eye(30)[subjects], RNG.normal(size=30)[subjects]
    leaky, apart = (
        ep.learning_curve(x, z, groups=g, sizes=[400], n_resamples=1, split="shuffled")
        for g in (None, subjects)
    )
    assert leaky.probe.expected_loss < 0.05 < 0.9 < apart.probe.expected_loss


def test_the_command_trains_a_network_from_scratch(cli, open_page, tmp_path):
    for name, array in {"x": X, "z": Z, "raw": RAW}.items():
        np.save(f"{name}.npy", array[:900])
    done = cli(
        "curve",
        "x.npy",
        "z.npy",
        "--raw",
        "raw.npy",
        "--sizes",
        "10,40,160",
        "--resamples",
        2,
        "--r2",
        0.4,
        "--json",
        "-",
        "--report",
        "r.html",
    )
    document = json.loads(done.out)
    assert (
        document["probe"]["labels_needed"]["expected"]
        < 40
        < (document["supervised"]["labels_needed"]["expected"] or 160)
    )
    assert "To reach R² 0.4" in open_page(tmp_path / "r.html").inner_text("h1")
    assert "rows outside the test set" in cli("curve", "x.npy", "z.npy", "--sizes", "800").err


def test_groups_may_stand_beside_the_features_and_not_the_raw_input(cli):
    groups = np.arange(200) // 5
    table = np.column_stack([X[:200], groups])
    np.savetxt("x.csv", table, "%.17g", ",", header="a,b,c,who", comments="")
    np.save("z.npy", Z[:200]), np.save("raw.npy", X[:200])
    flags = "--groups", "who", "--raw", "raw.npy", "--sizes", 20, "--resamples", 1, "--json", "-"
    found = json.loads(cli("curve", "x.csv", "z.npy", *flags).out)["probe"]["worst_loss"]
    expected = ep.learning_curve(X[:200], Z[:200], groups=groups, sizes=[20], n_resamples=1)
    assert found == pytest.approx(expected.probe.worst_loss)


def test_weights_choose_the_rows_that_are_fitted_and_scored(cli):
    """Half of the rows follow the opposite rule, and they hardly count."""
    opposite = np.arange(2_000) % 2 == 1
    x, z = X[:2_000], np.where(opposite[:, None], -Z[:2_000], Z[:2_000])
    weights = np.where(opposite, 1e-6, 1.0)
    options = {"ridge": 0, "sizes": [400], "n_resamples": 3}
    weighted = ep.learning_curve(
        x, z, raw=x, supervised=LinearRegression(), sample_weight=weights, **options
    )
    assert weighted.probe.expected_loss == pytest.approx(0.35, abs=0.07)
    assert weighted.probe.worst_loss == pytest.approx(weighted.supervised.worst_loss)
    assert ep.learning_curve(x, z, **options).probe.expected_loss.min() > 0.95
    for name, values in (("x", x), ("z", z), ("w", weights)):
        np.save(f"{name}.npy", values)
    line = ["curve", "x.npy", "z.npy", "--weights", "w.npy", "--ridge", 0, "--sizes", 400]
    document = json.loads(cli(*line, "--resamples", 3, "--json", "-").out)
    assert document["probe"]["worst_loss"][0] == pytest.approx(weighted.probe.worst_loss[0])
    assert "overwritten" in cli(*line, "--json", "w.npy").err


def test_a_row_of_weight_0_is_neither_drawn_nor_scored():
    weights = np.arange(400) % 2
    z = np.where(weights[:, None] == 0, 1e6, Z[:400])
    found = ep.learning_curve(
        X[:400], z, raw=X[:400], sample_weight=weights, sizes=[100], n_resamples=1
    )
    assert found.n_test == weights[ep.assign_folds(400) == 4].sum()
    assert found.probe.expected_loss.max() < 0.6
    assert found.supervised.expected_loss.max() < 0.9
    with pytest.raises(ep.InputError, match="KNeighborsRegressor cannot weigh its rows"):
        ep.learning_curve(
            X[:400],
            z,
            raw=X[:400],
            sample_weight=weights,
            supervised=KNeighborsRegressor(2),
            sizes=[10],
        )


def test_a_column_of_weights_is_no_input_of_either_model():
    """Weights that follow the label would give it away."""
    weights = np.exp(Z[:, 0] / 2)
    x, raw = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(RAW).add_prefix("raw")
    z = pd.DataFrame(Z).add_prefix("z")
    options = {"supervised": LinearRegression(), "sizes": [200], "n_resamples": 2}
    expected = ep.learning_curve(x, z, raw=raw, sample_weight=weights, **options)
    x, z, raw = (table.assign(w=weights) for table in (x, z, raw))
    named = ep.learning_curve(x, z, raw=raw, sample_weight="w", **options)
    assert named.probe.expected_loss == pytest.approx(expected.probe.expected_loss)
    assert named.supervised.expected_loss == pytest.approx(expected.supervised.expected_loss)
    assert named.to_dict()["weighted"]


@pytest.mark.parametrize(
    ("last_fold", "cause"), [(0, "Every weight is zero"), (4, "Every test row")]
)
def test_weights_that_leave_no_rows_are_named_as_the_cause(last_fold, cause):
    with pytest.raises(ep.InputError, match=cause):
        ep.learning_curve(X, Z, sample_weight=1.0 * (ep.assign_folds(len(X)) < last_fold))


def test_draws_side_by_side_give_the_curve_of_one_thread():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 80))
    z = x[:, :2] + rng.normal(size=(500, 2))
    losses = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            curve = ep.learning_curve(x, z, raw=x, sizes=[30, 200], n_resamples=3)
        losses.append([curve.probe.expected_loss, curve.supervised.expected_loss])
    assert len(np.unique(losses[0][0][1])) == 3
    np.testing.assert_allclose(*losses, atol=1e-9)
