"""The reports, in a real browser."""

import numpy as np
import pandas as pd
import pytest
from oracles import planted
from page_checks import readouts
from sklearn.datasets import load_digits

import everyprobe as ep

HOSTILE = ["<script>", "</script><img src=x onerror=alert(1)>", "\"'&$x$"]


@pytest.mark.parametrize(("n", "width"), [(2, 1100), (200, 360)])
def test_the_page_fits_and_the_sliders_give_the_task_r2(open_page, tmp_path, n, width):
    x, z = planted(rows=1500, d=n + 5, n=n)
    result = ep.audit(x, z, ridge=1)
    result.report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html", width)
    assert page.locator("section").first.locator("h1").inner_text() == result.verdict.split("\n")[0]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("document.documentElement.scrollHeight") < 6000
    assert readouts(page) == pytest.approx([result.worst_r2], abs=6e-4)
    page.get_by_role("button", name="Clear").click()
    sliders = page.locator("input[type=range]")
    sliders.nth(0).fill("0.5")
    sliders.nth(1).press("Home")
    task = {"0": 0.5 / z[:, 0].std(), "1": -1 / z[:, 1].std()}
    assert readouts(page) == pytest.approx([result.task_r2(task)], abs=6e-4)


def test_names_stay_text_and_the_worst_row_leads(open_page, tmp_path):
    x, z = planted()
    z[42] += 30
    ids = [f"<b>{row}</b>" for row in range(300)]
    ep.audit(x, pd.DataFrame(z, columns=HOSTILE), ids=ids).report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    assert page.locator(".sliders .name").all_inner_texts() == HOSTILE
    assert page.locator("img").count() == 0
    assert "<b>42</b>" in page.locator("#rows tbody tr").first.inner_text()


def test_a_comparison_has_a_readout_for_each(open_page, tmp_path):
    x, z = planted()
    result = ep.compare({HOSTILE[0]: x, HOSTILE[1]: x[:, :4]}, z)
    result.report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html", 360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("button", name="Clear").click()
    page.locator("input[type=range]").nth(2).press("End")
    expected = [result.audits[name].r2["2"] for name in result.ranking]
    assert readouts(page) == pytest.approx(expected, abs=6e-4)


def test_notebook_tables():
    x, z = planted()
    frame = pd.DataFrame(z, columns=HOSTILE)
    for result in (ep.audit(x, frame), ep.compare({"<script>": x, "b": np.abs(x)}, frame)):
        html = result._repr_html_()
        assert "<table" in html
        assert "<script" not in html
        assert "<img" not in html


def r2_shown(page):
    return page.locator("output.r2").first.inner_text()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    x, z = planted(rows=1500, d=30, n=200)
    z += np.random.default_rng(1).normal(size=z.shape) * z.std(axis=0) * np.cos(range(200))
    result, path = ep.audit(x, z, ridge=1), tmp_path_factory.mktemp("wide") / "r.html"
    result.report(path)
    return result, z, path


def test_sliders_follow_a_search_and_no_hidden_weight_counts(open_page, wide):
    result, z, path = wide
    page = open_page(path)
    page.get_by_role("searchbox").fill("Factor 17")
    assert readouts(page) == pytest.approx([result.r2["17"]], abs=6e-4)
    assert page.inner_text(".task-name") == "factor 17"
    page.get_by_role("slider", name="factor 17", exact=True).fill("-0.4")
    assert readouts(page) == pytest.approx([result.r2["17"]], abs=6e-4)
    page.get_by_role("searchbox").fill("3, 150")
    both = result.task_r2({str(at): 1 / z[:, at].std() for at in (3, 150)})
    assert readouts(page) == pytest.approx([both], abs=6e-4)
    page.get_by_role("searchbox").fill("height")
    assert (page.inner_text(".missing"), r2_shown(page)) == ("No factor matches that.", "no task")


