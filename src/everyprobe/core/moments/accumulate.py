"""The one pass: rows in, moments per block out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np

from everyprobe.core.data import Block, Layout, OnDevice
from everyprobe.core.data.matrices import LARGEST_VALUE, Matrix
from everyprobe.core.limits import check_moment_memory, check_root_memory
from everyprobe.core.moments.comoments import Dense, Moments, dense, pool
from everyprobe.core.moments.products import dense_of_rows, root_of_rows
from everyprobe.core.threads import workers
from everyprobe.core.types import Ints

BlockMoments = dict[Block, Moments]
# How moments are kept. "dense" is a square matrix for each block. "smallest" keeps a block of few
# wide rows as those rows. So does "single", which multiplies the others in float32. "qr" keeps a
# triangular factor, which does not square the condition number.
Form = Literal["dense", "smallest", "single", "qr"]

_JOB_ROWS = 16_384
_WIDE = 1_024  # columns; below it, a square per block costs too little to matter


def accumulate(
    features: Matrix,
    factors: Matrix,
    layout: Layout,
    form: Form,
    before: Mapping[Block, Moments] | None = None,
    overwrite: bool = False,
) -> BlockMoments:
    """The moments of these rows, together with any from before, which it may overwrite."""
    n_columns, moments = features.shape[1] + factors.shape[1], dict(before or {})
    rows_by_block = layout.rows_by_block()
    sizes = {
        block: len(rows) + (moments[block].count if block in moments else 0)
        for block, rows in rows_by_block.items()
    }
    check_room(n_columns, list(sizes.values()), form)
    as_roots = {block for block, size in sizes.items() if keeps_rows(n_columns, size, form)}
    factors = np.asarray(factors) if isinstance(factors, OnDevice) else factors
    # A block's first job goes on from the moments that it has.
    jobs = [
        (block, piece, moments.pop(block, None))
        for block, rows in rows_by_block.items()
        for piece in np.array_split(rows, math.ceil(len(rows) / _JOB_ROWS))
    ]

    @np.errstate(invalid="ignore", over="ignore")
    def work(job: tuple[Block, Ints, Moments | None]) -> Moments:
        block, rows, earlier = job
        if block not in as_roots:
            start = dense(earlier) if earlier else None
            return dense_of_rows(features, factors, rows, start, form == "single", overwrite)
        part = root_of_rows(features, factors, rows, form == "qr")
        return pool([earlier, part]) if earlier else part

    with workers(n_columns) as executor, np.errstate(invalid="ignore", over="ignore"):
        for (block, *_), part in zip(jobs, executor.map(work, jobs), strict=True):
            absorb(moments, {block: part})
    return moments


def check_room(n_columns: int, block_sizes: Sequence[int], form: Form) -> None:
    if keeps_rows(n_columns, 1, form):
        check_root_memory(n_columns, block_sizes)
    else:
        check_moment_memory(n_columns, len(block_sizes))


@np.errstate(invalid="ignore", over="ignore")
def all_usable(moments: Iterable[Moments]) -> bool:
    """Nobody scans the rows for a bad value, since it shows in the moments."""
    return all((np.abs(m.mean) + np.sqrt(np.abs(m.squares)) < LARGEST_VALUE).all() for m in moments)


def moments_of(first: Matrix, second: Matrix | None = None) -> Dense:
    """The moments of all the rows of one matrix, or of two side by side."""
    whole = Layout([(0, 0)], np.zeros(len(first), dtype=np.int16))
    return dense(
        accumulate(first, np.empty((len(first), 0)) if second is None else second, whole, "dense")[
            0, 0
        ]
    )


def absorb(into: BlockMoments, more: Mapping[Block, Moments]) -> None:
    for block, part in more.items():
        into[block] = pool([into[block], part]) if block in into else part


def keeps_rows(n_columns: int, n_rows: int, form: Form) -> bool:
    return form == "qr" or (form != "dense" and n_columns >= _WIDE and n_rows < n_columns)
