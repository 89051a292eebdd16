import json
from functools import partial
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose
from oracles import slow
from scipy.ndimage import gaussian_filter1d
from separation import periodicity
from sklearn.base import clone

import everyprobe as ep
from everyprobe.cli import demo_sources

DATA = ep.simulate.segments(3, 16, 250, mixing="linear")
QUICK = ["--out", "out.npy", "--max-blocks", 0]
LINEAR = ep.learn.SegmentFlow(max_blocks=0)
# Three sources and a blink, which the first channel feels most.
BLINK = np.convolve(np.arange(4000) % 311 == 99, np.hanning(40), "same")
BRAIN = DATA.sources @ np.random.default_rng(0).normal(size=(3, 4)) + [40, -7, 0, 3]
HEAD = BRAIN + np.outer(BLINK, [30, 9, 3, 1])
NAMES = ["FPz", "F3", "Cz", "Oz"]


def test_a_table_with_a_clock_labels_an_offset_and_a_spike(cli, tmp_path, open_page):
    table = pd.DataFrame(DATA.x + 4000, columns=["a", "<b>", "c"])
    table.loc[77, "a"] = 7e5
    table.assign(time=np.arange(4000) / 128, state="open", on=DATA.segments % 2).to_csv("in.csv")
    done = cli("separate", "in.csv", *QUICK, "--model", "flow")
    assert done.status == 0
    assert all(words in done.err for words in ("'time'", "'state'", "'on'", "spike (77"))
    found = np.load("out.npy")
    assert ep.metrics.mcc(found[100:], DATA.sources[100:]).score > 0.99
    np.testing.assert_allclose(ep.load("flow").transform(table), found, atol=1e-4)
    page = open_page(tmp_path / "out.html", width=360)
    assert page.locator("polygon").count() == 3
    shown = page.inner_text("main")
    assert all(
        words in shown for words in ("restarts agree", "<b>", "0 to 31.25\nseconds", "64 Hz")
    )
    fits = page.locator("#restarts td.text").all_inner_texts()
    assert fits == ["Linear, kept", "Linear, another start"]
    whole = page.locator("polygon").first.get_attribute("points")
    for slider in ("#zoom", "#move"):
        page.locator(slider).fill("1")
    assert page.inner_text(".zoom output") == "30.859 to 31.25"
    assert page.locator("polygon").first.get_attribute("points") != whole
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_sound_in_and_out(cli):
    soundfile.write("in.flac", DATA.x / np.abs(DATA.x).max(), 8000)
    assert cli("separate", "in.flac", *QUICK, "--audio-out", "parts").status == 0
    sounds, rates = zip(*map(soundfile.read, sorted(Path("parts").iterdir())), strict=True)
    assert rates == (8000,) * 3
    assert ep.metrics.mcc(np.transpose(sounds), DATA.sources).score > 0.99


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("x.npy --segment-length 3000", "two segments"),
        ("x.npy --audio-out parts", "--sample-rate"),
        ("x.npy --out x.npy", "overwritten"),
        ("x.npy --out x.csv", ".npy"),
        ("x.npy --components 4", "only 3 directions"),
        ("x.npy --remove 1", "--cleaned"),
        ("x.npy --remove 3 --cleaned c.npy", "run from 0 to 2"),
        ("x.npy --remove Fz --cleaned c.npy", "--remove-like"),
        ("x.npy --remove eyes --cleaned c.npy", "--sample-rate"),
        ("x.npy --remove eyes --cleaned c.npy --sample-rate 100", "No component is clearly eyes"),
        ("x.npy --cleaned c.wav --sample-rate 100.5", "WAV cannot hold"),
        ("x.npy --remove-like Fz --cleaned c.npy", "no column 'Fz'"),
        ("x.npy --cleaned c.edf", "--sample-rate"),
        ("x.npy --cleaned c.txt", ".csv"),
        ("x.npy --cleaned x.npy", "overwritten"),
        ("x.npy --high-pass 1", "--sample-rate"),
        ("x.npy --high-pass 60 --sample-rate 100", "half the sample rate"),
        ("x.npy --apply model", "fits nothing"),
        ("broken.edf", "Cannot read broken.edf"),
        ("mono.wav", "1 channel"),
        ("broken.wav", "not a whole sound file"),
    ],
)
def test_bad_input(cli, arguments, cause):
    np.save("x.npy", DATA.x)
    soundfile.write("mono.wav", DATA.x[:, 0] / 10, 8000)
    Path("broken.wav").write_text("RIFF")
    Path("broken.edf").write_text("0   ")
    done = cli("separate", *QUICK, *arguments.split())
    assert (done.status, cause in done.err) == (2, True)


