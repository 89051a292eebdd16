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
