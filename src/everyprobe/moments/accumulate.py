"""The one pass: rows in, moments per block out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from everyprobe.core.limits import check_moment_memory, check_root_memory
from everyprobe.core.threads import workers
from everyprobe.core.types import Ints
from everyprobe.moments.comoments import Dense, Moments, dense, pool
from everyprobe.moments.products import BlockRows, dense_of_rows, root_of_rows
from everyprobe.rows import Batch, Block, Layout
from everyprobe.rows.matrices import LARGEST_VALUE, Matrix

BlockMoments = dict[Block, Moments]
# How moments are kept. "dense" is a square matrix for each block. "smallest" keeps a block of few
# wide rows as those rows. So does "single", which multiplies the others in float32. "qr" keeps a
# triangular factor, which does not square the condition number.
Form = Literal["dense", "smallest", "single", "qr"]

_JOB_ROWS = 16_384
_WIDE = 256  # columns; below it, a square per block costs too little to matter


def accumulate(
    batch: Batch, form: Form, before: Mapping[Block, Moments] | None = None, overwrite: bool = False
) -> BlockMoments:
    """The moments of these rows, together with any from before, which it may overwrite."""
    features, factors, weights = batch.features, batch.controls_and_factors, batch.weights
    n_columns = features.shape[1] + factors.shape[1]
    moments = dict(before or {})
    rows_by_block = batch.rows_by_block()
    sizes = {
        block: len(rows) + (moments[block].count if block in moments else 0)
        for block, rows in rows_by_block.items()
    }
    check_room(n_columns, list(sizes.values()), form)
    as_roots = {block for block, size in sizes.items() if keeps_rows(n_columns, size, form)}
    # A block's first job goes on from the moments that it has.
    jobs = [
        (block, piece, moments.pop(block, None))
        for block, rows in rows_by_block.items()
        for piece in np.array_split(rows, math.ceil(len(rows) / _JOB_ROWS))
    ]

    @np.errstate(invalid="ignore", over="ignore")
    def work(job: tuple[Block, Ints, Moments | None]) -> Moments:
        block, chosen, earlier = job
        rows = BlockRows(features, factors, chosen, None if weights is None else weights[chosen])
        if block not in as_roots:
            start = dense(earlier) if earlier else None
            return with_roles(dense_of_rows(rows, start, form == "single", overwrite), batch)
        part = with_roles(root_of_rows(rows, form == "qr"), batch)
        return pool([earlier, part]) if earlier else part

    with (
        workers(n_columns, n_rows=len(batch)) as executor,
        np.errstate(invalid="ignore", over="ignore"),
    ):
        for (block, *_), part in zip(jobs, executor.map(work, jobs), strict=True):
            absorb(moments, {block: part})
    return moments


def with_roles(moments: Moments, batch: Batch) -> Moments:
    """The controls were multiplied with the factors, and now join the features."""
    k = batch.n_controls
    return replace(moments, n_features=moments.n_features + k, n_controls=k) if k else moments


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
    second = np.empty((len(first), 0)) if second is None else second
    batch = Batch(first, second, Layout.one_block(len(first)), range(len(first)))
    return dense(accumulate(batch, "dense")[0, 0])


def absorb(into: BlockMoments, more: Mapping[Block, Moments]) -> None:
    for block, part in more.items():
        into[block] = pool([into[block], part]) if block in into else part


def keeps_rows(n_columns: int, n_rows: int, form: Form) -> bool:
    """Whether a block of this size is kept as a root, and not as a square."""
    return form == "qr" or (form != "dense" and n_columns >= _WIDE and n_rows < n_columns)
