"""By default a separation looks past drift, and searches only where that may pay."""

import numpy as np
import pandas as pd
import pytest
from nonlinear_signs import MIXINGS, is_sent_on, simulations
from scipy.ndimage import gaussian_filter1d

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

DATA = ep.simulate.segments(4, 20, 400, mixing="linear")
WALK = np.random.default_rng(0).normal(size=(8000, 4)).cumsum(axis=0)


def drifting(rate=128):
    """With a walk that is smoothed over 0.4 s."""
    return DATA.x + gaussian_filter1d(WALK, 0.4 * rate, axis=0)


@pytest.fixture
def searches(monkeypatch):
    """The `max_blocks` of each nonlinear search that is asked for. None is really run."""
    asked, real_fit = [], ep.learn.SegmentFlow.fit

    def fit(flow, *given):
        asked.extend(filter(None, [flow.max_blocks]))
        return real_fit(flow.set_params(max_blocks=0), *given)

    monkeypatch.setattr(ep.learn.SegmentFlow, "fit", fit)
    return asked


@pytest.mark.parametrize("rate", [None, 128, 500])
def test_drift_does_not_mislead_the_fit_and_stays_in_the_channels(searches, rate):
    def score(parts):
        return ep.metrics.mcc(parts.flow.transform(DATA.x), DATA.sources).score

    x = drifting(rate or 128)
    parts = ep.separate(x, sample_rate=rate)
    unfiltered = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0, high_pass=0))
    assert score(parts) > 0.99 > 0.95 > score(unfiltered)
    assert (searches, parts.flow.get_params()) == ([], ep.learn.SegmentFlow().get_params())
    assert "for the fit alone" in parts.to_dict()["inputs"]["high-pass"]
    assert (parts.clean() == x).all()


def test_steady_rows_are_not_filtered():
    assert ep.separate(DATA.x, sample_rate=128).to_dict()["inputs"]["high-pass"] == "none"


@pytest.mark.parametrize(("kind", "layers"), MIXINGS)
@pytest.mark.parametrize("rate", [None, 250])
def test_every_nonlinear_mixing_gets_the_search_and_no_linear_one(searches, kind, layers, rate):
    x = ep.simulate.segments(4, 16, 250, mixing=kind, n_layers=layers).x
    ep.separate(x, sample_rate=rate)
    assert bool(searches) == (kind != "linear")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "layers"), MIXINGS)
def test_so_it_is_for_every_simulator(kind, layers):
    assert {is_sent_on(x) for seed in (7, 101) for _, x in simulations(kind, layers, seed)} == {
        kind != "linear"
    }


@pytest.mark.parametrize(
    ("names", "is_searched"),
    [(["Fp1", "Fp2", "T7", "T8"], False), (["C1", "C2", "C3", "C4"], True)],
)
def test_a_head_mixes_linearly(searches, names, is_searched):
    lopsided = np.random.default_rng(0).exponential(size=(4000, 4)) @ (np.eye(4) + 0.3)
    ep.separate(pd.DataFrame(lopsided, columns=names))
    assert bool(searches) == is_searched


def test_the_search_can_be_forced(cli, searches):
    np.save("x.npy", drifting())
    default = ep.learn.SegmentFlow().max_blocks
    for flags in ([], ["--max-blocks", 0], ["--max-blocks", default]):
        assert cli("separate", "x.npy", "--out", "out.npy", *flags).status == 0
    ep.separate(DATA.x, ep.learn.SegmentFlow(max_blocks=1))
    ep.separate(DATA.x, force_search=True)
    assert searches == [default, 1, default]


@pytest.mark.filterwarnings("ignore:Training leaves out")
def test_real_recordings_get_no_search(real_data, searches):
    ecg = real_data / "ecg/foetal_ecg.dat"
    for recording in (ecg, np.loadtxt(ecg)[:, 1:], real_data / "eeg/eye_state.csv"):
        ep.separate(recording)
    assert searches == []
