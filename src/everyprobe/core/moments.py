"""Count, mean and centred co-moments: all that an audit needs to know of a set of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """Moments of the columns [features, factors] over at least one row."""

    count: int
    mean: Floats  # (d + n,)
    scatter: Floats  # (d + n, d + n): summed products of deviations from the mean

    def products_about(self, centre: Floats) -> Floats:
        """Summed products of deviations from another centre."""
        shift = self.mean - centre
        products = np.outer(self.count * shift, shift)
        products += self.scatter
        return products

    def columns_from(self, start: int) -> "Moments":
        return Moments(self.count, self.mean[start:], self.scatter[start:, start:])


def pool(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows together.

    Nothing is ever subtracted, so a column that is constant over the parts keeps a scatter of
    exactly 0, and no tolerance is needed to recognise it.
    """
    if len(parts) == 1:
        return parts[0]
    counts = np.array([part.count for part in parts])
    offsets = np.array([part.mean - parts[0].mean for part in parts])
    centre = counts @ offsets / counts.sum()
    offsets -= centre
    scatter = (offsets.T * counts) @ offsets
    for part in parts:
        scatter += part.scatter
    return Moments(int(counts.sum()), parts[0].mean + centre, scatter)


class Complements:
    """For any one part, the moments of all the others, in O(sqrt(parts)) additions."""

    def __init__(self, parts: Sequence[Moments]) -> None:
        self._size = max(10, round(len(parts) ** 0.5))
        self._runs = [parts[at : at + self._size] for at in range(0, len(parts), self._size)]
        self._pooled = [pool(run) for run in self._runs] if len(self._runs) > 1 else []

    def without(self, index: int) -> Moments:
        run, place = divmod(index, self._size)
        near = [part for at, part in enumerate(self._runs[run]) if at != place]
        return pool(near + self._pooled[:run] + self._pooled[run + 1 :])
