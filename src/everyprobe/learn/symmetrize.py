"""Balancing a component's two sides, which the likelihood leaves free to differ in size."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import AnyArray, Floats


@dataclass(frozen=True, eq=False)
class Sides:
    median: Floats
    above: Floats  # the mean distance from the median, on each side of it
    below: Floats

    @classmethod
    def of(cls, outputs: Floats) -> "Sides":
        median = np.median(outputs, axis=0)
        above = 2 * np.maximum(outputs - median, 0).mean(axis=0)
        below = 2 * np.maximum(median - outputs, 0).mean(axis=0)
        return cls(median, np.where(above > 0, above, 1), np.where(below > 0, below, 1))

    def unbent(self) -> "Sides":
        """The same centre and overall size, with no bend."""
        size = (self.above + self.below) / 2
        return Sides(self.median, size, size)

    def __call__(self, outputs: AnyArray) -> Floats:
        centred = outputs - self.median
        return np.asarray(centred / np.where(centred > 0, self.above, self.below))

    def undo(self, components: AnyArray) -> Floats:
        sizes = np.where(components > 0, self.above, self.below)
        return np.asarray(components * sizes + self.median)
