"""Solving a penalised system of products."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from everyprobe.core.types import Floats

_PANEL = 256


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
    factor = gram.T
    if not _factorise(gram) or (condition and lapack.dpocon(factor, norm, "L")[0] * condition < 1):
        return None
    return lambda right: lapack.dpotrs(factor, right * balance, lower=True)[0] * balance


def _factorise(gram: Floats) -> bool:
    """In place, into the upper triangle, and whether it is positive definite.

    SciPy's LAPACK stops all other threads, so NumPy's products do most of the work.
    """
    for start in range(0, len(gram), _PANEL):
        own = slice(start, start + _PANEL)
        panel = gram[own, start:] - gram[:start, own].T @ gram[:start, start:]
        corner, failed = lapack.dpotrf(panel[:, :_PANEL].T, lower=True)
        if failed:
            return False
        gram[own, own] = corner.T
        rest = panel[:, _PANEL:].T
        gram[own, own.stop :] = blas.dtrsm(1.0, corner, rest, side=1, lower=1, trans_a=1).T
    return True
