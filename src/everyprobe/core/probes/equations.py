"""The least-squares problem of one probe, on standardized features, and its two solutions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.limits import COLUMNS_PER_ROW
from everyprobe.core.moments.comoments import Factored, Moments, dense
from everyprobe.core.probes.solvers.cholesky import cholesky
from everyprobe.core.settings import Settings
from everyprobe.core.types import Floats, Ints

EPSILON = float(np.finfo(float).eps)
# Past this condition number, rounding in the moments can reach a loss's sixth decimal.
TRUSTED_CONDITION = 1e10
# Past this one, products of the rows give way to their SVD, which no later pass could improve on.
_ROW_CONDITION = 1e7
_SETTLED = 1e-9  # the share by which refining may still move the weights


@dataclass(frozen=True, eq=False)
class Basis:
    """The Gram matrix's eigenbasis, in which a penalty only rescales the coordinates."""

    values: Floats  # (rank,)
    span: Floats  # (live, rank), or (live, rows) where there is a mixing
    cross: Floats  # (rank, n): the feature-factor products along the vectors
    lost: int  # directions that the rows could span, but that vanish in rounding
    squared: bool = True  # whether the condition number is that of the features, squared
    mixing: Floats | None = None  # the vectors are span @ mixing, which costs too much to form

    @property
    def vectors(self) -> Floats:
        return self.span if self.mixing is None else self.span @ self.mixing

    def coordinates(self, rows: Floats) -> Floats:
        return rows @ self.span if self.mixing is None else rows @ self.span @ self.mixing

    def expand(self, coordinates: Floats) -> Floats:
        return self.span @ (coordinates if self.mixing is None else self.mixing @ coordinates)


@dataclass(frozen=True, eq=False)
class Equations:
    train: Moments
    d: int
    intercept: bool
    live: Ints  # the features that say anything
    unit: Floats  # (live,): what each is divided by
    centre: Floats  # (d + n,)

    @classmethod
    def of(cls, train: Moments, d: int, settings: Settings, penalised: bool) -> "Equations":
        intercept = settings.intercept
        centre = train.mean if intercept else np.zeros_like(train.mean)
        squares = train.squares[:d]
        live = np.flatnonzero((squares > 0) | (train.mean != centre)[:d])
        unit = np.sqrt(np.maximum(squares[live], 0) / train.count)
        # Without an intercept a constant column is live. StandardScaler leaves it as it is; with
        # no penalty its unit is free, and its own size conditions the problem best.
        unit = np.where(unit > 0, unit, 1.0 if penalised else np.abs(train.mean[live]))
        if settings.probe == "rbf":  # the sizes of a kernel's features are what defines it
            unit = np.ones_like(unit)
        return cls(train, d, intercept, live, unit, centre)

    def basis(self) -> Basis:
        if self._few_rows and (basis := self._basis_among_rows()):
            return basis
        floor, train = self.floor, self.train
        by_svd = isinstance(train, Factored) and (
            train.qr or COLUMNS_PER_ROW * train.count <= self.d
        )
        if by_svd:
            features, factors = self._rows
            vectors, sizes, left = np.linalg.svd(features.T, full_matrices=False)
            # A mean is rounded in proportion to its size, which can pose as a direction.
            offsets = train.count**0.5 * train.mean[self.live] / self.unit
            blur = 8 * EPSILON * np.sqrt(offsets**2 @ vectors**2)
            kept = sizes > floor * sizes.max(initial=0) + blur
            values, vectors = sizes[kept] ** 2, vectors[:, kept]
            cross = sizes[kept, None] * (left[kept] @ factors)
        else:
            gram, cross = self.normal()
            # The transpose is the same matrix in LAPACK's order, which saves a copy.
            values, vectors = np.linalg.eigh(gram.T)
            first = np.searchsorted(values, floor * values.max(initial=0), side="right")
            values, vectors = values[first:], vectors[:, first:]
            cross = vectors.T @ cross
        return Basis(values, vectors, cross, max(self.full_rank - len(values), 0), not by_svd)

    def by_cholesky(self, ridge: float) -> Floats | None:
        """The quick way, or None where the system is too near singular for it."""
        if not len(self.live):
            return None
        if isinstance(self.train, Factored):
            return self._solved_among_rows(ridge) if ridge and self._few_rows else None
        gram, cross = self.normal()
        solved = cholesky(gram, ridge, TRUSTED_CONDITION)
        return solved(cross) if solved else None

    def normal(self) -> tuple[Floats, Floats]:
        """The feature-feature and feature-factor products, fresh each time."""
        train = dense(self.train)
        products = train.scatter if self.intercept else train.products_about(self.centre)
        gram, cross = self.standardized(
            products[: self.d] if len(self.live) == self.d else products[self.live]
        )
        gram /= self.unit[:, None]
        return gram, cross / self.unit[:, None]

    def in_own_units(self, standardized: Floats, into: Floats) -> None:
        """Weights on the live, standardized features, as the first rows of a matrix of zeros."""
        if len(self.live) == self.d:
            np.divide(standardized, self.unit[:, None], out=into[: self.d])
        else:
            into[self.live] = standardized / self.unit[:, None]

    @property
    def floor(self) -> float:
        """An eigenvalue below this share of the largest is rounding."""
        return max(len(self.live), 64) * EPSILON

    @property
    def _few_rows(self) -> bool:
        return isinstance(self.train, Factored) and not self.train.qr

    @property
    def full_rank(self) -> int:
        return min(len(self.live), self.train.count - self.intercept)

    def _solved_among_rows(self, ridge: float) -> Floats | None:
        """Centred rows are always dependent, so the condition number says nothing here."""
        (features, factors), solved = self._rows, cholesky(self._kernel.copy(), ridge, None)
        if solved is None:
            return None
        dual = solved(factors)
        weights = features.T @ dual
        step = features.T @ solved(factors - features @ weights - ridge * dual)
        sizes = np.linalg.norm([step, weights], axis=1)
        return weights + step if (sizes[0] <= _SETTLED * sizes[1]).all() else None

    def _basis_among_rows(self) -> Basis | None:
        values, left = np.linalg.eigh(self._kernel)
        first = len(values) - self.full_rank  # the others are 0, since the rows are centred
        if not 0 <= first < len(values) or values[first] * _ROW_CONDITION <= values[-1]:
            return None
        (features, factors), sizes, left = self._rows, values[first:] ** 0.5, left[:, first:]
        cross = sizes[:, None] * (left.T @ factors)
        return Basis(values[first:], features.T, cross, 0, mixing=left / sizes)

    @cached_property
    def _rows(self) -> tuple[Floats, Floats]:
        """A root of the products, in its features and its factors."""
        assert isinstance(self.train, Factored)
        train = self.train
        return self.standardized(train.root if self.intercept else train.root_about(self.centre))

    @cached_property
    def _kernel(self) -> Floats:
        features, _ = self._rows
        return features @ features.T

    def standardized(self, rows: Floats) -> tuple[Floats, Floats]:
        features = rows[:, : self.d] if len(self.live) == self.d else rows[:, self.live]
        return features / self.unit, rows[:, self.d :]
