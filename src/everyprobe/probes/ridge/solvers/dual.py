"""Solving with XX', as W = X'(XX' + ridge)⁻¹Z. It suits fewer rows than features."""

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.moments import Factored
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.probes.ridge.solvers.interface import Eigenbasis, Solved, Solver

# Past this condition number, XX' gives way to the SVD, which no later pass could improve on.
_LARGEST_CONDITION = 1e7
_SETTLED = 1e-9  # the share by which refining may still move the weights


def by_cholesky(equations: Equations, penalties: Floats) -> Solver | None:
    """For one penalty. Centred rows are always dependent, so one step of refinement checks it."""
    if len(penalties) > 1 or not (ridge := penalties[0]) or not _suits(equations):
        return None
    features, factors = equations.rows
    if (solve := cholesky(features @ features.T, ridge, None)) is None:
        return None
    dual = solve(factors)
    weights = features.T @ dual
    step = features.T @ solve(factors - features @ weights - ridge * dual)
    sizes = np.linalg.norm([step, weights], axis=1)
    settled = (sizes[0] <= _SETTLED * sizes[1]).all()
    return Solved(equations, penalties, equations.full_rank, weights + step) if settled else None


def by_eigenvectors(equations: Equations, penalties: Floats) -> Eigenbasis | None:
    """For any penalties, where XX' is well conditioned."""
    if not _suits(equations):
        return None
    (features, factors), rank = equations.rows, equations.full_rank
    values, left = np.linalg.eigh(features @ features.T)
    first = len(values) - rank  # the others are 0, since the rows are centred
    if not 0 <= first < len(values) or values[first] * _LARGEST_CONDITION <= values[-1]:
        return None
    sizes, left = values[first:] ** 0.5, left[:, first:]
    cross = sizes[:, None] * (left.T @ factors)
    return Eigenbasis(equations, penalties, rank, values[first:], features.T, cross, left / sizes)


def _suits(equations: Equations) -> bool:
    return isinstance(equations.train, Factored) and not equations.train.qr
