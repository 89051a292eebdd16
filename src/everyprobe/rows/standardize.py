"""Columns with a mean of 0 and a deviation of 1."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats


@dataclass(frozen=True, eq=False)
class Standard:
    centre: Floats
    size: Floats  # infinite for a constant column, which so becomes 0

    @classmethod
    def of(cls, values: Floats) -> "Standard":
        varies = np.ptp(values, axis=0) > 0
        return cls(values.mean(axis=0), np.where(varies, values.std(axis=0), np.inf))

    def __call__(self, values: Floats) -> Floats:
        return np.asarray((values - self.centre) / self.size)

    def undo(self, values: Floats) -> Floats:
        return np.asarray(values * np.where(np.isinf(self.size), 0, self.size) + self.centre)
