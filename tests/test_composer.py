"""The sliders score what was typed, searched for, linked to or printed."""

import json
import re
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from page_checks import after_drawing, readouts

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

ODD_NAME = '<img src=x> "50%" #a&b'
RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5))
NUMBERS = pd.DataFrame(
    X[:, :4] + RNG.normal(size=(600, 4)) * [0.3, 1.5, 0.7, 1],
    columns=["AGE", "age", "stage", ODD_NAME],
) * [1, 10, 0.1, 3]
FACTORS = NUMBERS.assign(colour=np.array(["blue", "green", "red"])[np.digitize(X[:, 4], [-1.5, 0])])


def close(values):
    return pytest.approx(values, abs=6e-4)


def in_own_units(weights, factors=NUMBERS):
    return {name: weight / factors[name].std() for name, weight in weights.items()}


def type_in(page, weights):
    page.get_by_role("button", name="Clear").click()
    for name, weight in weights.items():
        box = page.get_by_label(f"Weight of {name}", exact=True)
        box.fill(str(weight))
    box.blur()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    result, path = ep.audit(X, FACTORS), tmp_path_factory.mktemp("composer") / "r.html"
    result.report(path)
    return result, path


def test_a_search_finds_a_category_and_the_exact_name(report, open_page):
    result, path = report
    page, r2 = open_page(path), result.r2 | result.level_r2
    assert abs(r2["colour"] - r2["colour=blue"]) > 0.05
    meanings = {name: name for name in r2} | {"COLOUR": "colour", "col": "colour", "sta": "stage"}
    for typed, name in meanings.items():
        page.get_by_role("searchbox").fill(typed)
        assert (page.inner_text(".task-name"), readouts(page)) == (name, close([r2[name]]))
    page.get_by_role("searchbox").fill("age, colour")
    assert "only alone" in page.inner_text(".missing")
    assert page.inner_text("output.r2") == "no task"


def test_a_category_is_scored_in_every_readout(open_page, tmp_path):
    result = ep.audit(X, FACTORS, by=np.arange(600) % 2, noise=[0.1, 1, 0.01, 0.1])
    result.report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    page.get_by_role("searchbox").fill("colour")
    assert readouts(page) == close([one.r2["colour"] for one in (result, *result.slices.values())])
    assert readouts(page, "noise-ceiling") == close([result.ceiling["colour"]])


@pytest.mark.parametrize(
    ("typed", "weight"), [("2", 2), ("-0,5", -0.5), ("\N{MINUS SIGN}.125", -0.125), ("3e1", 30)]
)
def test_a_typed_weight_is_the_one_that_is_scored(typed, weight, report, open_page):
    result, path = report
    page = open_page(path)
    type_in(page, {"AGE": 1})
    page.get_by_label("Weight of age", exact=True).click()
    page.keyboard.type(typed)
    page.keyboard.press("Tab")
    assert readouts(page) == close([result.task_r2(in_own_units({"age": weight, "AGE": 1}))])
    assert float(page.get_by_label("Weight of age", exact=True).input_value()) == weight
    assert float(page.get_by_role("slider", name="age", exact=True).input_value()) == weight


@pytest.mark.parametrize("typed", ["half", "1,000.5", "1e999"])
def test_what_is_no_number_is_called_so(typed, report, open_page):
    result, path = report
    page = open_page(path)
    type_in(page, {"AGE": 1, "age": typed})
    assert page.inner_text(".missing") == f"“{typed}” is not a number, so age counts as 0."
    assert page.locator("[aria-invalid]").get_attribute("aria-label") == "Weight of age"
    assert readouts(page) == close([result.r2["AGE"]])


def test_a_comma_that_may_part_the_thousands_is_not_guessed(report, open_page):
    result, path = report
    page = open_page(path)
    type_in(page, {"AGE": 1, "age": "1,000"})
    assert "can be read two ways, so age counts as 0" in page.inner_text(".missing")
    assert readouts(page) == close([result.r2["AGE"]])


def reloaded(page):
    page.reload()
    return page


