"""The rising curve that a block applies to each unit: a bend, or a spline.

Both are a line plus rounded corners. A corner at k adds sqrt((y - k)² + rounding), times half the
change of slope there, so the slope is always a weighted mean of positive values. A bend has one
corner, at 0. A spline has four, and is 0 at 0.

`xp` is NumPy or JAX's version of it.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.learn.descent import Arrays

Kind = Literal["bend", "spline"]

PARTS: dict[Kind, tuple[str, ...]] = {
    "bend": ("log_high", "log_low", "log_round"),
    "spline": ("log_slopes", "log_gaps", "log_round"),
}
_KNOTS = 4
_SPAN = 2.5  # from the first knot to the last, at the start
_FIRST_LOG_ROUND = {"bend": -3.0, "spline": -1.0}
_HALVINGS = 60  # more than the bits of a float64


class Curve(NamedTuple):
    """Each number is an array over the units. None stands for a 0 that is not learned."""

    slope: Any  # of the line
    offset: Any
    rounding: Any
    knots: tuple[Any, ...]
    half_changes: tuple[Any, ...]

    def __call__(self, y: Any, xp: Any = np) -> tuple[Any, Any]:
        """The values, and their slopes."""
        slope = self.slope
        value = slope * y if self.offset is None else slope * y + self.offset
        for knot, half_change in zip(self.knots, self.half_changes, strict=True):
            beyond = y if knot is None else y - knot
            root = xp.sqrt(beyond * beyond + self.rounding)
            value = value + half_change * root
            slope = slope + half_change * beyond / root
        return value, slope

    def undo(self, values: Floats) -> Floats:
        """By bisection, within the reach that the least slope allows."""
        changes = 2 * np.cumsum([0 * self.slope, *self.half_changes], axis=0)
        least_slope = (self.slope - changes[-1] / 2 + changes).min(axis=0)
        y = np.zeros_like(values)
        reach = np.abs(values - self(y)[0]) / least_slope
        for _ in range(_HALVINGS):
            reach = reach / 2
            y = y + np.where(self(y)[0] < values, reach, -reach)
        return y


def kind_of(weights: Arrays) -> Kind:
    return "spline" if "log_slopes" in weights else "bend"


def straight(kind: Kind, n: int) -> Arrays:
    """The weights of n units, each of which is the identity."""
    rounding = np.full(n, _FIRST_LOG_ROUND[kind])
    if kind == "bend":
        return {"log_high": np.zeros(n), "log_low": np.zeros(n), "log_round": rounding}
    gaps = np.full((_KNOTS - 1, n), np.log(_SPAN / (_KNOTS - 1)))
    return {"log_slopes": np.zeros((_KNOTS + 1, n)), "log_gaps": gaps, "log_round": rounding}


def curve_of(block: Arrays, xp: Any = np) -> Curve:
    """The curve of one block's weights."""
    rounding = xp.exp(block["log_round"])
    if kind_of(block) == "bend":
        high, low = xp.exp(block["log_high"]), xp.exp(block["log_low"])
        return Curve((high + low) / 2, None, rounding, (None,), ((high - low) / 2,))
    slopes, gaps = xp.exp(block["log_slopes"]), xp.exp(block["log_gaps"])
    knots = [-gaps.sum(axis=0) / 2]
    for gap in gaps:
        knots.append(knots[-1] + gap)
    half_changes = (slopes[1:] - slopes[:-1]) / 2
    offset = -(half_changes * xp.sqrt(xp.stack(knots) ** 2 + rounding)).sum(axis=0)
    line = (slopes[0] + slopes[-1]) / 2
    return Curve(line, offset, rounding, tuple(knots), tuple(half_changes))
