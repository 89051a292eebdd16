"""Small models recover planted sources, on rows that they never saw."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import slow
from scipy.signal import lfilter
from sklearn.exceptions import ConvergenceWarning

import everyprobe as ep
from everyprobe.learn import GCL, PCL, TCL, InfoNCE, SegmentFlow
from everyprobe.study.estimators import watching

TRAIN, _, TEST = ep.simulate.segments(3, 24, n_layers=2, n_sensors=5).split()
SMALL = {"n_layers": 2, "max_steps": 4000, "batch_size": 256}


def size_mcc(learner):
    return ep.metrics.mcc(learner.transform(TEST.x), abs(TEST.sources)).score


def worst_r2(transform, train, test):
    return ep.audit(
        transform(train.x), train.sources, test=(transform(test.x), test.sources)
    ).worst_r2


@pytest.mark.parametrize("kind", [TCL, slow(GCL)])
def test_sizes_are_recovered_and_shuffled_labels_destroy_that(kind):
    learner = kind(3, **SMALL).fit(TRAIN.x, TRAIN.segments)
    assert learner.converged_
    assert size_mcc(learner) > 0.85
    with pytest.warns(ConvergenceWarning, match="learned nothing"):
        learner.fit(TRAIN.x, np.random.default_rng(0).permutation(TRAIN.segments))
    assert learner.history_["step"][-1] < 4000  # it stopped early
    shuffled = size_mcc(learner)
    # With so few sources, even random weights score well above 0.
    with pytest.warns(ConvergenceWarning, match="learned nothing"):
        learner.set_params(max_steps=1, learning_rate=1e-9).fit(TRAIN.x, TRAIN.segments)
    assert shuffled <= size_mcc(learner) + 0.01 < 0.7


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("preset", ["thesis", slow("thesis-audio")])
def test_the_presets_of_the_thesis(preset):
    tcl = TCL(3, preset=preset, n_layers=2, max_steps=1000, batch_size=256, learning_rate=0.01)
    after = tcl.fit(TRAIN.x, TRAIN.segments).transform(TEST.x)
    assert tcl.score(TEST.x, TEST.segments) == pytest.approx(tcl.accuracy_, abs=0.04)
    assert tcl.accuracy_ > 2 / 24
    assert_allclose(tcl.transform(TEST.x[:1]), after[:1], atol=1e-4)  # a row needs no batch
    before = tcl.set_params(ica=False).transform(TEST.x)
    assert not np.allclose(before, after)
    assert ep.audit(before, after, ridge=0).worst_r2 == pytest.approx(1)


@pytest.mark.slow
def test_the_thesis_recipe_trains_until_its_loss_is_level():
    def fitted(segments, **settings):
        tcl = TCL(3, preset="thesis", n_layers=2, batch_size=256, **settings)
        with watching() as facts:
            tcl.fit(TRAIN.x, segments)
        return facts["status"], tcl.history_["step"], tcl.history_["validation_loss"]

    status, steps, losses = fitted(TRAIN.segments, learning_rate=0.01)
    assert (status, steps[-1] < 100_000) == ("ok", True)
    earlier = losses[steps <= min(0.75 * steps[-1], steps[-1] - 20_000)].min()
    assert earlier - losses.min() <= 0.01 * (losses[0] - losses.min())
    higher_cap = fitted(TRAIN.segments, learning_rate=0.01, max_steps=1_000_000)
    np.testing.assert_array_equal(higher_cap[2], losses)
    assert fitted(TRAIN.segments, max_steps=300)[0] == "unconverged"
    assert fitted(np.random.default_rng(0).permutation(TRAIN.segments))[0] == "at chance"


@pytest.mark.slow
def test_gcl_with_a_continuous_auxiliary():
    rng = np.random.default_rng(0)
    auxiliary = rng.uniform(-1.5, 1.5, (12_000, 3))
    z = rng.laplace(size=auxiliary.shape) * np.exp(auxiliary)
    x = ep.simulate.mixing("thesis", 3, n_layers=1)(z)
    gcl = GCL(**SMALL).fit(x[2000:], auxiliary[2000:])
    assert gcl.converged_
    assert ep.metrics.mcc(gcl.transform(x[:2000]), abs(z[:2000])).score > 0.9


def test_gcl_warns_of_a_source_that_the_auxiliary_leaves_alone():
    rng = np.random.default_rng(0)
    auxiliary = rng.uniform(-1.5, 1.5, (6_000, 1))
    z = rng.laplace(size=(6_000, 2)) * np.exp(auxiliary * [1, 0])
    with pytest.warns(ConvergenceWarning, match="have lost 1 source"):
        GCL(n_layers=1, max_steps=2_000, batch_size=64).fit(z @ [[1, 0.5], [0.3, 1]], auxiliary)


@pytest.mark.slow
@pytest.mark.parametrize(("n_sources", "n_layers"), [(3, 2), (10, 3)])
def test_pcl_recovers_every_source(n_sources, n_layers):
    train, _, test = ep.simulate.autocorrelated(n_sources, random_state=4).split()
    features = PCL(n_layers=n_layers, max_steps=3000, random_state=4).fit(train.x).transform(test.x)
    assert min(ep.metrics.mcc(features, test.sources, "spearman").correlations.values()) > 0.95


@pytest.mark.slow
def test_infonce():
    train, _, test = ep.simulate.sphere_pairs(4, 10_000).split()
    learner = InfoNCE(n_layers=2, max_steps=3000, batch_size=128).fit(train.x, train.x_paired)
    assert worst_r2(learner.transform, train, test) > 0.97 > 0.8 > worst_r2(np.asarray, train, test)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*raise max_blocks")
@pytest.mark.parametrize(("n_layers", "blocks", "steps"), [(1, 1, 300), (2, 5, 600)])
def test_the_flow_serves_every_task_and_inverts(n_layers, blocks, steps):
    train, _, test = ep.simulate.segments(3, 24, n_layers=n_layers, n_sensors=5).split()
    flow = SegmentFlow(3, n_restarts=1, max_steps=steps, max_blocks=blocks)
    flow.fit(train.x, train.segments)
    assert worst_r2(flow.transform, train, test) > 0.97 > 0.8 > worst_r2(np.asarray, train, test)
    assert flow.log_likelihood_ == flow.restart_log_likelihoods_.max() > flow.linear_log_likelihood_
    assert flow.score(test.x, test.segments) == pytest.approx(flow.log_likelihood_, abs=0.2)
    for symmetric in (True, False):
        components = flow.set_params(symmetric=symmetric).transform(test.x)
        assert_allclose(flow.inverse_transform(components), test.x, atol=1e-3)


def test_lags_separate_steady_gaussian_sources(tmp_path):
    """Only their different memories tell these sources apart."""
    noise = np.random.default_rng(0).normal(size=(2, 4_000))
    z = np.stack([lfilter([1], [1, -a], e) for a, e in zip((0.9, -0.5), noise, strict=True)], 1)
    x, segments = z @ [[1, 0.8], [-0.6, 1]], np.arange(4_000) // 1_000
    flow = SegmentFlow(n_lags=1, max_blocks=0).fit(x, segments)
    assert ep.metrics.mcc(flow.transform(x), z).score > 0.995
    assert sorted(flow._weights["lags"][0]) == pytest.approx([-0.5, 0.9], abs=0.05)
    flow.save(tmp_path / "flow")
    assert ep.load(tmp_path / "flow").score(x, segments) == flow.score(x, segments)
