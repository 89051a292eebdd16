"""The linear unmixing, and the evidence that a nonlinear one needs."""

import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import everyprobe as ep
from everyprobe.core.errors import TrainingError
from everyprobe.learn import SegmentFlow, growth, invertible
from everyprobe.learn.judging import Signs, dependence
from everyprobe.learn.linear import LinearStage, Unmixing

RNG = np.random.default_rng(0)
NOISE, TIMES = RNG.normal(size=(6_000, 4)), np.arange(6_000)
SOURCES = {
    "memories": np.stack(
        [lfilter([1], [1, -a], e) for a, e in zip((0.95, 0.5, 0, -0.6), NOISE.T, strict=True)], 1
    ),
    "scales": NOISE * RNG.uniform(0.1, 1, (30, 4)).repeat(200, axis=0),
    "shapes": np.c_[RNG.uniform(size=(6_000, 2)), np.sin(1.3 * TIMES), RNG.exponential(size=6_000)],
}
MIXING = RNG.normal(size=(4, 4))
SMALL = ep.simulate.segments(3, 24, n_layers=1)
QUICK = {"n_restarts": 2, "max_steps": 300, "max_blocks": 1}


@pytest.mark.parametrize("clue", SOURCES)
def test_each_clue_alone_separates(clue):
    x = SOURCES[clue] @ MIXING + 100
    flow = SegmentFlow(max_blocks=0).fit(x)
    found = flow.transform(x)
    assert flow.converged_
    assert min(ep.metrics.mcc(found, SOURCES[clue]).correlations.values()) > 0.995
    assert ep.audit(x, found, ridge=0).worst_r2 == pytest.approx(1)
    assert flow.score(x) == pytest.approx(flow.log_likelihood_, abs=0.3)