def test_a_task_survives_a_reload_and_a_link(report, open_page, tmp_path):
    result, path = report
    page, weights = open_page(path), {"age": -2.5, ODD_NAME: 0.125}
    assert "#" not in page.url
    expected = close([result.task_r2(in_own_units(weights))])
    type_in(page, weights)
    assert readouts(reloaded(page)) == expected
    assert page.get_by_label(f"Weight of {ODD_NAME}").input_value() == "0.125"

    ep.audit(X, FACTORS[FACTORS.columns[::-1]]).report(tmp_path / "reordered.html")
    other = open_page(tmp_path / "reordered.html")
    other.goto(other.url + page.url[page.url.index("#") :])
    after_drawing(other)
    assert readouts(other) == pytest.approx(readouts(page), abs=2e-3)

    page.evaluate("location.hash = 'warnings'")
    after_drawing(page)
    assert readouts(reloaded(page)) == expected
    page.get_by_role("slider", name="age", exact=True).fill("0")
    assert readouts(reloaded(page)) == close([result.r2[ODD_NAME]])
    page.get_by_role("slider", name="stage").press("End")
    mix = in_own_units({ODD_NAME: 0.125, "stage": 1})
    assert readouts(reloaded(page)) == close([result.task_r2(mix)])
    page.get_by_role("searchbox").fill("colour")
    assert readouts(reloaded(page)) == close([result.r2["colour"]])
    page.get_by_role("button", name="Best task").click()
    assert readouts(reloaded(page)) == close([result.best_r2])
    assert page.inner_text(".task-name") == "Best task"


def test_a_link_that_is_no_task_of_this_page_is_left_out(report, open_page):
    result, path = report
    stated = [
        None,
        {},
        {"preset": ODD_NAME},
        {"alone": "constructor"},
        {"weights": [["height", 1]]},
        {"weights": [["age", "1"]]},
        {"weights": [["age", 1], None]},
    ]
    page = open_page(path)
    for link in ["%", quote('{"weights":[["age",1e999]]}'), *map(quote, map(json.dumps, stated))]:
        page.goto(f"{path.as_uri()}#task={link}")
        page.reload()
        assert "does not fit this page" in page.inner_text(".missing"), link
        assert (readouts(page), page.locator("img").count()) == (close([result.worst_r2]), 0)


def printed_task(page, point):
    text = page.locator(f"#verdict dt:text-is('{point}') + dd").inner_text()
    terms = re.findall(r"(- )?(\d\.\d+) × (\w+)", text)
    return {name: f"{'-' if minus else ''}{weight}" for minus, weight, name in terms}


def entangled(seed, n_factors=8, own_share=0.15):
    """Factors that share three causes, so that the worst task is a fine balance of all of them."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(800, 3))
    own = rng.normal(size=(800, n_factors))
    z = causes @ rng.normal(size=(3, n_factors)) + own_share * own
    x = np.c_[causes, own[:, 1:] + 0.3 * rng.normal(size=(800, n_factors - 1))]
    return x, pd.DataFrame(z).add_prefix("f")


@pytest.mark.parametrize("own_share", [0.15, 0.01], ids=["more terms", "more digits"])
def test_the_printed_blind_spot_gives_its_figure(own_share, open_page, tmp_path):
    x, z = entangled(1, own_share=own_share)
    result = ep.audit(x, z, ridge=0)
    largest = sorted(result.worst_task_standardized.items(), key=lambda term: -abs(term[1]))[:4]
    shortened = {name: round(weight, 2) for name, weight in largest}
    assert result.task_r2(in_own_units(shortened, z)) > result.worst_r2 + 0.1
    result.report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    type_in(page, printed_task(page, "Blind spot"))
    assert readouts(page) == pytest.approx([result.worst_r2], abs=0.011)


def test_the_printed_blind_spot_of_the_words_gives_its_figure(real_data, open_page, tmp_path):
    scales = "Arousal,Valence,Dominance,Concreteness,Imageability,Familiarity,AOA,Size,Gender"
    files = real_data / "words" / "minilm.npy", real_data / "words" / "glasgow_norms.csv"
    result = ep.audit(*files, factor_columns=scales.split(","))
    result.report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    type_in(page, printed_task(page, "Blind spot"))
    assert readouts(page) == pytest.approx([result.worst_r2], abs=0.011)


def test_the_printed_tasks_of_a_comparison_and_a_transfer_give_their_figures(open_page, tmp_path):
    x, z = entangled(2)
    compared = ep.compare({"all": x, "few": x[:, :6]}, z, ridge=0)
    compared.report(tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    type_in(page, printed_task(page, "Best for all"))
    task = compared.difference("all", "few").advantages["all"].task
    expected = [compared.audits[name].task_r2(task) for name in compared.ranking]
    assert readouts(page) == pytest.approx(expected, abs=0.011)

    site = np.arange(800) % 2
    z.loc[site == 1, "f2"] *= 1.5  # so its deviation differs between the domains
    ep.transfer(x, z, by=site, ridge=0).report(tmp_path / "t.html")
    page = open_page(tmp_path / "t.html")
    of_the_whole_task = min(readouts(page))
    type_in(page, printed_task(page, "Transfers worst"))
    assert min(readouts(page)) == pytest.approx(of_the_whole_task, abs=0.011)


def test_a_task_of_too_many_terms_to_print_says_so():
    assert "smaller weights that the figure needs too" in ep.audit(*entangled(3, 30)).verdict
