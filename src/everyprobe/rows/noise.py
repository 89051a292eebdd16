"""The covariance of the labels' noise, as the user states it or as repeated measurements show."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats, Ints
from everyprobe.rows.columns import Columns
from everyprobe.rows.schema import Schema, positions_in


class StatedNoise(NamedTuple):
    """A factor that is not named has none."""

    names: tuple[str, ...]
    values: Floats  # a covariance matrix, or else a variance for each cell
    by_cell: bool

    def take(self, rows: Ints) -> "StatedNoise":
        return self._replace(values=self.values[rows]) if self.by_cell else self

    def places_in(self, factors: Schema) -> tuple[list[int], list[int]]:
        """Its own columns that are among these factors, and their places there."""
        places = enumerate(positions_in(factors.names, self.names))
        found = {at: place for at, place in places if place is not None}
        return [*found], [*found.values()]


class Items(NamedTuple):
    """Items that were measured once or more."""

    codes: Ints
    masses: Floats  # (items, 2): the sum of their rows' weights, and that of the squares
    means: Floats  # (items, n)


@dataclass(frozen=True, eq=False)
class Noise:
    """Sums over rows, so that batches add up."""

    total: Floats  # (n, n): of the stated covariances, or of the products within items
    masses: Floats  # (n,): the rows that the stated ones are summed over
    items: tuple[Items, ...] = ()
    estimated: bool = False

    @classmethod
    def constant(cls, given: StatedNoise, factors: Schema, mass: float = 1) -> "Noise":
        (known, own), n = given.places_in(factors), len(factors.names)
        total = np.zeros((n, n))
        total[np.ix_(own, own)] = given.values[np.ix_(known, known)] * mass
        return cls(total, np.full(n, float(mass)))

    @classmethod
    def stated(cls, given: StatedNoise, factors: Columns, weights: Floats | None) -> "Noise":
        """A cell's variance counts where both it and its label are known."""
        weights = np.ones(len(factors)) if weights is None else weights
        if not given.by_cell:
            return cls.constant(given, factors.schema, weights.sum())
        (known, own), n = given.places_in(factors.schema), len(factors.schema.names)
        total, masses = np.zeros((n, n)), np.full(n, weights.sum())
        masses[own] = 0
        for start in range(0, len(factors), step := 2**16 // n + 1):
            rows = slice(start, start + step)
            cells = (given.values[rows][:, known] + 0 * factors.values[rows][:, own]).astype(float)
            cells[lacking := np.isnan(cells)] = 0
            total[own, own] += weights[rows] @ cells
            masses[own] += weights[rows] @ ~lacking
        return cls(total, masses)

    @classmethod
    def of_repeats(cls, codes: Ints, factors: Columns, weights: Floats | None) -> "Noise":
        z, n = np.asarray(factors.values, np.float64), len(factors.schema.names)
        weights = np.ones(len(z)) if weights is None else weights
        z, codes, weights = z[weights > 0], codes[weights > 0], weights[weights > 0]
        if np.isnan(z).any():
            return cls(*_within_items_with_gaps(codes, z), estimated=True)
        rows = Items(codes, np.column_stack([weights, weights**2]), z)
        return cls(np.zeros((n, n)), np.zeros(n), (rows,), True).compact()

    def __add__(self, other: "Noise") -> "Noise":
        sums = self.total + other.total, self.masses + other.masses, self.items + other.items
        both = Noise(*sums, self.estimated)
        sizes = [len(each.codes) for each in both.items]
        return both.compact() if sizes and sum(sizes) > 2 * sizes[0] else both

    def compact(self) -> "Noise":
        """With each item once. What lay between its parts joins the products within it."""
        if not self.items:
            return self
        codes, masses, means = (np.concatenate(each) for each in zip(*self.items, strict=True))
        codes, first, item = np.unique(codes, return_index=True, return_inverse=True)
        sums, shifts = _summing(item), means - means[first][item]
        together = sums @ masses
        centres = sums @ (shifts * masses[:, :1]) / together[:, :1]
        shifts = (shifts - centres[item]) * masses[:, :1] ** 0.5
        merged = Items(codes, together, means[first] + centres)
        return replace(self, total=self.total + shifts.T @ shifts, items=(merged,))

    def mapped(self, mapping: Any) -> "Noise":
        """That of the factors times a sparse matrix of zeros and ones."""
        items = tuple(each._replace(means=each.means @ mapping) for each in self.items)
        masses = self.masses @ mapping / np.maximum(mapping.sum(axis=0), 1)
        return Noise(mapping.T @ (mapping.T @ self.total).T, masses, items, self.estimated)

    @property
    def covariance(self) -> Floats:
        if not self.items:
            roots = np.sqrt(np.where(self.masses > 0, self.masses, 1))
            return np.asarray(self.total / roots / roots[:, None])
        own = self.compact()
        masses, squares = own.items[0].masses.T
        return own.total / _checked(np.sum(masses - squares / masses), masses.sum())


def _within_items_with_gaps(codes: Ints, z: Floats) -> tuple[Floats, Floats]:
    """Each pair's products, over what noise of covariance 1 would give for the same gaps."""
    item = np.unique(codes, return_inverse=True)[1]
    sums, seen = _summing(item), 1.0 * ~np.isnan(z)
    shares = 1 / np.maximum(sums @ seen, 1)
    deviations = np.nan_to_num(z - (sums @ np.nan_to_num(z) * shares)[item])
    part = (seen * shares[item]).T @ seen
    overlaps = [
        shares[:, at] @ ((sums @ (seen * own[:, None])) ** 2 * shares)
        for at, own in enumerate(seen.T)
    ]
    freedom = seen.T @ seen - part - part.T + overlaps
    _checked(freedom.diagonal().min(), len(z))
    values, vectors = np.linalg.eigh(
        deviations.T @ deviations / np.where(freedom > 0.1, freedom, np.inf)
    )
    return vectors * np.maximum(values, 0) @ vectors.T, np.ones(z.shape[1])


def _summing(item: Ints) -> Any:
    from scipy.sparse import csr_array  # slow to import

    shape = item.max(initial=-1) + 1, len(item)
    return csr_array((np.ones(len(item)), (item, np.arange(len(item)))), shape)


def _checked(freedom: float, mass: float) -> float:
    if not freedom > 1e-12 * mass:
        raise InputError(
            "No item has each factor measured twice, so the repeats show no noise; give the rows "
            "of one item the same label."
        )
    return float(freedom)
