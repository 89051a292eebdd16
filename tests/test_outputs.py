"""No output takes the place of an input, or of a file that the user did not name."""

import errno
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import everyprobe as ep
from everyprobe.io.own_files import is_ours

DATA = ep.simulate.segments(3, 8, 100, mixing="linear")
TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
LINEAR = "--max-blocks", 0
STUDY = """
seeds = [1]
[pretext]
examples = ["regression"]
dials = [0.0]
pairs = 200
labels = [20]
"""


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_refused(cli, words, *arguments):
    before = contents()
    done = cli(*arguments)
    assert (done.status, words in done.err) == (2, True), done.err
    assert contents() == before


def fill_the_disk(monkeypatch, after):
    """So many files are still written whole."""
    left = iter(range(after))

    def flush(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", flush)


@pytest.fixture
def arrays(cli):
    np.save("x.npy", DATA.x)
    np.save("z.npy", DATA.sources)


@pytest.fixture
def model(cli):
    """A local model, with a folder of images and a table that names them."""
    transformers = pytest.importorskip("transformers")
    from PIL import Image

    transformers.set_seed(0)
    config = transformers.ViTConfig(image_size=8, patch_size=4, **TINY)
    transformers.ViTModel(config).save_pretrained("model")
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 8}}
    Path("model/preprocessor_config.json").write_text(json.dumps(settings))
    rng = np.random.default_rng(0)
    Path("images").mkdir()
    paths = [f"images/{at}.png" for at in range(30)]
    for path in paths:
        Image.fromarray(rng.integers(0, 255, (8, 8, 3), np.uint8)).save(path)
    pd.DataFrame({"path": paths, "size": rng.normal(size=30)}).to_csv("table.csv", index=False)
    np.save("sizes.npy", rng.normal(size=30))


@pytest.mark.parametrize(
    "line",
    [
        "layers folder z.npy --layers 0,1 --json folder/2.npy",
        "layers both.npz z.npy --report both.npz",
        "layers folder both.npz:z --json both.npz",
        "layers folder shards --json shards/1.npy",
        "layers folder shards/*.npy --report shards/0.npy",
        "audit x.npy z.npy --json soft",
        "audit x.npy z.npy --report hard",
        "audit linked.h5:x z.npy --json stored.h5",
        "audit virtual.h5 z.npy --json stored.h5",
        "compare x.npy shards z.npy --json folder/../shards/0.npy",
        "retention x.npy shards --save shards/1.npy",
    ],
)
def test_an_input_is_known_however_it_was_reached(cli, arrays, line):
    for folder in ("folder", "shards"):
        Path(folder).mkdir()
    for at in range(3):
        np.save(f"folder/{at}.npy", DATA.x + at)
    for at, part in enumerate(np.split(DATA.sources, 2)):
        np.save(f"shards/{at}.npy", part)
    np.savez("both.npz", x=DATA.x, z=DATA.sources)
    Path("soft").symlink_to("x.npy")
    Path("hard").hardlink_to("z.npy")
    with h5py.File("stored.h5", "w") as file:
        layout = h5py.VirtualLayout(DATA.x.shape, DATA.x.dtype)
        layout[:] = h5py.VirtualSource(file.create_dataset("x", data=DATA.x))
    with h5py.File("linked.h5", "w") as linked, h5py.File("virtual.h5", "w") as virtual:
        linked["x"] = h5py.ExternalLink("stored.h5", "x")
        virtual.create_virtual_dataset("x", layout)
    assert_refused(cli, "is an input", *line.split())


@pytest.mark.parametrize(
    "line",
    [
        "model images sizes.npy --json model/config.json",
        "model images sizes.npy --report model/model.safetensors",
        "model images sizes.npy --report images/7.png",
        "model table.csv --input-column path --json images/7.png",
    ],
)
def test_a_model_s_files_and_its_images_are_inputs(cli, model, line):
    assert_refused(cli, "is an input", "layers", *line.split(), "--cache", "none")


def test_our_outputs_in_a_model_s_folder_are_no_part_of_it(cli, model):
    outputs = "--json", "model/audit.json", "--report", "model/audit.html", "--cache", "none"
    for _ in range(2):
        assert cli("layers", "model", "images", "sizes.npy", *outputs).status == 0
        assert cli("embed", "model", "images", "--out", "model/out", "--cache", "none").status == 0
    assert_refused(
        cli, "is an input", "audit", "model/out:1", "sizes.npy", "--json", "model/out/layers.json"
    )


@pytest.mark.parametrize("companion", ["in.eeg", "in.vmrk"])
def test_the_companions_of_a_recording_are_inputs(cli, companion):
    mne = pytest.importorskip("mne")
    raw = mne.io.RawArray(DATA.x.T * 1e-6, mne.create_info(3, 100, "eeg"), verbose="error")
    mne.export.export_raw("in.vhdr", raw, verbose="error")
    Path("in.vhdr").rename("renamed.vhdr")
    assert_refused(cli, "is an input", "separate", "renamed.vhdr", "--report", companion, *LINEAR)


