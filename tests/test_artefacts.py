"""Planted and real artefacts are named, removed and measured, and the page shows it."""

import base64
import io
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from cleaning import alpha_kept, blinks_left
from PIL import Image
from scipy.signal import butter, lfilter, sosfilt

import everyprobe as ep
from everyprobe.report.scalp_maps import scalp_maps

pytestmark = pytest.mark.usefixtures("one_thread")

LINEAR = ep.learn.SegmentFlow(max_blocks=0)
SITES = ["Fp1", "Fp2", "F3", "F4", "C3", "C4", "T7", "T8", "P3", "P4", "O1", "O2"]
RATE = 250
TIMES = np.arange(60 * RATE) / RATE


def bumps(times, width):
    return np.exp(-0.5 * ((TIMES[:, None] - times) / width) ** 2).sum(axis=1)


def planted(seed):
    """Eight sources of a brain, and four artefacts, each as (channels, rows) in microvolts."""
    rng = np.random.default_rng(seed)
    brain = lfilter([1], [1, -0.9], rng.laplace(size=(8, len(TIMES))))
    brain[0] = sosfilt(butter(2, [9, 11], "bandpass", fs=RATE, output="sos"), brain[0]) * 4
    brain *= np.exp(rng.normal(0, 0.3, (8, 30))).repeat(2 * RATE, axis=1)
    beats = np.cumsum(rng.normal(60 / 72, 0.03, 80))
    bursts = np.where(rng.uniform(size=60) < 0.3, 1, 0.1).repeat(RATE)
    fast = sosfilt(butter(2, 20, "highpass", fs=RATE, output="sos"), rng.normal(size=len(TIMES)))
    sources = {
        "eyes": bumps(np.cumsum(rng.uniform(1.5, 6, 20)), 0.07),
        "heart": bumps(beats, 0.012)
        - 0.3 * bumps(beats + 0.03, 0.01)
        + 0.2 * bumps(beats + 0.25, 0.04),
        "muscle": bursts * fast,
        "mains": np.sin(2 * np.pi * (50, 60)[seed % 2] * TIMES),
    }
    patterns = {
        "eyes": 200 * 0.5 ** (np.arange(12) // 2),
        "heart": 40 * rng.normal(size=12),
        "muscle": 30 * np.eye(12)[6] + rng.normal(size=12),
        "mains": rng.uniform(3, 15, 12),
    }
    parts = {name: np.outer(patterns[name], sources[name]) for name in sources}
    return rng.normal(size=(12, 8)) @ brain, parts, sources


def as_raw(microvolts, **witnesses):
    names, kinds = [*SITES, *map(str.upper, witnesses)], ["eeg"] * 12 + list(witnesses)
    values = np.vstack([microvolts, *witnesses.values()])
    return mne.io.RawArray(1e-6 * values, mne.create_info(names, RATE, kinds), verbose="error")


BRAIN, PARTS, SOURCES = planted(0)
HEAD = BRAIN + sum(PARTS.values())
NOISE = np.random.default_rng(9).normal(size=len(TIMES))


def share_left(cleaned, name):
    """Of a planted artefact, by regression on its source."""
    source = SOURCES[name] - SOURCES[name].mean()
    return np.linalg.norm(1e6 * cleaned.get_data()[:12] @ source) / np.linalg.norm(
        PARTS[name] @ source
    )


@pytest.fixture
def parts():
    return ep.separate(as_raw(HEAD, eog=150 * SOURCES["eyes"] + 5 * NOISE, misc=NOISE), LINEAR)


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("way", ["witnesses", "no witnesses", "table", "array"])
def test_each_planted_artefact_is_named_and_nothing_else(way, seed):
    brain, artefacts, sources = planted(seed)
    head = brain + sum(artefacts.values())
    witnesses = {"eog": 150 * sources["eyes"] + 5 * NOISE, "ecg": 900 * sources["heart"] + NOISE}
    given = {
        "witnesses": as_raw(head, **witnesses),
        "no witnesses": as_raw(head),
        "table": pd.DataFrame(head.T, columns=SITES),
        "array": head.T,
    }[way]
    found = ep.separate(given, sample_rate=RATE)
    likeness = np.abs(np.corrcoef(list(sources.values()), found.components.T)[:4, 4:])
    assert likeness.max(axis=1).min() > 0.95
    assert found.artefacts == {
        name: [at] for name, at in zip(sources, likeness.argmax(1), strict=True)
    }
    assert "Nothing points to a nonlinear mixing" in found.verdict


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_clean_recording_has_no_artefacts(seed):
    brain = planted(seed)[0]
    assert ep.separate(as_raw(brain, eog=NOISE, ecg=NOISE[::-1]), LINEAR).artefacts == {}
    white = ep.simulate.segments(12, 16, 250, mixing="linear", random_state=seed).x
    assert ep.separate(as_raw(white.T), LINEAR).artefacts == {}


@pytest.mark.parametrize("names", [["eyes"], ["heart"], ["muscle"], ["mains"], ["eyes", "heart"]])
def test_a_named_artefact_goes_and_the_others_stay(parts, names):
    cleaned = parts.clean(",".join(names))
    for name in SOURCES:
        assert share_left(cleaned, name) == pytest.approx(float(name not in names), abs=0.1)
    sizes = parts.to_dict()["sizes"]
    assert [size["artefact"] for size in sizes] == names
    assert all(size["after"] < size["before"] / 2 for size in sizes)
    assert "µV before and" in parts.verdict
    assert "not shrink" not in parts.verdict


def test_blinks_that_come_thick_and_fast_are_named():
    blinks = bumps(np.cumsum(np.random.default_rng(0).uniform(0.3, 0.7, 130)), 0.08)
    found = ep.separate(as_raw(BRAIN + np.outer(400 * 0.5 ** (np.arange(12) // 2), blinks)), LINEAR)
    assert list(found.artefacts) == ["eyes"]
    left = 1e6 * found.clean("eyes").get_data()[0] - BRAIN[0]
    assert left.std() < 0.05 * 400 * blinks.std()


@pytest.mark.parametrize("pattern", [np.eye(12)[0], np.linspace(1, 0.8, 12)])
def test_a_loose_electrode_and_slow_waves_all_over_the_head_are_not_the_eyes(pattern):
    slow = sosfilt(butter(2, [1, 3], "bandpass", fs=RATE, output="sos"), NOISE)
    assert ep.separate(as_raw(BRAIN + np.outer(1_000 * pattern, slow)), LINEAR).artefacts == {}


@pytest.mark.parametrize(("share", "is_named"), [(0.3, False), (0.8, True)])
def test_only_a_component_that_is_mostly_heartbeat_is_the_heart(share, is_named):
    heart = SOURCES["heart"] / SOURCES["heart"].std()
    alpha = sosfilt(butter(2, [9, 11], "bandpass", fs=RATE, output="sos"), NOISE)
    source = share**0.5 * heart + (1 - share) ** 0.5 * alpha / alpha.std()
    raw = as_raw(BRAIN + np.outer(np.linspace(-9, 9, 12), source), ecg=900 * SOURCES["heart"])
    assert ("heart" in ep.separate(raw, LINEAR).artefacts) == is_named


@pytest.mark.parametrize("hertz", [49.8, 50, 60.1])
def test_removing_the_mains_takes_the_hum_and_nothing_else(hertz):
    phases = 2 * np.pi * hertz * TIMES
    hum = (1 + 0.3 * np.sin(TIMES)) * (np.sin(phases) + 0.3 * np.cos(2 * phases))
    rest = 0.2 * sosfilt(butter(4, 20, fs=RATE, output="sos"), NOISE)
    pattern = np.linspace(100, 400, 12)
    head = BRAIN + np.outer(pattern, rest)
    found = ep.separate(as_raw(head + np.outer(pattern, hum)), LINEAR)
    error = (1e6 * found.clean("mains").get_data() - head) / pattern[:, None]
    assert (error.std() < 0.01, np.abs(error).max() < 0.1) == (True, True)
    share = 1 / (1 + head.var(axis=1).sum() / (hum.var() * pattern @ pattern))
    assert f"Removed: The hum of component 0, with {share:.0%} of the variance." in found.verdict


def test_variance_shares_are_those_above_the_drift():
    drift = np.outer(np.random.default_rng(0).normal(0, 3_000, 12), np.sin(TIMES / 3))
    found = ep.separate(as_raw(BRAIN + PARTS["mains"] + drift), LINEAR)
    fast = sosfilt(butter(4, 1, "highpass", fs=RATE, output="sos"), BRAIN + PARTS["mains"])
    assert found.variance_shares.sum() == pytest.approx(1)
    assert found.variance_shares[found.artefacts["mains"]].sum() == pytest.approx(
        PARTS["mains"].var(axis=1).sum() / fast.var(axis=1).sum(), abs=0.02
    )


def test_the_verdict_leads_with_what_was_removed(parts):
    def sizes():
        return [(size["artefact"], size["wanted_gone"]) for size in parts.to_dict()["sizes"]]

    named = {at for components in parts.artefacts.values() for at in components}
    parts.clean(min(set(range(12)) - named))
    assert sizes() == [("channel", True), *((name, False) for name in SOURCES)]
    assert "Muscle: None of its components was removed." in parts.verdict
    parts = ep.separate(as_raw(BRAIN + PARTS["muscle"], misc=BRAIN[0]), LINEAR)
    parts.clean(remove_like="MISC")
    assert (list(parts.artefacts), sizes()) == (["muscle"], [("like MISC", True)])


@pytest.mark.parametrize("way", ["loaded", "lazy", "file"])
def test_epochs_are_cleaned_and_stay_epochs(way, tmp_path, caplog):
    def cut(microvolts):
        rows = np.arange(100, len(TIMES) - 500, 512)
        events = np.c_[rows, 0 * rows, 1 + np.arange(len(rows)) % 2]
        raw = as_raw(microvolts, misc=NOISE)
        return mne.Epochs(raw, events, {"left": 1, "right": 2}, -0.2, 1.6, verbose="error")

    dirty = BRAIN + PARTS["eyes"] + PARTS["mains"]
    given, before, truth = (cut(dirty), *(cut(x).load_data() for x in (dirty, BRAIN)))
    if way == "loaded":
        given.load_data()
    elif way == "file":
        given.save(tmp_path / "in-epo.fif", fmt="double", verbose="error")
        given = tmp_path / "in-epo.fif"
    found = ep.separate(given, LINEAR)
    assert np.array_equal(found.clean().get_data(), before.get_data())
    cleaned = found.clean("eyes,mains", path=tmp_path / "clean-epo.fif")
    for epochs in (cleaned, mne.read_epochs(tmp_path / "clean-epo.fif", verbose="error")):
        assert np.array_equal(epochs.events, before.events)
        assert (epochs.event_id, epochs.tmin) == (before.event_id, before.tmin)
        assert np.array_equal(epochs.get_data("misc"), before.get_data("misc"))
        error, artefact = (x.get_data("eeg") - truth.get_data("eeg") for x in (epochs, before))
        assert error.std() < 0.1 * artefact.std()
        assert np.abs(error[..., epochs.times <= 0].mean(axis=2)).max() < 1e-12
    found.clean(path=tmp_path / "clean.edf")
    assert "the division into epochs" in caplog.text
    marks = mne.io.read_raw(tmp_path / "clean.edf", verbose="error").annotations
    assert list(marks.description[:2]) == ["left", "right"]
    assert marks.onset[:2] == pytest.approx([0.2, 0.2 + len(before.times) / RATE])


def test_a_size_is_that_of_the_planted_hum(parts):
    parts.clean("mains")
    (size,) = parts.to_dict()["sizes"]
    assert size["before"] == pytest.approx(PARTS["mains"].std(axis=1).max(), rel=0.05)


def test_the_verdict_says_when_the_wrong_component_went(parts):
    fresh = parts.verdict
    named = {at for components in parts.artefacts.values() for at in components}
    parts.clean(min(set(range(12)) - named))
    (eyes,) = (line for line in parts.verdict.splitlines() if line.startswith("Eyes"))
    assert eyes.endswith("It did not shrink.")
    parts.clean()
    assert parts.verdict == fresh


def test_a_channel_that_nothing_is_like_is_refused_but_the_page_is_written(cli):
    as_raw(HEAD, misc=NOISE).save("in_raw.fif", verbose="error")
    done = cli(
        "separate", "in_raw.fif", "--remove-like", "MISC", "--cleaned", "c.fif", "--out", "p.npy"
    )
    assert (done.status, "No component is like 'MISC'" in done.err) == (2, True)
    assert (Path("c.fif").exists(), Path("p.html").exists()) == (False, True)


def test_a_match_looks_past_the_channel_s_drift_and_takes_all_that_stand_out():
    glances = np.random.default_rng(1).choice([-1.0, 0, 1], 120).repeat(RATE // 2)
    head = BRAIN + PARTS["eyes"] + np.outer(30 * (-0.8) ** np.arange(12), glances)
    eog = 150 * SOURCES["eyes"] + 30 * glances + 3_000 * np.sin(TIMES / 5)
    found = ep.separate(as_raw(head, eog=eog), LINEAR)
    cleaned = 1e6 * found.clean(remove_like="EOG").get_data()[:12]
    assert len(found.to_dict()["removed"]) == 2
    assert (cleaned - BRAIN).std(axis=1).max() < 0.1 * (head - BRAIN).std(axis=1).max()


def test_an_artefact_that_is_absent_is_said_to_be(cli):
    as_raw(BRAIN + PARTS["eyes"]).save("in_raw.fif", verbose="error")
    done = cli("separate", "in_raw.fif", "--remove", "eyes,heart", "--cleaned", "c.fif")
    assert (done.status, "No component is clearly this" in done.out) == (0, True)
    assert share_left(mne.io.read_raw("c.fif", verbose="error"), "eyes") < 0.05


def test_rhythms_are_those_that_were_planted(parts):
    table = parts.to_frame("pandas")
    rates = table[table["rhythmic"]].set_index("artefact")["peak_frequency"]
    assert rates["heart"] == pytest.approx(72 / 60, rel=0.02)
    assert rates["mains"] == pytest.approx(50, abs=0.3)
    assert rates[[""]].tolist() == [pytest.approx(10, abs=1)]


@pytest.mark.parametrize("width", [360, 1100])
def test_the_page_shows_the_cleaning(tmp_path, open_page, width):
    raw = as_raw(HEAD).set_montage("easycap-M1").rename_channels({"Fp1": "<i>Fp1"})
    found = ep.separate(raw, LINEAR)
    found.clean("eyes")
    found.report(tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", width=width)
    assert page.locator(".scalp image").count() == 12
    assert page.locator(".removed mark").all_inner_texts() == ["eyes", "removed"]
    assert "<i>Fp1, in µV" in page.inner_text("#cleaning")
    assert "72 beats a minute" in page.inner_text("#components")
    assert "10" in page.locator(".spectrum .ticks").first.inner_text().split()
    shapes = page.locator("#cleaning polygon")
    before, after = (shapes.nth(at).bounding_box()["height"] for at in (0, 1))
    assert after < 0.7 * before
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    found.save(tmp_path / "saved")
    ep.load(tmp_path / "saved").report(tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "page.html").read_bytes()


def test_a_scalp_map_is_red_where_the_pattern_is(parts):
    (address,), _ = scalp_maps(parts._places, np.eye(12)[[SITES.index("F3")]])
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(address.split(",")[1]))))
    row, column = np.unravel_index(picture[:, :, 1].argmin(), picture.shape[:2])
    assert (row < len(picture) / 2, column < len(picture) / 2) == (True, True)  # front and left


@pytest.mark.parametrize("reference", ["its own", "average"])
@pytest.mark.parametrize("eog", ["fitted", "apart", "absent"])
def test_real_blinks_go_and_alpha_stays(real_data, reference, eog):
    raw = mne.io.read_raw(real_data / "eeg/eeglab_data.set", preload=True, verbose="error")
    if eog == "apart":
        raw.set_channel_types({"EOG1": "eog", "EOG2": "eog"})
    elif eog == "absent":
        raw.drop_channels(["EOG1", "EOG2"])
    if reference == "average":
        raw.set_eeg_reference(verbose="error")
    found = ep.separate(raw)
    for cleaned in (
        found.clean("eyes"),
        found.clean(remove_like="FPz" if eog == "absent" else "EOG1"),
    ):
        assert abs(blinks_left(raw, cleaned)) < 10 < 150 < blinks_left(raw, raw)
        assert alpha_kept(raw, cleaned) > 0.95


def test_a_mother_s_heart_and_her_child_s_give_their_rates(real_data):
    table = ep.separate(real_data / "ecg/foetal_ecg.dat").to_frame("pandas")
    beating = table[table["rhythmic"] & (table["artefact"] == "heart")]
    assert set(np.round(6 * beating["peak_frequency"])) - {14} == {8, 13}  # tens of beats a minute