def test_sliders_take_typing_snap_to_0_and_agree_after_back(open_page, wide):
    result, z, path = wide
    page = open_page(path)
    sliders, boxes = page.locator("input[type=range]"), page.locator("input.weight")
    page.get_by_role("button", name="Clear").click()
    sliders.nth(0).fill("0.02")
    assert (sliders.nth(0).input_value(), r2_shown(page)) == ("0", "no task")
    sliders.nth(0).press("ArrowRight")
    assert float(boxes.nth(0).input_value()) > 0
    sliders.nth(0).fill("1")
    boxes.nth(1).press("Control+a")
    boxes.nth(1).press_sequentially("-0.25")
    mix = result.task_r2({"0": 1 / z[:, 0].std(), "1": -0.25 / z[:, 1].std()})
    assert (sliders.nth(1).input_value(), readouts(page)) == ("-0.25", [round(mix, 3)])
    page.goto("data:text/html,away")
    page.go_back()
    thumbs, numbers = (
        np.array(own.evaluate_all("all => all.map(e => +e.value)")) for own in (sliders, boxes)
    )
    assert np.abs(thumbs - numbers).max() <= 0.005
    assert readouts(page) == pytest.approx([result.task_r2(thumbs / z.std(axis=0))], abs=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("one_thread")
def test_sliders_of_a_thousand_factors_stay_exact_on_a_small_page(open_page, tmp_path):
    x, z = planted(rows=1300, d=8, n=1000)
    z += np.random.default_rng(1).normal(size=z.shape) * z.std(axis=0) * np.cos(range(1000))
    result = ep.audit(x, z, ridge=1, cv=2)
    result.report(tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 2e6
    page = open_page(tmp_path / "r.html")
    assert readouts(page) == pytest.approx([result.worst_r2], abs=6e-4)
    for at in range(995, 1000):
        page.get_by_role("searchbox").fill(f"factor {at}")
        assert readouts(page) == pytest.approx([result.r2[str(at)]], abs=6e-4)


def test_rows_are_named_with_their_end_and_so_is_the_page(cli, open_page, tmp_path):
    x, z = planted()
    z[:, 0] += 1000
    z[[7, 42], 0] += np.array([-40, 50]) * z[:, 0].std()
    table = pd.DataFrame(z, columns=[*"abc"]).assign(
        kind="noun", word=[f"w{n}" for n in range(299)] + ["1984"]
    )
    table.loc[3, "b"] = None
    table.to_csv("z.csv", index=False)
    np.save("small.npy", x)
    cli(
        "audit",
        "small.npy",
        "z.csv",
        "--factor-columns",
        "a,b,c",
        "--missing",
        "drop",
        "--report",
        "r.html",
    )
    page = open_page(tmp_path / "r.html")
    assert "small.npy" in page.title()
    assert page.inner_text("h1").startswith("small.npy")
    assert "high end means more a" in page.inner_text("#rows")
    rows = [each.split("\t")[:3] for each in page.locator("#rows tbody tr").all_inner_texts()]
    assert rows[:2] == [["w42", "42", "high"], ["w7", "7", "low"]]
    ep.audit(x, z).report(tmp_path / "r.html")
    assert "--id" in open_page(tmp_path / "r.html").inner_text("#rows")


def test_a_comparison_shows_its_caution_and_calls_a_chance_win_noise(open_page, tmp_path):
    x, z = planted()
    others = {
        name: x + np.random.default_rng(at).normal(0, 0.3, x.shape) for at, name in enumerate("ab")
    }
    with_copies = {name: np.r_[values, values[:20]] for name, values in others.items()}
    ep.compare(with_copies, np.r_[z, z[:20]], split="shuffled").report(tmp_path / "r.html")
    shown = open_page(tmp_path / "r.html").inner_text("#verdict")
    assert all(own in shown for own in ("may be too good", "Behind the first by", "only noise"))
    assert "loss" not in shown


def test_ten_classes_fit_a_phone_and_nothing_needs_a_pointer(open_page, tmp_path):
    digits = load_digits()
    names = np.array([f"number {n}" for n in range(10)])[digits.target[:400]]
    result = ep.audit(digits.data[:400, 20:30], {"digit": names})
    result.report(tmp_path / "r.html", classification=True)
    page = open_page(tmp_path / "r.html", 390)
    page.emulate_media(color_scheme="dark")
    assert page.locator(".confusion").first.evaluate(
        "e => e.parentNode.scrollWidth <= e.parentNode.clientWidth"
    )
    assert (
        page.locator(".confusion tbody th").first.evaluate("e => getComputedStyle(e).position")
        == "sticky"
    )
    colours = page.locator(".confusion .wrong").evaluate_all(
        "all => all.map(e => getComputedStyle(e).backgroundColor)"
    )
    assert min(float(each.split()[1]) for each in colours) > 0.35  # of red, on a card of 0.11
    assert page.locator("main [title]").count() == 0
    assert "{:.2f} to {:.2f}".format(*result.r2_ci["digit"]) in page.inner_text("#factors")
    assert page.locator("#factors .ticks").count()
    assert ", ".join(f"{loss:.3g}" for loss in result.spectrum) in page.inner_text("#spectrum")


def test_a_curve_is_in_r2_and_says_where_its_goal_is_from(open_page, tmp_path):
    ep.learning_curve(*planted(), sizes=[20, 100], n_resamples=2).report(tmp_path / "r.html")
    shown = open_page(tmp_path / "r.html").inner_text("main")
    assert ("nine tenths" in shown, "loss" in shown) == (True, False)
