"""A real scheduler and worker processes, all on loopback."""

import asyncio
import csv
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, assert_same_json, planted

import everyprobe as ep

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

X, Z = planted(rows=2_000)
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"

STUDY = """
[sweeps.tiny]
n_sources = 3
layers = [1, 2]
segment_length = 100
segments = 4
[learners]
pca = { estimator = "sklearn.decomposition.PCA", settings = { n_components = 2 } }
raises = { estimator = "study_estimators.Troubled", settings = { trouble = "raises" } }
"""


@contextmanager
def started(folder):
    with ExitStack() as stack:

        def start(role, *flags):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *flags]
            command += ["--scheduler-file", str(folder / "scheduler.json")]
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        file = str(folder / "scheduler.json")
        with distributed.Client(scheduler_file=file, set_as_default=False) as client:

            def staff(count):
                for _ in range(count - len(client.nthreads())):
                    start("worker", "--no-nanny", "--nthreads", "1", "--local-directory", folder)
                client.wait_for_workers(count, timeout=120)

            address = client.scheduler.address
            yield SimpleNamespace(client=client, address=address, staff=staff, scheduler=scheduler)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with started(tmp_path_factory.mktemp("cluster")) as found:
        yield found


@pytest.fixture
def cluster(running):
    running.staff(2)
    return running


@pytest.fixture(autouse=True)
def shards(cli, monkeypatch):
    monkeypatch.setattr("everyprobe.run.cluster._LEAST_TASK_ROWS", 50)
    monkeypatch.setattr("everyprobe.run.cluster.TASK_ROWS", 100)
    monkeypatch.setattr("everyprobe.run.cluster._TASKS_PER_LEG", 6)
    Path("x").mkdir()
    for at, part in enumerate(np.split(X, [333, 334, 1_500])):
        np.save(f"x/{at}.npy", part)
    np.save("z.npy", Z)


@pytest.mark.parametrize("chunks", [(2_000, 7), (170, 3), ((1, 1_200, 0, 799), 7)])
def test_dask_arrays_give_the_same_however_they_are_chunked(chunks):
    x = da.from_array(X, chunks)
    for z in (Z, da.from_array(Z, 450)):
        assert_same_audit(ep.audit(x, z), ep.audit(X, Z), 1e-10)


