"""No kind of page hides a row, a column or a word, on a phone or on a desktop."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import planted
from page_checks import after_drawing, assert_hides_nothing

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

X, Z = planted(rows=400, d=12, n=4)
SITE = np.repeat([f"hospital number {at}" for at in range(5)], 80)
CLASSES = {"size": np.array([f"class {at}" for at in range(12)])[Z[:, 0].argsort().argsort() % 12]}
LONG_CLASSES = {"type": np.char.add("CD4+/CD45RA+/CD25- Naive ", CLASSES["size"])}
FIXTURES = Path(__file__).parent / "fixtures"


def many_layers():
    x, z = planted(rows=300, d=45, n=40)
    layers = {str(at): x[:, : 45 - 3 * at] for at in range(10)}
    return ep.audit_layers(layers, factors=z, ridge=1)


def pretext():
    x1, x2, y = ep.pretext.regression_example().sample(150)
    return ep.pretext.check(x1, {"both": x2, "the first column alone": x2[:, 0]}, y)


KINDS = {
    "numbers": lambda: ep.audit(X, Z, noise=0.01),
    "classes": lambda: ep.audit(X, CLASSES),
    "long classes": lambda: ep.audit(X, LONG_CLASSES),
    "subgroups": lambda: ep.audit(X, Z, by=SITE),
    "nonlinear": lambda: ep.audit(X[:150, :2], Z[:150], probe="rbf"),
    "leak": lambda: ep.audit(X, Z, leak=True),
    "transfer": lambda: ep.transfer(X, Z, by=SITE),
    "comparison": lambda: ep.compare({"all the columns": X, "a few": X[:, :3]}, Z, by=SITE),
    "layers": many_layers,
    "curve": lambda: ep.learning_curve(X, Z, sizes=[20, 100], n_resamples=2),
    "retention": lambda: ep.retention(X, compress=["int8", "first:3"], factors=Z),
    "pretext": pretext,
    "cleaning": lambda: ep.load(FIXTURES / "separation-cleaned-3.safetensors"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_says_where_it_has_more_and_its_text_is_legible(kind, open_page, tmp_path):
    KINDS[kind]().report(tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", 390)
    assert_hides_nothing(page)
    page.set_viewport_size({"width": 1100, "height": 800})
    assert_hides_nothing(page)


@pytest.fixture
def layers_page(open_page, tmp_path):
    many_layers().report(tmp_path / "page.html")
    return open_page(tmp_path / "page.html", 390)


def test_a_table_counts_the_rows_and_columns_that_are_cut_or_out_of_view(layers_page):
    box, hint = (layers_page.locator(f"#factors .{name}") for name in ("scroll", "more"))
    frame = box.bounding_box()

    def n_whole(selector, start, size):
        cells = [cell.bounding_box() for cell in box.locator(selector).all()]
        return sum(cell[start] + cell[size] <= frame[start] + frame[size] + 1.5 for cell in cells)

    n_columns = 11 - n_whole("thead th", "x", "width")
    n_rows = 40 - n_whole("tbody tr", "y", "height")
    assert min(n_columns, n_rows) > 1
    assert hint.inner_text() == f"{n_columns} more columns\xa0→, {n_rows} more rows\xa0↓"
    box.evaluate("box => box.scrollTo(1e4, 1e4)")
    after_drawing(layers_page)
    assert [sign in hint.inner_text() for sign in "←↑→↓"] == [True, True, False, False]


def test_the_header_stays_over_the_names_and_the_names_over_the_figures(layers_page):
    box = layers_page.locator("#factors .scroll")
    box.scroll_into_view_if_needed()
    box.evaluate("box => box.scrollTo(90, 200)")
    frame = box.bounding_box()

    def on_top(right, down):
        point = [frame["x"] + right, frame["y"] + down]
        return layers_page.evaluate("at => document.elementFromPoint(...at).textContent", point)

    assert on_top(10, 10) == "Factor"
    assert on_top(200, 10).isdigit()
    assert on_top(10, 100).startswith("factor ")


@pytest.mark.parametrize("flaw", ["w3", None], ids=["repeated", "empty"])
def test_rows_keep_their_names_though_one_is_not_its_own(flaw, cli, open_page, tmp_path):
    x, z = planted()
    z[42] += 30
    words = [flaw, *(f"w{row}" for row in range(1, 300))]
    table = pd.DataFrame(z, columns=[*"abc"]).assign(
        pair=[f"p{row // 2}" for row in range(300)], word=words
    )
    np.save("x.npy", x)
    arguments = "audit", "x.npy", "z.csv", "--factor-columns", "a,b,c", "--report", "r.html"
    table.to_csv("z.csv", index=False)
    cli(*arguments)
    assert open_page(tmp_path / "r.html").locator("#rows td").first.inner_text() == "w42"
    table.drop(columns="word").to_csv("z.csv", index=False)
    cli(*arguments)
    assert open_page(tmp_path / "r.html").locator("#rows td").first.inner_text() == "42"
