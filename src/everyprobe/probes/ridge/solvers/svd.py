"""Solving with the SVD of X. It is the slowest way, but does not square the condition number."""

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.probes.ridge.equations import EPSILON, Equations
from everyprobe.probes.ridge.solvers.interface import Eigenbasis


def by_svd(equations: Equations, penalties: Floats) -> Eigenbasis:
    """For QR factors, and for rows that are far fewer than the features."""
    from scipy import linalg  # slow to import

    train = equations.train
    features, factors = equations.root
    try:
        vectors, sizes, left = np.linalg.svd(features.T, full_matrices=False)
    except np.linalg.LinAlgError:  # the quick method can fail where many rows are equal
        vectors, sizes, left = linalg.svd(features.T, full_matrices=False, lapack_driver="gesvd")
    # A mean is rounded in proportion to its size, which can pose as a direction.
    offsets = train.mass**0.5 * train.mean[equations.live] / equations.unit
    blur = 8 * EPSILON * np.sqrt(offsets**2 @ vectors**2)
    kept = sizes > equations.floor * sizes.max(initial=0) + blur
    values, cross = sizes[kept] ** 2, sizes[kept, None] * (left[kept] @ factors)
    return Eigenbasis(
        equations, penalties, len(values), values, vectors[:, kept], cross, squared=False
    )