def test_the_gradient_is_that_of_the_loss_and_vanishes():
    x = (SOURCES["scales"] / 0.6).astype(np.float32)
    stage = LinearStage(x, TIMES // 10, 2)
    point = Unmixing(MIXING, RNG.normal(0, 0.2, (2, 4)), np.array([1.0, 4] * 4), 0.1)
    for step in RNG.normal(0, 1e-3, (3, 24)):
        rise = stage.slope(stage.moved(point, step))[0] - stage.slope(stage.moved(point, -step))[0]
        assert rise / 2 == pytest.approx(stage.slope(point)[1] @ step, abs=2e-6)
    assert np.abs(stage.slope(stage.exact(stage.rough(MIXING).point).point)[1]).max() < 1e-4


def test_flat_stretches_and_short_segments_cannot_make_it_diverge():
    x = SOURCES["scales"] @ MIXING
    x[:1_000] = 0
    found = SegmentFlow(max_blocks=0).fit(x, TIMES // 8).transform(x)
    assert ep.metrics.mcc(found[1_000:], SOURCES["scales"][1_000:]).score > 0.99


def test_splines_invert_and_know_their_volume():
    weights = invertible.grown(invertible.affine(MIXING, "spline"), NOISE)
    weights = {name: each + RNG.normal(0, 0.5, each.shape) for name, each in weights.items()}
    outputs, volume = invertible.forward(weights, NOISE[:5])
    assert_allclose(invertible.inverse(weights, outputs), NOISE[:5], atol=1e-3)
    back = invertible.inverse(weights, outputs[0] + np.r_[[np.zeros(4)], 1e-6 * np.eye(4)])
    assert -np.linalg.slogdet((back[1:] - back[0]) / 1e-6)[1] == pytest.approx(volume[0], abs=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*raise max_")
def test_both_results_are_at_hand_and_a_restart_may_diverge(monkeypatch, tmp_path):
    flow = SegmentFlow(**QUICK).fit(SMALL.x, SMALL.segments)
    assert (flow.n_blocks_, flow.nonlinear_agreement_ > 0.99) == (1, True)
    flow.save(tmp_path / "flow")
    linear = SegmentFlow(max_blocks=0).fit(SMALL.x, SMALL.segments).transform(SMALL.x)
    loaded = ep.load(tmp_path / "flow")
    assert ep.metrics.mcc(loaded.linear_transform(SMALL.x), linear).score > 0.999999
    assert loaded.reason_ == flow.reason_
    nonlinear = flow.transform(SMALL.x)
    assert_allclose(flow.nonlinear_transform(SMALL.x), nonlinear)

    with monkeypatch.context() as patch:
        patch.setattr(Signs, "weight", lambda *_: 0.0)
        flow.fit(SMALL.x, SMALL.segments).save(tmp_path / "flow")
    mixed = ep.load(tmp_path / "flow")
    assert (mixed.n_blocks_, mixed.mixed_evidence_) == (0, True)
    assert "evidence is mixed" in mixed.reason_
    assert_allclose(mixed.transform(SMALL.x), linear)
    assert_allclose(mixed.nonlinear_transform(SMALL.x), nonlinear)

    def finish(own, most, real=growth.Growth.finish):
        if own._name.startswith("Restart 1"):
            raise TrainingError("diverged")
        real(own, most)

    monkeypatch.setattr(growth.Growth, "finish", finish)
    assert SegmentFlow(**QUICK | {"n_restarts": 3}).fit(SMALL.x, SMALL.segments).n_blocks_ == 1
    assert "no restart checks it" in SegmentFlow(**QUICK).fit(SMALL.x, SMALL.segments).reason_


@pytest.mark.slow
def test_blocks_that_only_warp_the_sources_are_dropped():
    flow = SegmentFlow(n_restarts=2).fit(SOURCES["shapes"] @ MIXING)
    assert (flow.n_blocks_, flow.nonlinear_log_likelihood_ > flow.log_likelihood_) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize("draw", ["exponential", "lognormal", "rayleigh"])
def test_skewed_sources_of_a_linear_mixing_keep_their_shape(draw):
    rng = np.random.default_rng(0)
    z = getattr(rng, draw)(size=(6_000, 4))
    z = (z - z.mean(axis=0)) * rng.uniform(0.3, 1, (30, 4)).repeat(200, axis=0)
    flow = SegmentFlow().fit(z @ MIXING, TIMES // 200)
    assert ep.audit(flow.transform(z @ MIXING), z).worst_r2 > 0.99


@pytest.mark.slow
def test_a_smooth_mixing_gets_splines():
    train, _, test = ep.simulate.segments(4, 48, n_layers=2, mixing="smooth").split()
    flow = SegmentFlow(max_steps=1_500).fit(train.x, train.segments)
    assert "splines" in flow.reason_
    assert ep.audit(flow.transform(test.x), test.sources).worst_r2 > 0.95


def test_an_interrupt_stops_the_restarts_that_are_running():
    interrupted, running = threading.Event(), []

    class Interrupted(ThreadPoolExecutor):
        def map(self, work, starts):
            running.append(self.submit(lambda: interrupted.wait() and work(starts[0])))
            raise KeyboardInterrupt

    with Interrupted(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            LinearStage(NOISE, TIMES // 100, 1).restarts(2, pool)
        interrupted.set()
    assert isinstance(running[0].exception(), CancelledError)


def test_a_flow_with_no_search_has_no_nonlinear_components():
    with pytest.raises(ep.InputError, match="no nonlinear fit"):
        SegmentFlow(max_blocks=0).fit(SMALL.x).nonlinear_transform(SMALL.x)


def test_a_lagging_restart_is_no_evidence_against_a_fit():
    alone = Signs(0.7, 0.05, []).weight(0.99)
    assert Signs(0.7, 0.05, [(0.6, 0.7)] * 3).weight(0.99) == alone
    assert Signs(0.7, 0.05, [(0.6, 1.0)]).weight(0.99) < alone
    assert Signs(0.7, 0.05, [(0.98, 0.86)] * 3).weight(0.99) > alone


def test_no_sign_has_a_cliff():
    steps = np.linspace(0, 1, 2_001)
    for signs in (
        [Signs(at, 0.3, [(0.95, 1)]) for at in steps],
        [Signs(0.3, at, [(0.95, 1)]) for at in steps],
        [Signs(0.3, 0.3, [(at, 0.9)]) for at in steps],
        [Signs(0.3, 0.3, [(0.8, at)]) for at in steps],
    ):
        assert np.abs(np.diff([one.weight(0.99) for one in signs])).max() < 0.05


def test_dependence_sees_curves_and_not_shared_scales():
    weights = invertible.affine(np.eye(4)) | {"log_scale": np.log([[1] * 4, [9] * 4])}
    segment = TIMES % 2
    x = NOISE * np.where(segment, 9, 1)[:, None]
    curved = x + np.abs(x[:, [1, 2, 3, 0]])
    free, tied = (dependence(weights, {"x": each, "segment": segment}) for each in (x, curved))
    assert free < 0.01 < 0.5 < tied


@pytest.mark.slow
def test_a_corner_that_few_rows_reach_is_found():
    rng = np.random.default_rng(0)
    segments = np.arange(20_000) // 500
    z = rng.laplace(size=(20_000, 6)) * rng.uniform(0.2, 1, (40, 6))[segments]
    inner, outer = (np.linalg.qr(rng.normal(size=(6, 6)))[0] for _ in range(2))
    y = z @ inner
    y -= np.diag(np.quantile(y, [0.02, 0.03, 0.5, 0.5, 0.4, 0.6], axis=0))
    x = np.maximum(y, 0.2 * y) @ outer
    assert ep.audit(SegmentFlow().fit(x, segments).transform(x), z).worst_r2 > 0.99


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::everyprobe.learn.base.SpikeWarning")
@pytest.mark.parametrize("name", ["ecg/foetal_ecg.dat", "eeg/eye_state.csv", "eeg/eeglab_data.set"])
def test_real_recordings_stay_linear_under_a_search(real_data, name):
    assert ep.separate(real_data / name, force_search=True).flow.n_blocks_ == 0
