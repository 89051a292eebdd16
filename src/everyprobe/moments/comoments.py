"""Count, mean and centred co-moments: all that an audit needs to know of a set of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints

_PANEL_VALUES = 2**16  # 512 KiB, which stays in cache
_PADDING = 16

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

    pieces: tuple[Floats, ...]  # the root's rows, (any, d + n). Other moments may share some
    qr: bool  # whether it stays a root, by QR, once the rows outnumber the columns

    @property
    def root(self) -> Floats:
        return self.pieces[0] if len(self.pieces) == 1 else np.vstack(self.pieces)

    @property
    def height(self) -> int:
        return sum(map(len, self.pieces))

    @property
    def scatter(self) -> Floats:
        root = self.root
        return root.T @ root

    @cached_property
    def squares(self) -> Floats:
        return np.asarray(sum(np.einsum("ij,ij->j", piece, piece) for piece in self.pieces))

    def cross(self) -> Floats:
        return self.among(self.factors, self.features).T

    def pieces_about(self, centre: Floats) -> tuple[Floats, ...]:
        """Those of a root of the products about another centre."""
        return *self.pieces, self.mass**0.5 * (self.mean - centre)[None]

    def products_along(self, directions: Floats, centre: Floats) -> Floats:
        projected = np.vstack([piece @ directions for piece in self.pieces_about(centre)])
        return projected.T @ projected

    def times(self, directions: Floats) -> Floats:
        return np.asarray(sum((piece @ directions).T @ piece for piece in self.pieces)).T

    def among(self, rows: slice | Ints, columns: slice | Ints) -> Floats:
        if len(self.pieces) == 1:
            return self.root[:, rows].T @ self.root[:, columns]
        left = np.vstack([piece[:, rows] for piece in self.pieces])
        if rows is columns:
            return left.T @ left
        parts = np.split(left, np.cumsum([*map(len, self.pieces)])[:-1])
        pairs = zip(parts, self.pieces, strict=True)
        return np.asarray(sum(part.T @ piece[:, columns] for part, piece in pairs))

    def of_factors(self) -> Dense:
        return _last_columns(self, 0)


Moments = Dense | Factored


def of_controls(moments: Moments) -> Moments:
    """Without the features, and with the controls in their place."""
    kept = slice(moments.controls.start, None)
    if isinstance(moments, Dense) or moments.height > len(moments.mean[kept]):
        return _last_columns(moments, moments.n_controls)
    return replace(
        moments,
        n_features=moments.n_controls,
        n_controls=0,
        mean=moments.mean[kept],
        pieces=tuple(piece[:, kept] for piece in moments.pieces),
    )


def _last_columns(moments: Moments, n_features: int) -> Dense:
    kept = slice(moments.n_features - n_features, None)
    scatter = moments.among(kept, kept)
    return Dense(moments.count, n_features, moments.mean[kept], scatter, weights=moments.weights)


def compact(moments: Factored) -> Moments:
    """The same moments in no more room than a square, however high their root is."""
    if moments.height <= len(moments.mean):
        return moments if len(moments.pieces) == 1 else replace(moments, pieces=(moments.root,))
    if moments.qr:
        return replace(moments, pieces=(np.asarray(np.linalg.qr(moments.root, mode="r")),))
    return dense(moments)


def mapped(moments: Moments, mapping: Any) -> Moments:
    """The moments of the columns times a sparse matrix, which leaves the features as they are."""
    moments = replace(moments, mean=moments.mean @ mapping)
    if isinstance(moments, Factored):
        return replace(moments, pieces=(np.ascontiguousarray(moments.root @ mapping),))
    return replace(moments, scatter=mapping.T @ (mapping.T @ moments.scatter).T)


def swapped(moments: Moments) -> Moments:
    """With the factors as the features, and the features as the factors."""
    d = moments.n_features
    moments = replace(moments, n_features=len(moments.mean) - d, mean=np.roll(moments.mean, -d))
    if isinstance(moments, Factored):
        return replace(moments, pieces=(np.roll(moments.root, -d, 1),))
    return replace(moments, scatter=np.roll(moments.scatter, -d, (0, 1)))


def dense(moments: Moments) -> Dense:
    return _with_scatter(moments, moments.scatter)


def dense_in_single(moments: Factored) -> Dense:
    """With the features multiplied in float32. Their products with the factors stay exact."""
    features, factors = moments.features, moments.factors
    # Columns of length 1 can neither overflow nor vanish.
    lengths = np.sqrt(np.where(moments.squares > 0, moments.squares, 1))[features]
    rows = scaled_rows(moments.pieces, features, 1 / lengths, np.float32)
    # NumPy mirrors a triangle, which is slow where the rows lie a power of two apart in memory.
    products = np.empty((len(lengths), len(lengths) + _PADDING), np.float32)[:, features]
    np.matmul(rows.T, rows, out=products)
    scatter = np.empty((len(moments.mean),) * 2)
    among_features = scatter[features, features]
    for panel in panels(len(products)):
        np.multiply(products[panel], lengths, out=among_features[panel])
        among_features[panel] *= lengths[panel, None]
    scatter[factors] = moments.among(factors, slice(None))
    scatter[features, factors] = scatter[factors, features].T
    return _with_scatter(moments, scatter)


def scaled_rows(pieces: Sequence[Floats], columns: slice, scales: Floats, dtype: Any) -> AnyArray:
    """The pieces one above the other, with these columns times their scales."""
    rows, start = np.empty((sum(map(len, pieces)), len(scales)), dtype), 0
    for piece in pieces:
        into = rows[start : start + len(piece)]
        np.multiply(piece[:, columns], scales, out=into, casting="same_kind")
        start += len(piece)
    return rows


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
    pooled = stacked(parts)
    squares = [part.scatter for part in parts if isinstance(part, Dense)]
    if not squares:
        return compact(pooled)
    all_dense, root = len(squares) == len(parts), pooled.root
    scatter = np.empty_like(squares[0]) if all_dense else root.T @ root
    for rows in panels(len(scatter)):
        if all_dense:
            np.matmul(root[:, rows].T, root, out=scatter[rows])
        for square in squares:
            scatter[rows] += square[rows]
    return _with_scatter(pooled, scatter)


def stacked(parts: Sequence[Moments]) -> Factored:
    """The scatter between the parts' means, and that within those that are roots.

    Where all are roots it is `pool`, but it copies no rows and never becomes a square.
    """
    between = [_between(parts)] if len(parts) > 1 else []
    factored = [part for part in parts if isinstance(part, Factored)]
    return Factored(
        count=sum(part.count for part in parts),
        n_features=parts[0].n_features,
        mean=mean_of_all(parts),
        pieces=(*between, *(piece for part in factored for piece in part.pieces)),
        qr=all(part.qr for part in factored),
        n_controls=parts[0].n_controls,
        weights=summed(*(part.weights for part in parts)),
    )


def in_order(blocks: Mapping[tuple[int, int], Moments]) -> list[Moments]:
    """So that sums over them do not depend on which was finished first."""
    return [blocks[block] for block in sorted(blocks)]


def by_fold(blocks: Mapping[tuple[int, int], Moments]) -> dict[int, list[Moments]]:
    """The blocks of each fold, in order."""
    folds: dict[int, list[Moments]] = {}
    for block in sorted(blocks):
        folds.setdefault(block[0], []).append(blocks[block])
    return folds


def variances_of(blocks: Sequence[Moments]) -> Floats:
    """Of every column in all the blocks. It pools no products of two columns."""
    between = _between(blocks)
    squares = sum(np.maximum(block.squares, 0) for block in blocks) + np.sum(between**2, axis=0)
    return np.asarray(squares / sum(block.mass for block in blocks))


def covariances_of(blocks: Sequence[Moments]) -> Floats:
    """Of every column with the factors. It pools only that part of the scatter."""
    between, factors = _between(blocks), blocks[0].factors
    products = between.T @ between[:, factors]
    for block in blocks:
        products += block.among(factors, slice(None)).T
    return np.asarray(products / sum(block.mass for block in blocks))


def _between(parts: Sequence[Moments]) -> Floats:
    """A root of the scatter of the parts' means. It is exactly 0 for a constant column."""
    masses = np.array([part.mass for part in parts])
    offsets = np.array([part.mean - parts[0].mean for part in parts])
    offsets -= masses @ offsets / masses.sum()
    return np.asarray(np.sqrt(masses)[:, None] * offsets)


def mean_of_all(parts: Sequence[Moments]) -> Floats:
    """It is exact for a constant column."""
    masses = np.array([part.mass for part in parts])
    offsets = np.array([part.mean - parts[0].mean for part in parts])
    return np.asarray(parts[0].mean + masses @ offsets / masses.sum())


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

    def __init__(
        self, parts: Sequence[Moments], pooling: Callable[[Sequence[Moments]], Moments] = pool
    ) -> None:
        self._pool = pooling
        self._size = max(10, round(len(parts) ** 0.5))
        self._runs = [parts[at : at + self._size] for at in range(0, len(parts), self._size)]
        self._pooled = [pooling(run) for run in self._runs] if len(self._runs) > 1 else []

    def without(self, index: int) -> Moments:
        run, place = divmod(index, self._size)
        near = [part for at, part in enumerate(self._runs[run]) if at != place]
        return self._pool(near + self._pooled[:run] + self._pooled[run + 1 :])
