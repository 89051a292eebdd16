"""Self-supervised against supervised error, over the dial and the number of labels."""

from collections.abc import Iterator

from everyprobe.report.plots import Figure, Panel, Series
from everyprobe.study.figures.marks import SPREAD, over_seeds, spaced
from everyprobe.study.results import Table

_TOP = 1.5
_NOTE = f"{SPREAD} Errors above {_TOP} are cut off."


def figures(rows: Table) -> Iterator[Figure]:
    if not rows:
        return
    examples = rows.groups("example").items()
    counts, dials = (spaced(sorted(rows.distinct(axis)), 4) for axis in ("labels", "dial"))
    panels = [
        [_panel(f"{name}, {n:,} labels", own.where(labels=n), "dial") for n in counts]
        for (name,), own in examples
    ]
    yield Figure("dial", "Error over the nonlinearity dial", _NOTE, panels, row_height=2.5)
    panels = [
        [_panel(f"{name}, dial {each:g}", own.where(dial=each), "labels") for each in dials]
        for (name,), own in examples
    ]
    yield Figure("labels", "Error over the number of labels", _NOTE, panels, row_height=2.5)


def _panel(title: str, rows: Table, axis: str) -> Panel:
    places = rows.along(axis)
    series = over_seeds(places, "supervised_error", "marked", "supervised", 1)
    for at, ((name,), own) in enumerate(rows.groups("learner").items()):
        label = f"self-supervised: {name}"
        series += over_seeds(
            own.along(axis), "self_supervised_error", "marked", label, at + bool(at)
        )
    floor = [each.median("population_error") for each in places.values()]
    series.append(Series("dashed", [*places], floor, "population error"))
    if axis == "dial":
        return Panel(title, "Dial", "Error", series, y_range=(-0.03, _TOP))
    return Panel(title, "Labels", "Error", series, "x", y_range=(-0.03, _TOP))
