"""A separation, a pretext check and a ranking do all that every result does."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

FIXTURES = Path(__file__).parent / "fixtures"
X1, X2, Y = ep.pretext.classification_example().sample(120)


def spiked_recording():
    x = ep.simulate.segments(2, 8, 40, mixing="linear").x
    x[7, 0] = 1e4
    return pd.DataFrame(x, columns=["left", "right"])


def linear_flow(**settings):
    pytest.importorskip("jax")
    return ep.learn.SegmentFlow(max_blocks=0, **settings)


@pytest.fixture(scope="module")
def separation():
    with pytest.warns(UserWarning, match="huge spike"):
        return ep.separate(spiked_recording(), linear_flow(), sample_rate=100)


@pytest.fixture(scope="module")
def ranking():
    x1 = X1.copy()
    x1[3, 0] = np.nan
    return ep.pretext.check(pl.DataFrame(x1), {"<one>": X2[:, 0], "all": X2}, Y, missing="drop")


@pytest.fixture(scope="module")
def check(ranking):
    return ranking.checks["all"]


def reloaded(result, folder):
    result.save(folder / "saved.safetensors")
    return ep.load(folder / "saved.safetensors")


def page(result, folder):
    result.report(folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "code", "frame"),
    [
        ("separation", "spike_rows", pd.DataFrame),
        ("check", "rows_dropped", pl.DataFrame),
        ("ranking", "rows_dropped", pl.DataFrame),
    ],
)
def test_a_loaded_result_says_what_the_fresh_one_says(request, tmp_path, name, code, frame):
    fresh = request.getfixturevalue(name)
    (warning,) = fresh.warnings
    assert warning.code == fresh.to_dict()["warnings"][0]["code"] == code
    for text in (str(fresh), fresh._repr_html_(), page(fresh, tmp_path)):
        assert warning.message in text
    assert isinstance(fresh.to_frame(), frame)

    loaded = reloaded(fresh, tmp_path)
    assert type(loaded) is type(fresh)
    assert (loaded.verdict, loaded.warnings) == (fresh.verdict, fresh.warnings)
    assert (str(loaded), repr(loaded)) == (str(fresh), repr(fresh))
    assert json.dumps(loaded.to_dict(), allow_nan=False) == json.dumps(fresh.to_dict())
    assert isinstance(loaded.to_frame(), pa.Table)
    assert loaded.to_frame().equals(fresh.to_frame("pyarrow"))
    assert loaded._repr_html_() == fresh._repr_html_()
    assert page(loaded, tmp_path) == page(fresh, tmp_path)
    assert reloaded(loaded, tmp_path).to_dict() == fresh.to_dict()


def test_the_frames_hold_the_results_own_figures(separation, ranking):
    components = separation.to_frame()
    assert_array_equal(components["variance_share"], separation.variance_shares)
    assert sorted(components["strongest_channel"]) == ["left", "right"]
    assert components["peak_frequency"].between(0.5, 50).all()
    targets = ranking.to_frame()
    assert targets["target"].to_list() == ranking.ranking
    for row in targets.iter_rows(named=True):
        check = ranking.checks[row["target"]]
        assert (row["gap"], row["verdict"]) == (check.gap, check.verdict)
        assert (row["gap_low"], row["gap_high"]) == check.gap_ci
    assert "&lt;one&gt;" in ranking._repr_html_()


def test_a_loaded_separation_refuses_only_what_needs_the_recording(separation, tmp_path):
    loaded = reloaded(separation, tmp_path)
    assert_array_equal(loaded.components, separation.components)
    for call in (loaded.clean, lambda: loaded.like("left"), lambda: loaded.linear_components):
        with pytest.raises(ep.InputError, match=r"does not hold it; call ep\.separate"):
            call()
    again = ep.separate(spiked_recording(), loaded.flow)
    assert_allclose(again.clean([0]), separation.clean([0]))
    with pytest.raises(ep.InputError, match="is a separation; give a SegmentFlow"):
        ep.separate(spiked_recording(), tmp_path / "saved.safetensors")


def test_an_unconverged_fit_and_a_note_on_reading_travel_with_a_separation(monkeypatch):
    flow = linear_flow(n_restarts=1)
    monkeypatch.setattr("everyprobe.learn.lbfgs._MOST_STEPS", 1)
    recording = spiked_recording()[8:].assign(time=np.arange(312) / 50)
    with pytest.warns(UserWarning, match="not converged"):
        result = ep.separate(recording, flow)
    ranks = {warning.code: warning.rank for warning in result.warnings}
    assert ranks == {"unconverged_fit": "warning", "recording_note": "note"}
    assert result.to_dict()["components"][0]["agreement"] is None
    assert "Not measured" in result._repr_html_()


def test_a_check_of_an_unpredictable_label_survives_saving(tmp_path):
    fresh = ep.pretext.check(X1, X2, np.random.default_rng(0).normal(size=len(X1)))
    loaded = reloaded(fresh, tmp_path)
    assert (loaded.verdict, loaded.warnings, loaded.redundancy_rank) == ("undetermined", (), None)
    assert loaded.to_dict() == fresh.to_dict()
    assert str(loaded) == fresh.explanation


def test_a_separation_of_format_3_opens(tmp_path):
    pytest.importorskip("jax")
    saved = ep.load(FIXTURES / "separation-3.safetensors")
    assert saved.verdict.startswith("Found 2 components, and the restarts agree")
    assert [warning.code for warning in saved.warnings] == ["spike_rows"]
    assert_allclose(saved.variance_shares, [0.591605, 0.408395], atol=1e-6)
    assert_allclose(saved.flow.transform(spiked_recording()), saved.components, 1e-4, 1e-4)
    assert "peak at 26.6" in page(saved, tmp_path)


def test_a_cleaned_separation_of_format_3_opens(tmp_path):
    pytest.importorskip("jax")
    saved = ep.load(FIXTURES / "separation-cleaned-3.safetensors")
    assert (saved.artefacts, saved.to_dict()["removed"]) == ({"eyes": [0]}, [0])
    assert "µV after, at Fp1" in saved.verdict
    assert all(words in page(saved, tmp_path) for words in ("Before and after", "scalp map"))


def test_a_check_and_a_ranking_of_format_3_open():
    check = ep.load(FIXTURES / "pretext-check-3.safetensors")
    assert (check.verdict, check.redundancy_rank, check.n_rows) == ("partial", 2, 150)
    assert_allclose([check.gap, *check.gap_ci], [0.254414, 0.116676, 0.478928], atol=1e-6)
    ranking = ep.load(FIXTURES / "pretext-ranking-3.safetensors")
    assert ranking.ranking == ["both", "first"]
    assert_allclose(ranking.to_frame()["gap"], [0.005788, 0.379127], atol=1e-6)
