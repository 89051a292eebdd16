"""A smooth, rising function of each unit, whose slope moves from one value to the next at knots.

Every step of the slope has one shape, so the slope is a weighted mean of positive values.
"""

from typing import Any

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.learn.descent import Arrays

PARTS = ("log_slopes", "log_gaps", "log_round")
_KNOTS = 4
_SPAN = 2.5  # from the first knot to the last, at the start
_FIRST_LOG_ROUND = -1.0
_HALVINGS = 60  # more than the bits of a float64


def straight(n: int) -> Arrays:
    """The splines of n units, each of which is the identity."""
    return {
        "log_slopes": np.zeros((_KNOTS + 1, n)),
        "log_gaps": np.full((_KNOTS - 1, n), np.log(_SPAN / (_KNOTS - 1))),
        "log_round": np.full(n, _FIRST_LOG_ROUND),
    }


def spline(block: Arrays, y: Any, xp: Any) -> tuple[Any, Any]:
    """The values, which are 0 at 0, and their slopes. `xp` is NumPy or JAX's version of it.

    It is a line at the mean of the two outer slopes. Each knot k adds sqrt((y - k)² + rounding),
    times half the change of slope there.
    """
    slopes, gaps, rounding = (xp.exp(block[name]) for name in PARTS)
    slope = (slopes[0] + slopes[-1]) / 2
    knot = -gaps.sum(axis=0) / 2
    value = slope * y
    for at in range(len(slopes) - 1):
        if at:
            knot = knot + gaps[at - 1]
        root = xp.sqrt((y - knot) ** 2 + rounding)
        half_change = (slopes[at + 1] - slopes[at]) / 2
        value = value + half_change * (root - xp.sqrt(knot**2 + rounding))
        slope = slope + half_change * (y - knot) / root
    return value, slope


def undo(block: Arrays, values: Floats) -> Floats:
    """By bisection, within the reach that the least slope allows."""
    y = np.zeros_like(values)
    reach = np.abs(values) / np.exp(block["log_slopes"].min(axis=0))
    for _ in range(_HALVINGS):
        reach = reach / 2
        y = y + np.where(spline(block, y, np)[0] < values, reach, -reach)
    return y
