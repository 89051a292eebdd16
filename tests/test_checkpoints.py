"""A killed command goes on where it was, and only for the same rows and folds."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_same_json, planted

import everyprobe as ep
from everyprobe.run import state

X, Z = planted(rows=700)
FOLDER = Path(".everyprobe-checkpoints")
AUDIT = "audit", "x.npy", "z.npy", "--json", "-"

KILLED = """
import os, signal, sys
from everyprobe.cli import app
from everyprobe.io.sources import reader
from everyprobe.rows import lazy
from everyprobe.run import state
from everyprobe.run import checkpoints

reader.STREAM_ABOVE, lazy.CHUNK_ROWS = 0, 97
checkpoints.LEAST_SECONDS = checkpoints._TIMES_A_SAVE = 0
accumulate, calls = state.accumulate, []

def dying(*arguments):
    calls.append(0)
    if len(calls) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
    return accumulate(*arguments)

state.accumulate = dying
app.run(sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def rows_read(cli, streaming, monkeypatch):
    """The size of each chunk. The pass is interrupted where the list holds None."""
    np.save("x.npy", X)
    np.save("z.npy", Z)
    monkeypatch.setattr("everyprobe.run.checkpoints.LEAST_SECONDS", 0)
    monkeypatch.setattr("everyprobe.run.checkpoints._TIMES_A_SAVE", 0)
    sizes, accumulate = [], state.accumulate

    def counting(batch, *rest):
        if sizes[:1] == [None] and len(sizes) > 3:
            sizes.clear()
            raise KeyboardInterrupt
        if len(batch) < 700:  # the audits of arrays, to compare with, come in one batch
            sizes.append(len(batch))
        return accumulate(batch, *rest)

    monkeypatch.setattr(state, "accumulate", counting)
    return sizes


@pytest.fixture
def interrupted(cli, rows_read):
    rows_read.append(None)
    assert "goes on from its checkpoint" in cli(*AUDIT).err


def test_a_killed_audit_resumes_to_the_same_result(cli, rows_read):
    assert subprocess.run([sys.executable, "-c", KILLED, *AUDIT], check=False).returncode == -9
    resumed = cli(*AUDIT)
    assert sum(rows_read) == 700 - 3 * 97
    assert not FOLDER.exists()
    assert resumed.out == cli(*AUDIT).out
    assert_same_json(resumed, ep.audit(X, Z))


@pytest.mark.usefixtures("interrupted")
def test_another_penalty_uses_the_same_checkpoint(cli, rows_read):
    assert_same_json(cli(*AUDIT, "--ridge", 3), ep.audit(X, Z, ridge=3))
    assert sum(rows_read) == 700 - 3 * 97


@pytest.mark.usefixtures("interrupted")
@pytest.mark.parametrize("change", ["seed", "features", "factors", "columns", "damage"])
def test_a_checkpoint_of_anything_else_is_not_used(cli, rows_read, change):
    x, z, flags = X, Z, []
    if change == "features":
        np.save("x.npy", x := X[::-1])
    elif change == "factors":
        np.save("z.npy", z := Z[::-1])
    elif change == "columns":
        z, flags = Z[:, [2, 0, 1]], ["--factor-columns", "2,0,1"]
    elif change == "seed":
        flags = ["--seed", 1]
    else:
        (path,) = FOLDER.iterdir()
        path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    assert_same_json(cli(*AUDIT, *flags), ep.audit(x, z, random_state=int(change == "seed")))
    assert sum(rows_read) == 700
    assert not FOLDER.exists()


def test_a_finished_pass_outlasts_a_failure_to_write(cli, rows_read, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("everyprobe.api.audit.result.write_text", full)
        assert cli(*AUDIT, "--report", "r.html", "--checkpoint", "kept").status == 2
    rows_read.clear()
    assert_same_json(cli(*AUDIT, "--checkpoint", "kept"), ep.audit(X, Z))
    assert not rows_read
