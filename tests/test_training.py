"""What all the learners share: seeds, files, interruptions, warnings and errors."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline

import everyprobe as ep
from everyprobe.learn import GCL, PCL, TCL, InfoNCE, SegmentFlow, training

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DATA = ep.simulate.segments(2, 8, 100, n_layers=1)
TINY = {"n_layers": 1, "max_steps": 100, "batch_size": 32}
TINY_FLOW = {"n_restarts": 1, "max_blocks": 1, "max_steps": 100, "min_agreement": 0}
CASES = {
    "TCL": (TCL(**TINY), DATA.segments),
    "PCL": (PCL(**TINY), None),
    "GCL": (GCL(**TINY), DATA.segments.astype(str)),
    "InfoNCE": (InfoNCE(**TINY), DATA.x + 0.01),
    "InfoNCE in time": (InfoNCE(**TINY, time_offset=3, window=3), None),
    "SegmentFlow": (SegmentFlow(**TINY_FLOW), DATA.segments),
}


@pytest.mark.parametrize("name", CASES)
def test_seeds_files_and_interruptions(name, tmp_path, monkeypatch):
    learner, given = CASES[name]
    whole = clone(learner).fit(DATA.x, given)
    expected = whole.transform(DATA.x)
    other = clone(learner).set_params(random_state=1).fit(DATA.x, given)
    assert not np.allclose(other.transform(DATA.x), expected)
    whole.save(tmp_path / "model")
    for loaded in (ep.load(tmp_path / "model"), type(learner).load(tmp_path / "model")):
        assert_array_equal(loaded.transform(DATA.x), expected)
        assert loaded.get_params() == whole.get_params()

    calls, advance = [], training._to_next_check

    def interrupted(run, *arguments):
        calls.append(run.step)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return advance(run, *arguments)

    monkeypatch.setattr(training, "_to_next_check", interrupted)
    resuming = clone(learner).set_params(checkpoint=tmp_path / "progress")
    with pytest.raises(KeyboardInterrupt):
        resuming.fit(DATA.x, given)
    with pytest.raises(ep.InputError, match="not a checkpoint of this fit"):
        resuming.fit(DATA.x**3, given)
    before = len(calls)
    assert_array_equal(resuming.fit(DATA.x, given).transform(DATA.x), expected)
    assert_array_equal(resuming.history_["validation_loss"], whole.history_["validation_loss"])
    resumed, calls[:] = len(calls) - before, [None] * 8
    clone(learner).fit(DATA.x, given)
    assert resumed == len(calls) - 8 - 7  # it skips the seven checks that were done
    assert not (tmp_path / "progress").exists()


@pytest.mark.parametrize("name", [name for name in CASES if " " not in name])
def test_version_1_gives_the_same_numbers(name):
    folder = Path(__file__).parent / "fixtures"
    rows = np.load(folder / "learner-rows-1.npz")
    learner = ep.load(folder / f"{name}-1.safetensors")
    assert_allclose(learner.transform(rows["x"]), rows[name], atol=1e-4)


def test_frames_and_pipelines():
    frame = pd.DataFrame(DATA.x, columns=["left", "right"])
    pipeline = make_pipeline(TCL(**TINY)).fit(frame, DATA.segments)
    assert_array_equal(pipeline.transform(frame[["right", "left"]]), pipeline.transform(frame))
    with pytest.raises(NotFittedError):
        TCL().transform(DATA.x)


def test_a_short_run_warns_and_a_wild_one_fails():
    with pytest.warns(ConvergenceWarning, match="not converged"):
        assert not TCL(**TINY, learning_rate=3e-3).fit(DATA.x, DATA.segments).converged_
    with pytest.warns(ConvergenceWarning, match="raise max_blocks"):
        SegmentFlow(**TINY_FLOW).fit(DATA.x, DATA.segments)
    with pytest.raises(ep.TrainingError, match="learning_rate"):
        TCL(**TINY, learning_rate=1e6).fit(DATA.x, DATA.segments)
    with pytest.warns(ConvergenceWarning, match="kept the linear .* learning_rate"):
        assert SegmentFlow(**TINY_FLOW, learning_rate=1e6).fit(DATA.x).n_blocks_ == 0


@pytest.mark.parametrize(
    ("settings", "x", "segments", "cause"),
    [
        ({"n_components": 3}, DATA.x, DATA.segments, "only 2 directions"),
        ({"max_steps": 0}, DATA.x, DATA.segments, "1 or more"),
        ({}, DATA.x.T, DATA.segments, "rows are samples"),
        ({}, DATA.x * [1, np.nan], DATA.segments, "row 0"),
        ({}, DATA.x * 0, DATA.segments, "constant"),
        ({}, DATA.x, DATA.segments[1:], "one label per row"),
        ({}, DATA.x, DATA.segments * 0, "nothing to contrast"),
        ({}, DATA.x, np.arange(800), "longer"),
    ],
)
@pytest.mark.parametrize("kind", [TCL, SegmentFlow])
def test_bad_input_names_its_cause(kind, settings, x, segments, cause):
    with pytest.raises(ep.InputError, match=cause):
        kind(**settings).fit(x, segments)


def test_without_the_extra_the_error_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['jax'] = None; from everyprobe.cli.app import main; main()"
    command = [sys.executable, "-c", code, "demo", "sources"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2
    assert "pip install '.[learn]'" in done.stderr
