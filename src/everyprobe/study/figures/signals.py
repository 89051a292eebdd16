"""The signals themselves (Figures 4.1, 4.2 and 4.4)."""

from collections.abc import Iterator, Mapping

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.report.plots import Figure, Panel, Series
from everyprobe.simulate.scenes import RATE
from everyprobe.study.results import Table
from everyprobe.study.spec import SENSORS

_MOST_INSTRUMENTS = 8


def instruments(clips: Mapping[str, Floats]) -> Figure:
    def panel(name: str, clip: Floats) -> Panel:
        time = np.arange(len(clip)) / RATE
        series = [
            Series("line", time[:RATE], clip[:RATE], "trained on", colour=0),
            Series("line", time[RATE:], clip[RATE:], "unseen", colour=1),
        ]
        return Panel(name, "Seconds", "Amplitude", series)

    panels = [panel(name, clip) for name, clip in [*clips.items()][:_MOST_INSTRUMENTS]]
    rows = [panels[at : at + 2] for at in range(0, len(panels), 2)]
    note = "Each second is centred and given a variance of 1 before it is mixed."
    return Figure("instruments", "The instruments", note, rows, shared_y=False, row_height=1.7)


def mixture(rows: Table) -> Iterator[Figure]:
    if not (sensors := rows.where(learner=SENSORS)):
        return
    row = max(sensors, key=lambda row: (row["layers"], row["n_sources"], min(row["segments"], 8)))
    panels = [
        _traces(title, row["arrays"][f"drawn/{name}"], min(row["segments"], 8))
        for title, name in (("Sources", "sources"), ("Sensors", "x"))
    ]
    note = f"{row['cell']}. At most ten channels and eight segments are drawn."
    yield Figure("signals", "Sources and their mixture", note, [panels], row_height=3.2)


def _traces(title: str, outline: Floats, n_segments: int) -> Panel:
    """`outline` is (points, low and high, channels)."""
    scaled = (outline - outline.mean(axis=(0, 1))) / np.ptp(outline, axis=(0, 1)).max()
    time = np.linspace(0, n_segments, len(outline))
    channels = range(outline.shape[2])
    series = [
        Series("band", time, at + scaled[:, 0, at], colour=0, high=at + scaled[:, 1, at])
        for at in channels
    ]
    return Panel(title, "Segments", "Channel", series, y_ticks={at: str(at + 1) for at in channels})
