"""Solving with XX', as W = X'(XX' + ridge)⁻¹Z. It suits fewer rows than features."""

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.probes.ridge.solvers.interface import Eigenbasis, Solved, Solver

# Past this condition number, XX' gives way to the SVD, which no later pass could improve on.
_LARGEST_CONDITION = 1e7
_SETTLED = 1e-9  # the share by which refining may still move the weights


def by_cholesky(equations: Equations, penalties: Floats) -> Solver | None:
    """For one penalty. Centred rows are always dependent, so one step of refinement checks it."""
    features, factors = equations.rows
    ridge = penalties[0]
    solve = cholesky(features @ features.T, ridge, None)
    if solve is None:
        return None
    dual = solve(factors)
    weights = features.T @ dual
    step = features.T @ solve(factors - features @ weights - ridge * dual)
    step_sizes, weight_sizes = np.linalg.norm([step, weights], axis=1)
    if not (step_sizes <= _SETTLED * weight_sizes).all():
        return None
    return Solved(equations, penalties, equations.full_rank, weights + step)


def by_eigenvectors(equations: Equations, penalties: Floats) -> Eigenbasis | None:
    """For any penalties. With XX' = U diag(s²) U', the eigenvectors of X'X are X'U diag(1 / s)."""
    features, factors = equations.rows
    values, left = np.linalg.eigh(features @ features.T)
    first = len(values) - equations.full_rank  # the others are 0, since the rows are centred
    if not 0 <= first < len(values) or values[first] * _LARGEST_CONDITION <= values[-1]:
        return None
    sizes, left = values[first:] ** 0.5, left[:, first:]
    return Eigenbasis(
        equations,
        penalties,
        rank=equations.full_rank,
        values=values[first:],
        span=features.T,
        cross=sizes[:, None] * (left.T @ factors),
        mixing=left / sizes,
    )
