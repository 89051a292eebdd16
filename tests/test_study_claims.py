"""Each claim, on planted results where it is true and where it is false."""

from itertools import product

import pytest

pytest.importorskip("jax")

from everyprobe.study.claims import judge
from everyprobe.study.results import Table
from everyprobe.study.scoring import PROBE_SCORES
from everyprobe.study.windows import EXTREMES, TASKS

FIXED = {"sweep": "s", "sources": "segments", "n_sources": 4, "mixing": "thesis", "seed": 1}
FIXED |= {"split": "thesis", "status": "ok", "sound": None}


def planted(change, noises=(0.0,), instruments=""):
    """`change` takes a row, and gives what differs from flat results."""
    rows = []
    targets = ("z", "abs(z)", "noisy z")
    for learner, layers, count, noise, target in product(
        ("mine", "sensors"), (1, 3, 5), (8, 64, 512), noises, targets
    ):
        row = FIXED | {"learner": learner, "layers": layers, "segments": count, "noise": noise}
        row |= {"target": target, "cell": (layers, count, noise), "instruments": instruments}
        row["mixing_label"] = f"{layers} layers"
        row |= dict.fromkeys((*PROBE_SCORES, "mcc", "label_variance"), 0.5)
        row |= change(row)
        rows.append({f"thesis_{name}": row[name] for name in PROBE_SCORES} | row)
    return Table(rows)


def verdict(start, rows, windows=(), column="verdict"):
    found = judge(rows, Table(windows)).where(learner="mine")
    (row,) = (each for each in found if start in each["claim"])
    return row[column]


def falling(name):
    return lambda row: {name: 4 / row["segments"]}


def evening_out(row):
    return {"worst_loss": 4 / row["segments"], "worst_r2": -1 / row["segments"]}


def learning_more(row):
    return {"worst_loss": 4 / row["segments"], "worst_r2": 1 - 4 / row["segments"]}


@pytest.mark.parametrize(
    ("claim", "true", "false"),
    [
        ("The worst loss falls", falling("worst_loss"), lambda r: {"worst_loss": r["segments"]}),
        (
            "towards 0",
            falling("worst_task_r2"),
            lambda r: {"worst_task_r2": 0.5 + 1 / r["segments"]},
        ),
        ("middle depth", lambda r: {"mcc": -abs(r["layers"] - 3)}, lambda r: {"mcc": r["layers"]}),
        (
            "MCC declines",
            lambda r: {"mcc": float(r["segments"] == 64)},
            lambda r: {"mcc": r["segments"]},
        ),
        (
            "Deeper",
            lambda r: {"expected_loss": 1 / r["layers"]},
            lambda r: {"expected_loss": r["layers"]},
        ),
        (
            "ICA",
            lambda r: {"worst_loss_before_ica": 0.5, "expected_loss_before_ica": 0.5},
            lambda r: {"worst_loss_before_ica": 0.5, "expected_loss_before_ica": 0.501},
        ),
        ("sensors on z", lambda r: {"expected_loss": len(r["learner"])}, lambda r: {}),
        ("even out", evening_out, learning_more),
        ("recovers abs(z)", lambda r: {"mean_r2": 0.8 * (r["target"] == "abs(z)")}, lambda r: {}),
    ],
)
def test_claims_on_grids(claim, true, false):
    assert [verdict(claim, planted(each)) for each in (true, false)] == ["holds", "does not hold"]


def test_claims_on_noise():
    def noisy(change):
        return planted(change, noises=(0.01, 0.1, 1))

    dipping = noisy(
        lambda r: {"worst_task_r2": 0.0} if (r["noise"], r["target"]) == (0.1, "z") else {}
    )
    assert verdict("clean sources", dipping) == "holds"
    assert verdict("noisy sources", dipping) == "does not hold"
    ruined = noisy(lambda r: {"worst_task_r2": 0.005 / r["noise"]})
    assert verdict("clean sources", ruined) == "does not hold"
    assert (
        verdict("offset", noisy(lambda r: {"mcc": 1 - 4 * r["noise"] / r["segments"]})) == "holds"
    )
    assert verdict("offset", noisy(lambda r: {"mcc": 1 - r["noise"] / 2})) == "does not hold"


