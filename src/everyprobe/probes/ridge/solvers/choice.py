"""Which solver serves a regression. The logger "everyprobe.solvers" names each one that does."""

import logging
from collections.abc import Callable, Iterator

from everyprobe.core.limits import COLUMNS_PER_ROW
from everyprobe.core.types import Floats
from everyprobe.moments import Dense, Factored, Moments
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers import dual, primal, subspace, svd, tridiagonal
from everyprobe.probes.ridge.solvers.interface import Eigenbasis, Solver

ROUTES: dict[str, Callable[[Equations, Floats], Solver | None]] = {
    "cholesky": primal.by_cholesky,
    "dual cholesky": dual.by_cholesky,
    "subspace": subspace.by_subspace,
    "tridiagonal": tridiagonal.by_reduction,
    "dual eigenvectors": dual.by_eigenvectors,
    "svd": svd.by_svd,
    "eigenvectors": primal.by_eigenvectors,
}

log = logging.getLogger("everyprobe.solvers")


def factorise(equations: Equations, penalties: Floats, diagonal: bool = False) -> Solver:
    """The first solver of this table that suits, and that does not give up.

    | Route             | Moments            | Penalties      | It gives up                   |
    |-------------------|--------------------|----------------|-------------------------------|
    | subspace          | wide, few factors  | see below      | near 0, or if it grows large  |
    | cholesky          | a square           | one            | near a singular system        |
    | dual cholesky     | a few rows         | one, above 0   | if refining moves the weights |
    | tridiagonal       | a wide square      | several        | never                         |
    | dual eigenvectors | a few rows         | any            | if XX' is ill conditioned     |
    | svd               | QR, very few rows  | any            | never                         |
    | eigenvectors      | any                | any            | never                         |

    The subspace takes a lone penalty only in float32, or where a search has begun to build it.
    With `diagonal`, only the last three are tried, which give an `Eigenbasis`.
    """
    for route in _suitable(equations, penalties, diagonal):
        if solver := ROUTES[route](equations, penalties):
            log.debug(route)
            return solver
    raise AssertionError("the last route never gives up")


def diagonalise(equations: Equations, penalties: Floats) -> Eigenbasis:
    """A solver that also serves labels which are not yet known."""
    solver = factorise(equations, penalties, diagonal=True)
    assert isinstance(solver, Eigenbasis)
    return solver


def searches_in_lapack(train: Moments, n_penalties: int) -> bool:
    """Whether a search will mostly take the tridiagonal route, which stops all other threads."""
    return tridiagonal.suits(train, train.n_features, n_penalties) and not subspace.suits(train)


def _suitable(equations: Equations, penalties: Floats, diagonal: bool) -> Iterator[str]:
    train, n_live = equations.train, len(equations.live)
    as_rows = isinstance(train, Factored) and not train.qr
    if n_live and not diagonal:
        in_subspace = subspace.suits(train) and (
            len(penalties) > 1 or equations.objective.single or subspace.has_begun(equations)
        )
        if in_subspace:
            yield "subspace"
        if len(penalties) == 1 and isinstance(train, Dense):
            yield "cholesky"
        if len(penalties) == 1 and as_rows and penalties[0] > 0:
            yield "dual cholesky"
        if tridiagonal.suits(train, n_live, len(penalties)):
            yield "tridiagonal"
    if n_live and as_rows:
        yield "dual eigenvectors"
    very_few_rows = COLUMNS_PER_ROW * train.count <= train.n_features
    if n_live and isinstance(train, Factored) and (train.qr or very_few_rows):
        yield "svd"
    yield "eigenvectors"
