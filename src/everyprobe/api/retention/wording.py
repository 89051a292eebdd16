"""What candidates keep of a reference, in words, as a table and as a page."""

import math

from everyprobe._version import __version__
from everyprobe.api.result import Table, page_of, table_of, verdict_of
from everyprobe.api.retention.figures import NEIGHBOURS, UNRELATED, Figures
from everyprobe.api.retention.result import Retention
from everyprobe.core.errors import listing
from everyprobe.report import charts
from everyprobe.report.charts import Axis
from everyprobe.report.pages import render
from everyprobe.report.phrases import fixed, span, subject
from everyprobe.report.verdict import Tone, Verdict, cautioned

_NOTHING_NEW = 0.95  # a candidate of which the reference keeps this much holds nothing else


@verdict_of.register
def verdict(result: Retention) -> Verdict:
    goal, kept = result.goal, result.kept
    shown = result.smallest or max(kept, key=kept.__getitem__)
    best = result._figures[shown]
    different = [
        name
        for name, candidate in result._candidates.items()
        if candidate.compression is None and _is_different(candidate.figures, goal)
    ]
    points = {}
    tone: Tone = "fair" if shown in different else "poor"
    if result.smallest:
        tone = "good"
        which = f"is the smallest that keeps {goal:g}" if len(kept) > 1 else f"keeps over {goal:g}"
        headline = (
            f"{shown} {which} of the reference: {fixed(best.kept, 3)}, in {best.bytes_per_row:,} "
            f"bytes a row against {result.reference_bytes:,}."
        )
        if best.kept_ci[0] < goal:
            tone = "fair"
            interval = span(best.kept_ci, 3)
            points["How sure"] = f"Its 95% interval, {interval}, reaches below the goal."
    elif len(kept) > 1:
        headline = (
            f"None keeps {goal:g} of the reference. {shown} keeps the most: {fixed(best.kept, 3)}."
        )
    else:
        headline = (
            f"{shown} keeps {fixed(best.kept, 3)} of the reference, which is short of {goal:g}."
        )
    for name in different:
        back = fixed(result.kept_back[name], 3)
        points[name] = (
            f"It is different, not worse: the reference keeps only {back} "
            "of it in turn. Only labels can tell whether what it adds is useful or noise."
        )
    low, high = (listing(best.worst_rows[end], 3) for end in ("low", "high"))
    points["Lost most"] = (
        f"Under {shown}, a task along one direction can lose {fixed(best.worst_drop, 3)} of R². "
        f"That direction runs from the rows {low} to {high}."
    )
    points["Kept"] = "The share of a linear probe's R² that is expected to survive, on new rows."
    return cautioned(Verdict(tone, headline, points), result.warnings)


@table_of.register
def table(result: Retention) -> Table:
    rows = [
        [
            name,
            f"{figures.bytes_per_row:,}",
            fixed(figures.kept, 3),
            span(figures.kept_ci, 3),
            fixed(figures.worst_drop, 3),
            fixed(figures.kept_back, 3),
            fixed(figures.recall, 3),
        ]
        for name, figures in result._figures.items()
    ]
    titles = ["Kept", "95% interval", "Worst drop", "Kept back", f"Recall of {NEIGHBOURS}"]
    return ["Candidate", "Bytes a row", *titles], rows


@page_of.register
def page(result: Retention) -> str:
    sizes = [math.log2(n_bytes) for n_bytes in result.bytes_per_row.values()]
    top, kept = math.log2(result.reference_bytes), result.kept.values()
    across = Axis.around([*sizes, top, top - 1], padding=0.1)
    up = Axis(max(min(result.goal, *kept) - 0.1, 0), 1)
    powers = range(math.ceil(across.low), math.floor(across.high) + 1)
    return render(
        "retention.html",
        result=result,
        subject=subject(result.inputs, "reference"),
        warnings=result.warnings,
        verdict=verdict(result),
        figures=result._figures,
        points=charts.labelled_points([*map(across.at, sizes)], [*map(up.at, kept)]),
        axis=up,
        reference=across.at(top),
        ticks=[(across.at(power), f"{2**power:,}") for power in powers[:: len(powers) // 8 + 1]],
        table=table(result),
        settings={**result.inputs, "rows": f"{result.n_rows:,}", "everyprobe": __version__},
    )


def _is_different(figures: Figures, goal: float) -> bool:
    return UNRELATED <= figures.kept < goal and figures.kept_back < _NOTHING_NEW
