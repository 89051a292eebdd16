"""The figures of mixed instruments (Figures 5.10 to 5.12)."""

from collections.abc import Iterator

import numpy as np

from everyprobe.report.plots import Figure, Panel, Series
from everyprobe.study.datasets import THESIS_SPLIT, UNSEEN_SPLIT
from everyprobe.study.figures.marks import LABELS, SPREAD, offset, over_seeds, spaced
from everyprobe.study.results import Table
from everyprobe.study.scoring import HELD_OUT, INTERVALS, THESIS
from everyprobe.study.spec import SENSORS
from everyprobe.study.windows import TASKS

_PROBES = {HELD_OUT: "held-out probe", THESIS: "the thesis's probe"}
_TICK = 0.42  # half the width of a level line


def figures(rows: Table, windows: Table) -> Iterator[Figure]:
    thesis = rows.where(split=THESIS_SPLIT)
    recovery = {
        "Worst R² on z,\nthe thesis's split": (thesis.where(target="z"), "worst_r2"),
        "Worst R² on z,\nunseen sound": (rows.where(split=UNSEEN_SPLIT, target="z"), "worst_r2"),
        "Mean R² on z": (thesis.where(target="z"), "mean_r2"),
        "Mean R² on abs(z)": (thesis.where(target="abs(z)"), "mean_r2"),
    }
    yield Figure("recovery", "How well the instruments are recovered", SPREAD, _by_set(recovery))
    losses = {
        LABELS[score]: (thesis.where(target="z"), score)
        for score in ("expected_loss", "worst_loss")
    }
    yield Figure("losses", "Expected and worst loss on z", SPREAD, _by_set(losses))
    tasks = windows.where(split=THESIS_SPLIT)
    for at, (learner, of_learner) in enumerate(tasks.by("learner").items(), 1):
        yield Figure(
            f"windows-{at}",
            f"Window tasks against the linear tasks' 99% intervals: {learner}",
            "A point for each task and instrument, for the first seed. The intervals are cut at 0 "
            "and at twice the worst loss. Window tasks are not linear in z, so they can exceed it.",
            [
                [
                    _intervals(label, name, scene.where(probe=probe))
                    for label, scene in _scenes(of_learner)
                ]
                for probe, name in _PROBES.items()
            ],
            row_height=3,
        )
    if tasks.where(learner=SENSORS) and len(tasks.distinct("learner")) > 1:
        yield _against_sensors(tasks)


def _scenes(rows: Table) -> list[tuple[str, Table]]:
    groups = rows.groups("mixing_label", "segments").items()
    return spaced([(f"{mixing}, {count} segments", scene) for (mixing, count), scene in groups], 4)


def _by_set(scores: dict[str, tuple[Table, str]]) -> list[list[Panel]]:
    def panel(title: str, scene: Table, y_label: str, rows: Table, column: str) -> Panel:
        sets = rows.set_names()
        learners = rows.distinct("learner")
        series = []
        for colour, learner in enumerate(learners):
            places = {
                at + offset(colour, len(learners)): scene.where(instruments=name, learner=learner)
                for at, name in enumerate(sets)
            }
            series += over_seeds(places, column, "points", learner, colour)
        return Panel(title, "", y_label, series, ticks=dict(enumerate(sets.values())))

    return [
        [panel(title, scene, y_label, rows, column) for title, scene in _scenes(rows)]
        for y_label, (rows, column) in scores.items()
    ]


def _intervals(title: str, probe: str, tasks: Table) -> Panel:
    sets = tasks.set_names()
    series = []
    for at, name in enumerate(sets):
        of_set = tasks.where(instruments=name)
        of_set = of_set.where(seed=of_set.rows[0]["seed"])
        row = of_set.rows[0]
        ends = [at - _TICK, at + _TICK]
        for place, method in enumerate(INTERVALS):
            interval = row[f"{method}_low"], row[f"{method}_high"]
            low, high = np.clip(interval, 0, 2 * row["worst_loss"])
            x = at - _TICK + 0.1 * place
            series.append(
                Series(
                    "ranges",
                    [x],
                    [low],
                    f"{method} interval",
                    colour=len(TASKS) + place,
                    high=[high],
                )
            )
        series.append(Series("line", ends, [row["expected_loss"]] * 2, "expected loss"))
        series.append(Series("dashed", ends, [row["worst_loss"]] * 2, "worst loss"))
        for colour, task in enumerate(TASKS):
            losses = of_set.where(task=task).values("loss")
            x = at - 0.05 + 0.1 * colour
            series.append(Series("points", [x] * len(losses), losses, task, colour))
    return Panel(title, "", f"Loss, {probe}", series, ticks=dict(enumerate(sets.values())))


def _against_sensors(tasks: Table) -> Figure:
    def losses(rows: Table) -> dict[tuple[object, ...], float]:
        groups = rows.groups("cell", "seed", "probe", "task", "instrument")
        return {key: group.rows[0]["loss"] for key, group in groups.items()}

    sensors = losses(tasks.where(learner=SENSORS))
    learners = [name for name in tasks.distinct("learner") if name != SENSORS]

    def panel(title: str, scene: Table, probe: str) -> Panel:
        series, reach = [], []
        for colour, learner in enumerate(learners):
            learned = losses(scene.where(learner=learner, probe=probe))
            x = [learned[key] for key in learned if key in sensors]
            y = [sensors[key] for key in learned if key in sensors]
            series.append(Series("points", x, y, learner, colour))
            reach += x + y
        ends = [min(reach, default=0.1), max(reach, default=1)]
        series.append(Series("dashed", ends, ends, "equal loss"))
        return Panel(
            title,
            "The learner's loss",
            f"The sensors' loss,\n{_PROBES[probe]}",
            series,
            logarithmic="xy",
        )

    return Figure(
        "against-sensors",
        "Learned features against the sensors, on window tasks",
        "Above the line, the learner is better.",
        [[panel(title, scene, probe) for title, scene in _scenes(tasks)] for probe in _PROBES],
        row_height=2.6,
    )
