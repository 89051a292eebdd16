"""The figures of simulated sources (Figures 5.1 to 5.9)."""

from collections.abc import Iterator, Sequence

import numpy as np

from everyprobe.report.plots import Figure, Panel, Series
from everyprobe.study.figures.marks import LABELS, SPREAD, file_name, offset, over_seeds, spaced
from everyprobe.study.results import Row, Table, array_of

_SETTINGS = {
    "sources": "{}",
    "n_sources": "{} sources",
    "mixing_label": "{}",
    "noise": "noise {:g}",
}
_SPLIT = {"label_variance": "label", "prediction_variance": "prediction", "worst_loss": "loss"}


def figures(rows: Table) -> Iterator[Figure]:
    if len(rows.distinct("segments")) == 1:
        yield _by_learner(rows)
        return
    targets = rows.distinct("target")
    scores = [(target, "mcc_pearson" if target.startswith("abs") else "mcc") for target in targets]
    note = f"RDC counts any relation to a source, abs(z) included. {SPREAD}"
    yield Figure("mcc", "Mean correlation coefficient", note, _curves(rows, scores))
    for target in targets:
        yield Figure(
            f"worst-{file_name(target)}",
            f"The worst task on {target}",
            "The raw worst task is the thesis's. The lowest R² is 1 minus the worst loss in the "
            "whitened scale. Dashes show the features before ICA.",
            _curves(
                rows, [(target, column) for column in ("worst_loss", "worst_task_r2", "worst_r2")]
            ),
        )
        yield Figure(
            f"expected-{file_name(target)}",
            f"The average task on {target}",
            "Dashes show the features before ICA.",
            _curves(rows, [(target, "expected_loss"), (target, "mean_r2")]),
        )
    on_z = rows.where(target="z")
    yield from (_labels(on_z), _variance_split(on_z), _single_sources(on_z))


def _settings(rows: Table) -> dict[str, Table]:
    """The rows by what varies among the cells, segments apart."""
    varying = [key for key in _SETTINGS if len(rows.distinct(key)) > 1] or ["mixing_label"]
    return {
        ", ".join(_SETTINGS[key].format(group.rows[0][key]) for key in varying): group
        for group in rows.groups(*varying).values()
    }


def _over_segments(title: str, y_label: str, series: list[Series], rows: Table) -> Panel:
    ticks = {count: str(count) for count in rows.distinct("segments")}
    return Panel(title, "Segments", y_label, series, logarithmic="x", ticks=ticks)


def _curves(rows: Table, scores: Sequence[tuple[str, str]]) -> list[list[Panel]]:
    def panel(learner: str, target: str, column: str) -> Panel:
        series = []
        for colour, (label, setting) in enumerate(_settings(rows).items()):
            fits = setting.where(learner=learner, target=target)
            series += over_seeds(fits.along("segments"), column, "marked", label, colour)
            if before := fits.having(f"{column}_before_ica").along("segments"):
                middles = [seeds.median(f"{column}_before_ica") for seeds in before.values()]
                series.append(Series("dashed", [*before], middles, "before ICA"))
        return _over_segments(f"{learner}, on {target}", LABELS[column], series, rows)

    return [
        [panel(learner, target, column) for learner in rows.distinct("learner")]
        for target, column in scores
    ]


def _by_learner(rows: Table) -> Figure:
    learners, targets = rows.distinct("learner"), rows.distinct("target")

    def panel(label: str, setting: Table, column: str) -> Panel:
        series = []
        for colour, target in enumerate(targets):
            shift = offset(colour, len(targets)) / 2
            places = {
                at + shift: setting.where(learner=name, target=target)
                for at, name in enumerate(learners)
            }
            series += over_seeds(places, column, "points", f"on {target}", colour)
        return Panel(label, "", LABELS[column], series, ticks=dict(enumerate(learners)))

    settings = spaced([*_settings(rows).items()], 4)
    panels = [
        [panel(label, setting, column) for label, setting in settings]
        for column in ("worst_r2", "mean_r2", "mcc")
    ]
    return Figure("learners", "The learners under one audit", SPREAD, panels, row_height=2.4)


def _labels(rows: Table) -> Figure:
    def panel(label: str, fits: Table) -> Panel:
        if not fits:
            return Panel(label, "", "", [])
        row = fits.rows[0]
        series = [
            Series("line", array_of(row, "bins"), array_of(row, name), name, colour)
            for colour, name in enumerate(("labels", "predictions"))
        ]
        return Panel(label, "", "Share of rows", series)

    corners = [
        (f"{label}, {count} segments", setting.where(segments=count))
        for label, setting in spaced([*_settings(rows).items()], 2)
        for count in spaced(sorted(rows.distinct("segments")), 2)
    ]
    panels = [
        [panel(f"{learner}\n{label}", fits.where(learner=learner)) for label, fits in corners]
        for learner in rows.distinct("learner")
    ]
    note = "For the first seed. A narrow peak of predictions means that the probe gives the mean."
    return Figure("labels", "True and predicted labels of the raw worst task", note, panels)


def _variance_split(rows: Table) -> Figure:
    def panel(title: str, fits: Table) -> Panel:
        series = []
        for colour, (column, name) in enumerate(_SPLIT.items()):
            series += over_seeds(fits.along("segments"), column, "marked", name, colour)
        return _over_segments(title, "Variance", series, rows)

    panels = [
        [panel(f"{name}, {label}", fits.where(learner=name)) for name in rows.distinct("learner")]
        for label, fits in spaced([*_settings(rows).items()], 3)
    ]
    note = (
        "In sample, the label's variance is the prediction's plus the loss. On these held-out "
        "rows that is only nearly so."
    )
    return Figure("variance-split", "The variance of the raw worst task, split", note, panels)


def _single_sources(rows: Table) -> Figure:
    counts = spaced(sorted(rows.distinct("segments")), 4)

    def line(row: Row, name: str) -> Series:
        values = array_of(row, name)[np.argsort(array_of(row, "source_loss"))]
        places = np.arange(1, len(values) + 1)
        count = row["segments"]
        return Series("line", places, values, f"{count} segments", counts.index(count))

    def panel(title: str, fits: Table, name: str, y_label: str) -> Panel:
        firsts = [
            seeds.rows[0] for count, seeds in fits.along("segments").items() if count in counts
        ]
        return Panel(title, "Sources, by rising loss", y_label, [line(row, name) for row in firsts])

    panels = [
        [
            panel(f"{learner}, {label}", fits.where(learner=learner), name, y_label)
            for learner in rows.distinct("learner")
        ]
        for label, fits in spaced([*_settings(rows).items()], 3)
        for name, y_label in (("source_loss", "Loss"), ("source_r2", "R²"))
    ]
    note = "For the first seed. The mean of these losses is the expected loss."
    return Figure("single-sources", "Single-source tasks, in order", note, panels, row_height=1.7)
