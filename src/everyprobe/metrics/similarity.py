"""Scores that follow from the moments, in memory that does not grow with the rows."""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from everyprobe.core.data import check_same_rows
from everyprobe.core.moments import moments_of
from everyprobe.core.options import ONE_TABLE, accepts
from everyprobe.metrics.inputs import checked_features


@accepts(*ONE_TABLE)
def effective_rank(features: Any, **options: Any) -> float:
    """The exponential of the entropy of the centred features' normalised singular values."""
    x = checked_features(options, features=features)[0].matrix
    variances = np.linalg.eigvalsh(moments_of(x).scatter)
    sizes = np.sqrt(variances[variances > len(variances) * np.finfo(float).eps * variances[-1]])
    return min(math.exp(entr(sizes / sizes.sum()).sum()), float(len(sizes)))


@accepts(*ONE_TABLE, "ids")
def linear_cka(first: Any, second: Any, **options: Any) -> float:
    """Linear centred kernel alignment of two representations. NaN if either is constant."""
    x, y = checked_features(options, first_features=first, second_features=second)
    check_same_rows(x, y)
    scatter, d = moments_of(x.matrix, y.matrix).scatter, x.matrix.shape[1]
    units = np.sqrt([scatter.diagonal()[:d].max(), scatter.diagonal()[d:].max()])
    if not units.all():
        return math.nan
    within_x = np.linalg.norm(scatter[:d, :d] / units[0] ** 2)
    within_y = np.linalg.norm(scatter[d:, d:] / units[1] ** 2)
    return float(np.linalg.norm(scatter[:d, d:] / units.prod()) ** 2 / (within_x * within_y))