def test_keywords_mean_the_same_for_dask_arrays(tmp_path):
    x = X.copy()
    x[[5, 1_999], 1] = np.nan
    keywords = {"missing": "drop", "groups": np.arange(2_000) // 9}
    lazy = da.from_array(x, 300), da.from_array(Z, 700)
    result, expected = ep.audit(*lazy, **keywords), ep.audit(x, Z, **keywords)
    assert_same_audit(result, expected, 1e-10)
    np.testing.assert_allclose(result.predictions().values, expected.predictions().values, 1e-9)
    result.report(tmp_path / "report.html")
    tested = ep.audit(X, Z, test=lazy, missing="drop")
    assert_same_audit(tested, ep.audit(X, Z, test=(x, Z), missing="drop"), 1e-10)
    with pytest.raises(ep.InputError, match="'1' of the features has no value in row 5 "):
        ep.audit(*lazy)


def test_dask_arrays_are_computed_on_the_current_client(cluster):
    here = os.getpid()

    def elsewhere(block):
        assert os.getpid() != here
        return block

    x = da.from_array(X, 300).map_blocks(elsewhere, meta=X[:0])
    with cluster.client.as_current():
        assert_same_audit(ep.audit(x, Z), ep.audit(X, Z), 1e-10)


def test_workers_read_the_shards_themselves(cli, cluster, monkeypatch):
    expected = ep.audit(X, Z)
    monkeypatch.setattr("everyprobe.run.state.accumulate", lambda *_: pytest.fail("read here"))
    flags = "--cluster", cluster.address, "--json", "-", "--report", "report.html"
    assert_same_json(cli("audit", "x", "z.npy", *flags), expected)

    order = np.random.default_rng(0).permutation(2_000)
    rows = pd.DataFrame({"id": order, "emb": list(X[order])})
    rows.to_parquet("x.parquet", row_group_size=300)
    pd.DataFrame(Z).add_prefix("z").assign(id=range(2_000)).to_csv("z.csv", index=False)
    assert_same_json(cli("audit", "x.parquet", "z.csv", "--id", "id", *flags), expected)


def test_a_bad_value_on_a_worker_is_named(cli, cluster):
    np.save("x/3.npy", np.where(np.arange(500)[:, None] == 400, np.nan, X[1_500:]))
    done = cli("audit", "x", "z.npy", "--cluster", cluster.address)
    assert "in row 400 (counting from 0) of x/3.npy" in " ".join(done.err.split())


def test_no_row_is_lost_or_counted_twice_when_a_worker_is_killed(cli, cluster):
    def die_at_the_third_task():
        import signal

        from everyprobe.run import state

        accumulate, calls = state.accumulate, []

        def dying(*arguments):
            calls.append(0)
            if len(calls) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            return accumulate(*arguments)

        state.accumulate = dying

    cluster.client.run(lambda: __import__("everyprobe.run.cluster") and None)
    doomed, _ = cluster.client.nthreads()
    cluster.client.run(die_at_the_third_task, workers=[doomed])
    done = cli("audit", "x", "z.npy", "--cluster", cluster.address, "--json", "-")
    assert doomed not in cluster.client.nthreads()
    assert_same_json(done, ep.audit(X, Z))


@pytest.mark.slow
def test_a_study_gives_the_same_table(cli, cluster):
    pytest.importorskip("jax")

    def table(out, *flags):
        assert cli("study", "study.toml", "--out", out, *flags).status == 1
        with Path(out, "results.csv").open(encoding="utf-8") as file:
            return [row | {"seconds": None} for row in csv.DictReader(file)]

    Path("study.toml").write_text(STUDY)
    rows = table("there", "--cluster", cluster.address)
    assert {row["status"] for row in rows} == {"ok", "failed"}
    assert rows == table("here", "--jobs", 1)


def test_another_release_on_the_workers_is_refused(cli, cluster, monkeypatch):
    monkeypatch.setattr("everyprobe.run.connection.__version__", "0.0.0")
    done = cli("audit", "x", "z.npy", "--cluster", cluster.address)
    assert "install the same release" in " ".join(done.err.split())


def test_a_local_cluster(cli):
    done = cli("audit", "x", "z.npy", "--cluster", "local", "--json", "-")
    assert_same_json(done, ep.audit(X, Z))


def test_a_scheduler_without_workers_and_one_that_dies(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("everyprobe.run.connection.WAIT_FOR_WORKERS", 0.2)
    with started(tmp_path) as own:
        assert "has no workers" in cli("audit", "x", "z.npy", "--cluster", own.address).err

        monkeypatch.setattr("everyprobe.run.connection.CONNECT_SECONDS", 1)
        monkeypatch.setattr("everyprobe.run.connection._check_workers", lambda *_: None)
        from everyprobe.run import cluster

        def completed(*arguments, real=cluster.completed):
            own.client.close()
            own.scheduler.kill()
            return real(*arguments)

        monkeypatch.setattr(cluster, "completed", completed)
        done = cli("audit", "x", "z.npy", "--cluster", own.address)
    assert (done.status, "The scheduler has gone" in done.err) == (2, True), done.err


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_with_no_scheduler(cli, monkeypatch, listening):
    monkeypatch.setattr("everyprobe.run.connection.CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        done = cli("audit", "x", "z.npy", "--cluster", address)
    assert (done.status, "No Dask scheduler answers" in done.err) == (2, True)


def test_a_cluster_is_reached_from_a_running_event_loop(cluster):
    async def as_in_a_notebook():
        return ep.audit("x", "z.npy", cluster=cluster.address)

    with ThreadPoolExecutor(1) as thread:  # the browser's tests keep a loop on this one
        result = thread.submit(asyncio.run, as_in_a_notebook()).result()
    assert_same_audit(result, ep.audit(X, Z), 1e-10)


def test_a_misspelt_address_and_that_of_a_worker(cli, cluster):
    worker, _ = cluster.client.nthreads()
    assert "No Dask scheduler" in cli("audit", "x", "z.npy", "--cluster", worker).err
    assert "'local' or tcp://HOST:PORT" in cli("audit", "x", "z.npy", "--cluster", "locl").err
