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


class Reduction:
    """A symmetric matrix as Q T Q', with T tridiagonal. It overwrites the matrix."""

    def __init__(self, matrix: Floats) -> None:
        packed, self.diagonal, self.beside, self._scales, _ = lapack.dsytrd(
            matrix.T, lower=1, lwork=_BLOCK * len(matrix), overwrite_a=1
        )
        self._reflectors = np.asfortranarray(packed[1:, :-1])

    def times_q(self, columns: Floats, transposed: bool = False) -> Floats:
        """In place."""
        room = _BLOCK * (columns.shape[1] + 2 * _BLOCK)
        way = "T" if transposed else "N"
        columns[1:] = lapack.dormqr("L", way, self._reflectors, self._scales, columns[1:], room)[0]
        return columns


def by_reduction(equations: Equations, penalties: Floats) -> Solver:
    """With X'X = Q T Q', a penalty adds only to the diagonal of T."""
    gram, cross = equations.normal()
    reduced = Reduction(gram)
    values = eigvalsh_tridiagonal(reduced.diagonal, reduced.beside, lapack_driver="sterf")
    rounding = max(equations.floor * values[-1], -2 * values[0])  # the latter in float32
    rank = int(np.sum(values > rounding))
    # A penalty as small as the rounding stands in for leaving its directions out.
    used = penalties if rank == len(gram) else np.maximum(penalties, rounding)
    right, below = reduced.times_q(cross.copy(), transposed=True), np.append(reduced.beside, 0)
    solved = [solveh_banded([reduced.diagonal + ridge, below], right, lower=True) for ridge in used]
    return Solved(equations, penalties, rank, reduced.times_q(np.hstack(solved)))
