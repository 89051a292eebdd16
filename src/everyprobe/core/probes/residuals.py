"""The residual matrix, block by block: the losses of all tasks, and how they vary."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.moments import Moments, pool
from everyprobe.core.types import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Residuals:
    counts: Ints  # (B,)
    errors: Floats  # (B, n, n): summed products of residuals
    spreads: Floats  # (B, n, n): summed products of the factors about their overall mean
    rounding: Floats | None = None  # (n,): the variance that each factor has from being rounded

    @classmethod
    def of(cls, blocks: Sequence[Moments], errors: Sequence[Floats]) -> "Residuals":
        factors = [block.of_factors() for block in blocks]
        mean = pool(factors).mean
        return cls(
            np.array([block.count for block in blocks]),
            np.array(errors),
            np.array([block.products_about(mean) for block in factors]),
        )

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def matrix(self) -> Floats:
        """R. The loss of task b is b'Rb."""
        return np.asarray(self.errors.sum(axis=0) / self.n_rows)

    @cached_property
    def covariance(self) -> Floats:
        """C. The variance of task b's label is b'Cb."""
        return np.asarray(self.spreads.sum(axis=0) / self.n_rows)

    @cached_property
    def deviation(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    @property
    def varying(self) -> Mask:
        return self.deviation > 0

    @cached_property
    def unit_weights(self) -> Floats:
        """The weight that gives each factor a variance of 1, and 0 for a constant factor."""
        weights: Floats = np.zeros_like(self.deviation)
        return np.divide(1, self.deviation, out=weights, where=self.varying)

    def select(self, blocks: Mask) -> "Residuals":
        return Residuals(
            self.counts[blocks], self.errors[blocks], self.spreads[blocks], self.rounding
        )

    def minus(self, other: "Residuals") -> "Residuals":
        """The paired difference from another representation on the same blocks."""
        return Residuals(self.counts, self.errors - other.errors, self.spreads, self.rounding)
