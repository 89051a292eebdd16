"""The tables that people read: medians over seeds, with their spread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe.core.errors import counted
from everyprobe.core.types import Floats
from everyprobe.report.phrases import fixed
from everyprobe.study.datasets import THESIS_SPLIT, UNSEEN_SPLIT
from everyprobe.study.results import SETTLED, Table

MARK = "†"

_SCORES = {
    "Expected loss": "{}expected_loss",
    "Mean R²": "{}mean_r2",
    "Worst loss": "{}worst_loss",
    "Its R²": "{}worst_task_r2",
    "Lowest R²": "{}worst_r2",
    "MCC": "mcc",
    "Accuracy": "accuracy",
}
_SPLITS = {THESIS_SPLIT: "the thesis's split", UNSEEN_SPLIT: "unseen sound"}


@dataclass(frozen=True)
class Summary:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def overview(rows: Table) -> Summary:
    """Medians over all of a sweep's cells and seeds. Linear mixings are too easy to count in."""
    nonlinear = Table([row for row in rows if not row["cell"].is_linear])
    used = nonlinear or rows
    columns = {"Worst R², z": ("z", THESIS_SPLIT, "worst_r2")}
    if UNSEEN_SPLIT in rows.distinct("split"):
        columns["On unseen sound"] = "z", UNSEEN_SPLIT, "worst_r2"
    columns |= {
        "Mean R², z": ("z", THESIS_SPLIT, "mean_r2"),
        "Mean R², abs(z)": ("abs(z)", THESIS_SPLIT, "mean_r2"),
        "MCC": ("z", THESIS_SPLIT, "mcc"),
    }
    lines = []
    for learner, of_learner in used.by("learner").items():
        medians = [
            fixed(of_learner.where(target=target, split=split).median(score), 3)
            for target, split, score in columns.values()
        ]
        fits = of_learner.where(target="z", split=THESIS_SPLIT)
        settled = sum(row["status"] in SETTLED for row in fits)
        lines.append([learner, *medians, f"{settled} of {len(fits)}"])
    seeds = counted(len(used.distinct("seed")), "seed")
    kind = "nonlinear cell" if 0 < len(nonlinear) < len(rows) else "cell"
    scope = f"{counted(len(used.distinct('cell')), kind)} and {seeds}"
    return Summary(f"Medians over {scope}", ["Learner", *columns, "Converged"], lines)


def by_cell(rows: Table, thesis_probe: bool = False) -> list[Summary]:
    """A table like the thesis's 5.1 for each learner, split and target."""
    scores = {
        title: name.format("thesis_" if thesis_probe else "") for title, name in _SCORES.items()
    }
    initials = rows.set_names()
    summaries = []
    for (learner, split, target), group in rows.groups("learner", "split", "target").items():
        shown = {title: name for title, name in scores.items() if group.having(name)}
        lines = [
            [_label(seeds, initials)] + [with_spread(seeds, name) for name in shown.values()]
            for seeds in group.groups("cell").values()
        ]
        where = f", {_SPLITS[split]}" if group.having("sound") else ""
        probe = ", with the thesis's probe" if thesis_probe else ""
        summaries.append(Summary(f"{learner}, on {target}{where}{probe}", ["Cell", *shown], lines))
    return summaries


def _label(seeds: Table, set_names: Mapping[str, str]) -> str:
    names = seeds.rows[0]["instruments"]
    cell = str(seeds.rows[0]["cell"])
    mark = f" {MARK}" if seeds.where(status="unconverged") else ""
    return set_names[names] + cell.removeprefix(names) + mark


def with_spread(seeds: Table, column: str) -> str:
    if not len(values := seeds.values(column)):
        return "failed"
    return fixed(float(np.median(values)), 3) + spread(values)


def spread(values: Floats) -> str:
    """Half the range, to follow a median."""
    return f" ±{fixed(np.ptp(values) / 2)}" if len(values) > 1 else ""
