"""The choice of one ridge penalty for every task."""

import math

import numpy as np

from everyprobe.core.moments.comoments import Dense, Factored, Moments
from everyprobe.core.probes.equations import Equations
from everyprobe.core.probes.solvers.tridiagonal import ridge_path
from everyprobe.core.settings import Settings
from everyprobe.core.types import Floats

_STEPS_PER_DECADE = 4
_DECADES_BELOW_ROWS = 8
_DECADES_ABOVE_ROWS = 4
_WIDE = 1_024  # features; with fewer, eigenvectors cost too little to matter


def penalty_grid(n_rows: int) -> Floats:
    """0, and powers of ten around N, the mean eigenvalue of a standardized Gram matrix."""
    middle = round(math.log10(n_rows))
    low, high = middle - _DECADES_BELOW_ROWS, middle + _DECADES_ABOVE_ROWS
    steps = np.arange(_STEPS_PER_DECADE * low, _STEPS_PER_DECADE * high + 1)
    return np.append(0.0, 10.0 ** (steps / _STEPS_PER_DECADE))


def penalty_losses(
    train: Moments, scored: Moments, d: int, settings: Settings, grid: Floats, factor_weight: Floats
) -> tuple[Floats, int]:
    """One fold's weighted squared error at each penalty, less the labels' own squares.

    The second value is `Basis.lost`.
    """
    equations = Equations.of(train, d, settings, penalised=True)
    both_dense = isinstance(train, Dense) and isinstance(scored, Dense)
    way = (
        _one_by_one
        if both_dense and suits_reduction(len(equations.live), len(grid), len(factor_weight))
        else _in_basis
    )
    losses, rank = way(equations, scored, grid, factor_weight)
    if rank >= train.count - settings.intercept:
        losses[grid == 0] = np.inf  # an unpenalised probe would only interpolate
    return losses, max(equations.full_rank - rank, 0)


def suits_reduction(d: int, n_penalties: int, n: int) -> bool:
    """Whether the weights for all the penalties cost less than the eigenvectors."""
    return d >= max(_WIDE, n_penalties * n)


def _in_basis(
    equations: Equations, scored: Moments, grid: Floats, factor_weight: Floats
) -> tuple[Floats, int]:
    """The error is a quadratic form in the scales that a penalty gives the basis."""
    basis = equations.basis()
    values, fitted, rank = basis.values, basis.cross * factor_weight, len(basis.values)
    if isinstance(scored, Factored):
        features, factors = equations.standardized(scored.root_about(equations.centre))
        along = basis.coordinates(features)
        among, across = along.T @ along, along.T @ (factors * factor_weight)
    else:
        d, n = equations.d, len(factor_weight)
        directions = np.zeros((d + n, rank + n))
        equations.in_own_units(basis.vectors, directions[:, :rank])
        directions[d:, rank:] = np.diag(factor_weight)
        del basis  # it holds a square of the features
        products = scored.products_along(directions, equations.centre)
        among, across = products[:rank, :rank], products[:rank, rank:]
    linear = np.einsum("ij,ij->i", fitted, across)
    quadratic = fitted @ fitted.T
    quadratic *= among
    scales = 1 / (values + grid[:, None])  # (penalties, rank)
    return np.einsum("ij,ij->i", scales @ quadratic - 2 * linear, scales), rank


def _one_by_one(
    equations: Equations, scored: Moments, grid: Floats, factor_weight: Floats
) -> tuple[Floats, int]:
    gram, cross = equations.normal()
    weights, rank = ridge_path(gram, cross * factor_weight, grid, equations.floor)
    d, n = equations.d, len(factor_weight)
    directions = np.zeros((d + n, weights.shape[1]), order="F")
    equations.in_own_units(weights, directions)
    directions[d:] = -np.tile(np.diag(factor_weight), len(grid))
    errors = np.einsum("ij,ij->j", directions, (directions.T @ scored.scatter).T)
    errors += scored.count * ((scored.mean - equations.centre) @ directions) ** 2
    constant = scored.columns_from(d).products_about(equations.centre[d:]).diagonal()
    return errors.reshape(-1, n).sum(axis=1) - constant @ factor_weight**2, rank
