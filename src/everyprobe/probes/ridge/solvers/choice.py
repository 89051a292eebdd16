"""Which solver serves a regression. The logger "everyprobe.solvers" names each one that does."""

import logging

from everyprobe.core.types import Floats
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers import dual, primal, subspace, svd, tridiagonal
from everyprobe.probes.ridge.solvers.interface import Eigenbasis, Solver

ROUTES = {
    "cholesky": primal.by_cholesky,
    "dual cholesky": dual.by_cholesky,
    "subspace": subspace.by_subspace,
    "tridiagonal": tridiagonal.by_reduction,
    "dual eigenvectors": dual.by_eigenvectors,
    "svd": svd.by_svd,
    "eigenvectors": primal.by_eigenvectors,
}

log = logging.getLogger("everyprobe.solvers")


def factorise(equations: Equations, penalties: Floats) -> Solver:
    """The quickest solver that is accurate for these equations and these penalties."""
    for route, way in ROUTES.items() if len(equations.live) else ():
        if solver := way(equations, penalties):
            log.debug(route)
            return solver
    return primal.by_eigenvectors(equations, penalties)


def diagonalise(equations: Equations, penalties: Floats) -> Eigenbasis:
    """The same, in a form that also serves labels which are not yet known."""
    for way in (dual.by_eigenvectors, svd.by_svd) if len(equations.live) else ():
        if solver := way(equations, penalties):
            return solver
    return primal.by_eigenvectors(equations, penalties)
