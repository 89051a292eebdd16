"""The reports, in a real browser."""

import numpy as np
import pandas as pd
import pytest
from oracles import planted

import everyprobe as ep

HOSTILE = ["<script>", "</script><img src=x onerror=alert(1)>", "\"'&$x$"]


def readouts(page):
    return [float(text) for text in page.locator("output.r2").all_inner_texts()]


@pytest.mark.parametrize("width", [360, 1100])
@pytest.mark.parametrize("n", [2, 200])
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
