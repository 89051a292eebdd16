"""What every solver offers, and the two forms that several of them share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.moments import Factored, Moments
from everyprobe.probes.ridge.equations import EPSILON, Equations
from everyprobe.probes.ridge.thin_errors import FoldErrors

# Past this condition number, rounding in the moments can reach a loss's sixth decimal.
TRUSTED_CONDITION = 1e10
_FEW_COLUMNS = 8_192
_NEGLIGIBLE = 1e-13


class TooCoarse(Exception):
    """Products in float32 cannot serve these rows."""


@dataclass(frozen=True, eq=False)
class Solver(ABC):
    """Equations that were factored once, and are then solved for each penalty at little cost."""

    equations: Equations
    penalties: Floats
    rank: int
    # Whether it spans only the directions that its penalties need, far above the rounding.
    partial: bool = field(default=False, kw_only=True)

    @abstractmethod
    def solutions(self) -> Floats:
        """In the solver's own coordinates, for each penalty side by side: (any, penalties × n)."""

    def weights(self, solutions: Floats) -> Floats:
        """W, (live, columns), of the solutions or of any mix of their columns."""
        return solutions

    @property
    def lost(self) -> int:
        """Directions that the rows could span, but that vanish in rounding."""
        return 0 if self.partial else max(self.equations.full_rank - self.rank, 0)

    @property
    def stable(self) -> bool:
        """Whether the system was conditioned well enough for its rounding not to matter."""
        return True

    def rounding(self, cancellation: float) -> float:
        """About how far rounding can move a loss whose terms cancel this much."""
        return EPSILON * cancellation

    def misfits(self, solutions: Floats, weights: Floats) -> Floats | None:
        """How far float32 moved the fitted values, (rows, columns), if that is measured."""
        return None

    def errors(
        self, scored: Moments, factor_weights: Floats, places: Ints
    ) -> tuple[Floats, Floats]:
        """The errors U on other rows, less what predicting the mean would leave.

        That is U'U - Z'Z = W'(X'XW - 2X'Z), made symmetric.

        Returns:
            Its weighted trace for every penalty, and the whole matrix at these places of the grid.
        """
        equations, features, n = self.equations, scored.features, len(factor_weights)
        weights = equations.in_own_units(self.weights(self.solutions()))
        shift = scored.mean - equations.centre
        pulls = scored.scatter[features, features] @ weights
        pulls += np.outer(scored.mass * shift[features], shift[features] @ weights)
        cross = scored.cross() + scored.mass * np.outer(shift[features], shift[scored.factors])
        by_penalty = len(weights), -1, n
        weights, pulls = weights.reshape(by_penalty), pulls.reshape(by_penalty)
        pulls -= 2 * cross[:, None]
        losses = np.einsum("ipj,ipj->pj", weights, pulls) @ factor_weights**2
        matrices = (weights[:, at].T @ pulls[:, at] for at in places)
        return losses, _symmetric(matrices, len(places), n)


@dataclass(frozen=True, eq=False)
class Solved(Solver):
    """Weights that a solver has already found."""

    found: Floats

    def solutions(self) -> Floats:
        return self.found


