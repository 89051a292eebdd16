"""The choice of one ridge penalty for every task."""

import math

import numpy as np

from everyprobe.core.equations import Equations
from everyprobe.core.moments import Moments
from everyprobe.core.settings import Settings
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
    train: Moments, scored: Moments, d: int, settings: Settings, grid: Floats, factor_weight: Floats
) -> tuple[Floats, int]:
    """One fold's weighted squared error at each penalty, up to a constant, and `Basis.lost`.

    The error is a quadratic form in the scales that a penalty gives the basis, so each further
    penalty costs d² operations.
    """
    equations = Equations.of(train, d, settings, penalised=True)
    basis, centre = equations.basis(), equations.centre
    values, lost, fitted = basis.values, basis.lost, basis.cross * factor_weight
    (rank, n), width, mixing = fitted.shape, basis.span.shape[1], basis.mixing
    directions = np.zeros((d + n, width + n))
    directions[equations.live, :width] = basis.span / equations.unit[:, None]
    directions[d:, width:] = np.diag(factor_weight)
    del equations, basis  # each holds a square of the features
    products = scored.products_along(directions, centre)
    among, across = products[:width, :width], products[:width, width:]
    if mixing is not None:
        among, across = mixing.T @ among @ mixing, mixing.T @ across
    linear = np.einsum("ij,ij->i", fitted, across)
    quadratic = fitted @ fitted.T
    quadratic *= among
    scales = 1 / (values + grid[:, None])  # (penalties, rank)
    losses: Floats = np.einsum("ij,ij->i", scales @ quadratic - 2 * linear, scales)
    if rank >= train.count - settings.intercept:
        losses[grid == 0] = np.inf  # an unpenalised probe would only interpolate
    return losses, lost
