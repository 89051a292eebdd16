"""A file that can only be read from its start, a batch of rows at a time."""

from collections import Counter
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
from everyprobe.io.tables.decoding import (
    Decoding,
    check_no_total,
    decode,
    first_vector_length,
    is_text,
)
from everyprobe.io.tables.table import Column, LoadedTable, Table, chunks_of, is_list
from everyprobe.rows.lazy import Part, Parts

KEPT_BYTES = 2**25  # a smaller file is read only once, unless it is streamed
_PLAIN = Decoding("choose other columns")


class Piece(NamedTuple):
    columns: list[Column]
    lines: Ints | None  # each row's number as an editor shows it

    @property
    def n_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0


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

    def decoded(self, piece: Piece, first_row: int) -> AnyArray:
        columns = [piece.columns[at] for at in self.positions]
        names = [self.names[at] for at in self.positions]
        if piece.lines is None:
            rows = np.arange(first_row, first_row + piece.n_rows)
            table = LoadedTable(self.source, names, columns, rows, "in row")
        else:
            table = LoadedTable(self.source, names, columns, piece.lines)
        table.decimal = self.decimal
        table.separator = self.separator
        return decode(table, range(len(columns)), _PLAIN).values


class BatchedTable(Table):
    """Opening it reads it once, to count and to check the rows."""

    def __init__(
        self, source: str, names: Sequence[str], pieces: Callable[[], Iterator[Piece]]
    ) -> None:
        self._pieces = pieces
        self._types: list[pa.DataType] = []
        self._sizes = Counter[int]()  # in bytes, by position
        self._kept: list[Piece] = []
        self._jumps: list[tuple[int, int]] = []  # a row and its line, wherever lines were skipped
        n_rows = 0
        for piece in pieces():
            self._types = [column.type for column in piece.columns]
            if piece.lines is not None:
                for at in np.flatnonzero(np.diff(piece.lines, prepend=-1) != 1).tolist():
                    self._jumps.append((n_rows + at, int(piece.lines[at])))
            n_rows += piece.n_rows
            sizes = [column.nbytes for column in piece.columns]
            self._sizes.update(dict(enumerate(sizes)))
            piece_bytes = sum(sizes)
            check_unpacked_size(source, piece_bytes)
            self.n_bytes += piece_bytes
            self._kept = [*self._kept, piece] if self.n_bytes <= KEPT_BYTES else []
        super().__init__(source, names, n_rows)

    def stored(self, positions: Sequence[int]) -> list[Column]:
        if not (self._kept or self.streaming):
            self._kept = list(self._pieces())
        chunks: list[list[Column]] = [[] for _ in positions]
        n_bytes = 0
        for piece in self._kept or self._pieces():
            for of_column, at in zip(chunks, positions, strict=True):
                of_column += chunks_of(piece.columns[at])
                n_bytes += piece.columns[at].nbytes
            check_unpacked_size(self.source, n_bytes)
        types = [self._types[at] for at in positions]
        return list(map(pa.chunked_array, chunks, types))

    def forget(self) -> None:
        self._kept = []

    def bytes_of(self, position: int) -> int:
        return self._sizes[position]

    def holds_vectors(self, position: int) -> bool:
        return position not in self._added and is_list(self._types[position])

    def vector_length(self, position: int) -> int:
        if not self.holds_vectors(position):
            return 0
        return first_vector_length(piece.columns[position] for piece in self._pieces())

    def streamed(self, positions: Sequence[int], lengths: Sequence[int]) -> Parts | None:
        """The first rows tell whether these columns are numbers, and with which decimal mark."""
        if self._added.keys() & positions:
            return None
        width = sum(max(length, 1) for length in lengths)
        first_piece = next((piece for piece in self._pieces() if piece.n_rows), None)
        if first_piece is None:
            return Parts([], width, np.float16, self.source)
        stream = _Stream(
            pieces=self._pieces,
            source=self.source,
            names=self.names,
            positions=positions,
            decimal=self.decimal,
            separator=self.separator,
            n_rows=self.n_rows,
        )
        try:
            values = stream.decoded(first_piece, 0)
        except InputError:
            return None  # reading them whole finds categories, or gives the fitting remedy
        if values.shape[1] != width or not self._gaps_lead_to_numbers(stream, values):
            return None
        texts = [first_piece.columns[at] for at in positions if self._types[at] == pa.string()]
        if not self.decimal and any(map(_has_decimal_marks, texts)):
            stream = replace(stream, decimal=numbers.decimal_mark(texts, self.separator))
        dtype = np.result_type(values.dtype, np.float16)  # a whole number may be missing further on
        part = Part(partial(_rows, stream, width), 0, self.n_rows, (0,))
        return Parts([part], width, dtype, self.source)

    def _gaps_lead_to_numbers(self, stream: _Stream, first_rows: AnyArray) -> bool:
        """Text that starts with nothing but gaps, or marks such as '.', may yet be labels."""
        if first_rows.shape[1] != len(stream.positions):  # there are vectors among the columns
            return True
        all_gaps = _only_gaps(stream.positions, first_rows)
        undecided = [at for at in all_gaps if is_text(self._types[at])]
        for piece in self._pieces() if undecided else ():
            if piece.n_rows:
                try:
                    values = replace(stream, positions=undecided).decoded(piece, 0)
                except InputError:
                    return False
                if not (undecided := _only_gaps(undecided, values)):
                    break
        return True

    def place(self, row: int) -> str:
        if not self._jumps:
            return super().place(row)
        first_row, line = max(jump for jump in self._jumps if jump[0] <= row)
        return f"on line {line + row - first_row}"


def _only_gaps(positions: Sequence[int], values: AnyArray) -> list[int]:
    return [at for at, column in zip(positions, values.T, strict=True) if np.isnan(column).all()]


def _has_decimal_marks(text: Column) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, "[.,]")).as_py())


def _rows(stream: _Stream, width: int, start: int, stop: int) -> Iterator[AnyArray]:
    """A pass over a whole text file also checks that its last row is no total of the others."""
    sums, largest = np.zeros(width), np.zeros(width)
    first_row = 0
    for piece in stream.pieces():
        end_row = first_row + piece.n_rows
        if piece.n_rows and end_row > start:
            values = stream.decoded(piece, first_row)
            if values.shape[1] != width:
                if not np.isnan(values).all():
                    raise InputError(
                        f"The vectors of {stream.source} change their length from row "
                        f"{first_row:,} on; give vectors of one length."
                    )
                values = np.full((piece.n_rows, width), np.nan)
            if piece.lines is not None and start == 0:
                is_last = end_row == stream.n_rows
                above = values[:-1] if is_last else values
                sums += np.nansum(above, axis=0)
                largest = np.fmax(largest, np.fmax.reduce(np.abs(above), initial=0))
                if is_last:
                    where = f"{stream.source}, on line {piece.lines[-1]}"
                    check_no_total(where, values[-1], sums, largest, stream.n_rows)
            yield values[max(start - first_row, 0) : stop - first_row]
        if end_row >= stop:
            return
        first_row = end_row
