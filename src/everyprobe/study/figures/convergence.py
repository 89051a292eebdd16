"""Brute force closing in on the closed forms (Figures 3.1 and 3.2)."""

from collections.abc import Iterator

import numpy as np

from everyprobe.report.plots import Figure, Panel, Series
from everyprobe.study.figures.marks import file_name
from everyprobe.study.results import Row, Table, array_of
from everyprobe.study.theory import ASCENT_STEPS, STARTS, TASK_COUNTS

_FEWEST_TASKS = 10  # with fewer, the band dwarfs the rest


def figures(rows: Table) -> Iterator[Figure]:
    for target, on_target in rows.by("target").items():
        firsts = on_target.one_per("learner")
        yield Figure(
            f"closed-forms-{file_name(target)}",
            f"Brute force against the closed forms, on {target}",
            f"For the first cell and seed, with probes that are refitted apart from the audit. "
            f"The ascent has {STARTS} random starts. The band is from the closed-form variance.",
            [[_ascent(row) for row in firsts], [_sampling(row) for row in firsts]],
            shared_y=False,
            row_height=2.5,
        )


def _ascent(row: Row) -> Panel:
    series = [
        Series("line", ASCENT_STEPS, losses, "brute force", colour=0)
        for losses in array_of(row, "ascent").T
    ]
    series.append(Series("dashed", ASCENT_STEPS[[0, -1]], [row["worst_loss"]] * 2, "closed form"))
    return Panel(row["learner"], "Steps of gradient ascent", "Worst loss", series, logarithmic="x")


def _sampling(row: Row) -> Panel:
    shown = TASK_COUNTS >= _FEWEST_TASKS
    counts = TASK_COUNTS[shown]
    mean = row["expected_loss"]
    reach = 2 * np.sqrt(row["loss_variance"] / counts)
    series = [
        Series("band", counts, mean - reach, "two standard errors", colour=4, high=mean + reach),
        Series("line", counts, array_of(row, "mean")[shown], "brute force", colour=0),
        Series("dashed", counts[[0, -1]], [mean] * 2, "closed form"),
    ]
    return Panel(row["learner"], "Random tasks", "Expected loss", series, logarithmic="x")
