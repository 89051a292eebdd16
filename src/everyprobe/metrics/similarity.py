"""Scores that follow from the moments, in memory that does not grow with the rows."""

import math
from typing import Any, Unpack

import numpy as np
from scipy.special import entr

from everyprobe.core.errors import InputError
from everyprobe.core.keywords import FeatureKeywords, JoinKeywords
from everyprobe.core.options import accepts
from everyprobe.core.types import Floats
from everyprobe.metrics.inputs import checked_features
from everyprobe.moments import moments_of
from everyprobe.rows import Matrix, check_same_rows
from everyprobe.rows.matrices import pieces


@accepts
def effective_rank(features: Any, **options: Unpack[FeatureKeywords]) -> float:
    """How many directions the features really use.

    Args:
        features: The representation, with a row for each sample: an array, a data frame, a tensor
            or a path.

    Returns:
        The exponential of the entropy of the centred features' normalised singular values.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> round(ep.metrics.effective_rank(data.sources))
        3
    """
    x = checked_features(options, features=features)[0].matrix
    variances = np.linalg.eigvalsh(moments_of(x).scatter)
    rounding = len(variances) * np.finfo(float).eps * variances[-1]
    sizes = np.sqrt(variances[variances > rounding])
    return min(math.exp(entr(sizes / sizes.sum()).sum()), float(len(sizes)))


@accepts
def linear_cka(
    first: Any, second: Any, *, debiased: bool = False, **options: Unpack[JoinKeywords]
) -> float:
    """How alike two representations of the same rows are, by centred kernel alignment.

    Args:
        first: One representation, X.
        second: The other, Y.
        debiased: Whether to leave out each row's similarity to itself. Without this, unrelated
            features look alike when they have many columns for their rows.

    Returns:
        |X'Y|² / (|X'X| |Y'Y|) on centred columns, from 0 to 1. It is NaN if either is constant.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> round(ep.metrics.linear_cka(data.x, 3 * data.x), 6)
        1.0
    """
    x, y = checked_features(options, first_features=first, second_features=second)
    check_same_rows(x, y)
    moments = moments_of(x.matrix, y.matrix)
    scatter = moments.scatter
    d = x.matrix.shape[1]
    # Each side is scaled by its widest column, so that fourth powers cannot overflow.
    units = np.sqrt([scatter.diagonal()[:d].max(), scatter.diagonal()[d:].max()])
    if not units.all():
        return math.nan
    if debiased:
        return _debiased(scatter, d, [x.matrix, y.matrix], moments.mean, units)
    within_x = np.linalg.norm(scatter[:d, :d] / units[0] ** 2)
    within_y = np.linalg.norm(scatter[d:, d:] / units[1] ** 2)
    return float(np.linalg.norm(scatter[:d, d:] / units.prod()) ** 2 / (within_x * within_y))


def _debiased(
    scatter: Floats, d: int, matrices: list[Matrix], mean: Floats, units: Floats
) -> float:
    """From the unbiased estimate of HSIC, with no matrix of rows by rows.

    With a and b the squared lengths of the centred rows of X and Y, HSIC is proportional to
    |X'Y|² + (sum(a) sum(b) / (N - 1) - N a·b) / (N - 2).
    """
    n = len(matrices[0])
    parts = slice(d), slice(d, None)
    if n < 4:
        raise InputError(f"Found {n} rows and the debiased score needs 4; add rows.")
    lengths = []
    for matrix, part, unit in zip(matrices, parts, units, strict=True):
        squares = [np.sum(((piece - mean[part]) / unit) ** 2, axis=1) for piece in pieces(matrix)]
        lengths.append(np.concatenate(squares))

    def hsic(a: int, b: int) -> float:
        products = np.sum((scatter[parts[a], parts[b]] / units[a] / units[b]) ** 2)
        correction = lengths[a].sum() * lengths[b].sum() / (n - 1) - n * lengths[a] @ lengths[b]
        return float(products + correction / (n - 2))

    within = hsic(0, 0) * hsic(1, 1)
    return hsic(0, 1) / within**0.5 if within > 0 else math.nan
