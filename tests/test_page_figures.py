"""A page shows the figure that its verdict or its ranking rests on, and names it."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from page_checks import columns, readouts
from sklearn.linear_model import Ridge

import everyprobe as ep
from everyprobe.report import phrases

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
Z = pd.DataFrame(RNG.normal(size=(600, 3)), columns=["Arousal", "Valence", "Size"])


def blurred(*noise):
    return Z.to_numpy() + RNG.normal(size=Z.shape) * noise


LAYERS = {"0": blurred(0.3, 1.5, 0.4), "1": blurred(0.8, 0.5, 0.5), "2": blurred(1, 1, 2)}
# It knows Valence better than any trained layer does, and little else.
UNTRAINED = {name: blurred(5, noise, 5) for name, noise in zip(LAYERS, (0.4, 1, 2), strict=True)}


@pytest.fixture
def page_of(open_page, tmp_path):
    def opened(result):
        result.report(tmp_path / "page.html")
        return open_page(tmp_path / "page.html")

    return opened


def close(values):
    return pytest.approx(values, abs=6e-4)


def test_the_untrained_model_is_held_against_the_factor_that_ranks_the_layers(page_of):
    baseline = {name: ep.audit(layer, Z) for name, layer in UNTRAINED.items()}
    result = replace(ep.audit_layers(LAYERS, factors=Z, rank_by="Valence"), baseline=baseline)
    untrained = [audit.r2["Valence"] for audit in baseline.values()]
    page = page_of(result)
    assert [*map(float, columns(page, "#layers")["Untrained R² of Valence"])] == close(untrained)
    assert readouts(page) == close([audit.r2["Valence"] for audit in result.audits.values()])
    assert readouts(page, "untrained") == close(untrained)
    sentence = f"R² of Valence is {untrained[0]:.3f}. Training adds nothing clear"
    assert sentence in page.inner_text("#verdict")
    assert "Training clearly adds" in replace(result, rank_by="mean").verdict

    page.get_by_label("Weight of Size").fill("1")
    task = {name: 1 / Z[name].std() for name in ("Valence", "Size")}
    expected = [audit.task_r2(task) for audit in baseline.values()]
    assert readouts(page, "untrained") == close(expected)
    points = page.locator(".composer polyline.dashed").get_attribute("points").split()
    assert [1 - float(point.split(",")[1]) / 100 for point in points] == close(expected)


@pytest.mark.parametrize(
    ("options", "measure", "score"),
    [
        ({"rank_by": "mean"}, "mean R²", lambda audit: audit.mean_r2),
        ({"rank_by": "worst"}, "worst R²", lambda audit: audit.worst_r2),
        ({"rank_by": "Valence"}, "R² of Valence", lambda audit: audit.r2["Valence"]),
        ({"rank_by": "worst", "scale": "raw"}, "worst raw loss", lambda audit: -audit.worst_loss),
    ],
)
def test_the_gap_to_the_best_names_its_measure_and_follows_it(options, measure, score, page_of):
    result = ep.audit_layers(LAYERS, factors=Z, **options)
    table = columns(page_of(result), "#layers")
    headings = [heading for heading in table if heading != "Its 95% interval"]
    place = headings.index(f"Behind the best by ({measure})")
    assert headings[place - 1].lower() == measure.lower()
    scores = [score(audit) for audit in result.audits.values()]
    for interval, figure in zip(table[headings[place]], scores, strict=True):
        assert bool(interval) == (figure < max(scores))
        if interval:
            low, high = map(float, interval.split(" to "))
            assert low < max(scores) - figure < high


def test_where_the_average_task_ranks_them_the_gap_is_on_it(page_of):
    result = ep.compare(
        {"one": Z.iloc[:, :1] + blurred(1, 1, 1)[:, :1], "two": LAYERS["0"][:, :2]}, Z
    )
    assert "None of these shows any skill on its worst task" in result.verdict
    gaps = columns(page_of(result), "#verdict")["Behind the first by (expected whitened loss)"]
    first, second = (result.audits[name].expected_loss for name in result.ranking)
    assert np.mean([*map(float, gaps[1].split(" to "))]) == pytest.approx(second - first, abs=5e-3)


@pytest.mark.parametrize("call", [ep.compare, ep.audit_layers])
def test_a_page_of_leaks_opens_on_the_task_that_leaks_most(call, page_of):
    result = call({"faint": blurred(3, 4, 5), "plain": blurred(4, 0.3, 4)}, factors=Z, leak=True)
    page = page_of(result)
    assert max(readouts(page)) == close(result.audits["plain"].best_r2)
    assert page.inner_text(".task-name").endswith("plain")


def test_a_pretext_page_has_the_figure_that_ranks_the_mismatches(page_of):
    x1, x2, y = ep.pretext.regression_example().sample(200, random_state=0)
    noise = np.random.default_rng(1).normal(size=(200, 30))
    result = ep.pretext.check(x1, {"narrow": noise[:, 0], "good": x2, "wide": noise}, y)
    page = page_of(result)
    table = columns(page, "#figures")
    assert table["Target"] == result.ranking == ["good", "wide", "narrow"]
    expected = [check.unscreened_r2 for check in result.checks.values()]
    assert [*map(float, table["Unscreened"])] == pytest.approx(expected, abs=6e-3)
    assert "go by their unscreened R²" in page.inner_text("#figures")


def test_a_curve_marks_where_each_line_crosses_the_goal(page_of):
    padded = np.c_[LAYERS["0"], RNG.normal(size=(600, 30))]
    result = ep.learning_curve(
        LAYERS["0"], Z, raw=padded, supervised=Ridge(), sizes=[5, 40, 400], n_resamples=3, r2=0.55
    )
    average, worst = page_of(result).locator(".plot").all()
    frame, goal = average.bounding_box(), average.locator(".goal").bounding_box()
    marks = [mark.bounding_box() for mark in average.locator(".crossing").all()]
    counts = [5 * math.pow(80, (mark["x"] - frame["x"]) / frame["width"]) for mark in marks]
    curves = result.probe, result.supervised
    assert counts == pytest.approx([curve.labels_for(0.55) for curve in curves], rel=0.01)
    assert [mark["y"] for mark in marks] == pytest.approx([goal["y"]] * 2, abs=1.5)
    assert [curve.labels_for(0.55, "worst") for curve in curves] == [None, None]
    assert worst.locator(".crossing").count() == 0


@pytest.mark.parametrize("rank_by", [None, "mean", "worst", "Valence"])
@pytest.mark.parametrize("call", [ep.compare, ep.audit_layers])
def test_one_factor_is_named_and_its_figure_comes_once(call, rank_by, open_page, tmp_path):
    result = call(LAYERS, factors=Z[["Valence"]], rank_by=rank_by)
    assert " on Valence, " in result.verdict.splitlines()[0]
    result.report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    _, score, interval, gap = table = columns(page, "#verdict" if call is ep.compare else "#layers")
    assert (score, interval) == ("R² of Valence", "Its 95% interval")
    assert gap.endswith("by (R² of Valence)")
    assert sorted(table[score]) == sorted(f"{one.mean_r2:.3f}" for one in result.audits.values())
    assert page.locator("#verdict polyline").count() == (call is ep.audit_layers)
    # Nothing was chosen among tasks, so nothing is to be confirmed on other rows.
    assert "chosen on half" not in page.inner_text("main")
    assert page.locator(".duel").count() == (call is ep.compare)  # the verdict has the first pair


def test_the_only_category_is_named_but_its_worst_task_is_not_that(open_page, tmp_path):
    kind = {"kind": pd.qcut(Z["Valence"], 3, labels=["low", "middle", "high"])}
    assert " is best on kind, " in ep.audit_layers(LAYERS, kind).verdict
    result = ep.compare(LAYERS, kind)
    result.report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    assert [*columns(page, "#verdict")][-2:] == ["R² of kind", "Worst R²"]
    # The verdict is about accuracy, so each pair's own card must give its difference.
    cards = page.locator(".duel").all_inner_texts()
    assert ["paired 95% interval" in card for card in cards] == [True, True]


def test_a_task_without_an_audit_to_score_it_is_printed_whole():
    weights = {"a": 0.9, "b": -0.3, "c": 0.2, "d": 0.1, "e": 0.05, "f": 0.001}
    assert phrases.task(weights) == "0.90 × a - 0.30 × b + 0.20 × c + 0.10 × d + 0.05 × e"