def lab_recording():
    eog = 50 * BLINK + np.random.default_rng(1).normal(size=4000)
    info = mne.create_info([*NAMES, "EOG"], 200, ["eeg"] * 4 + ["eog"])
    raw = mne.io.RawArray(1e-6 * np.c_[HEAD, eog].T, info, verbose="error")
    return raw.set_annotations(mne.Annotations([2.5], [0.5], ["tone"]))


def assert_blinks_are_gone(channels):
    assert np.std(channels - BRAIN, axis=0).max() < 0.15 < 3 < np.std(HEAD - BRAIN, axis=0).max()
    assert_allclose(channels.mean(axis=0), BRAIN.mean(axis=0), atol=0.3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the exports
@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("in.edf", "c.edf"),
        ("in.BDF", "c.csv"),
        ("in.set", "c.fif"),
        ("in.vhdr", "c.edf"),
        ("in.fif", "c.fif"),
    ],
)
def test_a_lab_s_file_is_cleaned(cli, given, written):
    raw = lab_recording().pick(NAMES)
    (raw.save if "fif" in given else raw.export)(given.lower())
    Path(given.lower()).rename(given)
    done = cli("separate", given, *QUICK, "--remove-like", "fpz", "--cleaned", written)
    assert (done.status, "Component 0 is most like 'FPz'" in done.err) == (0, True)
    if written == "c.csv":
        assert "µV" in done.err
        return assert_blinks_are_gone(pd.read_csv(written)[NAMES].to_numpy())
    raw = mne.io.read_raw(written)
    assert (raw.ch_names, raw.info["sfreq"], raw.n_times) == (NAMES, 200, 4000)
    assert (raw.annotations.onset.tolist(), "tone" in raw.annotations.description[0]) == (
        [2.5],
        True,
    )
    return assert_blinks_are_gone(1e6 * raw.get_data().T)


def test_a_raw_keeps_its_other_channels_and_its_bad_stretches_stay_out():
    raw = lab_recording()
    raw[:4, 1000:1400] = 1e-4 * np.random.default_rng(2).normal(size=(4, 400))
    raw.annotations.append(5, 2, "BAD movement")
    before, parts = raw.get_data(), ep.separate(raw, LINEAR)
    assert parts.components.shape == (4000, 4)
    after = parts.clean(remove_like="EOG").get_data()
    assert (raw.get_data() == before).all()
    assert (after[4] == before[4]).all()
    assert np.delete(1e6 * after[:4].T - BRAIN, range(1000, 1400), 0).std(axis=0).max() < 0.2
    assert ep.metrics.mcc(clone(LINEAR).fit(raw).transform(raw), parts.components).score > 0.999


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the file's name
@pytest.mark.parametrize("written", ["c.csv", "c.npy", "c.wav", "c.edf", "c.fif"])
def test_a_saved_model_cleans_a_table_whose_columns_have_moved(cli, written):
    table = pd.DataFrame(HEAD, columns=NAMES).assign(note="=1+1", time_ms=np.arange(4000) * 5)
    table.to_csv("first.csv", index=False)
    table.iloc[:3999, ::-1].to_csv("second.csv", index=False, sep=";", decimal=",")
    assert cli("separate", "first.csv", *QUICK, "--model", "model").status == 0
    done = cli("separate", "second.csv", "--apply", "model", "--remove", 0, "--cleaned", written)
    assert (done.status, "200 Hz" in done.err) == (0, True)
    if written == "c.csv":
        found = pd.read_csv(written)
        assert found.columns.tolist() == [*table][::-1]
        assert (found["time_ms"].iloc[-1], found["note"][0]) == (19_990, "'=1+1")
    read = {
        "csv": lambda: found[NAMES].to_numpy(),
        "npy": lambda: np.load(written),
        "wav": lambda: soundfile.read(written)[0],
    }.get(written[2:], lambda: mne.io.read_raw(written).get_data(NAMES).T)
    assert_blinks_are_gone(np.r_[read(), BRAIN[-1:]])


