"""The choice of one ridge penalty for every task."""

import math

import numpy as np

from everyprobe.core.moments import Moments
from everyprobe.core.probes import NormalEquations, standardize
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
    train: Moments, scored: Moments, d: int, intercept: bool, grid: Floats, factor_weight: Floats
) -> Floats:
    """One fold's weighted squared error at each penalty, up to a constant.

    In the Gram matrix's eigenbasis a penalty only rescales the coordinates, so the error is a
    quadratic form in those scales, and each further penalty costs d² operations.
    """
    equations = NormalEquations.of(train, d, intercept, penalised=True)
    values, vectors = equations.eigenbasis()
    products = scored.products_about(equations.centre)
    gram, cross = standardize(products, d, equations.live, equations.unit)
    fitted = vectors.T @ (equations.cross * factor_weight)  # (rank, n)
    linear = np.einsum("ij,ij->i", fitted, vectors.T @ (cross * factor_weight))
    quadratic = vectors.T @ gram @ vectors
    quadratic *= fitted @ fitted.T
    scales = 1 / (values + grid[:, None])  # (penalties, rank)
    losses: Floats = np.einsum("ij,ij->i", scales @ quadratic - 2 * linear, scales)
    if len(values) >= train.count - intercept:
        losses[grid == 0] = np.inf  # an unpenalised probe would only interpolate
    return losses
