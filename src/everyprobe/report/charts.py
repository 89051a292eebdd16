"""The geometry of the figures, in percent of their boxes.

Pages draw them in HTML and SVG, so that they reflow on a narrow screen and labels stay text.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float], padding: float = 0.0) -> "Axis":
        finite = [value for value in values if math.isfinite(value)]
        low, high = min(finite), max(finite)
        if high - low <= 1e-9 * abs(high):
            padding, high = 0.1, high + (abs(high) or 1) * 1e-3
        return cls(low - padding * (high - low), high + padding * (high - low))

    def at(self, value: float) -> float:
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)

    def stretch(self, start: float, end: float) -> tuple[float, float]:
        """The offset and length of the stretch between two values."""
        if math.isnan(start) or math.isnan(end):
            return 0, 0
        first, last = sorted((self.at(start), self.at(end)))
        return first, round(last - first, 2)

    def ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough * 0.999)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [(self.at(n * step), f"{n * step:z.6g}") for n in range(first, last + 1)]


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str
    interval: tuple[float, float] | None = None
    ceiling: float = math.nan


@dataclass(frozen=True)
class Bars:
    axis: Axis
    bars: Sequence[Bar]
    left_out: int = 0


def r2_axis(values: Iterable[float]) -> Axis:
    """From 0 to 1, and down to -1 at most: one wild factor should not flatten the others."""
    return Axis(max(Axis.around([0, 1, *values]).low, -1), 1)


def symmetric_axis(values: Iterable[float]) -> Axis:
    reach = max(map(abs, values)) or 1
    return Axis(-reach, reach)


def polyline(x: Iterable[float], y: Iterable[float], across: Axis, up: Axis) -> str:
    """SVG points in a 100 by 100 box."""
    points = zip(x, y, strict=True)
    return " ".join(f"{across.at(a)},{np.round(100 - up.at(b), 2)}" for a, b in points)
