"""The least-squares problem of one probe, on standardized features."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from everyprobe.core.options import Settings
from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Factored, Moments, dense
from everyprobe.probes.ridge.row_products import RowProducts, StandardRows

EPSILON = float(np.finfo(float).eps)

Progress = dict[str, Any]  # what solvers keep, by their names, for when they meet the same rows


@dataclass(frozen=True)
class Objective:
    """The settings that define a ridge regression."""

    ridge: float | Literal["auto", "shared"]
    intercept: bool
    standardize: bool
    on_kernel: bool = False  # the sizes of a kernel's features define it, so they are not scaled
    single: bool = False  # whether large products and factors may be formed in float32
    # What standardizing divides each feature by, in place of its deviation in the training rows.
    feature_units: Floats | None = field(default=None, compare=False)
    row_products: RowProducts | None = field(default=None, compare=False)  # in those units

    @classmethod
    def of(cls, settings: Settings) -> "Objective":
        return cls(settings.ridge, settings.intercept, settings.standardize)

    def for_controls(self) -> "Objective":
        return replace(self, ridge="auto", on_kernel=False, feature_units=None)

    @property
    def scales_features(self) -> bool:
        return self.standardize and not self.on_kernel

    @property
    def dtype(self) -> type:
        return np.float32 if self.single else np.float64


@dataclass(frozen=True, eq=False)
class Equations:
    """Minimise |Z - XW|² + ridge |W|², for standardized features X (N, live) and W (live, n)."""

    train: Moments
    objective: Objective
    live: Ints  # the features that say anything
    unit: Floats  # (live,): what each is divided by
    centre: Floats  # (d + n,)
    progress: Progress

    @classmethod
    def of(
        cls, train: Moments, objective: Objective, penalised: bool, progress: Progress | None = None
    ) -> "Equations":
        centre = train.mean if objective.intercept else np.zeros_like(train.mean)
        squares = train.squares[train.features]
        live = np.flatnonzero((squares > 0) | (train.mean != centre)[train.features])
        unit = np.sqrt(np.maximum(squares[live], 0) / train.mass)
        if objective.feature_units is not None:
            live = live[np.isfinite(objective.feature_units[live])]
            unit = objective.feature_units[live]
        # Without an intercept a constant column is live. StandardScaler leaves it as it is; with
        # no penalty its unit is free, and its own size conditions the problem best.
        unit = np.where(unit > 0, unit, 1.0 if penalised else np.abs(train.mean[live]))
        if not objective.scales_features:
            unit = np.ones_like(unit)
        return cls(train, objective, live, unit, centre, {} if progress is None else progress)

    @property
    def intercept(self) -> bool:
        return self.objective.intercept

    @property
    def floor(self) -> float:
        """An eigenvalue below this share of the largest is rounding."""
        return max(len(self.live), 64) * EPSILON

    @property
    def full_rank(self) -> int:
        return min(len(self.live), self.train.count - self.intercept)

    def normal(self) -> tuple[Floats, Floats]:
        """X'X and X'Z, fresh each time."""
        products, cross = self.unscaled()
        gram = products / self.unit
        gram /= self.unit[:, None]
        return gram, cross / self.unit[:, None]

    def unscaled(self) -> tuple[Floats, Floats]:
        """The same before the features are standardized. It saves a copy, so do not change it."""
        train = dense(self.train)
        products = train.scatter if self.intercept else train.products_about(self.centre)
        both = (self._live,) * 2 if isinstance(self._live, slice) else np.ix_(self.live, self.live)
        return products[both], products[self._live, train.factors]

    @cached_property
    def rows(self) -> StandardRows:
        """Where the moments are a root: matrices with the products of all the features and of Z."""
        scales = self.in_own_units(np.ones((len(self.live), 1)))[:, 0]
        products = self.objective.row_products
        if products is None or not np.array_equal(products.scales[self.live], scales[self.live]):
            products = RowProducts(self._pieces, scales, self.objective.dtype)
        return StandardRows(self._pieces, products)

    @cached_property
    def root(self) -> tuple[Floats, Floats]:
        """The same as two plain matrices, and of the live features alone."""
        return self.standardized(np.vstack(self._pieces))

    def standardized(self, rows: Floats) -> tuple[Floats, Floats]:
        return rows[:, self._live] / self.unit, rows[:, self.train.factors]

    @cached_property
    def _pieces(self) -> tuple[Floats, ...]:
        assert isinstance(self.train, Factored)
        return self.train.pieces if self.intercept else self.train.pieces_about(self.centre)

    def in_own_units(self, weights: Floats, n_more_rows: int = 0) -> Floats:
        """Weights on the live, standardized features, as weights on all. More rows are zeros."""
        on_all = np.zeros((self.train.n_features + n_more_rows, weights.shape[1]))
        on_all[self._live] = weights
        on_all[self._live] /= self.unit[:, None]
        return on_all

    @property
    def _live(self) -> slice | Ints:
        """A slice saves a copy."""
        return self.train.features if len(self.live) == self.train.n_features else self.live
