"""Count, mean and centred co-moments: all that an audit needs to know of a set of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from everyprobe.core.types import Floats, Ints

_PANEL_VALUES = 2**16  # 512 KiB, which stays in cache

WeightSums = tuple[float, float]  # of the rows' weights, and of their squares


@dataclass(frozen=True, eq=False)
class _Roles:
    """The columns are the features and then the factors. Any controls are the last features."""

    count: int  # at least 1
    n_features: int
    mean: Floats  # (d + n,)
    n_controls: int = field(default=0, kw_only=True)
    weights: WeightSums | None = field(default=None, kw_only=True)

    @property
    def mass(self) -> float:
        """What the rows count for, together."""
        return self.weights[0] if self.weights else self.count

    @property
    def effective_count(self) -> float:
        """As many equal rows would tell as much."""
        return self.weights[0] ** 2 / self.weights[1] if self.weights else self.count

    @property
    def controls(self) -> slice:
        return slice(self.n_features - self.n_controls, self.n_features)

    @property
    def features(self) -> slice:
        return slice(self.n_features)

    @property
    def factors(self) -> slice:
        return slice(self.n_features, None)


@dataclass(frozen=True, eq=False)
class Dense(_Roles):
    scatter: Floats  # (d + n, d + n): summed products of deviations from the mean

    @property
    def squares(self) -> Floats:
        """The scatter's diagonal."""
        return self.scatter.diagonal()

    def cross(self) -> Floats:
        return self.scatter[self.features, self.factors]

    def products_about(self, centre: Floats) -> Floats:
        """Summed products of deviations from another centre."""
        shift = self.mean - centre
        products = np.outer(self.mass * shift, shift)
        products += self.scatter
        return products

    def products_along(self, directions: Floats, centre: Floats) -> Floats:
        """U'U, for U = (rows - centre) @ directions."""
        bias = (self.mean - centre) @ directions
        products = directions.T @ self.scatter @ directions
        return np.asarray((products + products.T) / 2 + self.mass * np.outer(bias, bias))

    def times(self, directions: Floats) -> Floats:
        return (directions.T @ self.scatter).T  # the quicker way round, for a few directions

    def among(self, rows: slice | Ints, columns: slice | Ints) -> Floats:
        """A part of the scatter."""
        return self.scatter[rows][:, columns]

    def of_factors(self) -> "Dense":
        return _last_columns(self, 0)


