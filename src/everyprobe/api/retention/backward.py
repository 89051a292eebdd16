"""What the reference keeps of a candidate, from the moments of the candidate's own audit."""

from dataclasses import replace
from typing import Any

import numpy as np

from everyprobe.api.retention.components import Components
from everyprobe.api.retention.rare_columns import (
    column_by_column,
    has_unseen_directions,
    of_a_copy,
    steadied,
)
from everyprobe.moments import BlockMoments, Moments, pool
from everyprobe.moments.comoments import by_fold, inverse_lengths, swapped
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.equations import Equations, Objective
from everyprobe.probes.ridge.penalty import best_shared, grid_for, search
from everyprobe.probes.ridge.probe import fit_moments
from everyprobe.rows import FoldPlan

_EVERY_FIFTH = 5
# All of a candidate's columns share one penalty, so this many held-out values settle it: the
# figure then lies within about 0.001 of the one that a search of all the folds gives.
_ENOUGH_VALUES = 100_000


def kept_back(
    forward: BlockMoments, objective: Objective, plan: FoldPlan, dtype: np.dtype[Any]
) -> float:
    """`forward` has the candidate, of this type of number, as its features."""
    folds = {(fold, 0): swapped(pool(blocks)) for fold, blocks in by_fold(forward).items()}

    def residuals(moments: BlockMoments) -> Residuals:
        chosen = _with_penalty(steadied(objective, moments), [*moments.values()])
        return fit_moments(chosen, plan, moments).residuals_from(moments)

    components = Components.of(pool([fold.of_factors() for fold in folds.values()]), dtype)
    of_copy = residuals(of_a_copy(folds)) if has_unseen_directions(folds) else None
    share = components.kept(residuals(folds), of_copy).share
    if steadied(objective, folds) is not objective and (simple := column_by_column(folds)):
        share = max(share, components.kept(simple[1], of_copy=None).share)
    return share


def _with_penalty(objective: Objective, folds: list[Moments]) -> Objective:
    """With the penalty that is best on a fifth of the folds, if those are enough to choose it."""
    held_out = pool(folds[::_EVERY_FIFTH])
    if held_out.effective_count * len(held_out.mean[held_out.factors]) < _ENOUGH_VALUES:
        return objective
    train = pool([fold for at, fold in enumerate(folds) if at % _EVERY_FIFTH])
    grid, weights = grid_for(train, objective), inverse_lengths(train)[train.factors]
    equations = Equations.of(train, objective, penalised=True)
    losses = search(equations, held_out, grid, weights, with_matrices=False).losses
    return replace(objective, ridge=best_shared(grid, [losses], len(weights)))
