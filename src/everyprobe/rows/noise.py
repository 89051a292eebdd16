"""The covariance of the labels' noise, as the user states it or as repeated measurements show."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats, Ints
from everyprobe.rows.columns import Columns
from everyprobe.rows.schema import Schema, positions_in

_PIECE_VALUES = 2**16


class StatedNoise(NamedTuple):
    """A factor that is not named has none."""

    names: tuple[str, ...]
    values: Floats  # a covariance matrix, or else a variance for each cell
    by_cell: bool
    counts: Floats | None = None  # of the ratings in each cell. A lone one may have no variance

    def take(self, rows: Ints) -> "StatedNoise":
        if not self.by_cell:
            return self
        counts = None if self.counts is None else self.counts[rows]
        return self._replace(values=self.values[rows], counts=counts)

    def places_in(self, factors: Schema) -> tuple[list[int], list[int]]:
        """Its own columns that are among these factors, and their places there."""
        places = enumerate(positions_in(factors.names, self.names))
        known = {column: place for column, place in places if place is not None}
        return [*known], [*known.values()]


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
    # (3, n): the ratings' squares about their items' means, the degrees of freedom of those, and
    # the rows of one rating. Such a row shows no spread, so it gets the pooled variance.
    ratings: Floats | None = None

    @classmethod
    def constant(cls, given: StatedNoise, factors: Schema, mass: float = 1) -> "Noise":
        columns, places = given.places_in(factors)
        n = len(factors.names)
        total = np.zeros((n, n))
        total[np.ix_(places, places)] = given.values[np.ix_(columns, columns)] * mass
        return cls(total, np.full(n, float(mass)))

    @classmethod
    def stated(cls, given: StatedNoise, factors: Columns, weights: Floats | None) -> "Noise":
        """A cell's variance counts where both it and its label are known."""
        weights = np.ones(len(factors)) if weights is None else weights
        if not given.by_cell:
            return cls.constant(given, factors.schema, weights.sum())
        columns, places = given.places_in(factors.schema)
        n = len(factors.schema.names)
        total, masses = np.zeros((n, n)), np.full(n, weights.sum())
        masses[places] = 0
        ratings = np.zeros((3, n))
        labels = factors.in_memory().matrix
        step = _PIECE_VALUES // max(len(places), 1) + 1
        for start in range(0, len(factors), step):
            rows = slice(start, start + step)
            variances = given.values[rows][:, columns].astype(float)
            labelled = np.isfinite(labels[rows, places])
            known = labelled & np.isfinite(variances)
            variances[~known] = 0
            total[places, places] += weights[rows] @ variances
            masses[places] += weights[rows] @ known
            if given.counts is not None:
                counts = np.nan_to_num(given.counts[rows][:, columns])
                freedom = known * np.maximum(counts - 1, 0)
                lone = labelled & ~known & (counts == 1)
                ratings[:, places] += weights[rows] @ [freedom * counts * variances, freedom, lone]
        return cls(total, masses, ratings=None if given.counts is None else ratings)

    @classmethod
    def of_repeats(cls, codes: Ints, factors: Columns, weights: Floats | None) -> "Noise":
        """The covariance within items. Each row starts as an item of its own."""
        weights = np.ones(len(factors)) if weights is None else weights
        counted = weights > 0
        labels = np.asarray(factors.values, np.float64)[counted]
        codes, weights, n = codes[counted], weights[counted], labels.shape[1]
        if np.isnan(labels).any():
            return cls(_within_items_with_gaps(codes, labels), np.ones(n), estimated=True)
        rows = Items(codes, np.column_stack([weights, weights**2]), labels)
        return cls(np.zeros((n, n)), np.zeros(n), (rows,), estimated=True).compact()

    def __add__(self, other: "Noise") -> "Noise":
        ratings = [noise.ratings for noise in (self, other) if noise.ratings is not None]
        both = Noise(
            total=self.total + other.total,
            masses=self.masses + other.masses,
            items=self.items + other.items,
            estimated=self.estimated,
            ratings=np.sum(ratings, axis=0) if ratings else None,
        )
        # Compacting only when the items have doubled keeps the cost of many batches linear.
        sizes = [len(items.codes) for items in both.items]
        return both.compact() if sizes and sum(sizes) > 2 * sizes[0] else both

    def compact(self) -> "Noise":
        """With each item once. What lay between its parts joins the products within it."""
        if not self.items:
            return self
        codes, masses, means = map(np.concatenate, zip(*self.items, strict=True))
        codes, first, item = np.unique(codes, return_index=True, return_inverse=True)
        summing, shifts = _summing(item), means - means[first][item]
        item_masses = summing @ masses
        centres = summing @ (shifts * masses[:, :1]) / item_masses[:, :1]
        deviations = (shifts - centres[item]) * masses[:, :1] ** 0.5
        merged = Items(codes, item_masses, means[first] + centres)
        return replace(self, total=self.total + deviations.T @ deviations, items=(merged,))

    def mapped(self, mapping: Any) -> "Noise":
        """That of the factors times a sparse matrix of zeros and ones."""
        return Noise(
            total=mapping.T @ (mapping.T @ self.total).T,
            masses=self.masses @ mapping / np.maximum(mapping.sum(axis=0), 1),
            items=tuple(items._replace(means=items.means @ mapping) for items in self.items),
            estimated=self.estimated,
            ratings=None if self.ratings is None else self.ratings @ mapping,
        )

    def _with_lone_ratings(self) -> tuple[Floats, Floats]:
        """`total` and `masses`, with the pooled variance for each row of one rating."""
        if self.ratings is None:
            return self.total, self.masses
        squares, freedom, lone = self.ratings
        if ((lone > 0) & (freedom == 0)).any():
            raise InputError(
                "A label of one rating has no standard deviation, and no item has two ratings "
                "from which to take one; state the variance of a rating as the noise."
            )
        pooled = squares / np.where(freedom > 0, freedom, 1)
        return self.total + np.diag(lone * pooled), self.masses + lone

    @property
    def covariance(self) -> Floats:
        if not self.items:
            total, masses = self._with_lone_ratings()
            roots = np.sqrt(np.where(masses > 0, masses, 1))
            return np.asarray(total / roots / roots[:, None])
        merged = self.compact()
        masses, squares = merged.items[0].masses.T
        freedom = float(np.sum(masses - squares / masses))  # each item's mean uses up a row
        _check_repeated(freedom, masses.sum())
        return merged.total / freedom


