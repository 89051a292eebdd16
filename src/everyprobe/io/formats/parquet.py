"""Parquet files, read by column or streamed by row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.formats import Format
from everyprobe.io.formats.arrow import ARROW_DAMAGE, flat, flat_batches
from everyprobe.io.paths import Stamp
from everyprobe.io.tables.column_chunks import rejoined
from everyprobe.io.tables.decoding import as_vectors, first_vector_length, is_number, plain_numbers
from everyprobe.io.tables.metadata import apply_metadata
from everyprobe.io.tables.table import Column, Table, is_list
from everyprobe.rows.columns import row_number
from everyprobe.rows.lazy import Part, Parts

_NARROW_TYPES = {"FLOAT": 4, "INT32": 4}  # bytes; the others count as 8
_BATCH_VALUES = 2_000_000  # no power of two, whose columns would contend for one line of cache
_BUFFER_BYTES = 2**16  # for each column; without one, a whole row group is read at once
# An open column holds a page and a dictionary, so hundreds of long ones are read in bands.
_PAGE_BYTES = 2**20  # Arrow's default
_OPEN_BYTES = 2**27
_BAND_COLUMNS = 32
_PEEKED_ROWS = 64  # at a time, in the search for the first vector


class ParquetTable(Table):
    """Nothing but its footer is read until a column is asked for."""

    def __init__(self, path: Path) -> None:
        self._stamp = Stamp.of(path)
        with FORMAT.parsing(path), _opened(path) as file:
            schema = file.schema_arrow
            self._schema = flat_batches([], schema).schema
            super().__init__(str(path), self._schema.names, file.metadata.num_rows)
            self._seams = _group_starts(file)[:-1]
            self._sizes = _bytes_by_column(file)
            self.n_bytes = self._sizes.total()
        apply_metadata(self, schema)

    def stored(self, positions: Sequence[int]) -> list[Column]:
        names = self._unique_names(positions)
        sizes = (self._sizes[name] for name in names) if names else [self.n_bytes]
        check_unpacked_size(self.source, sum(sizes))
        with FORMAT.parsing(self.source), _opened(self.source) as file:
            table = file.read(names)
            table.validate(full=True)
            if len(table) != self.n_rows:
                raise pa.ArrowInvalid("the footer counts other rows")
            return list(map(flat(table).column, names or positions))

    def bytes_of(self, position: int) -> int:
        return self._sizes[self.names[position]]

    def holds_vectors(self, position: int) -> bool:
        return position not in self._added and is_list(self._schema.field(position).type)

    def vector_length(self, position: int) -> int:
        if position in self._added:
            return 0
        kind = self._schema.field(position).type
        if not is_list(kind) or isinstance(kind, pa.FixedSizeListType):
            return int(getattr(kind, "list_size", 0))
        name = self.names[position]
        with FORMAT.parsing(self.source), _opened_to_stream(self._stamp) as file:
            return first_vector_length(
                batch.column(name)
                for group, n_rows in enumerate(np.diff(_group_starts(file)).tolist())
                for batch in _batches(file, group, [name], _PEEKED_ROWS, range(n_rows))
            )

    def streamed(self, positions: Sequence[int], lengths: Sequence[int]) -> Parts | None:
        names = self._unique_names(positions)
        if names is None or self._added.keys() & positions:
            return None
        dtypes = set()
        for at, length in zip(positions, lengths, strict=True):
            kind = self._schema.field(at).type
            cell = kind.value_type if is_list(kind) else kind
            if not is_number(cell) or is_list(kind) != bool(length):
                return None
            plain = pa.types.is_floating(cell) or pa.types.is_integer(cell)
            stored = pa.array([], cell).to_numpy().dtype if plain else float
            dtypes.add(np.result_type(stored, np.float16))  # a whole number may be missing later
        stream = _Stream(self._stamp, self.source, names, list(lengths), np.result_type(*dtypes))
        part = Part(stream.rows, 0, self.n_rows, self._seams)
        return Parts([part], stream.width(slice(None)), stream.dtype, self.source)

    def _unique_names(self, positions: Sequence[int]) -> list[str] | None:
        """Parquet is asked for columns by name, so where names repeat, all are read."""
        unique = len(set(self.names)) == len(self.names)
        return [self.names[at] for at in positions] if unique and positions else None


def _bytes_by_column(file: Any) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            # Repeated values take next to no room even in the "uncompressed" size.
            least = chunk.num_values * _NARROW_TYPES.get(chunk.physical_type, 8)
            name = chunk.path_in_schema.split(".list.")[0]
            sizes[name] += max(chunk.total_uncompressed_size, least)
    return sizes


@dataclass(frozen=True)
class _Stream:
    """All that another process needs in order to read the same columns. A band is some of them."""

    stamp: Stamp
    source: str
    names: list[str]
    lengths: list[int]  # of each column's vectors, or 0
    dtype: np.dtype[Any]

    def width(self, band: slice) -> int:
        return sum(max(length, 1) for length in self.lengths[band])

    def rows(self, start: int, stop: int) -> Iterator[AnyArray]:
        n_columns = len(self.names)
        bands = [slice(at, at + _BAND_COLUMNS) for at in range(0, n_columns, _BAND_COLUMNS)]
        with FORMAT.parsing(self.source), _opened_to_stream(self.stamp) as file:
            for group, (first, end) in enumerate(pairwise(_group_starts(file))):
                span = range(max(start, first) - first, min(stop, end) - first)
                if not span:
                    continue
                read = partial(self._read, file, group, first, span)
                if n_columns * min((end - first) * self.dtype.itemsize, _PAGE_BYTES) <= _OPEN_BYTES:
                    yield from read(slice(None))
                else:
                    widths = [self.width(band) for band in bands]
                    yield from rejoined(map(read, bands), widths, len(span), self.dtype)

    def _read(
        self, file: Any, group: int, group_start: int, span: range, band: slice
    ) -> Iterator[AnyArray]:
        first_row = group_start + span.start
        size = _BATCH_VALUES // self.width(band)
        for batch in _batches(file, group, self.names[band], size, span):
            parts = []
            for name, length in zip(self.names[band], self.lengths[band], strict=True):
                if length:
                    where = f"Column {name!r} of {self.source}"
                    place = partial(_place, first_row)
                    parts.append(as_vectors(batch.column(name), where, place, length))
                else:
                    parts.append(plain_numbers(batch.column(name))[:, None])
            if len(parts) == 1:
                yield parts[0]
            else:
                yield np.vstack([part.T for part in parts], dtype=self.dtype).T
            first_row += len(batch)


def _place(first_row: int, row: int) -> str:
    return row_number(first_row + row)


def _batches(file: Any, group: int, names: list[str], size: int, span: range) -> Iterator[Any]:
    """Some rows of one row group, counted from its start."""
    first = 0
    for batch in file.iter_batches(size, [group], names, use_threads=False):
        batch.validate(full=True)
        end = first + len(batch)
        if end > span.start:
            yield flat_batches([batch[max(span.start - first, 0) : span.stop - first]])
        if end >= span.stop:
            return
        first = end
    if span:
        raise pa.ArrowInvalid("the footer counts other rows")


def _opened_to_stream(stamp: Stamp) -> Any:
    return _opened(stamp.checked(), buffer_size=_BUFFER_BYTES, pre_buffer=False)


def _opened(path: object, **options: Any) -> Any:
    import pyarrow.parquet  # slow to import

    return pyarrow.parquet.ParquetFile(path, page_checksum_verification=True, **options)


def _group_starts(file: Any) -> tuple[int, ...]:
    sizes = (file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))
    return tuple(np.cumsum([0, *sizes]).tolist())


def read_parquet(path: Path, key: str | None, reading: Reading) -> Table:
    return ParquetTable(path).offering(key)


FORMAT = Format("Parquet", (".parquet", ".pq"), read_parquet, ARROW_DAMAGE, streams=True)
