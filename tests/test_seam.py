"""Every probe gives its residuals through one seam, and a new probe is one file."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, planted, spectrum
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import everyprobe as ep
from everyprobe.api.audit.call import AuditCall
from everyprobe.probes.choice import linear_probe, nonlinear_probe
from everyprobe.run.runner import Runner

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
X, Z = planted()
WEIGHTS, CONTROLS = RNG.integers(0, 4, 300) / 2, X[:, :2] + RNG.normal(size=(300, 2))
RBF = {"probe": "rbf", "n_landmarks": 30}


def fit(z, **options):
    prepared = AuditCall.of({"": X}, z, None, {}, options).prepared
    rows, settings = prepared.train, prepared.settings
    probe = nonlinear_probe(settings) or linear_probe(settings, rows.has_gaps)
    return probe.fit(rows, prepared.plan, Runner()), rows


@pytest.mark.parametrize("probe", [{}, RBF])
@pytest.mark.parametrize("beside", [{}, {"sample_weight": WEIGHTS, "controls": CONTROLS}])
def test_the_closed_form_is_what_the_predictions_give(probe, beside, monkeypatch):
    fitted, rows = fit(Z, **probe, **beside)
    monkeypatch.setattr("everyprobe.rows.lazy.CHUNK_ROWS", 97)
    closed, streamed = fitted.residuals(rows), fitted.plain().residuals(rows)
    for name in ("counts", "errors", "spreads", "masses", "variances"):
        assert_allclose(getattr(streamed, name), getattr(closed, name), 1e-7)


@pytest.mark.parametrize("source", ["memory", "files"])
def test_a_kernel_shows_its_progress_and_resumes(source, tmp_path, monkeypatch, request):
    monkeypatch.setattr("everyprobe.rows.lazy.CHUNK_ROWS", 97)
    monkeypatch.setattr("everyprobe.run.checkpoints.LEAST_SECONDS", 0)
    monkeypatch.setattr("everyprobe.run.checkpoints._TIMES_A_SAVE", 0)
    x, options, told = X, RBF | {"bandwidth": 3, "checkpoint": tmp_path / "kept"}, []
    if source == "files":
        request.getfixturevalue("streaming")
        np.save(x := tmp_path / "x.npy", X)
    linear_pass = [0, 97, 194, 291, 300] if source == "files" else []

    def interrupt(done, total):
        told.append(done)
        if told == [*linear_pass, 0, 97, 194, 291]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ep.audit(x, Z, progress=interrupt, **options)
    told.clear()
    resumed = ep.audit(x, Z, progress=interrupt, **options)
    assert told == [*linear_pass[-1:], 194, 291, 300]
    assert_same_audit(resumed, ep.audit(X, Z, **RBF, bandwidth=3), 1e-7)
    assert not (tmp_path / "kept").exists()


def test_a_checkpoint_of_another_kernel_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("everyprobe.run.checkpoints.LEAST_SECONDS", 0)
    monkeypatch.setattr("everyprobe.run.checkpoints.Checkpoints.clear", lambda _: None)
    ep.audit(X, Z, **RBF, bandwidth=3, checkpoint=tmp_path)
    assert any(tmp_path.iterdir())
    for x, bandwidth in ((X, 2), (np.r_[X[:-1], 2 * X[-1:]], 3)):
        found = ep.audit(x, Z, **RBF, bandwidth=bandwidth, checkpoint=tmp_path)
        assert_same_audit(found, ep.audit(x, Z, **RBF, bandwidth=bandwidth))


NEW_PROBE_IN_USE = """
import numpy as np
import everyprobe as ep
from everyprobe.cli.app import run

x, z = np.load("x.npy"), np.load("z.npy")
result = ep.audit(x, z, probe="neighbours")
assert np.isnan(result.ridge) and result.to_dict()["ridge"] is None  # it has no penalty
result.save("saved")
np.save("spectrum.npy", ep.load("saved").spectrum)
np.save("predicted.npy", ep.load("saved").predict(x[:5]))
raise SystemExit(run("audit x.npy z.npy --probe neighbours --report page.html".split()))
"""


def test_the_recipe_for_a_new_probe_is_one_file(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "development.md").read_text(encoding="utf-8")
    (recipe,) = re.findall(r"```py\n(.*?)```", page, re.S)
    package = shutil.copytree(Path(ep.__file__).parent, tmp_path / "everyprobe")
    (package / "probes" / "nonlinear" / "neighbours.py").write_text(recipe, encoding="utf-8")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "z.npy", Z)
    done = subprocess.run(
        [sys.executable, "-c", NEW_PROBE_IN_USE],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    model = make_pipeline(StandardScaler(), KNeighborsRegressor(10))
    held_out = cross_val_predict(model, X, Z, cv=PredefinedSplit(ep.assign_folds(300)))
    assert_allclose(np.load(tmp_path / "spectrum.npy"), spectrum(Z, held_out, "whitened"))
    assert_allclose(np.load(tmp_path / "predicted.npy"), model.fit(X, Z).predict(X[:5]))
    assert "nearest-neighbour" in done.stdout
    assert "only not linear" in (tmp_path / "page.html").read_text(encoding="utf-8")
