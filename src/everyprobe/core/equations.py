"""The least-squares problem of one probe, on standardized features, and its two solutions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from everyprobe.core.limits import COLUMNS_PER_ROW
from everyprobe.core.moments import Factored, Moments, dense
from everyprobe.core.settings import Settings
from everyprobe.core.types import Floats, Ints

EPSILON = float(np.finfo(float).eps)
# Past this condition number, rounding in the moments can reach a loss's sixth decimal.
TRUSTED_CONDITION = 1e10


@dataclass(frozen=True, eq=False)
class Basis:
    """The Gram matrix's eigenbasis, in which a penalty only rescales the coordinates."""

    values: Floats  # (rank,)
    vectors: Floats  # (live, rank)
    cross: Floats  # (rank, n): the feature-factor products along the vectors
    lost: int  # directions that the rows could span, but that vanish in rounding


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
        if isinstance(train, Factored) and not train.qr and COLUMNS_PER_ROW * train.count > d:
            train = dense(train)  # with this many rows, an SVD is the slower way
        return cls(train, d, intercept, live, unit, centre)

    @property
    def squared(self) -> bool:
        """Whether the condition number is that of the features, squared."""
        return not isinstance(self.train, Factored)

    def basis(self) -> Basis:
        floor = max(len(self.live), 64) * EPSILON
        if isinstance(self.train, Factored):
            features, factors = self._standardized(self.train.root_about(self.centre))
            vectors, sizes, left = np.linalg.svd(features.T, full_matrices=False)
            # A mean is rounded in proportion to its size, which can pose as a direction.
            offsets = self.train.count**0.5 * self.train.mean[self.live] / self.unit
            blur = 8 * EPSILON * np.sqrt(offsets**2 @ vectors**2)
            kept = sizes > floor * sizes.max(initial=0) + blur
            values, vectors = sizes[kept] ** 2, vectors[:, kept]
            cross = sizes[kept, None] * (left[kept] @ factors)
        else:
            gram, cross = self._normal
            values, vectors = np.linalg.eigh(gram)
            first = np.searchsorted(values, floor * values.max(initial=0), side="right")
            values, vectors = values[first:], vectors[:, first:]
            cross = vectors.T @ cross
        most = min(len(self.live), self.train.count - self.intercept)
        return Basis(values, vectors, cross, max(most - len(values), 0))

    def by_cholesky(self, ridge: float) -> Floats | None:
        """The quick way, or None where the system is too near singular for it."""
        if not (self.squared and len(self.live)):
            return None
        gram, cross = self._normal
        balance = (gram.diagonal() + ridge) ** -0.5
        system = gram * balance
        system *= balance[:, None]
        np.fill_diagonal(system, 1)
        norm = np.abs(system).sum(axis=0).max()
        # The transpose is the same matrix in LAPACK's order, which saves a copy.
        factor, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True, clean=False)
        if failed or lapack.dpocon(factor, norm, uplo="L")[0] * TRUSTED_CONDITION < 1:
            return None
        solution, _ = lapack.dpotrs(factor, cross * balance[:, None], lower=True)
        return np.asarray(solution * balance[:, None])

    @cached_property
    def _normal(self) -> tuple[Floats, Floats]:
        """The feature-feature and feature-factor products."""
        train = dense(self.train)
        products = train.scatter if self.intercept else train.products_about(self.centre)
        gram, cross = self._standardized(
            products[: self.d] if len(self.live) == self.d else products[self.live]
        )
        gram /= self.unit[:, None]
        return gram, cross / self.unit[:, None]

    def _standardized(self, rows: Floats) -> tuple[Floats, Floats]:
        features = rows[:, : self.d] if len(self.live) == self.d else rows[:, self.live]
        return features / self.unit, rows[:, self.d :]
