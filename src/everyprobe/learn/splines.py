"""A smooth, rising function of each unit, whose slope moves from one value to the next at knots.

Every step of the slope has one shape, so the slope is a weighted mean of positive values.
"""

from typing import Any

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.learn.descent import Arrays

PARTS = ("log_slopes", "log_gaps", "log_round")
_KNOTS, _SPAN, _FIRST_LOG_ROUND = 4, 2.5, -1.0
_HALVINGS = 60


def straight(n: int) -> tuple[Floats, ...]:
    gaps = np.full((_KNOTS - 1, n), np.log(_SPAN / (_KNOTS - 1)))
    return np.zeros((_KNOTS + 1, n)), gaps, np.full(n, _FIRST_LOG_ROUND)


def spline(own: Arrays, y: Any, xp: Any) -> tuple[Any, Any]:
    """The values, which are 0 at 0, and their slopes. `xp` is NumPy or JAX's version of it."""
    slopes, gaps, rounding = (xp.exp(own[name]) for name in PARTS)
    slope, knot = (slopes[0] + slopes[-1]) / 2, -gaps.sum(axis=0) / 2
    value = slope * y
    for at in range(len(slopes) - 1):
        knot = knot + gaps[at - 1] if at else knot
        root, half_gap = xp.sqrt((y - knot) ** 2 + rounding), (slopes[at + 1] - slopes[at]) / 2
        value = value + half_gap * (root - xp.sqrt(knot**2 + rounding))
        slope = slope + half_gap * (y - knot) / root
    return value, slope


def undo(own: Arrays, values: Floats) -> Floats:
    """By bisection, within the reach that the least slope allows."""
    y, reach = np.zeros_like(values), np.abs(values) / np.exp(own["log_slopes"].min(axis=0))
    for _ in range(_HALVINGS):
        reach = reach / 2
        y = y + np.where(spline(own, y, np)[0] < values, reach, -reach)
    return y
