"""Which solver serves a regression. The logger "everyprobe.solvers" names each one that does."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from everyprobe.core.limits import COLUMNS_PER_ROW
from everyprobe.core.types import Floats
from everyprobe.moments import Dense, Factored, Moments
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers import dual, primal, subspace, svd, tridiagonal
from everyprobe.probes.ridge.solvers.interface import Eigenbasis, Solver

ROUTES: dict[str, Callable[..., Solver | None]] = {
    "cholesky": primal.by_cholesky,
    "dual cholesky": dual.by_cholesky,
    "subspace": subspace.by_subspace,
    "tridiagonal": tridiagonal.by_reduction,
    "dual eigenvectors": dual.by_eigenvectors,
    "svd": svd.by_svd,
    "eigenvectors": primal.by_eigenvectors,
}

_FEW_PENALTIES = 6

log = logging.getLogger("everyprobe.solvers")


def factorise(equations: Equations, penalties: Floats, diagonal: bool = False) -> Solver:
    """The first solver of this table that suits, and that does not give up.

    | Route             | Moments            | Penalties      | It gives up                   |
    |-------------------|--------------------|----------------|-------------------------------|
    | cholesky          | a square           | one            | near a singular system        |
    | dual cholesky     | a few rows         | one, above 0   | if refining moves the weights |
    | tridiagonal       | a wide square      | several        | never                         |
    | dual eigenvectors | a few rows         | any            | if XX' is ill conditioned     |
    | svd               | QR, very few rows  | any            | never                         |
    | eigenvectors      | any                | any            | never                         |

    With `diagonal`, only the last three are tried, which give an `Eigenbasis`.
    """
    for route in _suitable(equations, penalties, diagonal):
        if solver := _attempt(route, equations, penalties):
            return solver
    raise AssertionError("the last route never gives up")


def solvers_for(equations: Callable[[bool], Equations], chosen: Penalties) -> list[Solver]:
    """For a fit: one solver for all its penalties or, if those are few, mostly one for each.

    Wide features with few factors first try a subspace, which gives up near a penalty of 0 or if it
    grows large. `equations` is told whether any penalty is above 0.
    """
    penalties = chosen.finite
    penalised = len(penalties) > 0 and penalties.all()
    if penalised and subspace.beats_factors(equations(True), len(penalties)):
        solver = _attempt("subspace", equations(True), penalties, chosen.shares())
        if solver:
            return [solver]
    train = equations(True).train
    by_qr = isinstance(train, Factored) and train.qr  # each penalty would take the same SVD
    if len(penalties) > (1 if by_qr else _FEW_PENALTIES):
        return [factorise(equations(True), penalties)]
    return [factorise(equations(bool(ridge)), np.array([ridge])) for ridge in penalties]


def diagonalise(equations: Equations, penalties: Floats) -> Eigenbasis:
    """A solver that also serves labels which are not yet known."""
    solver = factorise(equations, penalties, diagonal=True)
    assert isinstance(solver, Eigenbasis)
    return solver


def searches_in_lapack(train: Moments, n_penalties: int) -> bool:
    """Whether a search will mostly take the tridiagonal route, which stops all other threads."""
    return tridiagonal.suits(train, train.n_features, n_penalties) and not subspace.suits(train)


def _attempt(route: str, equations: Equations, *arguments: Floats) -> Solver | None:
    if solver := ROUTES[route](equations, *arguments):
        log.debug(route)
    return solver


def _suitable(equations: Equations, penalties: Floats, diagonal: bool) -> Iterator[str]:
    train, n_live = equations.train, len(equations.live)
    as_rows = isinstance(train, Factored) and not train.qr
    if n_live and not diagonal:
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
