"""Solving with X'X. It is the usual way, wherever the rows outnumber the features."""

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.probes.ridge.solvers.interface import TRUSTED_CONDITION, Eigenbasis, Solved, Solver


def by_cholesky(equations: Equations, penalties: Floats) -> Solver | None:
    """For one penalty, unless the system is near singular."""
    gram, cross = equations.unscaled()
    unit = equations.unit
    solve = cholesky(gram, penalties[0] * unit**2, TRUSTED_CONDITION)
    if solve is None:
        return None
    return Solved(equations, penalties, equations.full_rank, solve(cross) * unit[:, None])


def by_eigenvectors(equations: Equations, penalties: Floats) -> Eigenbasis:
    """For any penalties. It leaves out the directions that are lost in rounding."""
    gram, cross = equations.normal()
    # The transpose is the same matrix in LAPACK's order, which saves a copy.
    values, vectors = np.linalg.eigh(gram.T)
    first = np.searchsorted(values, equations.floor * values.max(initial=0), side="right")
    values, vectors = values[first:], vectors[:, first:]
    return Eigenbasis(equations, penalties, len(values), values, vectors, vectors.T @ cross)