def test_claims_on_instruments():
    def judged(claim, loss, change=lambda row: {}):
        rows = planted(change, instruments="a + b")
        limits = {
            f"{k}_{end}": v
            for k in ("exact", "gaussian", "subgaussian")
            for end, v in (("low", 0.1), ("high", 0.5))
        }
        windows = [
            row
            | limits
            | {"probe": probe, "task": task, "instrument": "a", "loss": loss(row, task)}
            for row, probe, task in product(rows.where(target="z"), ("held-out", "thesis"), TASKS)
        ]
        return verdict(claim, rows, windows)

    def extremes(row, task):
        return (2 if task in EXTREMES else 0.3) * (1 + (row["learner"] == "sensors"))

    def others(row, task):
        return 0.3 if task in EXTREMES else 2

    for claim in ("inside the intervals", "break out", "on window tasks"):
        assert [judged(claim, each) for each in (extremes, others)] == ["holds", "does not hold"]
    assert judged("The MCC is", others) == "does not hold"
    assert judged("The MCC is", others, lambda row: {"mcc": 0.7}) == "holds"


@pytest.mark.parametrize(
    ("change", "expected", "where"),
    [
        (lambda r: {}, "holds", "In all 3 seeds it holds throughout."),
        (lambda r: {"worst_loss": 0.5}, "does not hold", "it does not hold anywhere."),
        (lambda r: {"status": "at chance"}, "holds", "In all 3 seeds it holds throughout."),
        (
            lambda r: {"status": "unconverged"} if r["cell"] == (5, 512, 0) else {},
            "not converged",
            "It rests on 3 fits that failed or did not converge.",
        ),
        (
            lambda r: {"worst_loss": 0.5} if r["layers"] == 3 else {},
            "holds in part",
            "In all 3 seeds it holds with 1 layer, and with 5 layers. In all 3 seeds it does not "
            "hold with 3 layers.",
        ),
        (
            lambda r: {"worst_loss": 0.5} if (r["layers"], r["seed"]) == (5, 2) else {},
            "holds in part",
            "In all 3 seeds it holds with 1 layer, and with 3 layers. In 2 of 3 seeds it holds "
            "with 5 layers.",
        ),
        (
            lambda r: {"worst_loss": 0.5} if r["seed"] == 2 else {},
            "unclear",
            "In 2 of 3 seeds it holds throughout.",
        ),
        (
            lambda r: {"thesis_worst_loss": 0.5} if r["layers"] == 5 else {},
            "holds in part",
            "does not hold with 5 layers under the thesis's probe.",
        ),
    ],
)
def test_a_verdict_says_where_and_in_how_many_seeds(change, expected, where):
    def of(seed):
        return planted(
            lambda r: falling("worst_loss")(r) | {"seed": seed} | change(r | {"seed": seed})
        )

    rows = Table([row for seed in (1, 2, 3) for row in of(seed)])
    assert verdict("The worst loss falls", rows) == expected
    assert verdict("The worst loss falls", rows, column="where").endswith(where)


def test_a_figure_gives_the_median_seed_and_half_the_range():
    rows = [row for s in (1, 2, 5) for row in planted(lambda r, s=s: {"seed": s, "mcc": s / 10})]
    assert "with 1 layer, 0.20 ±0.20, " in verdict("MCC declines", Table(rows), column="figure")


def test_a_learner_meets_the_sensors_in_its_own_seeds():
    first = planted(lambda r: {"expected_loss": 0.4 if r["learner"] == "mine" else 0.5})
    others = [r for s in (2, 3) for r in planted(lambda r, s=s: {"seed": s, "expected_loss": 0.1})]
    rows = Table([*first, *Table(others).where(learner="sensors")])
    assert verdict("sensors on z", rows) == "holds"


def test_converged_fits_get_their_own_verdict_and_compare_like_with_like():
    def change(row):
        stuck = (row["segments"], row["noise"]) == (8, 0.1)
        return {
            "status": "unconverged" if stuck else "ok",
            "worst_task_r2": float(row["segments"] == 8),
        }

    found = judge(planted(change, noises=(0.01, 0.1, 1)), Table([])).where(learner="mine")
    (row,) = (each for each in found if "clean sources" in each["claim"])
    assert (row["verdict"], row["on_converged_fits"]) == ("not converged", "does not hold")


def test_an_unconverged_fit_tests_the_claims_that_are_about_the_audit():
    unchanged = {"worst_loss_before_ica": 0.5, "expected_loss_before_ica": 0.5}
    rows = planted(lambda row: unchanged | {"status": "unconverged"})
    assert verdict("ICA", rows) == "holds"
    assert verdict("The worst loss falls", rows) == "not converged"
