"""The held-out errors of every penalty, and the choice among them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from everyprobe.core.options import Settings
from everyprobe.core.types import Floats, Ints
from everyprobe.moments import Moments
from everyprobe.probes.ridge.directions import Penalties, choose, whitening
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers import subspace
from everyprobe.probes.ridge.solvers.choice import factorise, log
from everyprobe.probes.ridge.solvers.interface import Solver

_STEPS_PER_DECADE = 4
_DECADES_BELOW_ROWS = 8
_DECADES_ABOVE_ROWS = 4
_SLIGHT = 1e-3  # of a loss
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
    spread = scored.of_factors().products_about(equations.centre[scored.factors])

    def errors(solver: Solver, wanted: Ints) -> Search:
        losses, matrices = solver.errors(scored, factor_weight, wanted)
        if equations.full_rank - solver.lost >= train.count - settings.intercept:
            losses[grid == 0] = np.inf  # an unpenalised probe would only interpolate
        matrices = np.concatenate([matrices, np.zeros((1, *spread.shape))])
        matrices += spread
        return Search(losses, solver.lost, matrices)

    wanted = places(len(grid), len(factor_weight))
    for solver, first in subspace.ever_lower(equations, grid):
        found = errors(solver, wanted)
        log.debug("subspace")
        if not _gains_below(np.asarray(found.matrices), int(np.searchsorted(wanted, first))):
            break
    else:
        found = errors(factorise(equations, grid), wanted if by_direction else wanted[:0])
    return found if by_direction else found._replace(matrices=None)


def _gains_below(matrices: Floats, place: int) -> bool:
    """Whether any task does better at a lower penalty than the one at this place."""
    basis = whitening(matrices[place] + _SLIGHT**2 * matrices[-1])
    gains = basis.T @ (matrices[place] - matrices[:place]) @ basis
    return bool(np.linalg.eigvalsh(gains).max(initial=0) > _SLIGHT)


def best_shared(grid: Floats, losses: Iterable[Floats], n_factors: int) -> float:
    total = np.sum(list(losses), axis=0)
    # Among penalties that differ only by rounding take the first, whatever the order of sums.
    return float(grid[np.argmax(total <= total.min() + 1e-12 * n_factors)])


def best_by_direction(
    grid: Floats,
    matrices: Sequence[Floats],
    counts: Sequence[float],
    allow_zero: bool,
    each: bool,
    mapping: Callable[..., Iterable[Penalties]] = map,
) -> list[Penalties]:
    """The penalties that all the parts choose and, with `each`, those without each part."""
    n, first = len(matrices[0][0]), int(not allow_zero)
    grid = np.append(grid[places(len(grid), n)], np.inf)[first:]

    def chosen(without: int | None) -> Penalties:
        used = [at for at in range(len(counts)) if at != without]
        errors = matrices[used[0]][first:].copy()
        for at in used[1:]:
            errors += matrices[at][first:]
        return choose(grid, errors, sum(counts[at] for at in used), n > MANY_FACTORS)

    return [*mapping(chosen, [None, *range(len(counts) if each else 0)])]


def places(n_penalties: int, n_factors: int) -> Ints:
    """The penalties that get a whole matrix."""
    step = _STEPS_PER_DECADE if n_factors > MANY_FACTORS else 1
    return np.append(0, np.arange(1, n_penalties, step))
