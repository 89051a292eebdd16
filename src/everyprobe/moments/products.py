"""The moments of one block's rows. Nearly all of an audit's time is spent here."""

import math
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.moments.comoments import Dense, Factored, Moments, compact, summed, sums_of
from everyprobe.rows import Matrix
from everyprobe.rows.sparse import Sparse

_PRODUCT_ROWS = 2_048
_COPY_VALUES = 2**17  # few enough to stay in cache
_PILOT_ROWS = 64
# Outside this range of sums of squares, float32 products overflow or lose digits.
_SINGLE_RANGE = 1e-28, 1e36

_SPARSE_BELOW = 0.05  # of the values; past this share, dense products are quicker

_Products = tuple[Floats, Floats, Floats]  # products and sums less an origin, and that origin

_of_this_thread = threading.local()


class BlockRows(NamedTuple):
    """Some rows of two matrices that stand side by side."""

    features: Matrix
    factors: Matrix
    chosen: Ints
    weights: Floats | None  # of the chosen rows

    def take(self, span: slice) -> "BlockRows":
        weights = None if self.weights is None else self.weights[span]
        return self._replace(chosen=self.chosen[span], weights=weights)

    def pieces(self) -> list["BlockRows"]:
        size = math.ceil(len(self.chosen) / math.ceil(len(self.chosen) / _PRODUCT_ROWS))
        return [self.take(slice(at, at + size)) for at in range(0, len(self.chosen), size)]

    def weigh(self, values: AnyArray) -> None:
        """In place, so that the products of the values are weighted."""
        if self.weights is not None:
            values *= np.sqrt(self.weights).astype(values.dtype)[:, None]


def dense_of_rows(rows: BlockRows, before: Dense | None, single: bool, overwrite: bool) -> Dense:
    """The moments of these rows together with those of `before`, which it may `overwrite`.

    With P the products and s the sums of all the rows less an origin, and m their mass, the
    scatter is P - ss' / m. An origin near the mean removes any large offset, and makes constant
    columns exactly 0.
    """
    features = rows.features
    origin = before.mean if before else _pilot_mean(rows, _PILOT_ROWS)
    shifted: _Products | None = None
    if isinstance(features, Sparse) and features.density < _SPARSE_BELOW:
        shifted = _in_sparse(features, rows, origin)
    elif single:
        shifted = _in_single(rows, origin)
    products, sums, origin = shifted or _in_double(rows, origin)
    count, weights = len(rows.chosen), sums_of(rows.weights)
    earlier = np.zeros_like(origin)  # the root of what the earlier rows' mean adds to P
    if before:
        count, weights = count + before.count, summed(weights, before.weights)
        earlier = before.mass**0.5 * (before.mean - origin)
        sums = sums + before.mass**0.5 * earlier
    mass = weights[0] if weights else count
    left, right = np.array([sums / -mass, earlier]).T, np.array([sums, earlier])
    if before and overwrite:
        scatter = before.scatter
        scatter += np.matmul(left, right, out=_scratch("square", len(sums), len(sums), np.float64))
    else:
        scatter = left @ right
        if before:
            scatter += before.scatter
    scatter += products
    return Dense(count, features.shape[1], origin + sums / mass, scatter, weights=weights)


def root_of_rows(rows: BlockRows, qr: bool) -> Moments:
    """The centred rows are themselves a root of their scatter."""
    origin = _pilot_mean(rows, 1)
    root = np.empty((len(rows.chosen), len(origin)))
    _fill(root, rows._replace(weights=None), origin)
    shift = np.average(root, axis=0, weights=rows.weights)
    root -= shift
    rows.weigh(root)
    d, weights = rows.features.shape[1], sums_of(rows.weights)
    return compact(Factored(len(root), d, origin + shift, (root,), qr, weights=weights))


def _pilot_mean(rows: BlockRows, count: int) -> Floats:
    some = rows.chosen[:count]
    pilot = np.concatenate([rows.features[some], rows.factors[some]], axis=1, dtype=np.float64)
    return np.asarray(pilot[0] + (pilot - pilot[0]).mean(axis=0))


def _in_double(rows: BlockRows, origin: Floats) -> _Products:
    pieces = rows.pieces()
    # A last column of ones makes the same product give the column sums.
    shift = np.append(origin, 0)
    buffer = _scratch("rows", len(pieces[0].chosen), len(shift), np.float64)
    products = _scratch("products", len(shift), len(shift), np.float64)
    for piece in pieces:
        shifted = buffer[: len(piece.chosen)]
        _fill(shifted, piece, shift)
        if piece is pieces[0]:
            np.matmul(shifted.T, shifted, out=products)
        else:
            products += _squared(shifted)
    return products[:-1, :-1], products[-1, :-1], origin


