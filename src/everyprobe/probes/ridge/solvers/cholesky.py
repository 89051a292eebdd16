"""Solving a penalised system of products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, lapack

from everyprobe.core.types import AnyArray, Floats
from everyprobe.moments.comoments import panels

_PANEL = 192
_TAME = 100  # the size of a corner's inverse up to which multiplying by it loses nothing


@dataclass(frozen=True, eq=False)
class Cholesky:
    """U'U is the penalised matrix, once that is balanced to a diagonal of ones."""

    upper: AnyArray  # its lower triangle means nothing
    balance: Floats  # (size, 1)
    inverses: list[AnyArray | None]  # of the corners along the diagonal, transposed

    @classmethod
    def given(cls, upper: Floats, balance: Floats) -> "Cholesky":
        return cls(upper, balance, [None] * len(range(0, len(upper), _PANEL)))

    def __call__(self, right: Floats) -> Floats:
        return self.back(self.forward(right))

    def forward(self, right: Floats) -> Floats:
        solved = np.array((right * self.balance).T, self.upper.dtype, order="C").T
        for at in range(len(self.inverses)):
            panel, later = _panel(at)
            solved[panel] = self.divided(at, solved[panel], False)
            solved[later] -= (solved[panel].T @ self.upper[panel, later]).T
        return np.asarray(solved, np.float64)

    def back(self, right: Floats) -> Floats:
        solved = np.array(right, self.upper.dtype, order="C")
        for at in range(len(self.inverses))[::-1]:
            panel, later = _panel(at)
            solved[panel] = self.divided(
                at, solved[panel] - self.upper[panel, later] @ solved[later], True
            )
        return np.asarray(solved * self.balance)

    def divided(self, at: int, right: AnyArray, back: bool) -> AnyArray:
        if (inverse := self.inverses[at]) is not None:
            return np.asarray((inverse.T if back else inverse) @ right)
        lower = self.upper[(_panel(at)[0],) * 2].T
        solve: Any = get_blas_funcs("trsm", (lower,))
        return np.asarray(solve(1.0, lower, right.T, side=1, lower=1, trans_a=int(not back)).T)


def cholesky(
    gram: Floats, ridge: Floats | float, condition: float | None, dtype: Any = np.float64
) -> Cholesky | None:
    """The factor of gram + diag(ridge), or None where that is singular or past this condition.

    SciPy's LAPACK stops all other threads, and NumPy's has no triangular solve. So the matrix
    is factored by panels, and NumPy's products do nearly all the work. `benchmarks/solvers.py`
    shows what that gains.
    """
    diagonal = gram.diagonal().astype(np.float64) + ridge
    balance = (diagonal[:, None] ** -0.5).astype(gram.dtype).astype(np.float64)
    upper = np.zeros(gram.shape, dtype)
    scales = balance.astype(gram.dtype)
    for rows in panels(len(gram)):
        right = slice(rows.start, None)
        scaled = gram[rows, right] * scales[rows]
        np.multiply(scaled, scales[right].T, out=upper[rows, right], casting="unsafe")
    np.fill_diagonal(upper, diagonal * balance[:, 0] ** 2)
    factor = Cholesky(upper, balance, [])
    routines: Any = get_lapack_funcs(("potrf", "trtri"), (upper,))
    factor_corner, invert_corner = routines
    for at, start in enumerate(range(0, len(gram), _PANEL)):
        rows, later = _panel(at)
        panel = upper[:start, rows].T @ upper[:start, start:]
        np.subtract(upper[rows, start:], panel, out=panel)
        corner, failed = factor_corner(panel[:, :_PANEL].T, lower=True)
        if failed:
            return None
        inverse = invert_corner(corner, lower=True)[0] if len(gram) > _PANEL else None
        tame = inverse is not None and np.abs(inverse).max() < _TAME
        factor.inverses.append(inverse if tame else None)
        upper[rows, rows] = corner.T
        upper[rows, later] = factor.divided(at, panel[:, _PANEL:], back=False)
    # The eigenvalues lie between the balanced penalty and the size, which mostly settles it.
    if condition and len(gram) > condition * np.min(ridge * balance[:, 0] ** 2):
        row_sums = (np.abs(gram[rows]) @ balance * balance[rows] for rows in panels(len(gram)))
        norm = max(sums.max() for sums in row_sums)
        if lapack.dpocon(upper.T, max(norm, 1), "L")[0] * condition < 1:
            return None
    return factor


def _panel(at: int) -> tuple[slice, slice]:
    return slice(at * _PANEL, (at + 1) * _PANEL), slice((at + 1) * _PANEL, None)