@pytest.mark.parametrize(
    ("name", "clock", "rate"),
    [
        ("t", (np.arange(4000) / 128).round(3), 128),
        ("Time (ms)", np.arange(4000) * 2.5, 400),
        ("when", pd.date_range("2024-01-01", periods=4000, freq="20ms").astype(str), 50),
        ("t", np.delete(np.arange(4003), [5, 6, 700]) / 250, 250),
        ("sample", np.arange(4000), None),
        ("time", np.arange(4000) * 7.8125, None),
        ("seconds", np.arange(4000) / 10 + 500 * (np.arange(4000) > 9), None),
    ],
)
def test_a_clock_gives_the_rate_unless_it_is_ambiguous(name, clock, rate):
    assert (
        ep.separate(pd.DataFrame(HEAD, columns=NAMES).assign(**{name: clock}), LINEAR).sample_rate
        == rate
    )


def test_a_high_pass_is_for_the_fit_alone_and_shares_are_those_of_the_sources():
    drift = np.random.default_rng(3).normal(size=(4000, 4)).cumsum(axis=0)
    drift = gaussian_filter1d(drift, 100, axis=0)
    flow = ep.learn.SegmentFlow(high_pass=1, sample_rate=200).fit(HEAD + drift)
    assert ep.metrics.mcc(flow.transform(HEAD), np.c_[DATA.sources, BLINK]).score > 0.99
    assert_allclose(ep.separate(HEAD + drift, flow).clean(), HEAD + drift)
    share = BLINK.var() * np.sum(np.square([30, 9, 3, 1])) / HEAD.var(axis=0).sum()
    assert ep.separate(HEAD, flow).variance_shares[0] == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("length", [None, 10, 25, 256])
def test_a_foetal_heartbeat_is_found(real_data, length):
    path = real_data / "ecg/foetal_ecg.dat"
    for cut, least in ((0, 0.645), (None, 0.68), (3, 0.69)):
        flow = ep.learn.SegmentFlow(max_blocks=0, high_pass=cut)
        assert periodicity(ep.separate(path, flow, segment_length=length).components) >= least


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Training leaves out")
@pytest.mark.parametrize("name", ["ecg/foetal_ecg.dat", "eeg/eye_state.csv"])
def test_real_recordings_stay_linear(real_data, name):
    flow = ep.separate(real_data / name, force_search=True).flow
    assert (flow.n_blocks_, "given up early" in flow.reason_) == (0, True)


def test_the_spikes_of_a_real_recording_change_nothing(real_data):
    table, spikes = pd.read_csv(real_data / "eeg/eye_state.csv"), [898, 10386, 11509, 13179]
    with pytest.warns(UserWarning, match="4 rows with a huge spike"):
        spiked = np.delete(ep.separate(table, LINEAR).components, spikes, axis=0)
    other = clone(LINEAR).set_params(random_state=1)
    assert ep.metrics.mcc(spiked, ep.separate(table.drop(spikes), other).components).score > 0.99


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("blocks", [0, slow(1)])
def test_the_sources_demo(cli, monkeypatch, blocks):
    small = {"SOURCES": 3, "SEGMENTS": 16, "LAYERS": 1, "TCL_STEPS": 2000, "FLOW_STEPS": 400}
    for name, value in small.items():
        monkeypatch.setattr(demo_sources, name, value)
    monkeypatch.setattr(
        demo_sources, "SegmentFlow", partial(demo_sources.SegmentFlow, max_blocks=blocks)
    )
    audits = json.loads(cli("demo", "sources", "--json", "-").out)["audits"]
    linear = audits["z"]["Sensors"]["worst_r2"]
    assert audits["z"]["Flow"]["worst_r2"] > (0.97 if blocks else linear - 0.05)
    assert audits["abs(z)"]["TCL"]["mcc"] > 0.85
    assert "Tasks on abs(z)" in Path("everyprobe-sources.html").read_text()
