"""The geometry of long traces and of spectra, in percent of their boxes."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.report.charts import Axis

_TRACE_BYTES = 2_400_000  # of all the traces together
_BUCKETS = 300  # of a trace before any script has run, and of a spectrum
_DECIBELS = Axis(-60, 0)
_MOST_TICKS = 5


@dataclass(frozen=True, eq=False)
class Trace:
    values: AnyArray
    axis: Axis

    @classmethod
    def of(cls, values: AnyArray, beside: AnyArray | None = None) -> "Trace":
        """Its axis also holds the values of a trace that is drawn in the same box."""
        both = values if beside is None else np.r_[values, beside]
        return cls(values, Axis.around([float(both.min()), float(both.max())]))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Few enough for a low box, and with 0 among them."""
        ticks = self.axis.ticks()
        zero = next((at for at, (_, label) in enumerate(ticks) if label == "0"), 0)
        return ticks[zero % 2 :: 2] if len(ticks) > 3 else ticks

    @property
    def outline(self) -> str:
        lows, highs = self.extremes(math.ceil(len(self.values) / _BUCKETS))
        places = np.linspace(0, 1, len(lows))
        return _points(np.r_[places, places[::-1]], np.r_[highs, lows[::-1]])

    @property
    def heights(self) -> Floats:
        """From 0 to 1 along the axis."""
        return np.asarray((self.values - self.axis.low) / (self.axis.high - self.axis.low))

    def extremes(self, stride: int) -> tuple[Floats, Floats]:
        heights, starts = self.heights, np.arange(0, len(self.values), stride)
        return np.minimum.reduceat(heights, starts), np.maximum.reduceat(heights, starts)


def encoded(traces: Sequence[Trace]) -> list[str]:
    """A byte for each value. Long traces keep only the lowest and highest of each short stretch."""
    size = sum(len(trace.values) for trace in traces)
    texts = []
    for trace in traces:
        if size <= _TRACE_BYTES:
            heights = trace.heights
        else:
            heights = np.stack(trace.extremes(math.ceil(2 * size / _TRACE_BYTES)), axis=1).ravel()
        texts.append(base64.b64encode(np.round(255 * heights).astype(np.uint8).tobytes()).decode())
    return texts


@dataclass(frozen=True, eq=False)
class Spectra:
    """Decibels over frequencies on a logarithmic axis, which gives slow rhythms their room."""

    frequencies: Floats

    @property
    def levels(self) -> list[tuple[float, str]]:
        return [(_DECIBELS.at(level), str(level)) for level in (-60, -30, 0)]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        low, high = self.frequencies[[0, -1]]
        decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        marks = [size * 10.0**decade for decade in decades for size in (1, 3)]
        if sum(low <= mark <= high for mark in marks) > _MOST_TICKS:
            marks = marks[::2]
        inside = np.array([mark for mark in marks if low <= mark <= high])
        places = np.round(100 * self._places(inside), 2).tolist()
        return [(place, f"{mark:g}") for place, mark in zip(places, inside, strict=True)]

    def line(self, decibels: Floats) -> str:
        """Where several bands share a place, the highest shows."""
        places = self._places(self.frequencies)
        _, starts = np.unique(np.round(places * _BUCKETS), return_index=True)
        heights = np.maximum.reduceat(decibels, starts) / -_DECIBELS.low + 1
        return _points(places[starts], heights.clip(0))

    def _places(self, frequencies: Floats) -> Floats:
        low, high = self.frequencies[[0, -1]]
        return np.asarray(np.log(frequencies / low) / np.log(high / low))


def _points(across: Floats, up: Floats) -> str:
    """SVG points in a 100 by 100 box, from shares of its sides."""
    pairs = zip((100 * across).tolist(), (100 - 100 * up).tolist(), strict=True)
    return " ".join(f"{x:.2f},{y:.1f}" for x, y in pairs)
