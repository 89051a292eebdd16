"""Matrices that stay where they are stored, and are read a chunk at a time."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.rows.matrices import Indirect, Matrix, Selection, take

# Each chunk costs a few passes over every block's moments, which this many rows repay.
CHUNK_ROWS = 32_768
_SKIPPED_BYTES = 2**21  # a shorter gap is quicker to read through than to start again after


class Lazy(Indirect):
    """Rows that are read in order. A cut is small, and can be sent to another process."""

    @abstractmethod
    def cut(self, start: int, stop: int) -> "Lazy": ...

    def take(self, rows: Selection) -> "Lazy":
        """A row at -1 is missing."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            return self.cut(start, stop)
        return Taken(self, rows)

    def seams(self) -> Ints | None:
        """The rows at which reading starts at no cost, unless all do."""
        return None

    def gather(self, rows: Ints) -> AnyArray:
        """A few rows, in their stored order, with as little as possible read between them."""
        seams = self.seams()
        if seams is None:
            starts_again = np.diff(rows) * self.shape[1] * self.dtype.itemsize > _SKIPPED_BYTES
        else:
            starts_again = np.diff(np.searchsorted(seams, rows, side="right")) > 0
        stretches = np.split(rows, np.flatnonzero(starts_again) + 1)
        return np.concatenate([np.asarray(self.take(stretch)) for stretch in stretches])

    def load(self) -> AnyArray:
        return next(_refilled(self, len(self)), np.empty(self.shape, self.dtype))


@dataclass(frozen=True)
class Part:
    read: Callable[[int, int], Iterator[AnyArray]]  # the rows from one place up to another
    start: int
    stop: int
    seams: tuple[int, ...] | None = None


class Parts(Lazy):
    """Stretches of files, one after another."""

    def __init__(self, parts: Sequence[Part], width: int, dtype: Any, source: str) -> None:
        self.parts, self.dtype, self.source = list(parts), np.dtype(dtype), source
        self._starts = np.cumsum([0, *(part.stop - part.start for part in parts)])
        self.shape = int(self._starts[-1]), width

    def pieces(self) -> Iterator[AnyArray]:
        for part in self.parts:
            yield from part.read(part.start, part.stop)

    def cut(self, start: int, stop: int) -> "Parts":
        first = int(np.searchsorted(self._starts, start, side="right")) - 1
        parts = []
        for at in range(first, int(np.searchsorted(self._starts, stop))):
            part = self.parts[at]
            shift = part.start - int(self._starts[at])
            part_start, part_stop = max(part.start, start + shift), min(part.stop, stop + shift)
            parts.append(replace(part, start=part_start, stop=part_stop))
        return Parts(parts, self.shape[1], self.dtype, self.source)

    def seams(self) -> Ints | None:
        if any(part.seams is None for part in self.parts):
            return None
        return np.array(
            [
                start + seam - part.start
                for start, part in zip(self._starts, self.parts, strict=False)
                for seam in part.seams or ()
                if part.start <= seam < part.stop
            ],
            dtype=np.int64,
        )


class Taken(Lazy):
    """Chosen rows of another matrix. They are streamed only in the order of `stored_order`."""

    def __init__(self, base: Lazy, rows: Ints) -> None:
        if isinstance(base, Taken):
            rows = np.where(rows < 0, -1, base.rows[rows])
            base = base._base
        self._base: Lazy = base
        self.rows: Ints = rows
        self.source = base.source
        self.shape = len(rows), base.shape[1]
        self.dtype = np.result_type(base.dtype, np.float16) if (rows < 0).any() else base.dtype

    def pieces(self) -> Iterator[AnyArray]:
        if (order := self.stored_order()) is not None:
            yield np.asarray(self.take(order))[order.argsort()]
            return
        rows = self.rows[self.rows >= 0]
        if absent := len(self) - len(rows):
            yield np.broadcast_to(np.float16("nan"), (absent, self.shape[1]))
        if len(rows):
            start = int(rows[0])
            for piece in self._base.cut(start, int(rows[-1]) + 1).pieces():
                low, high = np.searchsorted(rows, [start, start + len(piece)])
                yield piece if high - low == len(piece) else piece[rows[low:high] - start]
                start += len(piece)

    def cut(self, start: int, stop: int) -> "Taken":
        rows = self.rows[start:stop]
        first = int(rows.min(where=rows >= 0, initial=len(self._base)))
        base = self._base.cut(first, max(first, int(rows.max(initial=0)) + 1))
        return Taken(base, np.where(rows < 0, -1, rows - first))

    def seams(self) -> Ints | None:
        seams = self._base.seams()
        return None if seams is None else np.searchsorted(self.rows, seams)

    def gather(self, rows: Ints) -> AnyArray:
        wanted, place = np.unique(self.rows[rows], return_inverse=True)
        if len(wanted) and wanted[0] < 0:
            return np.asarray(self.take(rows))
        return np.asarray(self._base.gather(wanted)[place])

    def incomplete(self) -> Mask:
        return np.asarray(self._base.incomplete()[self.rows] | (self.rows < 0))

    def stored_order(self) -> Ints | None:
        """The order in which the rows can be streamed, where it is not their own."""
        return np.argsort(self.rows, kind="stable") if (np.diff(self.rows) < 0).any() else None


def gathered(matrix: Matrix, rows: Ints) -> AnyArray:
    """Different rows, in rising order. All those of an array are not copied."""
    if isinstance(matrix, Lazy):
        return matrix.gather(rows)
    return np.asarray(matrix if len(rows) == len(matrix) else matrix[rows])


def chunks(*matrices: Matrix) -> Iterator[tuple[Matrix, ...]]:
    """The same rows of each. The next chunk is read meanwhile, and the last is overwritten."""
    together = zip(*map(_chunks, matrices), strict=True)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: next(together, None))
        while (chunk := coming.result()) is not None:
            coming = reader.submit(lambda: next(together, None))
            yield chunk


def _chunks(values: Matrix) -> Iterator[Matrix]:
    if isinstance(values, Lazy):
        return _refilled(values, CHUNK_ROWS)
    return (take(values, slice(at, at + CHUNK_ROWS)) for at in range(0, len(values), CHUNK_ROWS))


def _refilled(values: Lazy, size: int) -> Iterator[AnyArray]:
    # Two buffers take turns, since fresh memory costs more to touch than to fill.
    shape = min(size, len(values)), values.shape[1]
    buffers = cycle(np.empty(shape, values.dtype) for _ in range(2))
    filled = 0
    for piece in values.pieces():
        while len(piece):
            if not filled:
                buffer = next(buffers)
            count = min(len(piece), size - filled)
            buffer[filled : filled + count] = piece[:count]
            piece, filled = piece[count:], (filled + count) % size
            if not filled:
                yield buffer
    if filled:
        yield buffer[:filled]
