"""Nyström features: ridge regression on them is kernel ridge regression with a Gaussian kernel."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from everyprobe.core.types import AnyArray, Floats
from everyprobe.rows.matrices import Indirect, Matrix, Rows, pieces

_CUTOFF = 1e-12  # of the landmarks' largest eigenvalue
_NORMAL_SCORES = np.linspace(-3.5, 3.5, 141)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardized features or, with knots, their normal scores, which no monotone warp changes."""

    centre: Floats  # (d,)
    unit: Floats  # (d,): 1 over the deviation, and 0 for a constant feature
    knots: Floats  # (d, 0), or each feature's value at the normal scores

    @classmethod
    def of(cls, x: Matrix) -> "Scaling":
        """In chunks, and about the first row, so that a constant column comes out exactly so."""
        origin = x[:1][0].astype(np.float64)
        shift = sum((each - origin).sum(axis=0) for each in pieces(x)) / len(x)
        size = np.sqrt(
            sum(((each - origin - shift) ** 2).sum(axis=0) for each in pieces(x)) / len(x)
        )
        unit = np.divide(1, size, out=np.zeros_like(origin), where=size > 0)
        return cls(origin + shift, unit, np.empty((len(unit), 0)))

    def by_rank(self, sample: AnyArray) -> "Scaling":
        knots = np.quantile(sample.astype(np.float64), ndtr(_NORMAL_SCORES), axis=0).T
        return Scaling(self.centre, self.unit, knots)

    def __call__(self, rows: AnyArray) -> Floats:
        if not self.knots.size:
            return np.asarray((rows - self.centre) * self.unit)
        scores = np.empty(rows.shape)
        for at, knots in enumerate(self.knots):
            column = rows[:, at].astype(np.float64)
            # From both sides, so that tied values get the middle of their ranks.
            scores[:, at] = np.interp(column, knots, _NORMAL_SCORES)
            scores[:, at] -= np.interp(-column, -knots[::-1], _NORMAL_SCORES)
        return scores / 2 * (self.unit > 0)


@dataclass(frozen=True, eq=False)
class Kernel:
    """exp(-|a - b|² / (2 bandwidth²)), on scaled features."""

    scaling: Scaling
    bandwidth: float
    landmarks: Floats  # (m, d), scaled
    mixing: Floats  # (m, rank)

    @classmethod
    def of(cls, rows: AnyArray, scaling: Scaling, bandwidth: float) -> "Kernel":
        landmarks = scaling(rows)
        values, vectors = np.linalg.eigh(_similarities(landmarks, landmarks, bandwidth))
        kept = values > _CUTOFF * values[-1]
        return cls(scaling, bandwidth, landmarks, vectors[:, kept] / np.sqrt(values[kept]))

    def __call__(self, rows: AnyArray) -> Floats:
        return _similarities(self.scaling(rows), self.landmarks, self.bandwidth) @ self.mixing


class Mapped(Indirect):
    """The kernel's features of a matrix, made as rows are asked for and never held whole."""

    def __init__(self, kernel: Kernel, rows: Matrix) -> None:
        self._kernel, self._rows = kernel, rows
        self.shape, self.dtype = (len(rows), kernel.mixing.shape[1]), kernel.mixing.dtype

    def take(self, rows: Rows) -> "Mapped":
        return Mapped(self._kernel, self._rows[rows])

    def load(self) -> Floats:
        return self._kernel(np.asarray(self._rows))


def _similarities(rows: Floats, landmarks: Floats, bandwidth: float) -> Floats:
    exponent = rows @ landmarks.T
    exponent -= np.einsum("ij,ij->i", rows, rows)[:, None] / 2
    exponent -= np.einsum("ij,ij->i", landmarks, landmarks) / 2
    return np.asarray(np.exp(np.minimum(exponent, 0) / bandwidth**2))