def _in_single(rows: BlockRows, origin: Floats) -> _Products | None:
    """The same in float32, or None where that cannot hold the values."""
    features, pieces = rows.features, rows.pieces()
    d, width = features.shape[1], len(origin) + 1
    buffer = _scratch("rows", len(pieces[0].chosen), width, np.float32)
    # Rows that float32 holds exactly are shifted in float32, by the nearest origin that it holds.
    narrow = np.can_cast(features.dtype, np.float32)
    feature_origin = origin[:d].astype(np.float32) if narrow else origin[:d]
    products = _scratch("products", width, width, np.float64)
    products[:] = 0
    among_factors = 0
    step = _COPY_VALUES // d + 1
    for piece in pieces:
        shifted = buffer[: len(piece.chosen)]
        for at in range(0, len(shifted), step):
            span = slice(at, at + step)
            part = piece.take(span)
            np.subtract(_taken(features, part.chosen), feature_origin, out=shifted[span, :d])
            part.weigh(shifted[span, :d])
        # The factors' own products stay exact, since their rank decides which tasks there are.
        exact = np.column_stack([rows.factors[piece.chosen] - origin[d:], np.ones(len(shifted))])
        piece.weigh(exact)
        shifted[:, d:] = exact
        products += _squared(shifted)
        among_factors += exact.T @ exact
    squares = products.diagonal()
    faint = np.flatnonzero(squares[:d] < _SINGLE_RANGE[0])
    overflowed = not (squares < _SINGLE_RANGE[1]).all()
    lost_feature = (
        len(faint) and (features[rows.chosen[:, None], faint] != feature_origin[faint]).any()
    )
    lost_factor = (np.diagonal(among_factors)[squares[d:] < _SINGLE_RANGE[0]] > 0).any()
    if overflowed or lost_feature or lost_factor:
        return None
    products[d:, d:] = among_factors
    return products[:-1, :-1], products[-1, :-1], np.concatenate([feature_origin, origin[d:]])


def _in_sparse(features: Sparse, rows: BlockRows, origin: Floats) -> _Products:
    """The same by sparse products. A column that is mostly 0 needs no shift, so it gets none."""
    x, d = features.array[rows.chosen].astype(np.float64), features.shape[1]
    full = np.flatnonzero(2 * np.bincount(x.indices, minlength=d) > len(rows.chosen))
    faint = np.setdiff1d(np.arange(d), full)
    mostly_zero = x[:, faint]
    origin = origin.copy()
    origin[faint] = 0
    # The other columns are multiplied densely, with a last one of ones that gives the sums.
    shifted = np.r_[full, d : len(origin) + 1]
    rest = np.hstack([x[:, full].toarray(), rows.factors[rows.chosen]]) - origin[shifted[:-1]]
    rest = np.column_stack([rest, np.ones(len(rest))])
    products = np.empty((len(origin) + 1,) * 2)
    if rows.weights is not None:
        rows.weigh(rest)
        mostly_zero = mostly_zero.multiply(np.sqrt(rows.weights)[:, None]).tocsr()
    products[np.ix_(faint, faint)] = (mostly_zero.T @ mostly_zero).toarray()
    products[np.ix_(faint, shifted)] = across = mostly_zero.T @ rest
    products[np.ix_(shifted, faint)] = across.T
    products[np.ix_(shifted, shifted)] = rest.T @ rest
    return products[:-1, :-1], products[-1, :-1], origin


def _fill(into: Floats, rows: BlockRows, shift: Floats) -> None:
    """Any further column gets ones."""
    features, factors = rows.features, rows.factors
    d, step = features.shape[1], _COPY_VALUES // features.shape[1] + 1
    if not isinstance(features, np.ndarray):  # rows that are computed or copied come best in bulk
        step = _PRODUCT_ROWS
    for start in range(0, len(into), step):
        part, filled = rows.take(slice(start, start + step)), into[start : start + step]
        filled[:, :d] = _taken(features, part.chosen)
        filled[:, d : d + factors.shape[1]] = factors[part.chosen]
        filled[:, d + factors.shape[1] :] = 1
        filled -= shift
        part.weigh(filled)


def _taken(features: Matrix, rows: Ints) -> AnyArray:
    if not (
        isinstance(features, np.ndarray) and features.flags.c_contiguous and features.flags.aligned
    ):
        return np.asarray(features[rows])
    into = _scratch("taken", len(rows), features.shape[1], features.dtype)
    return np.take(features, rows, axis=0, out=into, mode="clip")  # other modes make a copy


def _squared(rows: AnyArray) -> AnyArray:
    into = _scratch("square", rows.shape[1], rows.shape[1], rows.dtype)
    return np.asarray(np.matmul(rows.T, rows, out=into))


def _scratch(purpose: str, height: int, width: int, dtype: DTypeLike) -> AnyArray:
    """Memory that a thread keeps until it ends, since fresh pages are slow to touch."""
    held, size = vars(_of_this_thread), height * width * np.dtype(dtype).itemsize
    if len(held.get(purpose, ())) < size:
        held[purpose] = np.empty(size + size // 8, np.uint8)
    return np.asarray(held[purpose][:size].view(dtype).reshape(height, width))
