"""A retention's report."""

import math
from typing import NamedTuple

from everyprobe._version import __version__
from everyprobe.api.result import page_of
from everyprobe.api.retention.advice import KEPT_OF, RANGE_SLACK
from everyprobe.api.retention.result import Retention
from everyprobe.api.retention.wording import sampling_interval, table, verdict
from everyprobe.report.charts import Axis
from everyprobe.report.pages import render
from everyprobe.report.phrases import subject
from everyprobe.scores.uncertainty import Interval


class _Line(NamedTuple):
    """One candidate in a chart. Each has a line of its own, so that no label needs to move."""

    name: str
    n_bytes: int
    share: float
    reach: Interval | None


class _Chart(NamedTuple):
    axis: Axis
    lines: list[_Line]

    @classmethod
    def of(cls, lines: list[_Line], goal: float) -> "_Chart":
        values = [
            goal,
            1,
            *(value for line in lines for value in (line.share, *(line.reach or ()))),
        ]
        ends = Axis.around(values)
        axis = Axis(max(math.floor(10 * ends.low - 0.5) / 10, 0), min(ends.high, 2))
        return cls(axis, sorted(lines, key=lambda line: line.n_bytes))


@page_of.register
def page(result: Retention) -> str:
    foretold, measured = [], []
    for name, share in result._shares.items():
        figures = result._figures[name]
        n_bytes = figures.bytes_per_row
        by_task = None if math.isnan(figures.kept_range[0]) else figures.kept_range
        foretold.append(_Line(name, n_bytes, figures.kept, by_task))
        if result.decide_by != "kept" and not math.isnan(share):
            measured.append(_Line(name, n_bytes, share, sampling_interval(result, figures)))
    return render(
        "retention.html",
        result=result,
        subject=subject(result.inputs, "reference"),
        warnings=result.warnings,
        verdict=verdict(result),
        figures=result._figures,
        foretold=_Chart.of(foretold, result.goal),
        measured=_Chart.of(measured, result.goal),
        kept_of=KEPT_OF[result.decide_by],
        least_of_range=result.goal - RANGE_SLACK,
        table=table(result),
        settings={**result.inputs, "rows": f"{result.n_rows:,}", "everyprobe": __version__},
    )
