"""The residual matrix, block by block: the losses of all tasks, and how they vary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.moments import Moments, pool

_LEAST_CEILING, _SAFE_CEILING = 0.05, 0.3


@dataclass(frozen=True, eq=False)
class Residuals:
    counts: Ints  # (B,)
    errors: Floats  # (B, n, n): summed products of residuals
    # (B, n, n): the same for the reference, which predicts the overall mean or from the controls
    spreads: Floats
    rounding: Floats | None = None  # (n,): the variance that each factor has from being rounded
    weights: Floats | None = None  # (B,): their sums, where rows are weighted
    totals: Floats | None = None  # (B, n): beside controls, the squares about the overall mean
    # Where labels have gaps. (B, 3, n): the squares of errors and reference, and the mass, over
    # the rows that have each factor; and by how much the blocks understate the uncertainty.
    observed: Floats | None = None
    inflation: Floats | None = None
    noise: Floats | None = None  # (n, n): the covariance that was taken out of all the products

    @classmethod
    def of(
        cls, blocks: Sequence[Moments], errors: Sequence[Floats], controlled: Sequence[Floats] = ()
    ) -> "Residuals":
        """`controlled` holds the errors of the controls alone."""
        factors = [block.of_factors() for block in blocks]
        mean = pool(factors).mean
        spreads = np.array([block.products_about(mean) for block in factors])
        return cls(
            np.array([block.count for block in blocks]),
            np.array(errors),
            np.array(controlled) if controlled else spreads,
            weights=np.array([block.mass for block in blocks]) if blocks[0].weights else None,
            totals=np.einsum("bii->bi", spreads).copy() if controlled else None,
        )

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def masses(self) -> Floats:
        return self.counts.astype(np.float64) if self.weights is None else self.weights

    @cached_property
    def matrix(self) -> Floats:
        """R. The loss of task b is b'Rb."""
        return np.asarray(self.errors.sum(axis=0) / self.masses.sum())

    @cached_property
    def covariance(self) -> Floats:
        """C, the reference. Unless that is replaced, the variance of task b's label is b'Cb."""
        return np.asarray(self.spreads.sum(axis=0) / self.masses.sum())

    @property
    def squares(self) -> Floats:
        """(3, n, B): each factor's squared errors, those of its reference, and its mass."""
        if self.observed is not None:
            return self.observed.transpose(1, 2, 0)
        own = (np.einsum("bii->ib", each) for each in (self.errors, self.spreads))
        return np.array(np.broadcast_arrays(*own, self.masses))

    @property
    def variances(self) -> Floats:
        """Of the factors themselves, whatever the controls."""
        totals = self.squares[1].T if self.totals is None else self.totals
        return np.asarray(totals.sum(axis=0) / self.squares[2].sum(axis=1))

    @property
    def least_ceiling(self) -> float:
        """A task whose ceiling is lower cannot be told from one that is all noise."""
        by_chance = 3 * (2 * len(self.errors[0]) / self.n_rows) ** 0.5
        return float(np.clip(by_chance, _LEAST_CEILING, _SAFE_CEILING))

    @cached_property
    def deviation(self) -> Floats:
        """It is 0 for a factor that is constant, or all noise."""
        own = self.covariance.diagonal()
        least = 0 if self.noise is None else self.least_ceiling * (own + self.noise.diagonal())
        return np.sqrt(np.where(own > np.maximum(least, 0), own, 0))

    @property
    def varying(self) -> Mask:
        return self.deviation > 0

    @cached_property
    def unit_weights(self) -> Floats:
        """The weight that gives each factor a variance of 1, and 0 for a constant factor."""
        weights: Floats = np.zeros_like(self.deviation)
        return np.divide(1, self.deviation, out=weights, where=self.varying)

    def select(self, blocks: Mask) -> "Residuals":
        names = "counts", "errors", "spreads", "weights", "totals", "observed"
        own = {name: getattr(self, name) for name in names}
        return replace(self, **{k: each[blocks] for k, each in own.items() if each is not None})

    def minus(self, other: "Residuals") -> "Residuals":
        """The paired difference from another representation on the same blocks."""
        errors = self.errors - other.errors
        if self.observed is not None:  # each fills the gaps in its own way, in R and C alike
            errors -= self.spreads - other.spreads
        return replace(self, errors=errors, observed=None)

    def without_noise(self, noise: Floats) -> "Residuals":
        """R - S against C - S."""
        products, observed = self.masses[:, None, None] * noise, self.observed
        if observed is not None:
            observed = observed - np.array([[1], [1], [0]]) * observed[:, 2:] * noise.diagonal()
        own = self.errors - products, self.spreads - products
        return replace(self, errors=own[0], spreads=own[1], observed=observed, noise=noise)

    def keeping(self, factors: Mask) -> "Residuals":
        """The other factors count as constant."""
        both = np.outer(factors, factors)
        observed = None if self.observed is None else self.observed.copy()
        if observed is not None:
            observed[:, :2] *= factors
        return replace(
            self, errors=self.errors * both, spreads=self.spreads * both, observed=observed
        )
