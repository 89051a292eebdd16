"""Solving a penalised system of products."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from everyprobe.core.types import Floats


def cholesky(
    gram: Floats, ridge: float, condition: float | None
) -> Callable[[Floats], Floats] | None:
    """A solver, or None where it is singular or past that condition. It overwrites `gram`."""
    balance = (gram.diagonal() + ridge)[:, None] ** -0.5
    gram *= balance
    gram *= balance.T
    np.fill_diagonal(gram, 1)
    # The transpose is the same matrix in LAPACK's order, which saves a copy.
    norm = float(linalg.norm(gram.T, 1, check_finite=False))
    factor, failed = lapack.dpotrf(gram.T, lower=True, overwrite_a=True, clean=False)
    if failed or (condition and lapack.dpocon(factor, norm, "L")[0] * condition < 1):
        return None
    return lambda right: lapack.dpotrs(factor, right * balance, lower=True)[0] * balance
