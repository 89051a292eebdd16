"""`ep.pretext.check`, its command and its study."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from oracles import slow
from pretext_verdicts import CASES
from sklearn.datasets import load_digits

import everyprobe as ep
from everyprobe.pretext import TwoStepClassifier, check, classification_example, regression_example
from everyprobe.pretext.ridge import Ridge

pytestmark = pytest.mark.usefixtures("one_thread")

X1, X2, Y = regression_example().sample(300, 3)
USELESS = np.cos(3 * X1[:, 3:]) + 0.1 * np.random.default_rng(0).normal(size=(300, 1))


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("dial 0", "collide", "regression, dial 0.5") else slow(name)
        for name in CASES
        if "classes, " not in name and name != "dial 0.5"
    ],
)
def test_verdicts_on_known_cases(name):
    wanted, case = CASES[name]
    *data, truth = case(2_000, 11)
    result = check(*data)
    assert result.verdict == wanted
    assert result.gap == pytest.approx(truth, abs=0.08)
    assert result.gap_ci[0] - 1e-9 <= truth <= result.gap_ci[1] + 1e-9
    explained = {
        "cmi": (False, 0, True),
        "dial 0": (False, 2, True),
        "lowrank": (True, 2, True),
        "nolabel": (False, 2, False),
        "dial 1": (True, 8, False),
        "collide": (False, 2, False),
    }
    if name in explained:
        found = result.nonseparability > 0.02, result.redundancy_rank, result.label_retention > 0.1
        assert found == explained[name]


@pytest.mark.parametrize("seed", [104, slow(120)])
def test_a_weak_direction_is_kept_among_hundreds_of_noise_columns(seed):
    *data, _ = CASES["classes, a match among 512"][1](2_000, seed)
    assert check(*data).verdict == "no mismatch"


@pytest.mark.parametrize(
    ("variant", "seed", "verdict"), [("dial", 288, "no mismatch"), ("collide", 319, "mismatch")]
)
@pytest.mark.slow
def test_a_narrow_target_keeps_a_weak_direction_and_drops_a_lucky_one(variant, seed, verdict):
    x1, x2, y = classification_example(0, variant, seed).sample(2_000, seed)
    assert check(x1, x2, np.eye(3)[y], task="regression", random_state=seed).verdict == verdict


def test_no_match_is_claimed_where_the_smoother_alone_does_far_better():
    pixels, digit = load_digits(return_X_y=True)
    x1, x2 = pixels[:, :24], pixels[:, 24:]
    result = check(x1[:300], x2[:300], digit[:300], unlabelled=(x1, x2))
    assert result.probe_r2 < 0.85 * result.smoother_r2
    assert result.verdict == "partial"


@pytest.mark.parametrize("count", [2, slow(30)])
def test_the_interval_holds_the_truth_at_a_partial_match(count):
    runs = [CASES["dial 0.5"][1](2_000, seed) for seed in range(count)]
    truths = np.array([truth for *_, truth in runs])
    results = [check(x1, x2, np.eye(3)[y], task="regression") for x1, x2, y, _ in runs]
    low, high = np.transpose([each.gap_ci for each in results])
    assert np.mean((low <= truths) & (truths <= high)) >= 0.9
    assert np.max(high - low) < 0.25
    assert np.mean([each.gap for each in results]) == pytest.approx(truths.mean(), abs=0.04)


def test_the_scatter_of_a_fit_is_that_of_its_explicit_refits():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 8)), rng.normal(size=(30, 1))
    ridge = Ridge(x)
    fitted = ridge.fit(x[:, :1] + y)
    for row in range(3):
        others = sklearn.linear_model.Ridge(fitted.penalties[0]).fit(
            np.delete(x, row, 0), np.eye(29)
        )
        weights = (others.predict(x[[row]]) ** 2).sum()
        share = (ridge.scatter(fitted)[row, 0] / fitted.residuals[row, 0]) ** 2
        assert share == pytest.approx(weights / (1 + weights))


def test_noise_ranks_where_pretraining_on_it_would_but_never_first():
    pixels, digit = load_digits(return_X_y=True)
    x1, y = pixels[:500, :24], digit[:500]
    noise = np.random.default_rng(0).normal(size=(500, 64))
    targets = {"noise": noise, "ink": pixels[:500, 24:].sum(axis=1), "row 8": pixels[:500, 56:]}
    ranked = check(x1, targets, y)
    assert ranked.ranking == ["row 8", "noise", "ink"]
    assert ranked.checks["noise"].gap == pytest.approx(1)
    assert "For 'noise' it comes from fits to noise" in ranked.explanation
    real = {
        name: TwoStepClassifier()
        .fit(x1, y, (x1, targets[name]))
        .score(pixels[500:, :24], digit[500:])
        for name in ("noise", "ink")
    }
    assert real["noise"] > real["ink"] + 0.1


def test_a_label_that_the_smoother_cannot_fit_is_undetermined():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (300, 12))
    for label in (np.sign(x[:, :6]).prod(axis=1), rng.normal(size=300)):
        result = check(x, x[:, 6:], label)
        assert result.verdict == "undetermined"
        json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_labels_never_clear_a_mismatch(seed):
    x1, x2, y = classification_example(1, random_state=seed).sample(500, seed)
    assert check(x1[:30], x2[:30], y[:30], unlabelled=(x1, x2)).verdict != "no mismatch"


def test_unlabelled_pairs_help_and_may_repeat_the_labelled_ones():
    alone = check(X1[:60], X2[:60], Y[:60])
    apart, repeated = (
        check(X1[:60], X2[:60], Y[:60], unlabelled=(X1[k:], X2[k:])) for k in (60, 0)
    )
    unknown = check(X1, X2, np.where(np.arange(300) < 60, Y, np.nan), missing="drop")
    assert apart.probe_r2 > alone.probe_r2 + 0.1
    for other in (repeated, unknown):
        assert (other.n_unlabelled, other.probe_r2) == (240, pytest.approx(apart.probe_r2))


def test_targets_are_ranked_as_each_is_alone_whatever_the_units():
    ranked = check(X1, {"useless": USELESS, "constant": 0 * X2, "good": X2}, Y)
    assert ranked.ranking[0] == "good"
    assert [each.verdict for each in ranked.checks.values()] == ["no mismatch"] + ["mismatch"] * 2
    alone = check(X1 * [1e-6, 1, 1e6, 1] + 7, X2 * [1e8, 1e-8], 1e5 * Y)
    assert alone.probe_r2 == pytest.approx(ranked.checks["good"].probe_r2, abs=1e-5)


def test_classes_come_in_any_form():
    codes = ep.pretext.discretise(Y, 3)
    forms = codes, np.array(["a", "b", "c"])[codes], np.eye(3)[codes], 2.0 * codes + 5
    results = [check(X1, X2, each) for each in forms] + [check(X1, X2, Y, n_bins=3)]
    assert {(each.n_classes, round(each.probe_r2, 9)) for each in results} == {
        (3, round(results[0].probe_r2, 9))
    }
    assert check(X1, X2, codes, task="regression").redundancy_rank is None


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X1, X2[1:], Y), {}, "299 rows in x2"),
        ((X1[:10], X2[:10], Y[:10]), {}, "needs 20"),
        ((X1, X2, 0 * Y), {}, "one value throughout"),
        ((X1, np.where(X2 > 2, np.nan, X2), Y), {}, "missing="),
        ((X1, X2, Y), {"task": "classification"}, "300 classes"),
        ((X1, X2, Y), {"unlabelled": X1}, "must be a pair"),
        ((X1, X2, Y), {"unlabelled": (X1, X1)}, "4 columns in the unlabelled x2"),
        ((X1, {"a": X2}, Y), {"unlabelled": (X1, X2)}, "a mapping with the names 'a'"),
        ((X1, {}, Y), {}, "one or more targets"),
        ((X1, np.zeros((300, 5_000)), Y), {}, "limit is 4,096"),
        ((np.zeros(10**6),) * 3, {}, "200,000 rows"),
    ],
)
def test_bad_input_is_named(arguments, keywords, message):
    with pytest.raises(ep.InputError, match=message):
        check(*arguments, **keywords)


def test_the_command_takes_files_or_columns(cli, open_page, tmp_path):
    columns = ["x0", "x1", "x2", "x3", "t0", "t1", "u", "y"]
    table = pd.DataFrame(np.column_stack([X1, X2, USELESS, Y]), columns=columns)
    table.insert(0, "id", [f"r{at}" for at in range(300)])
    table[:100].to_csv("few.csv", sep=";", index=False)
    table.drop(columns="y").to_parquet("pairs.parquet")
    table[["id", "y"]][:100].to_csv("labels.csv", index=False)
    for name, own in {"x": columns[:4], "good": ["t0", "t1"], "bad": ["u"]}.items():
        table[["id", *own]][:: 1 if name == "x" else -1].to_csv(f"{name}.csv", index=False)
    hostile = "<img src=x onerror=alert(1)>"
    shared = "--json", "-", "--names", f"{hostile},good"
    by_file = cli(
        *("pretext", "x.csv", "bad.csv", "good.csv", "labels.csv", "--id", "id", *shared),
        *(part for name in ("x", "bad", "good") for part in ("--unlabelled", f"{name}.csv")),
    )
    by_column = cli(
        *("pretext", "few.csv", "--feature-columns", "x*", "--factor-columns", "y", *shared),
        *("--target-columns", "u", "--target-columns", "t*", "--unlabelled", "pairs.parquet"),
        *("--report", "report.html"),
    )
    expected = check(X1[:100], X2[:100], Y[:100], unlabelled=(X1, X2))
    for done in (by_file, by_column):
        document = json.loads(done.out)
        assert document["ranking"] == ["good", hostile]
        assert document["checks"]["good"]["probe_r2"] == pytest.approx(expected.probe_r2)
        assert document["checks"]["good"]["n_unlabelled"] == 200
    page = open_page(tmp_path / "report.html", width=390)
    assert "Pretrain on 'good'" in page.inner_text("h1")
    assert hostile in page.inner_text("#gaps")
    assert "no file of targets" in cli("pretext", "x.csv", "labels.csv").err
    assert (
        "--target-columns"
        in cli(
            "pretext",
            "few.csv",
            "bad.csv",
            "few.csv",
            "--feature-columns",
            "x*",
            "--factor-columns",
            "y",
        ).err
    )


@pytest.mark.slow
def test_the_study_finds_where_pretraining_pays(cli):
    pytest.importorskip("jax")
    Path("study.toml").write_text(
        "[pretext]\nexamples = 'regression'\ndials = [0, 1]\nlabels = 50\npairs = 2_000"
    )
    done = cli("study", "study.toml", "--out", "out", "--jobs", 1)
    assert "in 1 of 2 settings" in done.out
    with Path("out/results.csv").open() as file:
        errors = [float(row["population_error"]) for row in csv.DictReader(file)]
    assert errors == pytest.approx([0, 1], abs=0.01)
    assert Path("out/figures/pretext-dial.png").exists()
