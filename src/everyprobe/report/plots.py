"""Figures of several panels, drawn by matplotlib as PNG."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

_STYLE = {
    "text.parse_math": False,  # users' names stay text
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
}
# Okabe and Ito's colours, which colour-blind readers tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31")
_NEUTRAL = "#30343c"
_WIDTH = 10.0  # inches
_DPI = 120
_MOST_LEGEND_COLUMNS = 6


@dataclass(frozen=True, eq=False)
class Series:
    kind: Literal["line", "marked", "dashed", "points", "rings", "band", "ranges"]
    x: ArrayLike
    y: ArrayLike  # for a band or ranges, the low end
    label: str = ""
    colour: int | None = None
    high: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    logarithmic: Literal["", "x", "xy"] = ""
    ticks: dict[float, str] = field(default_factory=dict)
    y_ticks: dict[float, str] = field(default_factory=dict)
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Figure:
    name: str  # of its file
    title: str
    note: str
    panels: Sequence[Sequence[Panel]]  # row by row
    shared_y: bool = True  # within a row
    row_height: float = 2.1


def png(figure: Figure, stamp: str = "") -> bytes:
    import matplotlib
    from matplotlib.figure import Figure as Canvas

    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        n_rows, n_columns = len(figure.panels), max(map(len, figure.panels))
        canvas = Canvas((_WIDTH, 0.8 + figure.row_height * n_rows), layout="constrained")
        shared: Any = "row" if figure.shared_y else False
        grid = canvas.subplots(n_rows, n_columns, squeeze=False, sharey=shared)
        legend: dict[str, Any] = {}
        for row, panels in zip(grid, figure.panels, strict=True):
            for at, panel in enumerate(panels):
                legend |= _draw(row[at], panel, labels_y=at == 0 or not figure.shared_y)
            for spare in row[len(panels) :]:
                spare.set_axis_off()
        canvas.suptitle(f"{figure.title} ({stamp})" if stamp else figure.title, fontweight="bold")
        if legend:
            marks = [series for row in figure.panels for panel in row for series in panel.series]
            neutral = {series.label for series in marks if series.colour is None}  # they come last
            legend = dict(sorted(legend.items(), key=lambda item: item[0] in neutral))
            columns = math.ceil(len(legend) / math.ceil(len(legend) / _MOST_LEGEND_COLUMNS))
            canvas.legend(legend.values(), legend, loc="outside lower center", ncols=columns)
        file = io.BytesIO()
        canvas.savefig(file, format="png", dpi=_DPI, metadata={"Software": None})
    return file.getvalue()


def _draw(axes: Any, panel: Panel, labels_y: bool) -> dict[str, Any]:
    from matplotlib.ticker import StrMethodFormatter

    drawn = {series.label: _series(axes, series) for series in panel.series}
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label if labels_y else "")
    for name in panel.logarithmic:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.minorticks_off()
    if panel.y_range:
        axes.set_ylim(panel.y_range)
    if panel.ticks:
        slanted = sum(map(len, panel.ticks.values())) > 30
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks([*panel.ticks], [*panel.ticks.values()], **slant)
    if panel.y_ticks:
        axes.set_yticks([*panel.y_ticks], [*panel.y_ticks.values()])
    return {label: artist for label, artist in drawn.items() if label}


def _series(axes: Any, series: Series) -> Any:
    colour = _NEUTRAL if series.colour is None else _COLOURS[series.colour % len(_COLOURS)]
    x, y = np.asarray(series.x), np.asarray(series.y)
    match series.kind:
        case "band":
            return axes.fill_between(x, y, series.high, color=colour, alpha=0.3, linewidth=0.5)
        case "ranges":
            return axes.vlines(x, y, series.high, color=colour, alpha=0.45, linewidth=3)
        case "points":
            return axes.plot(x, y, "o", color=colour, markersize=3.5, alpha=0.85)[0]
        case "rings":
            return axes.plot(x, y, "o", color=_NEUTRAL, markerfacecolor="none", markersize=9)[0]
        case "dashed":
            return axes.plot(x, y, "--", color=colour, linewidth=1)[0]
    marker = "o" if series.kind == "marked" else ""
    return axes.plot(x, y, color=colour, marker=marker, markersize=4, linewidth=1.4)[0]
