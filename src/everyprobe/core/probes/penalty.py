"""The held-out errors of every penalty, and the choice among them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from everyprobe.core.moments import Moments
from everyprobe.core.options import Settings
from everyprobe.core.probes.directions import Penalties, choose
from everyprobe.core.probes.equations import Equations
from everyprobe.core.probes.solvers import factorise
from everyprobe.core.types import Floats, Ints

_STEPS_PER_DECADE = 4
_DECADES_BELOW_ROWS = 8
_DECADES_ABOVE_ROWS = 4
MANY_FACTORS = 128  # past this, a matrix for each penalty costs enough to be sparing with them


class Search(NamedTuple):
    """One fold's held-out errors."""

    losses: Floats  # for each penalty, as `Solver.errors` gives them
    lost: int  # as `Solver.lost`
    matrices: Floats | None  # R for the penalties and then for an infinite one, if asked for


def penalty_grid(size: float) -> Floats:
    """0, and powers of ten around the Gram matrix's mean eigenvalue, which is N if standardized."""
    middle = round(math.log10(size))
    low, high = middle - _DECADES_BELOW_ROWS, middle + _DECADES_ABOVE_ROWS
    steps = np.arange(_STEPS_PER_DECADE * low, _STEPS_PER_DECADE * high + 1)
    return np.append(0.0, 10.0 ** (steps / _STEPS_PER_DECADE))


def grid_for(rows: Moments, settings: Settings) -> Floats:
    as_given = not settings.standardize and settings.probe == "linear"
    size = (as_given and rows.squares[: rows.controls.start].mean()) or rows.mass
    usual = rows.mass / rows.count  # the grid follows the weights, so that their unit is free
    return usual * penalty_grid(size / usual)


def search(
    train: Moments,
    scored: Moments,
    settings: Settings,
    grid: Floats,
    factor_weight: Floats,
    by_direction: bool = False,
    without: Ints | None = None,
) -> Search:
    equations = Equations.of(train, settings, penalised=True, without=without)
    solver = factorise(equations, grid)
    wanted = places(len(grid), len(factor_weight)) if by_direction else np.arange(0)
    losses, matrices = solver.errors(scored, factor_weight, wanted)
    if solver.rank >= train.count - settings.intercept:
        losses[grid == 0] = np.inf  # an unpenalised probe would only interpolate
    if not by_direction:
        return Search(losses, solver.lost, None)
    spread = scored.of_factors().products_about(equations.centre[scored.factors])
    matrices = np.concatenate([matrices, np.zeros((1, *spread.shape))])
    matrices += spread
    return Search(losses, solver.lost, matrices)


def best_shared(grid: Floats, losses: Iterable[Floats], n_factors: int) -> float:
    total = np.sum(list(losses), axis=0)
    # Among penalties that differ only by rounding take the first, whatever the order of sums.
    return float(grid[np.argmax(total <= total.min() + 1e-12 * n_factors)])


def best_by_direction(
    grid: Floats, matrices: Sequence[Floats], counts: Sequence[float], allow_zero: bool, each: bool
) -> list[Penalties]:
    """The penalties that all the parts choose and, with `each`, those without each part."""
    n, first = len(matrices[0][0]), int(not allow_zero)
    grid = np.append(grid[places(len(grid), n)], np.inf)[first:]

    def chosen(without: int | None, near: Ints | None) -> tuple[Penalties, int]:
        used = [at for at in range(len(counts)) if at != without]
        errors = np.asarray(sum(matrices[at][first:] for at in used))
        return choose(grid, errors, sum(counts[at] for at in used), near)

    overall, place = chosen(None, None)
    near = np.array([place]) if n > MANY_FACTORS else None
    return [overall, *(chosen(at, near)[0] for at in range(len(counts) if each else 0))]


def places(n_penalties: int, n_factors: int) -> Ints:
    """The penalties that get a whole matrix."""
    return np.append(0, np.arange(1, n_penalties, 1 + (n_factors > MANY_FACTORS)))