def test_a_result_is_never_written_over_what_it_was_made_from(arrays):
    pd.DataFrame(DATA.sources).add_prefix("z").to_csv("z.csv", index=False)
    before = contents()
    audit = ep.audit(np.load("x.npy", "r"), "z.csv")
    parts = ep.separate("x.npy", ep.learn.SegmentFlow(max_blocks=0))
    others = [
        ep.compare({"a": "x.npy", "b": "z.npy"}, "z.csv"),
        ep.audit_layers({"0": "x.npy", "1": "z.npy"}, "z.csv"),
        ep.retention("x.npy", compress="int8"),
        ep.learning_curve("x.npy", "z.csv", sizes=[20, 40], n_resamples=2),
    ]
    writers = [
        write for result in (audit, parts, *others) for write in (result.save, result.report)
    ]
    for write in (*writers, audit.without_rows().save, lambda path: parts.clean(path=path)):
        with pytest.raises(ep.InputError, match="is an input"):
            write("x.npy")
    with pytest.raises(ep.InputError, match="is an input"):
        audit.save_predictions("z.csv")
    assert contents() == before
    ep.audit(DATA.x, DATA.sources).save_predictions("z.csv")  # this one did not read it


def test_a_report_beside_the_components_replaces_only_a_report_of_ours(cli, arrays):
    Path("rec.html").write_text("<!DOCTYPE html><title>Notes on everyprobe runs</title>")
    line = "separate", "x.npy", "--out", "rec.npy", *LINEAR
    assert_refused(cli, "name the report with --report", *line)
    assert cli(*line, "--report", "rec.html").status == 0  # now the user has named it
    assert cli(*line).status == 0
    Path("everyprobe-demo.html").write_text("mine")
    assert_refused(cli, "name the report with --report", "demo")


def test_sounds_replace_only_sounds_of_ours(cli, arrays):
    soundfile = pytest.importorskip("soundfile")
    line = "separate", "x.npy", "--audio-out", "parts", "--sample-rate", 8000, *LINEAR
    assert cli(*line).status == 0
    soundfile.write("parts/component-5.wav", np.zeros(9), 8000)
    assert cli(*line, "--components", 2).status == 0
    assert sorted(path.stem[-1] for path in Path("parts").iterdir()) == ["0", "1", "5"]
    Path("parts/component-5.wav").rename("parts/component-2.wav")
    assert_refused(cli, "did not write", *line)


def test_a_simulation_replaces_only_its_own_arrays_and_all_or_none(cli, monkeypatch):
    line = "simulate", "out", "--segments", 4
    assert cli(*line).status == cli(*line, "--seed", 1).status == 0
    with monkeypatch.context() as patch:
        fill_the_disk(patch, after=1)
        assert_refused(cli, "free disk space", *line, "--seed", 2)
    changed = np.load("out/sources.npy")
    changed[17, 0] = 0
    np.save("out/sources.npy", changed)
    assert_refused(cli, "did not write", *line)
    Path("theirs").mkdir()
    np.save("theirs/x.npy", DATA.x)
    assert_refused(cli, "did not write", "simulate", "theirs")


def test_embedding_again_keeps_the_user_s_arrays_and_survives_a_full_disk(cli, model, monkeypatch):
    line = "embed", "model", "images", "--out", "out", "--cache", "none"
    assert cli(*line, "--layers", "0,1").status == 0
    copy = shutil.copyfile

    def copy_and_fill(*paths):
        fill_the_disk(patch, after=0 if Path(paths[0]).stem == "2" else 9)
        copy(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", copy_and_fill)
        assert_refused(cli, "free disk space", *line, "--pooling", "first")
    np.save("out/2.npy", DATA.x)
    assert_refused(cli, "did not write", *line)
    assert cli(*line, "--layers", "1").status == 0
    assert sorted(path.name for path in Path("out").glob("*.npy")) == ["1.npy", "2.npy"]


@pytest.mark.parametrize("name", ["results.csv", "report.html"])
def test_a_study_leaves_the_user_s_files(cli, name):
    pytest.importorskip("jax")
    Path("study.toml").write_text(STUDY)
    Path(name).write_text("mine")
    assert_refused(cli, "did not write", "study", "study.toml", "--out", ".")


def test_a_study_runs_again_over_its_own_files(cli):
    pytest.importorskip("jax")
    Path("study.toml").write_text(STUDY)
    line = "study", "study.toml", "--out", "out", "--jobs", 1
    assert cli(*line).status == cli(*line).status == 0
    assert all(map(is_ours, [Path("out/results.csv"), *Path("out/figures").iterdir()]))
    next(Path("out/figures").glob("*.png")).write_text("mine")
    assert_refused(cli, "did not write", *line)


def test_a_local_cluster_leaves_the_environment_as_it_was(monkeypatch):
    pytest.importorskip("distributed")
    from everyprobe.run.connection import connected

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = dict(os.environ)
    with connected("local", 1) as client:
        assert dict(os.environ) == before
        assert [*client.run(os.getenv, "OMP_NUM_THREADS").values()] == ["1"]
    assert dict(os.environ) == before
