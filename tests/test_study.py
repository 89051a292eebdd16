"""The command, end to end: resuming, failures, the table against refits, and the report."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracles import wait_for
from sklearn.linear_model import LinearRegression

import everyprobe as ep

pytest.importorskip("jax")

from everyprobe.learn import training
from everyprobe.study import store
from everyprobe.study.fitting import is_steady, run_fit
from everyprobe.study.plan import plan
from everyprobe.study.scoring import WATCHED
from everyprobe.study.spec import read_study
from everyprobe.study.store import Record

RESUMED = """
seeds = [1, 2]
[sweeps.tiny]
n_sources = 3
layers = [1, 2]
segment_length = 200
segments = 4
theory = true
[learners.squash]
estimator = "study_estimators.Squashing"
settings = {{ log = "{log}", gate = "{gate}" }}
ica = true
"""

TROUBLED = """
title = "<img src=x onerror=alert(1)>"
[sweeps.band]
sources = "instruments"
n_sources = 4
segments = 2
layers = 2
[learners]
"=$\\\\frac$" = { estimator = "study_estimators.Troubled", settings = { trouble = "warns" } }
raises = { estimator = "study_estimators.Troubled", settings = { trouble = "raises" } }
dies = { estimator = "study_estimators.Troubled", settings = { trouble = "dies" } }
nan = { estimator = "study_estimators.Troubled", settings = { trouble = "gives NaN" } }
"""


def read(path, without=()):
    with Path(path).open(encoding="utf-8") as file:
        return [{k: v for k, v in row.items() if k not in without} for row in csv.DictReader(file)]


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


@pytest.mark.slow
def test_a_killed_study_resumes_to_the_table_that_refits_give(cli, tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    Path("study.toml").write_text(RESUMED.format(log=log, gate=gate))
    arguments = ["study", "study.toml", "--jobs", "1", "--out"]
    assert cli(*arguments, "whole", "--seeds", "1,2").status == 0
    log.unlink()

    command = [sys.executable, "-m", "everyprobe", *arguments, "killed"]
    gate.write_text("2")  # the second seed waits
    with subprocess.Popen(command) as process:
        try:
            waiting = wait_for(lambda: next(tmp_path.glob("gate.*.waiting"), None))
        finally:
            process.kill()
    wait_for(lambda: not is_running(waiting.name.split(".")[1]))
    assert not Path("killed/results.csv").exists()
    gate.unlink()
    resumed = cli(*arguments, "killed")

    assert "8 fits, 4 already done" in resumed.err
    assert "left." in resumed.err
    assert log.read_text().splitlines() == ["seed 1", "seed 1", "seed 2", "seed 2"]
    rows = read("killed/results.csv", without=["seconds"])
    assert rows == read("whole/results.csv", without=["seconds"])
    assert len(rows) == 2 * 2 * 2 * 2  # cells, learners, seeds, targets
    for row in rows:
        for name, value in refitted(row).items():
            assert float(row[name]) == pytest.approx(value, rel=1e-5, abs=1e-6), name
    verdicts = {(row["learner"], row["claim"]): row["verdict"] for row in read("killed/claims.csv")}
    assert verdicts["squash", "ICA leaves the losses unchanged."] == "holds"
    assert verdicts["squash", "Gradient ascent and Monte Carlo reach the closed forms."] == "holds"


@pytest.mark.slow
def test_studies_share_fits_and_a_learner_may_take_fewer_seeds(cli, tmp_path):
    text = RESUMED.format(log=tmp_path / "log", gate=tmp_path / "gate").replace(
        "[1, 2]\nseg", "1\nseg"
    )
    Path("all.toml").write_text(text)
    Path("fewer.toml").write_text(text + "n_seeds = 1\n")
    cli("study", "all.toml", "--out", "all", "--fits", "shared", "--jobs", 1)
    done = cli("study", "fewer.toml", "--out", "fewer", "--fits", "shared")
    assert "3 fits, 3 already done" in done.err
    fits = {(row["learner"], row["seed"]) for row in read("fewer/results.csv")}
    assert fits == {("squash", "1"), ("sensors", "1"), ("sensors", "2")}
    assert not Path("fewer/fits").exists()


def refitted(row):
    made = ep.simulate.segments(
        3, 4, 200, n_layers=int(row["layers"]), random_state=int(row["seed"])
    )
    x = np.tanh(made.x) if row["learner"] == "squash" else made.x
    z = made.sources if row["target"] == "z" else np.abs(made.sources)
    test = np.arange(800) % 200 >= 170
    probes = {
        "": LinearRegression().fit(x[~test], z[~test]),
        "thesis_": LinearRegression(fit_intercept=False).fit(x[test], z[test]),
    }
    figures = {}
    for prefix, probe in probes.items():
        residuals = z[test] - probe.predict(x[test])
        losses, tasks = np.linalg.eigh(residuals.T @ residuals / test.sum())
        figures[f"{prefix}worst_loss"] = losses[-1]
        figures[f"{prefix}expected_loss"] = (residuals**2).mean()
        figures[f"{prefix}worst_task_r2"] = 1 - losses[-1] / (z[test] @ tasks[:, -1]).var()
        figures[f"{prefix}mean_r2"] = probe.score(x[test], z[test])
    return figures


def test_failures_are_reported_and_the_rest_goes_on(cli, tmp_path, request):
    Path("study.toml").write_text(TROUBLED)
    done = cli("study", "study.toml", "--out", "out", "--jobs", 1)

    assert done.status == 1
    assert "3 fits failed" in done.err
    rows = read("out/results.csv")
    last = {row["learner"]: row for row in rows}
    assert {name: row["status"] for name, row in last.items()} == {
        "'=$\\frac$": "unconverged",
        "raises": "failed",
        "dies": "failed",
        "nan": "failed",
        "sensors": "ok",
    }
    assert "RuntimeError" in last["raises"]["note"]
    assert "status 9" in last["dies"]["note"]
    assert "has no value" in last["nan"]["note"]
    assert len(rows) == 5 * 2 * 2  # learners, splits, targets
    claims, windows = read("out/claims.csv"), read("out/windows.csv")
    assert {row["verdict"] for row in claims if row["learner"] != "sensors"} == {"not converged"}
    assert {row["sound"] for row in rows + claims + windows} == {"synthesised"}
    assert "Synthesised" in done.out
    bounded = [row for row in windows if row["probe"] == "thesis"]
    assert len(bounded) == 2 * 2 * 5 * 4  # learners, splits, tasks, instruments
    assert all(float(row["loss"]) <= float(row["bound"]) for row in bounded)

    page = request.getfixturevalue("open_page")(tmp_path / "out" / "report.html", width=390)
    assert "Synthesised instruments" in page.inner_text("#verdict")
    assert "<script>alert(1)</script>" in page.inner_text("#trouble")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("audio").count() == 3 * 4  # sources, mixtures and one learner
    played = "a => new Promise(done => { a.onloadedmetadata = () => done(a.duration); a.load(); })"
    assert page.locator("audio").last.evaluate(played) == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("moved", [0.01, 0.03])
def test_a_capped_fit_counts_once_its_scores_are_steady(moved):
    row = dict.fromkeys([*WATCHED, *(f"{name}_earlier" for name in WATCHED)], 0.5)
    rows = [row | {"target": "z", "mcc": 0.5 + moved}, row | {"target": "abs(z)", "mcc": 1}]
    assert is_steady(Record(rows=rows)) == (moved < 0.02)


@pytest.mark.slow
def test_the_earlier_scores_of_a_resumed_fit_are_those_of_a_shorter_fit(tmp_path, monkeypatch):
    lines = ["[sweeps.a]", "n_sources = 3", "segments = 16", "[learners]"]
    for steps in (300, 400):
        settings = f'{{ preset = "thesis", max_steps = {steps}, batch_size = 64, ica = false }}'
        lines.append(f'{steps} = {{ estimator = "everyprobe.learn.TCL", settings = {settings} }}')
    (tmp_path / "study.toml").write_text("\n".join(lines))
    short, long = plan(read_study(str(tmp_path / "study.toml")), {})[:2]
    run_fit(short, tmp_path)
    starts, descend = [], training.descend

    def interrupted(*arguments):
        starts.append(arguments[5])
        if len(starts) == 19:
            raise KeyboardInterrupt
        return descend(*arguments)

    monkeypatch.setattr(training, "descend", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_fit(long, tmp_path)
    run_fit(long, tmp_path)
    assert starts[18:] == [360, 360, 380]
    assert not store.checkpoint_path(tmp_path, long).exists()
    expected, found = (store.read(tmp_path, fit).rows[0] for fit in (short, long))
    for name in WATCHED:
        assert found[f"{name}_earlier"] == pytest.approx(expected[name])
