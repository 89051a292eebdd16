import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import planted

import everyprobe as ep

X, Z = planted()
FEATURES = pd.DataFrame(X).add_prefix("emb_")
FACTORS = pd.DataFrame(Z, columns=["size", "age", "mood"])
GROUPS = [f"g{row // 10}" for row in range(300)]


@pytest.fixture(autouse=True)
def files(cli):
    np.save("x.npy", X)
    np.save("half.npy", X[:, :3])
    FACTORS.to_csv("z.csv", index=False)
    FEATURES.to_parquet("x.parquet")
    pd.concat([FEATURES, FACTORS], axis=1).assign(who=GROUPS).to_csv("both.csv", index=False)


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} in JSON"))


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ("x.npy z.csv", {}),
        ("x.parquet z.csv --cv 3 --seed 4 --ridge 2", {"cv": 3, "random_state": 4, "ridge": 2}),
        ("x.npy z.csv --split blocked --scale raw", {"split": "blocked", "scale": "raw"}),
        ("x.npy z.csv --cv none --no-intercept", {"cv": None, "intercept": False}),
        ("x.npy z.csv --test-features x.parquet --test-factors z.csv", {"test": (X, Z)}),
        ("both.csv --factor-columns Size,AGE,mood --feature-columns emb_*", {}),
        ("both.csv --factor-columns size,age,mood --groups who", {"groups": GROUPS}),
    ],
)
def test_flags_give_the_library_result(cli, arguments, keywords):
    done = cli("audit", *arguments.split(), "--json", "-")
    document, expected = strict(done.out), ep.audit(X, FACTORS, **keywords)
    assert (done.status, document["format_version"]) == (0, 1)
    for name in ("spectrum", "worst_loss_ci", "r2", "worst_task", "ridge", "loss_variance"):
        assert document[name] == pytest.approx(getattr(expected, name), rel=1e-9)


def test_the_summary_and_the_threshold(cli):
    worst = ep.audit(X, Z).worst_r2
    done = cli("audit", "x.npy", "z.csv", "--fail-below", worst - 0.01)
    assert done.status == 0
    assert all(words in done.out for words in ("How good", "Blind spot", "How sure", "mood"))
    assert cli("audit", "x.npy", "z.csv", "--fail-below", worst + 0.01, "--json", "a").status == 1
    assert strict(Path("a").read_text())["worst_r2"] == pytest.approx(worst)


def test_undefined_figures_are_null(cli):
    FACTORS.assign(flat=1).to_csv("z.csv", index=False)
    assert strict(cli("audit", "x.npy", "z.csv", "--json", "-").out)["r2"]["flat"] is None


@pytest.mark.parametrize(("name", "read"), [("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)])
def test_predictions(cli, name, read):
    assert cli("audit", "x.npy", "z.csv", "--predictions", name).status == 0
    table, result = read(name), ep.audit(X, Z)
    assert_allclose(table.filter(like="predicted_"), result.predictions().values)
    assert_allclose(np.mean(table.worst_task_error**2), result.worst_loss)
    assert (table.fold == ep.assign_folds(300)).all()


def test_text_stays_text_in_the_terminal_and_in_csv(cli):
    table = FACTORS.set_axis(["[bold]a[/bold]", "\x1b[31mb", "=c"], axis=1)
    table.assign(id=[f"=SUM({row})" for row in range(300)]).to_csv("z.csv", index=False)
    done = cli("audit", "x.npy", "z.csv", "--id", "id", "--predictions", "p.csv")
    assert "[bold]a[/bold]" in done.out
    assert "\x1b" not in done.out + done.err
    written = pd.read_csv("p.csv")
    assert not any(cell.startswith("=") for cell in [*written.id, *written.columns])


def test_compare(cli):
    done = cli("compare", "half.npy", "x.npy", "z.csv", "--json", "c.json", "--report", "c.html")
    assert done.status == 0
    assert "x ranks first" in done.out
    assert strict(Path("c.json").read_text())["ranking"] == ["x", "half"]
    assert "x ranks first" in Path("c.html").read_text()


def test_demo(cli):
    assert cli("demo").status == 0
    assert "Handwritten Digits" in Path("everyprobe-demo.html").read_text()


def test_the_demo_writes_its_files_again_but_keeps_one_that_was_edited(cli):
    assert [cli("demo", "files").status for _ in range(2)] == [0, 0]
    assert_allclose(np.load("digits/embedding.npy"), np.load("digits/layers/3.npy"))
    labels = pd.read_csv("digits/labels.csv")
    assert labels.groupby("digit")["top_ink"].mean().idxmin() == "six"
    Path("digits/labels.csv").write_text("mine")
    done = cli("demo", "files")
    assert (done.status, Path("digits/labels.csv").read_text()) == (2, "mine")
    assert "labels.csv would be overwritten" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("audit absent.npy z.csv", "does not exist"),
        ("audit x.npy", "--factor-columns"),
        ("audit x.npy z.csv --factor-columns mod", "did you mean 'mood'"),
        ("audit x.npy z.csv --cv many", "--cv"),
        ("audit x.npy z.csv --scale big", "--scale"),
        ("audit x.npy z.csv --wat", "--wat"),
        ("audit x.npy z.csv --json z.csv", "overwritten"),
        ("audit x.npy z.csv --report no/where.html", "does not exist"),
        ("audit x.npy z.csv --test-features x.npy", "--test-factors"),
        ("audit both.csv z.csv", "--feature-columns"),
        ("audit pickled.npy z.csv", "pickled"),
        ("compare x.npy z.csv", "two or more"),
        ("demo files --report r.html", "audits nothing"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, arguments, cause):
    np.save("pickled.npy", np.array([{}]))
    done = cli(*arguments.split())
    assert (done.status, done.out) == (2, "")
    assert cause in done.err
    assert done.err.count("\n") == 1
