"""Learning curves in words, as a table and as a page."""

import math
from typing import Any, get_args

import numpy as np

from everyprobe._version import __version__
from everyprobe.api.curves.result import LEAST_GOAL, Curve, LearningCurve, Which
from everyprobe.api.result import Table, page_of, table_of, verdict_of
from everyprobe.report.charts import Axis, polyline
from everyprobe.report.pages import render
from everyprobe.report.phrases import fixed, subject
from everyprobe.report.verdict import Tone, Verdict, cautioned

_SUBJECTS = {"probe": "a probe on the features", "supervised": "a model trained from scratch"}
_TASKS = {"expected": "average task", "worst": "worst task"}
_R2 = Axis(-0.5, 1)


@verdict_of.register
def verdict(result: LearningCurve) -> Verdict:
    curves, r2 = result._curves, result.r2

    def needs(task: Which) -> str:
        parts = (f"{_SUBJECTS[name]} {_needs(curve, r2, task)}" for name, curve in curves.items())
        return ", and ".join(parts)

    ours, *others = (curve.labels_for(r2) for curve in curves.values())
    points = {"The worst task": f"For the same R², {needs('worst')}."}
    tone: Tone = "fair" if ours else "poor"
    if ours and others:
        theirs, smallest = others[0], curves["probe"].sizes[0]
        if theirs is None:
            tone = "good"
        elif smallest not in (ours, theirs):
            tone = "good" if theirs > ours else "poor"
            change = "save" if theirs >= ours else "cost"
            points = {"Saving": f"The features {change} {abs(theirs - ours):,} labels."} | points
    points["The goal"] = _goal(result)
    headline = f"To reach R² {r2:g} on the average task, {needs('expected')}."
    return cautioned(Verdict(tone, headline, points), result.warnings)


@table_of.register
def table(result: LearningCurve) -> Table:
    columns = {
        f"{name.capitalize()}: R² of the {_TASKS[task]}": 1 - curve.band(task)[1]
        for name, curve in result._curves.items()
        for task in get_args(Which)
    }
    rows = [
        [f"{size:,}", *(fixed(r2[at], 3) for r2 in columns.values())]
        for at, size in enumerate(result.probe.sizes)
    ]
    return ["Labels", *columns], rows


@page_of.register
def page(result: LearningCurve) -> str:
    curves, sizes = result._curves, result.probe.sizes
    across, x = Axis.around(np.log(sizes)), np.log(sizes)

    def drawn(curve: Curve, task: Which) -> dict[str, Any]:
        low, middle, high = 1 - curve.band(task)
        band = polyline([*x, *x[::-1]], [*low, *high[::-1]], across, _R2)
        needed = curve.labels_for(result.r2, task)
        return {
            "band": band,
            "line": polyline(x, middle, across, _R2),
            "crossing": None if needed is None else across.at(math.log(needed)),
            "needs": _needs(curve, result.r2, task),
        }

    return render(
        "curve.html",
        verdict=verdict(result),
        warnings=result.warnings,
        plots={
            _TASKS[task]: {_SUBJECTS[name]: drawn(curve, task) for name, curve in curves.items()}
            for task in get_args(Which)
        },
        axis=_R2,
        goal=result.r2,
        subject=subject(result.inputs),
        ticks=[(across.at(math.log(n)), f"{n:,}") for n in sizes[:: len(sizes) // 9 + 1]],
        table=table(result),
        settings={**result.inputs, "test rows": f"{result.n_test:,}", "everyprobe": __version__},
    )


def _goal(result: LearningCurve) -> str:
    if result._goal_was_given:
        return f"R² {result.r2:g} is the goal that you gave."
    model = "the weaker model" if result.supervised else "the probe"
    floor = ", or the least goal" if result.r2 == LEAST_GOAL else ""
    return (
        f"R² {result.r2:g} is nine tenths of what {model} reaches with the most labels{floor}; "
        "r2= (--r2) sets another."
    )


def _needs(curve: Curve, r2: float, task: Which) -> str:
    count = curve.labels_for(r2, task)
    if count is None:
        return f"falls short with {curve.sizes[-1]:,} labels"
    return f"needs {'at most' if count == curve.sizes[0] else 'about'} {count:,} labels"
