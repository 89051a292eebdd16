"""Solving with X'X reduced to tridiagonal form. It suits many penalties on many features."""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack, solveh_banded

from everyprobe.core.types import Floats
from everyprobe.moments import Dense, Moments
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers.interface import Solved, Solver

_BLOCK = 64  # LAPACK's workspace, in columns
_WIDE = 1_024  # features; with fewer, eigenvectors cost too little to matter


def suits(train: Moments, n_live: int, n_penalties: int) -> bool:
    """Whether the weights for all the penalties cost less than the eigenvectors."""
    n_solutions = n_penalties * len(train.mean[train.factors])
    wide = n_live >= _WIDE and train.n_features >= n_solutions
    return isinstance(train, Dense) and n_penalties > 1 and wide


def by_reduction(equations: Equations, penalties: Floats) -> Solver:
    """With X'X = Q T Q' and T tridiagonal, a penalty adds only to the diagonal of T."""
    gram, cross = equations.normal()
    packed, diagonal, beside, scales, _ = lapack.dsytrd(
        gram.T, lower=1, lwork=_BLOCK * len(gram), overwrite_a=1
    )
    reflectors = np.asfortranarray(packed[1:, :-1])

    def times_q(columns: Floats, transposed: bool) -> Floats:
        room = _BLOCK * (columns.shape[1] + 2 * _BLOCK)
        way = "T" if transposed else "N"
        columns[1:] = lapack.dormqr("L", way, reflectors, scales, columns[1:], room)[0]
        return columns

    values = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")
    rounding = max(equations.floor * values[-1], -2 * values[0])  # the latter in float32
    rank = int(np.sum(values > rounding))
    # A penalty as small as the rounding stands in for leaving its directions out.
    used = penalties if rank == len(gram) else np.maximum(penalties, rounding)
    right, below = times_q(cross.copy(), transposed=True), np.append(beside, 0)
    solved = [solveh_banded([diagonal + ridge, below], right, lower=True) for ridge in used]
    return Solved(equations, penalties, rank, times_q(np.hstack(solved), transposed=False))
