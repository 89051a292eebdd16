"""Solving with X'X reduced to tridiagonal form. It suits many penalties on many features."""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack, solveh_banded

from everyprobe.core.types import Floats
from everyprobe.moments import Dense, Moments
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers.interface import Solved, Solver

_BLOCK = 64  # LAPACK's workspace, in columns
_WIDE = 1_024  # features; with fewer, eigenvectors cost too little to matter


def suits(train: Moments, n_penalties: int) -> bool:
    """Whether the weights for all the penalties cost less than the eigenvectors."""
    least = max(_WIDE, n_penalties * len(train.mean[train.factors]))
    return isinstance(train, Dense) and n_penalties > 1 and train.n_features >= least


def by_reduction(equations: Equations, penalties: Floats) -> Solver | None:
    """With X'X = Q T Q' and T tridiagonal, a penalty adds only to the diagonal of T."""
    d = len(equations.live)
    if d < _WIDE or not suits(equations.train, len(penalties)):
        return None
    gram, cross = equations.normal()
    packed, diagonal, beside, scales, _ = lapack.dsytrd(gram.T, 1, _BLOCK * d, 1)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def turned(columns: Floats, way: str) -> Floats:
        room = _BLOCK * (columns.shape[1] + 2 * _BLOCK)
        columns[1:] = lapack.dormqr("L", way, reflectors, scales, columns[1:], room)[0]
        return columns

    values = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")
    rounding = equations.floor * values[-1]
    rank = int(np.sum(values > rounding))
    right, below = turned(cross.copy(), "T"), np.append(beside, 0)
    # A penalty as small as the rounding stands in for leaving its directions out.
    used = penalties if rank == d else np.maximum(penalties, rounding)
    solved = [solveh_banded([diagonal + each, below], right, lower=True) for each in used]
    return Solved(equations, penalties, rank, turned(np.hstack(solved), "N"))