@dataclass(frozen=True, eq=False)
class Factored(_Roles):
    """The same moments as a root F, with F'F the scatter.

    A root does not square the condition number, and that of a few wide rows is small.
    """

    root: Floats  # (at most d + n, d + n)
    qr: bool  # whether it stays a root, by QR, once the rows outnumber the columns

    @property
    def scatter(self) -> Floats:
        return self.root.T @ self.root

    @cached_property
    def squares(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", self.root, self.root))

    def cross(self) -> Floats:
        return self.root[:, self.features].T @ self.root[:, self.factors]

    def root_about(self, centre: Floats) -> Floats:
        return np.vstack([self.root, self.mass**0.5 * (self.mean - centre)])

    def products_along(self, directions: Floats, centre: Floats) -> Floats:
        bias = self.mass**0.5 * (self.mean - centre) @ directions
        projected = np.vstack([self.root @ directions, bias])
        return projected.T @ projected

    def times(self, directions: Floats) -> Floats:
        return self.root.T @ (self.root @ directions)

    def among(self, rows: slice | Ints, columns: slice | Ints) -> Floats:
        return self.root[:, rows].T @ self.root[:, columns]

    def of_factors(self) -> Dense:
        return _last_columns(self, 0)


Moments = Dense | Factored


def of_controls(moments: Moments) -> Moments:
    """Without the features, and with the controls in their place."""
    kept = slice(moments.controls.start, None)
    if isinstance(moments, Dense) or len(moments.root) > len(moments.mean[kept]):
        return _last_columns(moments, moments.n_controls)
    return replace(
        moments,
        n_features=moments.n_controls,
        n_controls=0,
        mean=moments.mean[kept],
        root=moments.root[:, kept],
    )


def _last_columns(moments: Moments, n_features: int) -> Dense:
    kept = slice(moments.n_features - n_features, None)
    scatter = moments.among(kept, kept)
    return Dense(moments.count, n_features, moments.mean[kept], scatter, weights=moments.weights)


def compact(moments: Factored) -> Moments:
    """The same moments in no more room than a square, however high their root is."""
    if len(moments.root) <= len(moments.mean):
        return moments
    if moments.qr:
        return replace(moments, root=np.asarray(np.linalg.qr(moments.root, mode="r")))
    return dense(moments)


def mapped(moments: Moments, mapping: Any) -> Moments:
    """The moments of the columns times a sparse matrix, which leaves the features as they are."""
    moments = replace(moments, mean=moments.mean @ mapping)
    if isinstance(moments, Factored):
        return replace(moments, root=np.ascontiguousarray(moments.root @ mapping))
    return replace(moments, scatter=mapping.T @ (mapping.T @ moments.scatter).T)


def swapped(moments: Moments) -> Moments:
    """With the factors as the features, and the features as the factors."""
    d = moments.n_features
    moments = replace(moments, n_features=len(moments.mean) - d, mean=np.roll(moments.mean, -d))
    if isinstance(moments, Factored):
        return replace(moments, root=np.roll(moments.root, -d, 1))
    return replace(moments, scatter=np.roll(moments.scatter, -d, (0, 1)))


def dense(moments: Moments) -> Dense:
    return _with_scatter(moments, moments.scatter)


def _with_scatter(moments: Moments, scatter: Floats) -> Dense:
    return Dense(
        count=moments.count,
        n_features=moments.n_features,
        mean=moments.mean,
        scatter=scatter,
        n_controls=moments.n_controls,
        weights=moments.weights,
    )


def summed(*weights: WeightSums | None) -> WeightSums | None:
    given = [sums for sums in weights if sums]
    if not given:
        return None
    return sum(total for total, _ in given), sum(squares for _, squares in given)


def sums_of(weights: Floats | None) -> WeightSums | None:
    return None if weights is None else (float(weights.sum()), float(weights @ weights))


def pool(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows together.

    Nothing is ever subtracted, so a column that is constant over the parts keeps a scatter of
    exactly 0, and no tolerance is needed to recognise it.
    """
    if len(parts) == 1:
        return parts[0]
    masses = np.array([part.mass for part in parts])
    offsets = np.array([part.mean - parts[0].mean for part in parts])
    centre = masses @ offsets / masses.sum()
    offsets -= centre
    factored = [part for part in parts if isinstance(part, Factored)]
    squares = [part.scatter for part in parts if isinstance(part, Dense)]
    # The scatter between the parts' means, and that within the parts that are roots.
    pooled = Factored(
        count=sum(part.count for part in parts),
        n_features=parts[0].n_features,
        mean=parts[0].mean + centre,
        root=np.vstack([np.sqrt(masses)[:, None] * offsets, *(part.root for part in factored)]),
        qr=all(part.qr for part in factored),
        n_controls=parts[0].n_controls,
        weights=summed(*(part.weights for part in parts)),
    )
    if not squares:
        return compact(pooled)
    scatter = pooled.scatter if factored else np.empty_like(squares[0])
    for rows in panels(len(scatter)):
        if not factored:
            np.matmul(pooled.root[:, rows].T, pooled.root, out=scatter[rows])
        for square in squares:
            scatter[rows] += square[rows]
    return _with_scatter(pooled, scatter)


def by_fold(blocks: Mapping[tuple[int, int], Moments]) -> dict[int, list[Moments]]:
    """The blocks of each fold, in order."""
    folds: dict[int, list[Moments]] = {}
    for block in sorted(blocks):
        folds.setdefault(block[0], []).append(blocks[block])
    return folds


def covariances_of(by_block: Mapping[tuple[int, int], Moments]) -> Floats:
    """Of every column with the factors. It pools only that part of the scatter."""
    blocks = [by_block[block] for block in sorted(by_block)]
    masses, factors = np.array([block.mass for block in blocks]), blocks[0].factors
    offsets = np.array([block.mean - blocks[0].mean for block in blocks])
    offsets -= masses @ offsets / masses.sum()
    products = (offsets.T * masses) @ offsets[:, factors]
    for block in blocks:
        products += block.among(slice(None), factors)
    return np.asarray(products / masses.sum())


def inverse_lengths(moments: Moments) -> Floats:
    """What gives each centred column a length of 1, and 0 for a constant column."""
    lengths: Floats = np.sqrt(moments.squares)
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def panels(size: int) -> list[slice]:
    """Stretches of a square's rows that stay in the cache through several steps."""
    step = _PANEL_VALUES // max(size, 1) + 1
    return [slice(at, at + step) for at in range(0, size, step)]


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
