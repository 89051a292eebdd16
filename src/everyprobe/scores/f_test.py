"""The classical test of whether features and factors are correlated at all.

It is exact for independent rows where either side is Gaussian. Where both have heavy tails, two
outliers that meet in one row pass for a correlation. That shows within a single block, so whatever
the blocks clearly hold in excess of Gaussian rows is taken out.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import fdtrc

from everyprobe.core.types import Floats

# The joint test misses one factor among many, so each is also tested alone. Those tests get a
# tenth of the level between them, so that false alarms hardly grow.
_SHARE_OF_SINGLES = 0.1
_SHARE_OF_MANY = 0.8  # past two directions, this leaves room for the other ways to find a leak
_CLEAR_ERRORS = 3  # standard errors
_IN_DOUBT = 1e-50, 0.05  # the p-values that are worth a look at the blocks


def chance_of_no_correlation(
    losses: Floats,
    loadings: Floats,
    n_features: int,
    n_rows: float,
    n_blocks: int,
    chance_products: Callable[[], Floats],
) -> float | None:
    """A p-value for independent rows, or None where they are too few.

    Args:
        losses: 1 - R² of least squares, in sample, along q uncorrelated directions of the factors.
        loadings: The correlation of each factor with each direction, as (factors, q).
        n_features: How many of them are independent.
        n_rows: Less the number of any controls.
        n_blocks: How many blocks they fall in.
        chance_products: It gives the (q, q) matrix of R² that the blocks would expect by chance.
    """
    if n_rows <= n_features + len(losses) + 1:
        return None

    def chance(joint_losses: Floats, single_losses: Floats) -> float:
        joint = _of_wilks(joint_losses, n_features, n_rows)
        if len(losses) > 2:
            joint /= _SHARE_OF_MANY
        single = _of_wilks(single_losses.min(keepdims=True), n_features, n_rows)
        return min(joint, single * len(single_losses) / _SHARE_OF_SINGLES, 1.0)

    single_losses = loadings**2 @ losses
    exact = chance(losses, single_losses)
    if n_blocks < 2 or not _IN_DOUBT[0] < exact < _IN_DOUBT[1]:
        return exact
    expected = n_features / n_rows  # the R² of any direction, by chance
    error = expected * math.sqrt(2 / (n_features * (n_blocks - 1)))
    excess = chance_products() - expected * np.eye(len(losses))
    if excess.trace() > _CLEAR_ERRORS * error * math.sqrt(len(losses)):
        losses = losses + (1 - losses) * excess.trace() / np.sum(1 - losses)
    of_singles = np.sum(loadings @ excess * loadings, axis=1)
    return chance(losses, single_losses + of_singles * (of_singles > _CLEAR_ERRORS * error))


def _of_wilks(losses: Floats, p: int, n_rows: float) -> float:
    """Rao's F for Wilks's lambda, the product of the losses. It is exact up to two directions."""
    q = len(losses)
    root = math.sqrt((p**2 * q**2 - 4) / (p**2 + q**2 - 5)) if p * q > 2 else 1.0
    freedom = (n_rows - 1 - (p + q + 1) / 2) * root - p * q / 2 + 1
    odds = np.expm1(-np.log(np.minimum(losses, 1)).sum() / root)
    return float(fdtrc(p * q, freedom, odds * freedom / (p * q)))
