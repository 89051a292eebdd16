"""What every solver offers, and the two forms that several of them share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.moments import Factored, Moments
from everyprobe.probes.ridge.equations import Equations

# Past this condition number, rounding in the moments can reach a loss's sixth decimal.
TRUSTED_CONDITION = 1e10
_FEW_COLUMNS = 8_192
_NEGLIGIBLE = 1e-13


@dataclass(frozen=True, eq=False)
class Solver(ABC):
    """Equations that were factored once, and are then solved for each penalty at little cost."""

    equations: Equations
    penalties: Floats
    rank: int

    @abstractmethod
    def weights(self) -> Floats:
        """W for each penalty, side by side: (live, penalties × n)."""

    @property
    def lost(self) -> int:
        """Directions that the rows could span, but that vanish in rounding."""
        return max(self.equations.full_rank - self.rank, 0)

    def errors(self, scored: Moments, factor_weight: Floats, places: Ints) -> tuple[Floats, Floats]:
        """The errors U on other rows, less what predicting the mean would leave.

        That is the weighted sum of their squares for every penalty, and U'U at these places.
        """
        equations, n = self.equations, len(factor_weight)
        weights = equations.in_own_units(self.weights())
        shift, own = scored.mean - equations.centre, scored.features
        among = scored.scatter[own, own] @ weights
        among += np.outer(scored.mass * shift[own], shift[own] @ weights)
        across = scored.cross() + scored.mass * np.outer(shift[own], shift[scored.factors])
        weights, among = (each.reshape(len(each), -1, n) for each in (weights, among))
        among -= 2 * across[:, None]
        losses = np.einsum("ipj,ipj->pj", weights, among) @ factor_weight**2
        return losses, _symmetric(
            (weights[:, at].T @ among[:, at] for at in places), len(places), n
        )

    def rounding(self, growth: float) -> tuple[float, bool]:
        """How cancellation of this size magnifies rounding, and whether the solve was stable."""
        return growth, True


@dataclass(frozen=True, eq=False)
class Solved(Solver):
    """Weights that a solver has already found."""

    found: Floats

    def weights(self) -> Floats:
        return self.found


@dataclass(frozen=True, eq=False)
class Eigenbasis(Solver):
    """X'X = V diag(values) V', so W = V diag(1 / (values + ridge)) V'X'Z."""

    values: Floats  # (rank,)
    span: Floats  # (live, rank), or (live, rows) where there is a mixing
    cross: Floats  # (rank, n): V'X'Z
    mixing: Floats | None = None  # V is span @ mixing, which costs too much to form
    squared: bool = True  # whether the condition number is that of the features, squared

    @property
    def vectors(self) -> Floats:
        return self.span if self.mixing is None else self.span @ self.mixing

    def weights(self) -> Floats:
        scaled = np.hstack([self.cross / (self.values + each)[:, None] for each in self.penalties])
        return np.asarray(self.span @ (scaled if self.mixing is None else self.mixing @ scaled))

    def errors(self, scored: Moments, factor_weight: Floats, places: Ints) -> tuple[Floats, Floats]:
        """The error is a quadratic form in the scales that a penalty gives the basis."""
        among, across = self._products(scored)
        fitted = self.cross * factor_weight
        linear = np.einsum("ij,ij->i", fitted, across * factor_weight)
        quadratic = fitted @ fitted.T
        quadratic *= among
        scales = 1 / (self.values + self.penalties[:, None])  # (penalties, rank)
        losses = np.einsum("ij,ij->i", scales @ quadratic - 2 * linear, scales)
        return losses, _symmetric(
            self._matrices(among, across, scales[places]), len(places), len(fitted.T)
        )

    def _matrices(self, among: Floats, across: Floats, scales: Floats) -> Iterable[Floats]:
        n, products = self.cross.shape[1], None
        if 0 < len(scales) * n <= _FEW_COLUMNS and self.rank > len(scales) and self._is_tame:
            # The penalties' scales span only a few dimensions, so a few products give them all.
            mixes, sizes, shapes = np.linalg.svd(scales * self.values, full_matrices=False)
            kept = sizes > _NEGLIGIBLE * sizes[0]
            columns = (shapes[kept] / self.values).T[:, :, None] * self.cross[:, None]
            few = (among @ columns.reshape(self.rank, -1)).reshape(columns.shape)
            products = np.tensordot(mixes[:, kept] * sizes[kept], few, (1, 1))
        weights = (each[:, None] * self.cross for each in scales)
        return (
            own.T @ ((among @ own if products is None else products[at]) - 2 * across)
            for at, own in enumerate(weights)
        )

    def rounding(self, growth: float) -> tuple[float, bool]:
        if not (self.squared and self.rank):
            return growth**0.5, True
        values = self.values + self.penalties.min()
        return growth, bool(values.max() < TRUSTED_CONDITION * values.min())

    @property
    def _is_tame(self) -> bool:
        """A wide spectrum has no few dimensions, and would magnify what they leave out."""
        return bool(self.values.max() < 1e4 * self.values.min())

    def _products(self, scored: Moments) -> tuple[Floats, Floats]:
        """V'X'XV and V'X'Z of other rows."""
        equations = self.equations
        if isinstance(scored, Factored):
            features, factors = equations.standardized(scored.root_about(equations.centre))
            along = features @ self.span
            along = along if self.mixing is None else along @ self.mixing
            return along.T @ along, along.T @ factors
        vectors, own = equations.in_own_units(self.vectors), scored.features
        shift = scored.mass**0.5 * (scored.mean - equations.centre)
        bias = shift[own] @ vectors
        among = vectors.T @ scored.scatter[own, own] @ vectors
        among += np.outer(bias, bias)
        return among, vectors.T @ scored.cross() + np.outer(bias, shift[scored.factors])


def _symmetric(matrices: Iterable[Floats], count: int, n: int) -> Floats:
    found = np.empty((count, n, n))
    for into, each in zip(found, matrices, strict=True):
        np.add(each, each.T, out=into)
        into /= 2
    return found
