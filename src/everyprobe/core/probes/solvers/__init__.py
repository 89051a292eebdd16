"""The ways to solve a ridge regression. Each gives a `Solver`, or None where it does not suit."""

from everyprobe.core.probes.equations import Equations
from everyprobe.core.probes.solvers import dual, primal, subspace, svd, tridiagonal
from everyprobe.core.probes.solvers.interface import Eigenbasis, Solver
from everyprobe.core.types import Floats


def factorise(equations: Equations, penalties: Floats) -> Solver:
    """The quickest solver that is accurate for these equations and these penalties."""
    ways = primal.by_cholesky, dual.by_cholesky, subspace.by_subspace, tridiagonal.by_reduction
    for way in (*ways, dual.by_eigenvectors, svd.by_svd) if len(equations.live) else ():
        if solver := way(equations, penalties):
            return solver
    return primal.by_eigenvectors(equations, penalties)


def diagonalise(equations: Equations, penalties: Floats) -> Eigenbasis:
    """The same, in a form that also serves labels which are not yet known."""
    for way in (dual.by_eigenvectors, svd.by_svd) if len(equations.live) else ():
        if solver := way(equations, penalties):
            return solver
    return primal.by_eigenvectors(equations, penalties)