@dataclass(frozen=True, eq=False)
class Eigenbasis(Solver):
    """X'X = V diag(values) V', so W = V diag(1 / (values + ridge)) V'X'Z."""

    values: Floats  # (rank,)
    span: Floats  # (live, rank): V
    cross: Floats  # (rank, n): V'X'Z
    squared: bool = True  # whether the condition number is that of the features, squared

    @property
    def vectors(self) -> Floats:
        return self.span

    def solutions(self) -> Floats:
        return np.hstack([self.cross / (self.values + p)[:, None] for p in self.penalties])

    def weights(self, solutions: Floats) -> Floats:
        return np.asarray(self.span @ solutions)

    def errors(
        self, scored: Moments, factor_weights: Floats, places: Ints
    ) -> tuple[Floats, Floats]:
        """The error is a quadratic form in the scales that a penalty gives the basis."""
        among, across = self._products(scored)
        fitted = self.cross * factor_weights
        linear = np.einsum("ij,ij->i", fitted, across * factor_weights)
        quadratic = fitted @ fitted.T
        quadratic *= among
        scales = 1 / (self.values + self.penalties[:, None])  # (penalties, rank)
        losses = np.einsum("ij,ij->i", scales @ quadratic - 2 * linear, scales)
        matrices = self._matrices(among, across, scales[places])
        return losses, _symmetric(matrices, len(places), len(factor_weights))

    def thin_errors(self, scored: Moments, places: Ints) -> FoldErrors:
        """The same matrices, left in their parts."""
        scales = 1 / (self.values + self.penalties[places, None])
        errors = FoldErrors(scales, self.cross, *self._products(scored))
        return errors._replace(of_factors=errors.losses(None, np.float64))

    def _matrices(self, among: Floats, across: Floats, scales: Floats) -> Iterable[Floats]:
        n = self.cross.shape[1]
        if not self.rank or not 0 < len(scales) * n <= _FEW_COLUMNS:
            one_by_one = (scale[:, None] * self.cross for scale in scales)
            return (weights.T @ (among @ weights - 2 * across) for weights in one_by_one)
        mixes, shapes = None, scales
        if self.rank > len(scales) and self._is_tame:
            # The penalties' scales span only a few dimensions, so a few products give them all.
            mixes, sizes, shapes = np.linalg.svd(scales * self.values, full_matrices=False)
            kept = sizes > _NEGLIGIBLE * sizes[0]
            mixes, shapes = mixes[:, kept] * sizes[kept], shapes[kept] / self.values
        columns = (shapes[:, None] * self.cross.T).reshape(-1, self.rank)
        pulls = (columns @ among).reshape(len(shapes), n, self.rank)
        pulls = pulls if mixes is None else np.tensordot(mixes, pulls, 1)
        pulls -= 2 * across.T
        pulls *= scales[:, None]
        return np.asarray(pulls.reshape(-1, self.rank) @ self.cross).reshape(-1, n, n)

    @property
    def stable(self) -> bool:
        if not (self.squared and self.rank):
            return True
        values = self.values + self.penalties.min()
        return bool(values.max() < TRUSTED_CONDITION * values.min())

    def rounding(self, cancellation: float) -> float:
        return EPSILON * (cancellation if self.squared and self.rank else math.sqrt(cancellation))

    @property
    def _is_tame(self) -> bool:
        """A wide spectrum has no few dimensions, and would magnify what they leave out."""
        return bool(self.values.max() < 1e4 * self.values.min())

    def _products(self, scored: Moments) -> tuple[Floats, Floats]:
        """V'X'XV and V'X'Z of other rows."""
        equations = self.equations
        if isinstance(scored, Factored):
            vectors = equations.in_own_units(self.vectors)
            pieces = scored.pieces_about(equations.centre)
            along = np.vstack([piece[:, scored.features] @ vectors for piece in pieces])
            factors = np.vstack([piece[:, scored.factors] for piece in pieces])
            return along.T @ along, along.T @ factors
        vectors, columns = equations.in_own_units(self.vectors), scored.features
        shift = scored.mass**0.5 * (scored.mean - equations.centre)
        bias = shift[columns] @ vectors
        among = vectors.T @ scored.scatter[columns, columns] @ vectors
        among += np.outer(bias, bias)
        return among, vectors.T @ scored.cross() + np.outer(bias, shift[scored.factors])


def _symmetric(matrices: Iterable[Floats], count: int, n: int) -> Floats:
    if isinstance(matrices, np.ndarray):
        return np.asarray((matrices + matrices.transpose(0, 2, 1)) / 2)
    symmetric = np.empty((count, n, n))
    for into, matrix in zip(symmetric, matrices, strict=True):
        np.add(matrix, matrix.T, out=into)
        into /= 2
    return symmetric
