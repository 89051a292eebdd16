"""The held-out errors of every penalty, and the choice among them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from everyprobe.core.limits import MAX_OWN_PENALTIES
from everyprobe.core.types import Floats, Ints
from everyprobe.moments import Moments
from everyprobe.moments.comoments import inverse_lengths
from everyprobe.probes.ridge.directions import MANY_FACTORS, Penalties, choose
from everyprobe.probes.ridge.equations import Equations, Objective
from everyprobe.probes.ridge.solvers import subspace
from everyprobe.probes.ridge.solvers.choice import diagonalise, factorise, log
from everyprobe.probes.ridge.solvers.interface import Solver
from everyprobe.probes.ridge.thin_errors import ThinErrors
from everyprobe.probes.whitening import whitening

_STEPS_PER_DECADE = 4
_DECADES_BELOW_ROWS = 8
_DECADES_ABOVE_ROWS = 4
_SLIGHT = 1e-3  # of a loss


class Search(NamedTuple):
    """One fold's held-out errors."""

    losses: Floats  # (penalties,): the weighted trace of U'U, less that of predicting the mean
    lost: int  # the directions of the features that vanished in rounding
    matrices: (
        Floats | ThinErrors | None
    )  # U'U at the `matrix_places`, and then at an infinite penalty
    went_low: bool = True  # whether it had to try the low penalties with care


def penalty_grid(size: float) -> Floats:
    """0, and powers of ten around the Gram matrix's mean eigenvalue, which is N if standardized."""
    middle = round(math.log10(size))
    low, high = middle - _DECADES_BELOW_ROWS, middle + _DECADES_ABOVE_ROWS
    steps = np.arange(_STEPS_PER_DECADE * low, _STEPS_PER_DECADE * high + 1)
    return np.append(0.0, 10.0 ** (steps / _STEPS_PER_DECADE))


def grid_for(rows: Moments, objective: Objective) -> Floats:
    size = rows.mass
    if not (objective.standardize or objective.on_kernel):
        size = rows.squares[: rows.controls.start].mean() or size
    mean_weight = rows.mass / rows.count  # the grid follows the weights, so their unit is free
    return mean_weight * penalty_grid(size / mean_weight)


def search(
    equations: Equations,
    held_out: Moments,
    grid: Floats,
    factor_weights: Floats,
    with_matrices: bool,
    sounding: bool = True,
    thin: bool = False,
) -> Search:
    """Solve the equations at each penalty p of the grid, and measure the errors on `held_out`.

    W(p) minimises |Z - XW|² + p|W|², and U(p) = Z - XW(p) on the held-out rows. One factorisation
    serves all the penalties. For wide features a small subspace is tried first. It is accurate
    only above some penalty, so it is kept only if no task gains below that. `sounding` can be left
    out where a search on much the same rows has found that the faint directions hold nothing.
    With `thin`, which needs an `Eigenbasis`, the matrices are left in their parts.
    """
    spread = held_out.of_factors().products_about(equations.centre[held_out.factors])
    free_rows = equations.train.count - equations.intercept

    def errors(solver: Solver, places: Ints) -> Search:
        losses, matrices = solver.errors(held_out, factor_weights, places)
        if equations.full_rank - solver.lost >= free_rows:
            losses[grid == 0] = np.inf  # an unpenalised probe would only interpolate
        matrices = np.concatenate([matrices, np.zeros((1, *spread.shape))])
        matrices += spread
        return Search(losses, solver.lost, matrices)

    places = matrix_places(len(grid), len(factor_weights))
    for attempt, (solver, accurate_from) in enumerate(
        subspace.ever_lower(equations, grid, sounding)
    ):
        log.debug("subspace")
        searched = errors(solver, places)._replace(went_low=attempt > 0)
        if not _gains_below(np.asarray(searched.matrices), int(places.searchsorted(accurate_from))):
            break
    else:
        equations.progress.clear()  # a space that did not serve would only hold the fit back
        if thin:
            basis = diagonalise(equations, grid)
            matrices = ThinErrors(spread, (basis.thin_errors(held_out, places),))
            return errors(basis, places[:0])._replace(matrices=matrices)
        searched = errors(factorise(equations, grid), places if with_matrices else places[:0])
    return searched if with_matrices else searched._replace(matrices=None)


def least_loss(train: Moments, held_out: Moments, objective: Objective) -> float:
    """A loss on `held_out` at the best penalties, by which to choose among sets of features."""
    factor_weights = inverse_lengths(train)[train.factors]
    ridge = objective.ridge
    grid = grid_for(train, objective) if isinstance(ridge, str) else np.array([ridge])
    by_direction = ridge == "auto" and len(factor_weights) <= MAX_OWN_PENALTIES
    equations = Equations.of(train, objective, penalised=True)
    searched = search(equations, held_out, grid, factor_weights, with_matrices=by_direction)
    if searched.matrices is None:
        return float(searched.losses.min())
    allow_zero = bool(np.isfinite(searched.losses[0]))
    (best,) = best_by_direction(grid, [searched.matrices], [held_out.count], allow_zero)
    return best.loss


def _gains_below(matrices: Floats, place: int) -> bool:
    """Whether any task does better at a lower penalty than the one at this place."""
    basis = whitening(matrices[place] + _SLIGHT**2 * matrices[-1])
    gains = basis.T @ (matrices[place] - matrices[:place]) @ basis
    return bool(np.linalg.eigvalsh(gains).max(initial=0) > _SLIGHT)


def best_shared(grid: Floats, losses: Iterable[Floats], n_factors: int) -> float:
    """The penalty with the least loss over all the folds."""
    total = np.sum(list(losses), axis=0)
    # Among penalties that differ only by rounding take the first, whatever the order of sums.
    return float(grid[np.argmax(total <= total.min() + 1e-12 * n_factors)])


def best_by_direction(
    grid: Floats,
    matrices: Sequence[Any],
    counts: Sequence[float],
    allow_zero: bool,
    without_each: bool = False,
    mapping: Callable[..., Iterable[Penalties]] = map,
) -> list[Penalties]:
    """The penalties that all the parts choose and then, if asked for, those without each part.

    A part is one or more folds, with its `Search.matrices`, all of one kind, and its count of rows.
    """
    first = 0 if allow_zero else 1
    thin = isinstance(matrices[0], ThinErrors)
    n_factors = len(matrices[0].spread if thin else matrices[0][0])
    grid = np.append(grid[matrix_places(len(grid), n_factors)], np.inf)[first:]
    parts = [part.from_place(first) if thin else part[first:] for part in matrices]

    def chosen(without: int | None) -> Penalties:
        used = [part for part in range(len(counts)) if part != without]
        errors = sum((parts[part] for part in used[1:]), start=parts[used[0]])
        return choose(grid, errors, sum(counts[part] for part in used))

    left_out = range(len(counts)) if without_each else ()
    return list(mapping(chosen, [None, *left_out]))


def matrix_places(n_penalties: int, n_factors: int) -> Ints:
    """The penalties that get a whole matrix: all or, for many factors, 0 and the whole decades."""
    step = _STEPS_PER_DECADE if n_factors > MANY_FACTORS else 1
    return np.append(0, np.arange(1, n_penalties, step))
