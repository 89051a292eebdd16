"""Study files, presets, and the rows of a cell."""

import importlib
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("jax")
import soundfile

from everyprobe import InputError
from everyprobe.io.sources.instruments import read_instruments
from everyprobe.study.clock import Clock
from everyprobe.study.datasets import dataset
from everyprobe.study.plan import plan
from everyprobe.study.sound import sound_for
from everyprobe.study.spec import PRESETS, read_study
from everyprobe.study.windows import window_labels

PCA = '[sweeps.a]\n[learners.mine]\nestimator = "sklearn.decomposition.PCA"\n'


def fits_of(source, audio=None):
    study = read_study(source)
    return plan(study, sound_for(study, audio).clips)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\n[sweeps.a]", "seed is not a key; did you mean 'seeds'?"),
        ("[sweeps.a]\nLayers = 2", "sweeps.a.Layers is not a key; did you mean 'layers'?"),
        ("[sweeps.a]\nfull = { segment = 2 }", "did you mean 'segments'?"),
        ("[sweeps.a.learners.b]\nestimater = 'x'", "did you mean 'estimator'?"),
        ("[sweeps.a]\nlayers = [1, 0]", "sweeps.a.layers is 0"),
        ("[sweeps.a]\nlayers = 1.5", "valid integer"),
        ("[sweeps.a]\nnoise = nan", "sweeps.a.noise is nan"),
        ("[sweeps.a]\nmixing = 'Thesis'", "'thesis'"),
        ("[sweeps.a]\nmixing = 'microphones'", "use 'linear'"),
        ("[sweeps.a]\nsources = 'instruments'\nn_sources = 3\nnoise = 1", "noise means nothing"),
        ("[sweeps.a]\nsources = 'instruments'\nn_sources = 5", "there are 4"),
        ("[sweeps.a]\nsegments = 10_000_000", "limits are"),
        (f"seeds = {list(range(6_000))}\n[sweeps.a]", "limit is 5,000"),
        ("[[sweeps]]\nlayers = 2", "[sweeps.NAME]"),
        ("[sweeps.'../a']", "cannot name a sweep"),
        ("title = 'no sweeps'", "give [sweeps.NAME] or [pretext]"),
        ("[pretext]\ndial = 1", "did you mean 'dials'?"),
        ("[sweeps.a]\nlayers: 2", "line 2"),
        (PCA.replace("PCA", "PCAA"), "cannot import 'sklearn.decomposition.PCAA'"),
        (PCA + "settings = { n_component = 2 }", "did you mean 'n_components'?"),
        (PCA + "settings = { n_components = '$sources' }", "$n_sources"),
        (PCA.replace("decomposition.PCA", "linear_model.Ridge"), "no transform method"),
        (PCA.replace("mine", "sensors"), "rename that learner"),
    ],
    ids=lambda each: each[:30],
)
def test_a_wrong_file_is_refused_before_anything_runs(cli, text, message):
    Path("study.toml").write_text(text)
    done = cli("study", "study.toml", "--out", "out")
    assert (done.status, Path("out").exists()) == (2, False)
    assert message in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Depth", "--out", "out"], "did you mean 'depth'?"),
        (["depth"], "add --out"),
        (["depth", "--out", "out", "--seeds", "1-3"], "such as 1,2,3"),
        (["depth", "--out", "out", "--audio", "."], "leave out --audio"),
        (["audio", "--out", "out", "--audio", "."], "a folder for each"),
    ],
)
def test_wrong_flags_are_refused(cli, arguments, message):
    done = cli("study", *arguments)
    assert done.status == 2
    assert message in done.err


@pytest.mark.parametrize("preset", [each for each in PRESETS if each != "pretext"])
def test_every_preset_has_the_three_baselines_and_survives_printing(cli, preset):
    fits = fits_of(preset)
    for cell in {fit.cell for fit in fits}:
        assert {"tcl-thesis", "flow", "sensors"} <= {f.name for f in fits if f.cell == cell}
    Path("copy.toml").write_text(cli("study", preset, "--print").out)
    assert [fit.key for fit in fits_of("copy.toml")] == [fit.key for fit in fits]


def test_the_grids_are_the_thesis():
    full = read_study("depth").sweeps["depth"].in_full()
    assert (full.layers, full.segments) == ([1, 2, 3, 4, 5], [2**k for k in range(3, 10)])
    assert len({fit.cell for fit in fits_of("audio")}) == 20
    for preset, depth in {"depth": None, "fixed-extractor": 3}.items():
        for fit in (each for each in fits_of(preset) if each.name == "tcl-thesis"):
            assert fit.learner.settings["n_layers"] == (depth or fit.cell.layers)


