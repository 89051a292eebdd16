"""What every solver offers, and the two forms that several of them share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from everyprobe.core.moments import Factored, Moments
from everyprobe.core.probes.equations import Equations
from everyprobe.core.types import Floats

# Past this condition number, rounding in the moments can reach a loss's sixth decimal.
TRUSTED_CONDITION = 1e10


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

    def losses(self, scored: Moments, factor_weight: Floats) -> Floats:
        """For each penalty, the weighted squared error on other rows, less their own squares."""
        equations, n = self.equations, len(factor_weight)
        directions = equations.in_own_units(self.weights(), n)
        directions[scored.factors] = -np.tile(np.eye(n), len(self.penalties))
        errors = np.einsum("ij,ij->j", directions, scored.scatter @ directions)
        errors += scored.count * ((scored.mean - equations.centre) @ directions) ** 2
        own = scored.of_factors().products_about(equations.centre[scored.factors]).diagonal()
        return np.asarray((errors.reshape(-1, n) - own) @ factor_weight**2)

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

    def weights(self) -> Floats:
        scaled = np.hstack([self.cross / (self.values + each)[:, None] for each in self.penalties])
        return np.asarray(self.span @ (scaled if self.mixing is None else self.mixing @ scaled))

    def losses(self, scored: Moments, factor_weight: Floats) -> Floats:
        """The error is a quadratic form in the scales that a penalty gives the basis."""
        among, across = self._products(scored)
        fitted = self.cross * factor_weight
        linear = np.einsum("ij,ij->i", fitted, across * factor_weight)
        quadratic = fitted @ fitted.T
        quadratic *= among
        scales = 1 / (self.values + self.penalties[:, None])  # (penalties, rank)
        return np.asarray(np.einsum("ij,ij->i", scales @ quadratic - 2 * linear, scales))

    def rounding(self, growth: float) -> tuple[float, bool]:
        if not (self.squared and self.rank):
            return growth**0.5, True
        values = self.values + self.penalties.min()
        return growth, bool(values.max() < TRUSTED_CONDITION * values.min())

    def _products(self, scored: Moments) -> tuple[Floats, Floats]:
        """V'X'XV and V'X'Z of other rows."""
        equations, rank, n = self.equations, self.rank, self.cross.shape[1]
        if isinstance(scored, Factored):
            features, factors = equations.standardized(scored.root_about(equations.centre))
            along = features @ self.span
            along = along if self.mixing is None else along @ self.mixing
            return along.T @ along, along.T @ factors
        vectors = self.span if self.mixing is None else self.span @ self.mixing
        directions = equations.in_own_units(np.pad(vectors, [(0, 0), (0, n)]), n)
        directions[scored.factors, rank:] = np.eye(n)
        products = scored.products_along(directions, equations.centre)
        return products[:rank, :rank], products[:rank, rank:]
