"""What candidates keep of a reference, in words, as a table and as a page."""

import math

from everyprobe._version import __version__
from everyprobe.api.retention.figures import NEIGHBOURS, Figures, Kept
from everyprobe.core.errors import listing
from everyprobe.report import charts
from everyprobe.report.charts import Axis
from everyprobe.report.pages import render
from everyprobe.report.phrases import fixed, span, subject
from everyprobe.report.verdict import Tone, Verdict, cautioned

_UNRELATED, _OWN = 0.02, 0.95


def verdict(result: Kept) -> Verdict:
    figures, goal, name = result._figures, result.goal, result._smallest
    given = [own for own, each in result._candidates.items() if each.compression is None]
    different = [own for own in given if _is_different(figures[own], goal)]
    best, points = figures[name or max(figures, key=lambda own: figures[own].kept)], {}
    shown = name or next(own for own in figures if figures[own] is best)
    tone: Tone = "good" if name else "fair" if shown in different else "poor"
    if name:
        which = (
            f"is the smallest that keeps {goal:g}" if len(figures) > 1 else f"keeps over {goal:g}"
        )
        headline = (
            f"{name} {which} of the reference: {fixed(best.kept, 3)}, in {best.bytes_per_row:,} "
            f"bytes a row against {result.reference_bytes:,}."
        )
        if best.kept_ci[0] < goal:
            tone, points["How sure"] = (
                "fair",
                f"Its 95% interval, {span(best.kept_ci, 3)}, reaches below the goal.",
            )
    elif len(figures) > 1:
        headline = (
            f"None keeps {goal:g} of the reference. {shown} keeps the most: {fixed(best.kept, 3)}."
        )
    else:
        headline = (
            f"{shown} keeps {fixed(best.kept, 3)} of the reference, which is short of {goal:g}."
        )
    for own in different:
        back = fixed(figures[own].kept_back, 3)
        points[own] = (
            f"It is different, not worse: the reference keeps only {back} "
            "of it in turn. Only labels can tell whether what it adds is useful or noise."
        )
    low, high = (listing(best.worst_rows[end], 3) for end in ("low", "high"))
    points["Lost most"] = (
        f"Under {shown}, a task along one direction can lose {fixed(best.worst_drop, 3)} of R². "
        f"That direction runs from the rows {low} to {high}."
    )
    points["Kept"] = "The share of a linear probe's R² that is expected to survive, on new rows."
    return cautioned(Verdict(tone, headline, points), {each.code for each in result.warnings})


def table(result: Kept) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            name,
            f"{own.bytes_per_row:,}",
            fixed(own.kept, 3),
            span(own.kept_ci, 3),
            *(fixed(each, 3) for each in (own.worst_drop, own.kept_back, own.recall)),
        ]
        for name, own in result._figures.items()
    ]
    titles = ["Kept", "95% interval", "Worst drop", "Kept back", f"Recall of {NEIGHBOURS}"]
    return ["Candidate", "Bytes a row", *titles], rows


def page(result: Kept) -> str:
    figures = result._figures
    sizes = [math.log2(each.bytes_per_row) for each in figures.values()]
    across = Axis.around([*sizes, top := math.log2(result.reference_bytes), top - 1], padding=0.1)
    up = Axis(max(min(result.goal, *(each.kept for each in figures.values())) - 0.1, 0), 1)
    powers = range(math.ceil(across.low), math.floor(across.high) + 1)
    return render(
        "retention.html",
        result=result,
        subject=subject(result.inputs, "reference"),
        warnings=result.warnings,
        verdict=verdict(result),
        figures=figures,
        points=charts.labelled_points(
            [across.at(each) for each in sizes], [up.at(each.kept) for each in figures.values()]
        ),
        axis=up,
        reference=across.at(top),
        ticks=[(across.at(each), f"{2**each:,}") for each in powers[:: len(powers) // 8 + 1]],
        table=table(result),
        settings={**result.inputs, "rows": f"{result.n_rows:,}", "everyprobe": __version__},
    )


def _is_different(own: Figures, goal: float) -> bool:
    return _UNRELATED <= own.kept < goal and own.kept_back < _OWN
