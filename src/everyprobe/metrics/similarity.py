"""Scores that follow from the moments, in memory that does not grow with the rows."""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from everyprobe.core.data import check_same_rows
from everyprobe.core.moments import moments_of
from everyprobe.metrics.inputs import checked


def effective_rank(features: Any) -> float:
    """The exponential of the entropy of the centred features' normalised singular values."""
    x = checked(features, "the features", least_rows=2).values
    variances = np.linalg.eigvalsh(moments_of(x).scatter)
    sizes = np.sqrt(variances[variances > len(variances) * np.finfo(float).eps * variances[-1]])
    return min(math.exp(entr(sizes / sizes.sum()).sum()), float(len(sizes)))


def linear_cka(first: Any, second: Any) -> float:
    """Linear centred kernel alignment of two representations. NaN if either is constant."""
    x, y = checked(first, "the first features", 2), checked(second, "the second features", 2)
    check_same_rows(x, y)
    scatter, d = moments_of(x.values, y.values).scatter, x.values.shape[1]
    units = np.sqrt([scatter.diagonal()[:d].max(), scatter.diagonal()[d:].max()])
    if not units.all():
        return math.nan
    within_x = np.linalg.norm(scatter[:d, :d] / units[0] ** 2)
    within_y = np.linalg.norm(scatter[d:, d:] / units[1] ** 2)
    return float(np.linalg.norm(scatter[:d, d:] / units.prod()) ** 2 / (within_x * within_y))
