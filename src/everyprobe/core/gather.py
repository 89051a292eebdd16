"""The one pass: rows in, moments per block out."""

import math
from collections.abc import Mapping

import numpy as np

from everyprobe.core.columns import LARGEST_VALUE, Columns
from everyprobe.core.folds import Block, Layout
from everyprobe.core.limits import check_moment_memory
from everyprobe.core.moments import Moments, pool
from everyprobe.core.threads import workers
from everyprobe.core.types import AnyArray, Ints

BlockMoments = dict[Block, Moments]

_JOB_ROWS = 16_384
_PRODUCT_ROWS = 2_048
_COPY_ROWS = 128


def gather_checked(features: Columns, factors: Columns, layout: Layout) -> BlockMoments:
    """Like `gather`, for rows that nobody has scanned. A bad value shows in the moments."""
    moments = gather(features.values, factors.values, layout)
    sizes = (np.abs(m.mean) + np.sqrt(np.abs(m.scatter.diagonal())) for m in moments.values())
    if not all((size < LARGEST_VALUE).all() for size in sizes):
        features.check_finite()
        factors.check_finite()
    return moments


def gather(features: AnyArray, factors: AnyArray, layout: Layout) -> BlockMoments:
    n_columns = features.shape[1] + factors.shape[1]
    rows_by_block = layout.rows_by_block()
    check_moment_memory(n_columns, len(rows_by_block))
    jobs = [
        (block, piece)
        for block, rows in rows_by_block.items()
        for piece in _even_pieces(rows, _JOB_ROWS)
    ]
    moments: BlockMoments = {}
    with workers(n_columns) as executor, np.errstate(invalid="ignore", over="ignore"):
        done = executor.map(lambda job: _of_rows(features, factors, job[1]), jobs)
        for (block, _), part in zip(jobs, done, strict=True):
            absorb(moments, {block: part})
    return moments


def moments_of(first: AnyArray, second: AnyArray | None = None) -> Moments:
    """The moments of all the rows of one matrix, or of two side by side."""
    whole = Layout([(0, 0)], np.zeros(len(first), dtype=np.int16))
    return gather(first, first[:, :0] if second is None else second, whole)[0, 0]


def absorb(into: BlockMoments, more: Mapping[Block, Moments]) -> None:
    for block, part in more.items():
        into[block] = pool([into[block], part]) if block in into else part


@np.errstate(invalid="ignore", over="ignore")
def _of_rows(features: AnyArray, factors: AnyArray, rows: Ints) -> Moments:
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
    return Moments(len(rows), origin + sums / len(rows), scatter)


def _even_pieces(rows: Ints, most: int) -> list[Ints]:
    return np.array_split(rows, math.ceil(len(rows) / most))
