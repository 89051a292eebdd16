"""With nothing removed, a cleaned file equals its input. With something, only that changes."""

import datetime as dt
import logging
import re
import tempfile
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pybv
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import everyprobe as ep

pytestmark = [
    pytest.mark.usefixtures("one_thread"),
    pytest.mark.filterwarnings("ignore:This filename:RuntimeWarning"),
]

LINEAR = ep.learn.SegmentFlow(max_blocks=0, n_restarts=1)
SITES = ["Fp1", "Cz", "O1"]
START = dt.datetime(2021, 3, 4, 5, 6, 7, tzinfo=dt.UTC)
VOLTS = {"uV": 1e-6, "UV": 1e-6, "mV": 1e-3, "nV": 1e-9, "V": 1.0}
EXAMPLES = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def signals(n_rows, seed=0):
    """Three channels, (channels, rows), of a size near 20."""
    rng = np.random.default_rng(seed)
    return 10 * (np.eye(3) + rng.uniform(0, 0.5, (3, 3))) @ rng.laplace(size=(3, n_rows))


def codes(n_rows, base=0):
    rows = np.arange(n_rows)
    return base + np.where(rows % 40 == 7, 1 + rows // 40 % 4, 0).astype(float)


def read(path):
    return mne.io.read_raw(path, preload=True, verbose="error")


def events_of(raw):
    marks = raw.annotations
    times = np.c_[marks.onset - raw.first_time, marks.duration]
    return times, list(zip(marks.description, map(set, marks.ch_names), strict=True))


@st.composite
def raws(draw):
    n_rows = draw(st.integers(300, 1_500))
    rate = draw(st.sampled_from([100, 128, 250, 256, 500.5, 1000, 600.614990234375]))
    kind, size = draw(st.sampled_from([("eeg", 1e-6), ("eeg", 1e-9), ("mag", 1e-14)]))
    others = {
        "eog": 1e-5 * signals(n_rows, 1)[0],
        "stim": codes(n_rows, draw(st.sampled_from([0, 0xFF00]))),
        "misc": 36.6 + signals(n_rows, 2)[0] / 100,
    }
    extra = draw(st.lists(st.sampled_from(list(others)), unique=True))
    info = mne.create_info([*SITES, *(f"X{name}" for name in extra)], rate, [kind] * 3 + extra)
    values = np.vstack([size * signals(n_rows), *(others[name] for name in extra)])
    raw = mne.io.RawArray(
        values, info, first_samp=draw(st.sampled_from([0, 6000])), verbose="error"
    )
    rows = draw(st.lists(st.integers(0, n_rows - 20), max_size=3, unique=True))
    channels = [["Cz"] if row % 2 else [] for row in rows]
    raw.set_annotations(mne.Annotations(np.divide(rows, rate), 10 / rate, "tön", None, channels))
    return raw.set_meas_date(draw(st.sampled_from([START, None])))


@EXAMPLES
@given(raws())
def test_a_raw_comes_back_from_every_format(raw):
    parts, values = ep.separate(raw, LINEAR), raw.get_data()
    assert parts.components.shape[1] == 3
    assert_array_equal(parts.clean().get_data(), values)
    with tempfile.TemporaryDirectory() as name:
        for suffix, precision in ((".fif", 0), (".bdf", 2.0**-23), (".edf", 2.0**-15)):
            parts.clean(path=(path := Path(name, "clean" + suffix)))
            back = read(path)
            assert back.ch_names == raw.ch_names
            assert back.info["sfreq"] == pytest.approx(raw.info["sfreq"], rel=1e-7)
            found = back.get_data()
            if suffix != ".fif":  # MNE does not scale femtotesla
                file = (edfio.read_edf if suffix == ".edf" else edfio.read_bdf)(path)
                found[[signal.physical_dimension == "fT" for signal in file.signals]] *= 1e-15
            errors = np.abs(found[:, : raw.n_times] - values).max(axis=1)
            assert (errors <= precision * np.ptp(values, axis=1)).all()
            if "Xstim" in raw.ch_names:
                assert not errors[raw.ch_names.index("Xstim")]
            if back.n_times > raw.n_times:  # no whole records have this length and this rate
                assert raw.info["sfreq"] not in (100, 250, 1000)
                assert back.annotations.description[-1] == "BAD_ACQ_SKIP"
                back.annotations.delete(len(back.annotations) - 1)
            (times, texts), (true_times, true_texts) = events_of(back), events_of(raw)
            assert_allclose(times, true_times, atol=1e-4)
            assert texts == true_texts
            if raw.info["meas_date"]:
                shift = (back.info["meas_date"] - START).total_seconds() + back.first_time
                assert shift == pytest.approx(raw.first_time, abs=1)
        parts.clean(path=Path(name, "clean.csv"))
        assert_array_equal(np.loadtxt(Path(name, "clean.csv"), delimiter=",", skiprows=1).T, values)
        parts.clean(path=Path(name, "clean.npy"))
        assert_array_equal(np.load(Path(name, "clean.npy")).T, values[:3])


def write_night(path, unit="uV", rate=100, seconds=20, pause=0):
    """A sleep study, with slow channels, a trigger, and a tone at 12.5 s of the samples."""
    n_rows = rate * seconds
    is_bdf = path.suffix == ".bdf"
    signal, file = (edfio.BdfSignal, edfio.Bdf) if is_bdf else (edfio.EdfSignal, edfio.Edf)
    limit = 2**23 if is_bdf else 2**15
    other = signals(n_rows, 1)
    brain = zip(SITES, signals(n_rows), strict=True)
    channels = [
        *(signal(x, rate, label=f"EEG {site}", physical_dimension=unit) for site, x in brain),
        signal(other[0], rate, label="EOG left", physical_dimension=unit),
        signal(other[1], rate, label="EKG1", physical_dimension=unit),
        signal(37 + other[2, :seconds] / 99, 1, label="Temp body", physical_dimension="degC"),
        signal(95 + other[2] / 99, rate, label="Finger", physical_dimension="%"),
        signal(codes(n_rows), rate, label="Status", physical_range=(-limit, limit - 1)),
    ]
    content = file(
        channels,
        patient=edfio.Patient(code="P7"),
        recording=edfio.Recording(startdate=START.date()),
        starttime=START.time(),
        annotations=[edfio.EdfAnnotation(12.5, None, "tone")],
    ).to_bytes()
    if pause:  # after ten seconds
        content = content.replace(b"DF+C", b"DF+D")
        content = re.sub(rb"\+1(\d(?:\.5)?\x14)", b"+%d\\1" % (1 + pause // 10), content)
    path.write_bytes(content)
    return path


@EXAMPLES
@given(
    suffix=st.sampled_from([".edf", ".bdf"]),
    unit=st.sampled_from(list(VOLTS)),
    rate=st.sampled_from([50, 100, 128]),
    seconds=st.integers(14, 20),
    pause=st.sampled_from([0, 50]),
)
def test_edf_and_bdf_stay_bit_for_bit_and_keep_their_units(suffix, unit, rate, seconds, pause):
    with tempfile.TemporaryDirectory() as name:
        path = write_night(Path(name, "night" + suffix), unit, rate, seconds, pause)
        parts, stated = ep.separate(path, LINEAR), signals(rate * seconds)
        assert parts.components.shape[1] == 3
        parts.clean(path=(copy := Path(name, "copy" + suffix)))
        assert copy.read_bytes() == path.read_bytes()
        parts.clean(path=Path(name, "clean.npy"))
        assert_allclose(np.load(Path(name, "clean.npy")).T, stated, atol=0.01)
        parts.clean(path=Path(name, "clean.fif"))
        parts.clean(path=(other := Path(name, "other.bdf" if suffix == ".edf" else "other.edf")))
        for back in map(read, (Path(name, "clean.fif"), other)):
            assert_allclose(back.get_data()[:3] / VOLTS[unit], stated, atol=0.01)
            assert_array_equal(back.get_data("Status")[0], codes(rate * seconds))
            assert back.annotations.onset[back.annotations.description == "tone"] == 12.5
            assert ("BAD boundary" in back.annotations.description) == bool(pause)
            assert back.info["meas_date"] == START
        slow = (edfio.read_bdf if suffix == ".edf" else edfio.read_edf)(other).signals[5]
        assert (slow.sampling_frequency, slow.physical_dimension) == (1, "degC")


@pytest.mark.parametrize("unit", ["uV", "UV", "V"])
def test_a_removal_changes_only_the_fitted_signals_of_an_edf(tmp_path, unit):
    path = write_night(tmp_path / "night.edf", unit, pause=50)
    cleaned = ep.separate(path, LINEAR).clean(1, path=tmp_path / "clean.edf")
    before, after = edfio.read_edf(path), edfio.read_edf(tmp_path / "clean.edf")
    assert (tmp_path / "clean.edf").read_bytes()[:256] == path.read_bytes()[:256]
    assert after.annotations == before.annotations
    for old, new in zip(before.signals[3:], after.signals[3:], strict=True):
        assert_array_equal(new.digital, old.digital)
        assert new.physical_range == old.physical_range
    found = np.array([signal.data for signal in after.signals[:3]])
    assert_allclose(found, cleaned.get_data()[:3] / VOLTS[unit], atol=0.01)
    assert np.abs(found - signals(2000)).max() > 10


def test_eeg_that_is_slower_than_an_ecg_keeps_its_rate(tmp_path):
    about = {"physical_dimension": "uV"}
    brain = [
        edfio.EdfSignal(x, 100, label=n, **about) for n, x in zip(SITES, signals(2000), strict=True)
    ]
    heart = edfio.EdfSignal(signals(4000, 1)[0], 200, label="ECG", **about)
    edfio.Edf([*brain, heart]).write(tmp_path / "in.edf")
    cleaned = ep.separate(tmp_path / "in.edf", LINEAR).clean(0, path=tmp_path / "clean.edf")
    found = [signal.data for signal in edfio.read_edf(tmp_path / "clean.edf").signals[:3]]
    assert_allclose(found, 1e6 * cleaned.get_data()[:3, ::2], atol=0.02)


def test_an_edf_that_only_mne_can_read_is_still_cleaned(tmp_path):
    path = write_night(tmp_path / "night.edf", "UV")
    content = path.read_bytes()
    header = 256 * 10
    path.write_bytes(content[:header].replace(b"100     ", b"100\0\0\0\0\0") + content[header:])
    ep.separate(path, LINEAR).clean(path=tmp_path / "clean.edf")
    assert_allclose(1e6 * read(tmp_path / "clean.edf").get_data()[:3], signals(2000), atol=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")  # pybv's, of units other than microvolts
@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize("source", ["nV", "µV", "mV", "set", "edf"])
def test_plain_formats_keep_the_numbers_that_the_file_stated(tmp_path, source, as_object):
    stated = signals(2000).astype(np.float32).astype(float)
    path = tmp_path / f"in.{source}"
    if source == "set":
        raw = mne.io.RawArray(1e-6 * stated, mne.create_info(SITES, 100, "eeg"), verbose="error")
        raw.export(path, verbose="error")
    elif source == "edf":
        write_night(path, "UV")
    else:
        volts = stated * VOLTS[source.replace("µ", "u")]
        about = {"fname_base": "in", "folder_out": tmp_path, "unit": source}
        pybv.write_brainvision(data=volts, sfreq=100, ch_names=SITES, **about)
        path = tmp_path / "in.vhdr"
    parts = ep.separate(read(path) if as_object else path, LINEAR)
    for suffix in ("npy", "wav", "csv"):
        parts.clean(path=tmp_path / f"clean.{suffix}")
    assert_allclose(np.load(tmp_path / "clean.npy").T, stated, atol=0.01)
    assert_allclose(soundfile.read(tmp_path / "clean.wav")[0].T, stated, atol=0.01)
    assert_allclose(pd.read_csv(tmp_path / "clean.csv").to_numpy().T[:3], stated, atol=0.01)


def test_what_a_format_cannot_hold_is_refused_before_the_fit(cli, monkeypatch):
    monkeypatch.setattr(ep.learn.SegmentFlow, "fit", None)
    spiked, wide = signals(2000), np.vstack([signals(2000), 30_000 * codes(2000)])
    spiked[0, 5] = 1e6
    for values, cause in ((spiked, "too coarse"), (wide, "codes of '3'"), (1e-12 * spiked, "EDF")):
        np.save("x.npy", values.T)
        done = cli("separate", "x.npy", "--sample-rate", 100, "--cleaned", "c.edf")
        assert (done.status, cause in done.err, Path("c.edf").exists()) == (2, True, False)


def test_what_a_format_has_no_room_for_is_said(tmp_path, caplog):
    raw = read(write_night(tmp_path / "night.edf"))
    raw.info["bads"] = ["EKG1"]
    parts = ep.separate(raw, LINEAR)
    losses = {"c.fif": [], "c.edf": ["'EKG1' are bad"], "c.npy": ["'Status'", "events", "start"]}
    for name, lost in losses.items():
        caplog.clear()
        with caplog.at_level(logging.WARNING, "everyprobe"):
            parts.clean(path=tmp_path / name)
        assert ("does not hold" in caplog.text) == bool(lost)
        assert all(words in caplog.text for words in lost)


@pytest.mark.parametrize(("n_rows", "rate"), [(10_007, 250), (290_319, 100)])
def test_an_awkward_count_of_rows_makes_an_edf_of_that_length_and_size(tmp_path, n_rows, rate):
    raw = mne.io.RawArray(1e-6 * signals(n_rows), mne.create_info(3, rate, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([1], [0], ["Stimulus/S 1, with a note of some length"]))
    ep.separate(raw, LINEAR).clean(path=tmp_path / "c.edf")
    assert read(tmp_path / "c.edf").n_times == n_rows
    assert (tmp_path / "c.edf").stat().st_size < 1.1 * 2 * 3 * n_rows


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_a_table_s_other_columns_stay_as_they_were(tmp_path, style):
    table = pd.DataFrame(signals(2000).T, columns=SITES).assign(
        marker=codes(2000).astype(int),
        EOG=1e-7 * signals(2000, 1)[0],
        rare=np.where(codes(2000), -codes(2000), np.nan),
        subject="007",
        day="01.02.2024",
    )
    table.to_csv(tmp_path / "in.csv", index=False, **style)
    parts = ep.separate(tmp_path / "in.csv", LINEAR, sample_rate=100)
    assert parts.components.shape[1] == 3
    parts.clean(0, path=tmp_path / "c.csv")
    found = pd.read_csv(tmp_path / "c.csv", dtype={"subject": str})
    pd.testing.assert_frame_equal(found.iloc[:, 3:], table.iloc[:, 3:], rtol=1e-12, atol=0)
    for name in ("c.edf", "c.fif"):
        table.drop(columns="EOG").to_csv(tmp_path / "in.csv", index=False, **style)
        ep.separate(tmp_path / "in.csv", LINEAR, sample_rate=100).clean(0, path=tmp_path / name)
        assert_array_equal(read(tmp_path / name).get_data("marker")[0], table["marker"])


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_a_sound_keeps_its_samples_its_silent_channel_and_its_rate(tmp_path, subtype):
    sound = np.c_[np.zeros(2000), signals(2000).T / 300]
    soundfile.write(tmp_path / "in.wav", sound, 16_000, subtype)
    other_rate = ep.learn.SegmentFlow(max_blocks=0, high_pass=1, sample_rate=8_000)
    ep.separate(tmp_path / "in.wav", ep.separate(sound, other_rate).flow).clean(
        path=tmp_path / "c.wav"
    )
    found, rate = soundfile.read(tmp_path / "c.wav")
    assert_array_equal(found, soundfile.read(tmp_path / "in.wav")[0])
    assert rate == 16_000


def test_an_array_s_event_codes_are_left_out_but_counts_are_not():
    x = np.c_[codes(2000), signals(2000).T]
    parts = ep.separate(x, LINEAR)
    assert parts.components.shape[1] == 3
    assert_array_equal(parts.clean(0)[:, 0], x[:, 0])
    counts = np.random.default_rng(0).poisson(1.0, (2000, 4))
    assert ep.separate(counts, LINEAR).components.shape[1] == 4


def test_rows_with_a_spike_or_a_lost_sample_stay_as_they_were():
    values = 1e-6 * signals(3000)
    values[0, 700], values[:, 1200:1230], values[1, 1230:1260] = 1.0, np.nan, np.nan
    raw = mne.io.RawArray(values, mne.create_info(SITES, 100, "eeg"), verbose="error")
    with pytest.raises(ep.InputError, match="row 1200"):
        ep.separate(raw, LINEAR)
    raw.set_annotations(mne.Annotations([11.9], [0.8], ["BAD_dropout"]))
    with pytest.warns(UserWarning, match="huge spike"):
        after = ep.separate(raw, LINEAR).clean(0).get_data()
    untouched = [700, *range(1200, 1260)]
    assert_array_equal(after[:, untouched], values[:, untouched])
    assert np.delete(after != values, untouched, axis=1).mean() > 0.99


def test_real_files_come_back(real_data, tmp_path):
    biosemi = real_data / "eeg/test.bdf"
    parts = ep.separate(biosemi, ep.learn.SegmentFlow(4, max_blocks=0))
    parts.clean(path=tmp_path / "c.bdf")
    assert (tmp_path / "c.bdf").read_bytes() == biosemi.read_bytes()
    with pytest.raises(ep.InputError, match=r"codes of 'Status' in 16 bits; write a \.bdf"):
        parts.clean(path=tmp_path / "c.edf")
    eeglab = real_data / "eeg/eeglab_data.set"
    parts = ep.separate(eeglab, ep.learn.SegmentFlow(4, max_blocks=0))
    for name, error in (("c.fif", 0), ("c.edf", 1e-8)):
        parts.clean(path=tmp_path / name)
        assert_allclose(read(tmp_path / name).get_data(), read(eeglab).get_data(), 0, error)
        assert_allclose(events_of(read(tmp_path / name))[0], events_of(read(eeglab))[0], atol=1e-4)


@pytest.mark.filterwarnings("ignore:Encountered unsupported")
@pytest.mark.parametrize("as_object", [False, True])
def test_brainvision_s_own_units_reach_an_edf(tmp_path, as_object):
    values, units = np.vstack([1e-6 * signals(500), signals(500, 1)]), ["ARU", "BS", "uS"]
    about = {"fname_base": "in", "folder_out": tmp_path, "unit": ["µV"] * 3 + units}
    pybv.write_brainvision(data=values, sfreq=100, ch_names=[*SITES, *"ABC"], **about)
    path = tmp_path / "in.vhdr"
    ep.separate(read(path) if as_object else path, LINEAR).clean(path=tmp_path / "clean.edf")
    written = edfio.read_edf(tmp_path / "clean.edf").signals[3:]
    assert [signal.physical_dimension for signal in written] == units
    assert_allclose([signal.data for signal in written], values[3:], atol=0.01)
