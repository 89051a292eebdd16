"""Solving a penalised system of products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, lapack

from everyprobe.core.types import AnyArray, Floats
from everyprobe.moments.comoments import panels

_PANEL = 256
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
        found = np.array((right * self.balance).T, self.upper.dtype, order="C").T
        for at in range(len(self.inverses)):
            own, later = _panel(at)
            found[own] = self.divided(at, found[own], False)
            found[later] -= (found[own].T @ self.upper[own, later]).T
        return np.asarray(found, np.float64)

    def back(self, right: Floats) -> Floats:
        found = np.array(right, self.upper.dtype, order="C")
        for at in range(len(self.inverses))[::-1]:
            own, later = _panel(at)
            found[own] = self.divided(at, found[own] - self.upper[own, later] @ found[later], True)
        return np.asarray(found * self.balance)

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

    SciPy's LAPACK stops all other threads, so NumPy's products do nearly all the work.
    """
    balance = (gram.diagonal() + ridge)[:, None] ** -0.5
    found = Cholesky(upper := np.zeros(gram.shape, dtype), balance, [])
    for rows in panels(len(gram)):
        scaled = gram[rows, rows.start :] * balance[rows]
        np.multiply(
            scaled, balance[rows.start :].T, out=upper[rows, rows.start :], casting="unsafe"
        )
    np.fill_diagonal(upper, 1)
    small: Any = get_lapack_funcs(("potrf", "trtri"), (upper,))
    for start in range(0, len(gram), _PANEL):
        own, later = _panel(len(found.inverses))
        panel = upper[:start, own].T @ upper[:start, start:]
        np.subtract(upper[own, start:], panel, out=panel)
        corner, failed = small[0](panel[:, :_PANEL].T, lower=True)
        if failed:
            return None
        inverse = small[1](corner, lower=True)[0] if len(gram) > _PANEL else None
        found.inverses.append(
            inverse if inverse is not None and np.abs(inverse).max() < _TAME else None
        )
        upper[own, own] = corner.T
        upper[own, later] = found.divided(len(found.inverses) - 1, panel[:, _PANEL:], False)
    # The eigenvalues lie between the balanced penalty and the size, which mostly settles it.
    if condition and len(gram) > condition * np.min(ridge * balance[:, 0] ** 2):
        norm = max((np.abs(gram[own]) @ balance * balance[own]).max() for own in panels(len(gram)))
        if lapack.dpocon(upper.T, max(norm, 1), "L")[0] * condition < 1:
            return None
    return found


def _panel(at: int) -> tuple[slice, slice]:
    return slice(at * _PANEL, (at + 1) * _PANEL), slice((at + 1) * _PANEL, None)
