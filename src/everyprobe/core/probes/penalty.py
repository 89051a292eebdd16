"""The choice of one ridge penalty for every task."""

import math

import numpy as np

from everyprobe.core.moments import Moments
from everyprobe.core.options import Settings
from everyprobe.core.probes.equations import Equations
from everyprobe.core.probes.solvers import factorise
from everyprobe.core.types import Floats

_STEPS_PER_DECADE = 4
_DECADES_BELOW_ROWS = 8
_DECADES_ABOVE_ROWS = 4


def penalty_grid(n_rows: int) -> Floats:
    """0, and powers of ten around N, the mean eigenvalue of a standardized Gram matrix."""
    middle = round(math.log10(n_rows))
    low, high = middle - _DECADES_BELOW_ROWS, middle + _DECADES_ABOVE_ROWS
    steps = np.arange(_STEPS_PER_DECADE * low, _STEPS_PER_DECADE * high + 1)
    return np.append(0.0, 10.0 ** (steps / _STEPS_PER_DECADE))


def penalty_losses(
    train: Moments, scored: Moments, settings: Settings, grid: Floats, factor_weight: Floats
) -> tuple[Floats, int]:
    """One fold's `Solver.losses` and `Solver.lost`."""
    solver = factorise(Equations.of(train, settings, penalised=True), grid)
    losses = solver.losses(scored, factor_weight)
    if solver.rank >= train.count - settings.intercept:
        losses[grid == 0] = np.inf  # an unpenalised probe would only interpolate
    return losses, solver.lost
