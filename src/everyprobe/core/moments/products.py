"""The moments of one block's rows. Nearly all of an audit's time is spent here."""

import math
import threading

import numpy as np
from numpy.typing import DTypeLike

from everyprobe.core.data import Matrix
from everyprobe.core.data.sparse import Sparse
from everyprobe.core.moments.comoments import Dense, Moments, of_root
from everyprobe.core.types import AnyArray, Floats, Ints

_PRODUCT_ROWS = 2_048
_COPY_VALUES = 2**17  # few enough to stay in cache
_PILOT_ROWS = 64
# Outside this range of sums of squares, float32 products overflow or lose digits.
_SINGLE_RANGE = 1e-28, 1e36

_SPARSE_BELOW = 0.05  # of the values; past this share, dense products are quicker

_Products = tuple[Floats, Floats, Floats]

_own = threading.local()


def dense_of_rows(
    features: Matrix,
    factors: Matrix,
    rows: Ints,
    before: Dense | None,
    single: bool,
    overwrite: bool,
) -> Dense:
    # Shifting removes any large offset, and makes constant columns exactly 0.
    origin = before.mean if before else _pilot_mean(features, factors, rows[:_PILOT_ROWS])
    if isinstance(features, Sparse) and features.density < _SPARSE_BELOW:
        found: _Products | None = _in_sparse(features, factors, rows, origin)
    else:
        found = _in_single(features, factors, rows, origin) if single else None
    products, sums, origin = found or _in_double(features, factors, rows, origin)
    count, earlier = len(rows), np.zeros_like(origin)
    if before:
        count, earlier = count + before.count, before.count**0.5 * (before.mean - origin)
        sums = sums + before.count**0.5 * earlier
    recentring = np.array([sums / -count, earlier]).T, np.array([sums, earlier])
    if before and overwrite:
        scatter = before.scatter
        scatter += np.matmul(*recentring, out=_scratch("square", len(sums), len(sums), np.float64))
    else:
        scatter = np.matmul(*recentring)
        if before:
            scatter += before.scatter
    scatter += products
    return Dense(count, features.shape[1], origin + sums / count, scatter)


def root_of_rows(features: Matrix, factors: Matrix, rows: Ints, qr: bool) -> Moments:
    origin = _pilot_mean(features, factors, rows[:1])
    root = np.empty((len(rows), len(origin)))
    _fill(root, features, factors, rows, origin)
    shift = root.mean(axis=0)
    root -= shift
    return of_root(len(rows), features.shape[1], origin + shift, root, qr)


def _pilot_mean(features: Matrix, factors: Matrix, rows: Ints) -> Floats:
    pilot = np.concatenate([features[rows], factors[rows]], axis=1, dtype=np.float64)
    return np.asarray(pilot[0] + (pilot - pilot[0]).mean(axis=0))


def _in_double(features: Matrix, factors: Matrix, rows: Ints, origin: Floats) -> _Products:
    """The products and the sums of the rows less an origin, and that origin."""
    pieces = _even_pieces(rows)
    # A last column of ones makes the same product give the column sums.
    shift = np.append(origin, 0)
    buffer = _scratch("rows", len(pieces[0]), len(shift), np.float64)
    buffer[:, -1] = 1
    products = _scratch("products", len(shift), len(shift), np.float64)
    for piece in pieces:
        shifted = buffer[: len(piece)]
        _fill(shifted, features, factors, piece, shift)
        if piece is pieces[0]:
            np.matmul(shifted.T, shifted, out=products)
        else:
            products += _squared(shifted)
    return products[:-1, :-1], products[-1, :-1], origin


def _in_single(features: Matrix, factors: Matrix, rows: Ints, origin: Floats) -> _Products | None:
    """The same in float32, or None where that cannot hold the values."""
    d, width, pieces = features.shape[1], len(origin) + 1, _even_pieces(rows)
    buffer = _scratch("rows", len(pieces[0]), width, np.float32)
    buffer[:, -1] = 1
    # Rows that float32 holds exactly are shifted in float32, by the nearest origin that it holds.
    narrow = np.can_cast(features.dtype, np.float32)
    own = origin[:d].astype(np.float32) if narrow else origin[:d]
    products, among_factors = _scratch("products", width, width, np.float64), 0
    products[:] = 0
    step = _COPY_VALUES // d + 1
    for piece in pieces:
        shifted = buffer[: len(piece)]
        for at in range(0, len(piece), step):
            span = slice(at, at + step)
            np.subtract(_taken(features, piece[span]), own, out=shifted[span, :d])
        # The factors' own products stay exact, since their rank decides which tasks there are.
        exact = np.column_stack([factors[piece] - origin[d:], np.ones(len(piece))])
        shifted[:, d:] = exact
        products += _squared(shifted)
        among_factors += exact.T @ exact
    squares = products.diagonal()
    faint = np.flatnonzero(squares[:d] < _SINGLE_RANGE[0])
    if (
        not (squares < _SINGLE_RANGE[1]).all()
        or (len(faint) and (features[rows[:, None], faint] != own[faint]).any())
        or (np.diagonal(among_factors)[squares[d:] < _SINGLE_RANGE[0]] > 0).any()
    ):
        return None
    products[d:, d:] = among_factors
    return products[:-1, :-1], products[-1, :-1], np.concatenate([own, origin[d:]])


def _in_sparse(features: Sparse, factors: Matrix, rows: Ints, origin: Floats) -> _Products:
    """The same by sparse products. A column that is mostly 0 needs no shift, so it gets none."""
    x, d = features.array[rows].astype(np.float64), features.shape[1]
    full = np.flatnonzero(2 * np.bincount(x.indices, minlength=d) > len(rows))
    shifted, faint = np.r_[full, d : len(origin)], np.setdiff1d(np.arange(d), full)
    origin, products = origin.copy(), np.empty((len(origin) + 1,) * 2)
    origin[faint], mostly_zero = 0, x[:, faint]
    rest = np.hstack([x[:, full].toarray(), factors[rows]]) - origin[shifted]
    rest, shifted = np.column_stack([rest, np.ones(len(rows))]), np.append(shifted, len(origin))
    products[np.ix_(faint, faint)] = (mostly_zero.T @ mostly_zero).toarray()
    products[np.ix_(faint, shifted)] = across = mostly_zero.T @ rest
    products[np.ix_(shifted, faint)] = across.T
    products[np.ix_(shifted, shifted)] = rest.T @ rest
    return products[:-1, :-1], products[-1, :-1], origin


def _fill(into: Floats, features: Matrix, factors: Matrix, rows: Ints, shift: Floats) -> None:
    d, step = features.shape[1], _COPY_VALUES // features.shape[1] + 1
    if not isinstance(features, np.ndarray):  # rows that are computed or copied come best in bulk
        step = _PRODUCT_ROWS
    for start in range(0, len(rows), step):
        span = slice(start, start + step)
        into[span, :d] = _taken(features, rows[span])
        into[span, d : d + factors.shape[1]] = factors[rows[span]]
        into[span] -= shift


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
    held, size = vars(_own), height * width * np.dtype(dtype).itemsize
    if len(held.get(purpose, ())) < size:
        held[purpose] = np.empty(size + size // 8, np.uint8)
    return np.asarray(held[purpose][:size].view(dtype).reshape(height, width))


def _even_pieces(rows: Ints) -> list[Ints]:
    return np.array_split(rows, math.ceil(len(rows) / _PRODUCT_ROWS))
