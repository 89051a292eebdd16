"""The residual matrix, block by block: the losses of all tasks, and how they vary."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.moments import Moments

_LEAST_CEILING, _SAFE_CEILING = 0.05, 0.3  # in R²
_BY_BLOCK = (
    *("counts", "errors", "spreads", "weights", "squared_weights"),
    *("totals", "observed", "first_order"),
)


class FactorSums(NamedTuple):
    """Sums over the rows that have each factor, as (n, B)."""

    errors: Floats  # squared
    spreads: Floats  # the squared errors of the reference
    masses: Floats


@dataclass(frozen=True, eq=False)
class Residuals:
    """With U the probe's errors on the factors, R is U'U / N. C is the same for the reference.

    The reference predicts the overall mean or, where there are controls, from those alone. The
    task with weights b has the loss b'Rb, and the R² 1 - b'Rb / b'Cb.
    """

    counts: Ints  # (B,)
    errors: Floats  # (B, n, n): U'U
    spreads: Floats  # (B, n, n): the same for the reference
    rounding: Floats | None = None  # (n,): the variance that each factor has from being rounded
    weights: Floats | None = None  # (B,): their sums, where rows are weighted
    squared_weights: Floats | None = None  # (B,): the sums of their squares, if those are known
    totals: Floats | None = None  # (B, n): beside controls, the squares about the overall mean
    observed: Floats | None = None  # (B, 3, n): the `FactorSums`, where labels have gaps
    inflation: Floats | None = None  # with gaps, by how much the blocks understate the uncertainty
    noise: Floats | None = None  # (n, n): the covariance that was taken out of all the products
    # (B, 3, n): the sums of the probe's errors u, the reference's v, and uv. They show an offset
    # or a wrong slope, so they are kept where the rows may be of another kind than the training's.
    first_order: Floats | None = None

    @classmethod
    def of(
        cls,
        blocks: Sequence[Moments],
        errors: Sequence[Floats] | Floats,
        of_controls: Sequence[Floats] = (),
    ) -> "Residuals":
        """From each block's moments and U'U, and the U'U of any controls alone."""
        means = np.array([block.mean[block.factors] for block in blocks])
        masses = np.array([block.mass for block in blocks])
        mean = means[0] + masses @ (means - means[0]) / masses.sum()  # exact for a constant
        spreads = np.empty((len(blocks), len(mean), len(mean)))
        for spread, block in zip(spreads, blocks, strict=True):
            spread[:] = block.of_factors().products_about(mean)
        sums = np.array([block.weights for block in blocks]) if blocks[0].weights else None
        return cls(
            counts=np.array([block.count for block in blocks]),
            errors=np.asarray(errors),
            spreads=np.array(of_controls) if of_controls else spreads,
            weights=None if sums is None else sums[:, 0].copy(),
            squared_weights=None if sums is None else sums[:, 1].copy(),
            totals=np.einsum("bii->bi", spreads).copy() if of_controls else None,
        )

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def effective_rows(self) -> float:
        """As many rows of equal weight would tell as much."""
        if self.squared_weights is None:
            return self.n_rows
        return float(self.masses.sum() ** 2 / self.squared_weights.sum())

    @property
    def masses(self) -> Floats:
        return self.counts.astype(np.float64) if self.weights is None else self.weights

    @cached_property
    def matrix(self) -> Floats:
        """R."""
        return np.asarray(self.errors.sum(axis=0) / self.masses.sum())

    @cached_property
    def covariance(self) -> Floats:
        """C."""
        return np.asarray(self.spreads.sum(axis=0) / self.masses.sum())

    @cached_property
    def by_factor(self) -> FactorSums:
        if self.observed is not None:
            return FactorSums(*self.observed.transpose(1, 2, 0))
        errors, spreads = np.einsum("bii->ib", self.errors), np.einsum("bii->ib", self.spreads)
        return FactorSums(errors, spreads, np.broadcast_to(self.masses, errors.shape))

    @property
    def variances(self) -> Floats:
        """Of the factors themselves, whatever the controls."""
        sums = self.by_factor
        totals = sums.spreads.T if self.totals is None else self.totals
        return np.asarray(totals.sum(axis=0) / sums.masses.sum(axis=1))

    @property
    def least_ceiling(self) -> float:
        """A task whose ceiling is lower cannot be told from one that is all noise."""
        by_chance = 3 * (2 * len(self.errors[0]) / self.n_rows) ** 0.5
        return float(np.clip(by_chance, _LEAST_CEILING, _SAFE_CEILING))

    @cached_property
    def deviation(self) -> Floats:
        """It is 0 for a factor that is constant, or all noise."""
        variances = self.covariance.diagonal()
        least = np.zeros_like(variances)
        if self.noise is not None:
            least = np.maximum(self.least_ceiling * (variances + self.noise.diagonal()), 0)
        return np.sqrt(np.where(variances > least, variances, 0))

    @cached_property
    def varying(self) -> Mask:
        return self.deviation > 0

    @cached_property
    def unit_weights(self) -> Floats:
        """The weight that gives each factor a variance of 1, and 0 for a constant factor."""
        weights: Floats = np.zeros_like(self.deviation)
        return np.divide(1, self.deviation, out=weights, where=self.varying)

    def select(self, blocks: Mask) -> "Residuals":
        present = [name for name in _BY_BLOCK if getattr(self, name) is not None]
        return replace(self, **{name: getattr(self, name)[blocks] for name in present})

    def pooled(self, blocks: Mask) -> "Residuals":
        """Those blocks as one, which saves a copy of each."""
        present = [name for name in _BY_BLOCK if getattr(self, name) is not None]
        chosen = np.flatnonzero(blocks)
        sums = {name: sum(getattr(self, name)[at] for at in chosen) for name in present}
        return replace(self, **{name: np.asarray(total)[None] for name, total in sums.items()})

    def minus(self, other: "Residuals") -> "PairedResiduals":
        """The paired difference from another representation on the same blocks."""
        errors = self.errors - other.errors
        if self.observed is not None:  # each fills the gaps in its own way, in R and C alike
            errors -= self.spreads - other.spreads
        shared = {field.name: getattr(self, field.name) for field in fields(Residuals)}
        return replace(
            PairedResiduals(**shared, compared=(self, other)), errors=errors, observed=None
        )

    def without_noise(self, noise: Floats) -> "Residuals":
        """R - S against C - S, for noise of covariance S."""
        products = self.masses[:, None, None] * noise
        observed = None
        if self.observed is not None:
            observed = self.observed.copy()
            observed[:, :2] -= observed[:, 2:] * noise.diagonal()
        errors, spreads = self.errors - products, self.spreads - products
        return replace(self, errors=errors, spreads=spreads, observed=observed, noise=noise)

    def keeping(self, factors: Mask) -> "Residuals":
        """The other factors count as constant."""
        both = np.outer(factors, factors)
        observed = None
        if self.observed is not None:
            observed = self.observed.copy()
            observed[:, :2] *= factors
        errors, spreads = self.errors * both, self.spreads * both
        return replace(self, errors=errors, spreads=spreads, observed=observed)


@dataclass(frozen=True, eq=False, kw_only=True)
class PairedResiduals(Residuals):
    """Its errors are those of one representation less those of another."""

    compared: tuple[Residuals, Residuals]
