"""Columns that few rows use, such as an image's corners, would spoil a map on held-out rows.

They do so in two ways, and neither is the candidate's fault. Standardizing by a fold's training
rows magnifies a column that is faint there. And a direction that only the held-out rows have cannot
be learnt from any candidate, not even from a copy of the reference.
"""

from dataclasses import replace

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.moments import BlockMoments, Factored, Moments, pool
from everyprobe.moments.comoments import Complements, by_fold, inverse_lengths, variances_of
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.regression import LinearModel

_FAINT = 0.5  # of a column's variance in all the rows. Evenly used columns stay near 1
_NO_VARIANCE = 1e-10  # of a standardized column's, beyond the others: the rounding of the moments


def steadied(objective: Objective, moments: BlockMoments) -> Objective:
    """With the features' deviations in all the rows as units, if a fold would magnify one."""
    folds = by_fold(moments)

    def variances(without: int | None) -> Floats:
        blocks = [block for fold in folds if fold != without for block in folds[fold]]
        return variances_of(blocks)[blocks[0].features]

    in_all = variances(None)
    if any((variances(fold) < _FAINT * in_all).any() for fold in folds):
        return replace(objective, feature_units=np.sqrt(in_all))
    return objective


def column_by_column(moments: BlockMoments) -> tuple[LinearModel, Residuals] | None:
    """The map that takes each factor from the feature in its place, if there are as many.

    It suits a rounded copy, since it cannot carry one column's rounding into the others. With one
    slope for each column it cannot overfit either, so it is fitted on all the rows.
    """
    blocks = [moments[block] for block in sorted(moments)]
    if 2 * blocks[0].n_features != len(blocks[0].mean):
        return None
    whole = pool(blocks)
    slopes = whole.cross().diagonal() * inverse_lengths(whole)[whole.features] ** 2
    model = LinearModel(np.diag(slopes), whole.mean)
    return model, Residuals.of(blocks, [*map(model.residual_products, blocks)])


def has_unseen_directions(moments: BlockMoments) -> bool:
    """Whether the factors of the rows outside some fold span less than those of all the rows."""
    from scipy.linalg.lapack import dpstrf  # Cholesky with pivots, which is the quickest rank

    folds = [pool([block.of_factors() for block in fold]) for fold in by_fold(moments).values()]
    whole, others = pool(folds), Complements(folds)
    units = inverse_lengths(whole)

    def rank(rows: Moments) -> int:
        return int(dpstrf(rows.scatter * units * units[:, None], tol=_NO_VARIANCE)[2])

    full_rank = rank(whole)
    return any(rank(others.without(place)) < full_rank for place in range(len(folds)))


def of_a_copy(moments: BlockMoments) -> BlockMoments:
    """The moments that there would be if the features were a copy of the factors."""
    return {block: _with_factors_twice(rows) for block, rows in moments.items()}


def _with_factors_twice(rows: Moments) -> Moments:
    factors, mean = rows.factors, np.tile(rows.mean[rows.factors], 2)
    if isinstance(rows, Factored):
        root = np.tile(rows.root[:, factors], 2)
        return replace(rows, n_features=len(mean) // 2, mean=mean, pieces=(root,))
    scatter = np.tile(rows.among(factors, factors), (2, 2))
    return replace(rows, n_features=len(mean) // 2, mean=mean, scatter=scatter)