def test_a_fit_is_outdated_by_its_settings_and_code_but_not_its_name(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    code, file = tmp_path / "edited_learner.py", tmp_path / "study.toml"
    code.write_text("from sklearn.decomposition import PCA\nclass Mine(PCA): pass\n")
    importlib.invalidate_caches()
    text = PCA.replace("sklearn.decomposition.PCA", "edited_learner.Mine")

    def key(text):
        file.write_text(text)
        return fits_of(str(file))[0].key

    first = key(text)
    assert key(text.replace("mine", "other").replace("sweeps.a", "sweeps.b")) == first
    assert key(text + "settings = { whiten = true }") != first
    code.write_text(code.read_text() + "Mine.transform = None\n")
    assert key(text) != first


def test_the_time_left_follows_the_fits_that_ended():
    fits = fits_of("theory")[:3] * 2
    clock = Clock(fits, n_workers=1)
    assert [clock.left_after(*each) for each in zip(fits, (10, 40, 1), strict=False)][-1] == 51


def test_only_the_thesis_split_tests_on_sound_that_was_trained_on():
    fit = next(each for each in fits_of("audio") if each.cell.n_sources == 4)
    data = dataset(fit.cell, fit.seed, fit.sound)
    gains = data.whole.sources.reshape(4, -1, 4).std(axis=1)

    def moments(rows):
        return {tuple(each) for each in np.round(rows.sources / gains[rows.segments], 7)}

    heard, tested, unseen = map(moments, (data.train, *data.tests.values()))
    assert len(tested & heard) > 0.99 * len(tested)
    assert len(unseen & heard) < 0.01 * len(unseen)
    assert np.bincount(data.tests["thesis"].segments).tolist() == [1200] * 4
    microphones = np.linalg.lstsq(data.whole.sources, data.whole.x)[0]
    assert microphones[:, 0] == pytest.approx([1, 0.5, 0.3, 0.5])


def test_window_labels_of_an_offset_square_wave():
    wave = np.concatenate([np.tile([3.0, -1.0], 250), np.zeros(500)])[:, None]
    labels = window_labels(wave)
    assert labels[:500] == pytest.approx(np.tile([2, 5**0.5, 3, 4, 2], (500, 1)))
    assert not labels[500:].any()


def tone(path, hertz, rate, seconds=2.2, silence=0.0, channels=1):
    path.parent.mkdir(exist_ok=True)
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)
    hiss = np.random.default_rng(0).normal(0, 1e-3, int(silence * rate))
    soundfile.write(path, np.tile(np.concatenate([hiss, wave])[:, None], channels), rate)


def test_instruments_keep_their_pitch_in_any_format_and_lose_leading_silence(tmp_path):
    tone(tmp_path / "a" / "A.WAV", 200, 48_000, silence=1.5, channels=2)
    tone(tmp_path / "b" / "b.mp3", 300, 44_100, silence=0.3)
    tone(tmp_path / "c" / "take 2.ogg", 400, 22_050, seconds=1)
    tone(tmp_path / "c" / "take 10.flac", 700, 6_000, seconds=1.2, silence=2)
    (tmp_path / "a" / "._A.WAV").write_text("a Mac's resource fork")
    (tmp_path / "a" / "notes.txt").write_text("no sound")
    (tmp_path / "__MACOSX").mkdir()
    clips = read_instruments(tmp_path, 8_000, 16_000)
    pitches = {
        k: np.abs(np.fft.rfft(v.reshape(2, -1))).argmax(1).tolist() for k, v in clips.items()
    }
    assert pitches == {"a": [200, 200], "b": [300, 300], "c": [400, 700]}
    assert all(clip[200:400].std() > 0.3 for clip in clips.values())


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda path: tone(path, 100, 8_000, seconds=1), "holds 1.00 s of sound"),
        (lambda path: tone(path, 0, 8_000), "holds 0.00 s of sound"),
        (lambda path: path.write_text("no sound"), "not a whole sound file"),
        (lambda path: path.with_suffix(".m4a").touch(), "holds no sound file"),
        (lambda path: soundfile.write(path, np.eye(1, 24_000, 5)[0], 8_000), "is silent for one"),
    ],
)
def test_unusable_recordings_are_named(tmp_path, prepare, message):
    tone(tmp_path / "a" / "a.wav", 200, 8_000)
    (tmp_path / "b").mkdir()
    prepare(tmp_path / "b" / "b.wav")
    with pytest.raises(InputError, match=message):
        fits_of("audio", tmp_path)


def test_the_real_violin_starts_at_once(real_data):
    sound = sound_for(read_study("audio"), real_data / "instruments")
    assert (sound.kind, [*sound.clips]) == ("recorded", ["drums", "guitar", "piano", "violin"])
    violin = sound.clips["violin"]
    assert violin[:2_000].std() > 0.2 * violin.std()
