"""A tiny study, from its file to its page."""

import csv
from pathlib import Path

import pytest
from page_checks import assert_hides_nothing

pytest.importorskip("jax")

from everyprobe.study import wording
from everyprobe.study.results import Table

TINY = """
seeds = [1, 2]
[sweeps.tiny]
n_sources = 3
layers = 2
segment_length = 200
segments = [4, 8]
[learners.tcl-stand-in]
estimator = "sklearn.decomposition.PCA"
fit_with = "nothing"
ica = true
"""


def test_a_study_counts_the_thesis_claims_and_is_coloured_by_them(cli, open_page, tmp_path):
    Path("study.toml").write_text(TINY)
    assert cli("study", "study.toml", "--out", "out", "--jobs", 1).status == 0
    with Path("out/claims.csv").open(encoding="utf-8") as file:
        claims = [row for row in csv.DictReader(file) if row["learner"] != "sensors"]
    rulings = [row["verdict"] for row in claims if row["thesis"] != "our explanation"]
    n_failing = rulings.count("does not hold")
    assert len(claims) > len(rulings) >= n_failing >= len(rulings) / 2

    page = open_page(tmp_path / "out" / "report.html", 390)
    assert page.inner_text("h1").startswith(f"{len(rulings)} tests of the thesis's claims")
    assert f"{n_failing} did not hold" in page.inner_text("h1")
    assert page.get_attribute("#verdict", "class") == "verdict poor"
    opening = page.inner_text("#verdict")
    assert "0 failed and 0 did not converge" in opening
    assert "TCL is time-contrastive learning" in opening
    assert "MCC is the mean correlation coefficient" in opening
    assert "PCL" not in opening
    assert page.locator(".claim .unclear").count()
    assert_hides_nothing(page)


@pytest.mark.parametrize(
    ("rulings", "status", "tone"),
    [
        (["holds", "holds"], "ok", "good"),
        (["holds", "holds"], "unconverged", "fair"),
        (["holds", "holds"], "failed", "poor"),
        (["holds", "unclear"], "ok", "fair"),
        (["holds", "holds", "does not hold"], "ok", "fair"),
        (["holds", "does not hold"], "unconverged", "poor"),
    ],
)
def test_the_colour_follows_the_thesis_claims_and_the_fits(rulings, status, tone):
    about = {"sweep": "a", "learner": "tcl"}
    claims = [about | {"thesis": "5.1", "verdict": ruling} for ruling in rulings]
    claims.append(about | {"thesis": "our explanation", "verdict": "does not hold"})
    fits = Table([about | {"key": "k", "status": status}])
    assert wording.verdict(fits, Table(claims), "").tone == tone
