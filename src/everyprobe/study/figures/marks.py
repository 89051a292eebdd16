"""What the figures share: medians with their spread over seeds, and rings on unconverged fits."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np

from everyprobe.report.plots import Series
from everyprobe.study.results import SETTLED, Table

LABELS = {
    "worst_r2": "Lowest R² of any task",
    "mean_r2": "Mean R²",
    "worst_loss": "Worst loss, raw",
    "worst_task_r2": "R² of that task",
    "expected_loss": "Expected loss, raw",
    "mcc": "MCC by RDC",
    "mcc_pearson": "MCC by Pearson",
}
SPREAD = "Points are medians over seeds, and bars span the seeds."

_T = TypeVar("_T")


def over_seeds(
    groups: Mapping[float, Table],
    column: str,
    kind: Literal["marked", "points"],
    label: str,
    colour: int,
) -> list[Series]:
    """`groups` holds the rows at each place along the axis."""
    values = {x: rows.values(column) for x, rows in sorted(groups.items()) if rows}
    series = [
        Series(kind, [*values], [np.median(seeds) for seeds in values.values()], label, colour)
    ]
    if any(len(seeds) > 1 for seeds in values.values()):
        low, high = ([end(seeds) for seeds in values.values()] for end in (np.min, np.max))
        series.append(Series("ranges", [*values], low, colour=colour, high=high))
    if doubtful := [x for x in values if set(groups[x].distinct("status")) - set(SETTLED)]:
        middles = [np.median(values[x]) for x in doubtful]
        series.append(Series("rings", doubtful, middles, "unconverged"))
    return series


def spaced(items: Sequence[_T], most: int) -> list[_T]:
    """The first, the last, and some between."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[at] for at in places]


def offset(at: int, count: int) -> float:
    """Where one of several marks stands, beside their common tick."""
    return 0.7 * (at - (count - 1) / 2) / count


def file_name(target: str) -> str:
    return target.replace("(", "-").replace(")", "").replace(" ", "-")
