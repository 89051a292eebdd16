"""The one pass: rows in, moments per block out."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from everyprobe.core.columns import DROP_REMEDY, LARGEST_VALUE, Columns
from everyprobe.core.folds import Block, Layout
from everyprobe.core.kernel import Mapped
from everyprobe.core.limits import check_moment_memory, check_root_memory
from everyprobe.core.moments import Dense, Moments, dense, of_root, pool
from everyprobe.core.threads import workers
from everyprobe.core.types import AnyArray, Ints

BlockMoments = dict[Block, Moments]
Form = Literal["dense", "smallest", "qr"]

_JOB_ROWS = 16_384
_PRODUCT_ROWS = 2_048
_COPY_ROWS = 128
_WIDE = 1_024  # columns; below it, a square per block costs too little to matter


def gather_checked(features: Columns, factors: Columns, layout: Layout, form: Form) -> BlockMoments:
    """Like `gather`, for rows that nobody has scanned. A bad value shows in the moments."""
    moments = gather(features.values, factors.values, layout, form)
    with np.errstate(invalid="ignore", over="ignore"):
        sizes = [np.abs(m.mean) + np.sqrt(np.abs(m.squares)) for m in moments.values()]
    if not all((size < LARGEST_VALUE).all() for size in sizes):
        features.check_finite(DROP_REMEDY)
        factors.check_finite(DROP_REMEDY)
    return moments


def gather(
    features: AnyArray | Mapped, factors: AnyArray, layout: Layout, form: Form
) -> BlockMoments:
    n_columns = features.shape[1] + factors.shape[1]
    rows_by_block = layout.rows_by_block()
    wide = form == "smallest" and n_columns >= _WIDE
    if wide or form == "qr":
        check_root_memory(n_columns, [len(rows) for rows in rows_by_block.values()])
    else:
        check_moment_memory(n_columns, len(rows_by_block))
    jobs = [
        (block, piece)
        for block, rows in rows_by_block.items()
        for piece in _even_pieces(rows, _JOB_ROWS)
    ]

    def work(job: tuple[Block, Ints]) -> Moments:
        if form == "qr" or (wide and len(rows_by_block[job[0]]) < n_columns):
            return _root_of_rows(features, factors, job[1], form == "qr")
        return _of_rows(features, factors, job[1])

    moments: BlockMoments = {}
    with workers(n_columns) as executor, np.errstate(invalid="ignore", over="ignore"):
        for (block, _), part in zip(jobs, executor.map(work, jobs), strict=True):
            absorb(moments, {block: part})
    return moments


def moments_of(first: AnyArray, second: AnyArray | None = None) -> Dense:
    """The moments of all the rows of one matrix, or of two side by side."""
    whole = Layout([(0, 0)], np.zeros(len(first), dtype=np.int16))
    return dense(gather(first, first[:, :0] if second is None else second, whole, "dense")[0, 0])


def absorb(into: BlockMoments, more: Mapping[Block, Moments]) -> None:
    for block, part in more.items():
        into[block] = pool([into[block], part]) if block in into else part


@np.errstate(invalid="ignore", over="ignore")
def _of_rows(features: AnyArray | Mapped, factors: AnyArray, rows: Ints) -> Moments:
    d = features.shape[1]
    # Shifting by one of the rows removes any large offset, and makes constant columns exactly 0.
    origin = np.concatenate([features[rows[0]], factors[rows[0]]], dtype=np.float64)
    pieces = _even_pieces(rows, _PRODUCT_ROWS)
    # A last column of ones makes the same product give the column sums.
    buffer = np.empty((len(pieces[0]), len(origin) + 1))
    buffer[:, -1] = 1
    shift = np.append(origin, 0)
    products = np.zeros((len(shift), len(shift)))
    for piece in pieces:
        shifted = buffer[: len(piece)]
        for start in range(0, len(piece), _COPY_ROWS):  # few enough rows to stay in cache
            span = slice(start, start + _COPY_ROWS)
            shifted[span, :d] = features[piece[span]]
            shifted[span, d:-1] = factors[piece[span]]
            shifted[span] -= shift
        products += shifted.T @ shifted
    sums = products[-1, :-1]
    scatter = np.outer(sums / -len(rows), sums)
    scatter += products[:-1, :-1]
    return Dense(len(rows), origin + sums / len(rows), scatter)


@np.errstate(invalid="ignore", over="ignore")
def _root_of_rows(features: AnyArray | Mapped, factors: AnyArray, rows: Ints, qr: bool) -> Moments:
    root = np.concatenate([features[rows], factors[rows]], axis=1, dtype=np.float64)
    origin = root[0].copy()
    root -= origin
    shift = root.mean(axis=0)
    root -= shift
    return of_root(len(rows), origin + shift, root, qr)


def _even_pieces(rows: Ints, most: int) -> list[Ints]:
    return np.array_split(rows, math.ceil(len(rows) / most))
