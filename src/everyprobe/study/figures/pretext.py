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
    examples = rows.by("example").items()
    counts, dials = (spaced(sorted(rows.distinct(axis)), 4) for axis in ("labels", "dial"))
    panels = [
        [_panel(f"{name}, {n:,} labels", example.where(labels=n), "dial") for n in counts]
        for name, example in examples
    ]
    yield Figure("dial", "Error over the nonlinearity dial", _NOTE, panels, row_height=2.5)
    panels = [
        [_panel(f"{name}, dial {dial:g}", example.where(dial=dial), "labels") for dial in dials]
        for name, example in examples
    ]
    yield Figure("labels", "Error over the number of labels", _NOTE, panels, row_height=2.5)


def _panel(title: str, rows: Table, axis: str) -> Panel:
    places = rows.along(axis)
    series = over_seeds(places, "supervised_error", "marked", "supervised", colour=1)
    for at, (name, fits) in enumerate(rows.by("learner").items()):
        label = f"self-supervised: {name}"
        colour = at + 1 if at else 0  # the supervised line has colour 1
        series += over_seeds(fits.along(axis), "self_supervised_error", "marked", label, colour)
    floor = [seeds.median("population_error") for seeds in places.values()]
    series.append(Series("dashed", [*places], floor, "population error"))
    if axis == "dial":
        return Panel(title, "Dial", "Error", series, y_range=(-0.03, _TOP))
    return Panel(title, "Labels", "Error", series, logarithmic="x", y_range=(-0.03, _TOP))
