"""A file that can only be read from its start, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.tables import numbers
from everyprobe.io.tables.decoding import Decoding, check_no_total, decode
from everyprobe.io.tables.table import Column, LoadedTable, Table, is_list
from everyprobe.rows.lazy import Part, Parts

KEPT_BYTES = 2**25  # a smaller file is read only once, unless it is streamed
_PLAIN = Decoding("choose other columns")


class Piece(NamedTuple):
    columns: list[Column]
    lines: Ints | None  # each row's number as an editor shows it


@dataclass(frozen=True)
class _Stream:
    """All that another process needs in order to read the same rows."""

    pieces: Callable[[], Iterator[Piece]]
    source: str
    names: Sequence[str]
    positions: Sequence[int]
    decimal: str | None
    separator: str
    n_rows: int

    def decoded(self, piece: Piece, first: int) -> AnyArray:
        own, count = [piece.columns[at] for at in self.positions], len(piece.columns[0])
        names = [self.names[at] for at in self.positions]
        rows = (
            (np.arange(first, first + count), "in row") if piece.lines is None else (piece.lines,)
        )
        table = LoadedTable(self.source, names, own, *rows)
        table.decimal, table.separator = self.decimal, self.separator
        return decode(table, range(len(own)), _PLAIN).values


class BatchedTable(Table):
    """Opening it reads it once, to count and to check the rows."""

    def __init__(
        self, source: str, names: Sequence[str], pieces: Callable[[], Iterator[Piece]]
    ) -> None:
        self._pieces = pieces
        self._types, kept, n_rows = list[pa.DataType](), list[Piece](), 0
        self._jumps: list[tuple[int, int]] = []  # a row and its line, wherever lines were skipped
        for piece in pieces():
            self._types = [each.type for each in piece.columns]
            if piece.lines is not None:
                own = np.flatnonzero(np.diff(piece.lines, prepend=-1) != 1)
                self._jumps += zip((n_rows + own).tolist(), piece.lines[own].tolist(), strict=True)
            n_rows += len(piece.columns[0]) if piece.columns else 0
            self.n_bytes += sum(each.nbytes for each in piece.columns)
            check_unpacked_size(source, sum(each.nbytes for each in piece.columns))
            kept = [*kept, piece] if self.n_bytes <= KEPT_BYTES else []
        self._kept = kept
        super().__init__(source, names, n_rows)

    def stored(self, positions: Sequence[int]) -> list[Column]:
        if not (self._kept or self.streaming):
            self._kept = [*self._pieces()]
        parts, n_bytes = [], 0
        for piece in self._kept or self._pieces():
            parts.append([piece.columns[at] for at in positions])
            check_unpacked_size(self.source, n_bytes := n_bytes + sum(c.nbytes for c in parts[-1]))
        return [
            pa.chunked_array(
                [own for each in parts for own in getattr(each[n], "chunks", [each[n]])],
                self._types[at],
            )
            for n, at in enumerate(positions)
        ]

    def forget(self) -> None:
        self._kept = []

    def holds_vectors(self, position: int) -> bool:
        return position not in self._added and is_list(self._types[position])

    def vector_length(self, position: int) -> int:
        for piece in self._pieces() if self.holds_vectors(position) else ():
            lengths = np.asarray(pc.fill_null(pc.list_value_length(piece.columns[position]), 0))
            if lengths.any():
                return int(lengths[lengths > 0][0])
        return 0

    def streamed(self, positions: Sequence[int], lengths: Sequence[int]) -> Parts | None:
        """The first rows tell whether these columns are numbers, and with which decimal mark."""
        if self._added.keys() & positions:
            return None
        about = self.source, self.names, positions, self.decimal, self.separator, self.n_rows
        stream, width = _Stream(self._pieces, *about), sum(max(each, 1) for each in lengths)
        first = next((each for each in self._pieces() if len(each.columns[0])), None)
        if first is None:
            return Parts([], width, np.float16, self.source)
        try:
            values = stream.decoded(first, 0)
        except InputError:
            return None  # reading them whole finds categories, or gives the fitting remedy
        texts = [first.columns[at] for at in positions if self._types[at] == pa.string()]
        if not self.decimal and any(
            pc.any(pc.match_substring_regex(t, "[.,]")).as_py() for t in texts
        ):
            stream = replace(stream, decimal=numbers.decimal_mark(texts, self.separator))
        # Any whole number may be missing further on.
        dtype, read = np.result_type(values.dtype, np.float16), partial(_rows, stream, width)
        part = Part(read, 0, self.n_rows, (0,))
        return Parts([part], width, dtype, self.source) if values.shape[1] == width else None

    def place(self, row: int) -> str:
        if not self._jumps:
            return super().place(row)
        first, line = max(each for each in self._jumps if each[0] <= row)
        return f"on line {line + row - first}"


def _rows(stream: _Stream, width: int, start: int, stop: int) -> Iterator[AnyArray]:
    first, sums, largest = 0, list[AnyArray](), np.zeros(width)
    for piece in stream.pieces():
        if first + (count := len(piece.columns[0])) > start and count:
            values = stream.decoded(piece, first)
            if values.shape[1] != width and not np.isnan(values).all():
                raise InputError(
                    f"The vectors of {stream.source} change their length from row {first:,} on; "
                    "give vectors of one length."
                )
            values = values if values.shape[1] == width else np.full((count, width), np.nan)
            if piece.lines is not None and not start:
                last = first + count == stream.n_rows
                sums += [np.nansum(values[: count - last], axis=0), *values[count - last :]]
                largest = np.fmax(
                    largest, np.fmax.reduce(np.abs(values[: count - last]), initial=0)
                )
                if last:
                    totals = np.sum(sums[:-1], axis=0), largest, stream.n_rows
                    check_no_total(f"{stream.source}, on line {piece.lines[-1]}", sums[-1], *totals)
            yield values[max(start - first, 0) : stop - first]
        if (first := first + count) >= stop:
            return