def _within_items_with_gaps(codes: Ints, labels: Floats) -> Floats:
    """Each pair's products, over what noise of covariance 1 would give for the same gaps."""
    item = np.unique(codes, return_inverse=True)[1]
    summing, seen = _summing(item), 1.0 * ~np.isnan(labels)
    shares = 1 / np.maximum(summing @ seen, 1)  # of a row in its item's mean
    deviations = np.nan_to_num(labels - (summing @ np.nan_to_num(labels) * shares)[item])
    with_one_mean = (seen * shares[item]).T @ seen
    with_both_means = [
        shares[:, at] @ ((summing @ (seen * has_factor[:, None])) ** 2 * shares)
        for at, has_factor in enumerate(seen.T)
    ]
    freedom = seen.T @ seen - with_one_mean - with_one_mean.T + with_both_means
    _check_repeated(freedom.diagonal().min(), len(labels))
    pairwise = deviations.T @ deviations / np.where(freedom > 0.1, freedom, np.inf)
    values, vectors = np.linalg.eigh(pairwise)
    return np.asarray(vectors * np.maximum(values, 0) @ vectors.T)


def _summing(item: Ints) -> Any:
    """A sparse matrix that adds up the rows of each item."""
    from scipy.sparse import csr_array  # slow to import

    shape = item.max(initial=-1) + 1, len(item)
    return csr_array((np.ones(len(item)), (item, np.arange(len(item)))), shape)


def _check_repeated(freedom: float, mass: float) -> None:
    if not freedom > 1e-12 * mass:
        raise InputError(
            "No item has each factor measured twice, so the repeats show no noise; give the rows "
            "of one item the same label."
        )
