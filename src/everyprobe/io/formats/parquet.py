"""Parquet files, read by column or streamed by row."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.formats import Format
from everyprobe.io.formats.arrow import ARROW_DAMAGE, flat
from everyprobe.io.paths import Stamp
from everyprobe.io.tables.column_chunks import rejoined
from everyprobe.io.tables.decoding import as_vectors, is_number, plain_numbers
from everyprobe.io.tables.metadata import apply_metadata
from everyprobe.io.tables.table import Column, Table, is_list
from everyprobe.rows.columns import row_number
from everyprobe.rows.lazy import Part, Parts

_NARROW_TYPES = {"FLOAT": 4, "INT32": 4}
_BATCH_VALUES = 2_000_000  # no power of two, whose columns would contend for one line of cache
_BUFFER_BYTES = 2**16  # for each column; without one, a whole row group is read at once
# An open column holds a page and a dictionary, so hundreds of long ones are read in bands.
_PAGE_BYTES, _OPEN_BYTES, _BAND_COLUMNS = 2**20, 2**27, 32


class ParquetTable(Table):
    """Nothing but its footer is read until a column is asked for."""

    def __init__(self, path: Path) -> None:
        self._stamp = Stamp.of(path)
        with FORMAT.parsing(path), _opened(path) as file:
            self._schema = flat(pa.Table.from_batches([], file.schema_arrow)).schema
            super().__init__(str(path), self._schema.names, file.metadata.num_rows)
            schema = file.schema_arrow
            self._seams = _group_starts(file)[:-1]
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._sizes: dict[str, int] = {}
            for chunk in (group.column(at) for group in groups for at in range(group.num_columns)):
                # Repeated values take next to no room even in the "uncompressed" size.
                least = chunk.num_values * _NARROW_TYPES.get(chunk.physical_type, 8)
                size, name = max(chunk.total_uncompressed_size, least), chunk.path_in_schema
                name = name.split(".list.")[0]
                self._sizes[name] = self._sizes.get(name, 0) + size
            self.n_bytes = sum(self._sizes.values())
        apply_metadata(self, schema)

    def stored(self, positions: Sequence[int]) -> list[Column]:
        names = self._unique_names(positions)
        sizes = (self._sizes.get(name, 0) for name in names) if names else [self.n_bytes]
        check_unpacked_size(self.source, sum(sizes))
        with FORMAT.parsing(self.source), _opened(self.source) as file:
            table = file.read(names)
            table.validate(full=True)
            if len(table) != self.n_rows:
                raise pa.ArrowInvalid("the footer counts other rows")
            return list(map(flat(table).column, names or positions))

    def holds_vectors(self, position: int) -> bool:
        return position not in self._added and is_list(self._schema.field(position).type)

    def vector_length(self, position: int) -> int:
        if position in self._added:
            return 0
        kind, name = self._schema.field(position).type, self.names[position]
        if not is_list(kind) or isinstance(kind, pa.FixedSizeListType):
            return int(getattr(kind, "list_size", 0))
        with FORMAT.parsing(self.source), _opened_to_stream(self._stamp) as file:
            for group, count in enumerate(np.diff(_group_starts(file)).tolist()):
                for batch in _batches(file, group, [name], 64, 0, count):
                    lengths = np.asarray(pc.fill_null(pc.list_value_length(batch.column(name)), 0))
                    if lengths.any():
                        return int(lengths[lengths > 0][0])
        return 0

    def streamed(self, positions: Sequence[int], lengths: Sequence[int]) -> Parts | None:
        names, kinds = self._unique_names(positions), set[np.dtype[Any]]()
        if names is None or self._added.keys() & positions:
            return None
        for at, length in zip(positions, lengths, strict=True):
            kind = self._schema.field(at).type
            cell = kind.value_type if is_list(kind) else kind
            if not is_number(cell) or is_list(kind) != bool(length):
                return None
            # Any whole number may be missing further on.
            plain = pa.types.is_floating(cell) or pa.types.is_integer(cell)
            kinds.add(
                np.result_type(pa.array([], cell).to_numpy().dtype if plain else float, np.float16)
            )
        width, dtype = sum(max(length, 1) for length in lengths), np.result_type(*kinds)
        read = partial(_rows, self._stamp, self.source, names, list(lengths), dtype)
        return Parts([Part(read, 0, self.n_rows, self._seams)], width, dtype, self.source)

    def _unique_names(self, positions: Sequence[int]) -> list[str] | None:
        """Parquet is asked for columns by name, so where names repeat, all are read."""
        unique = len(set(self.names)) == len(self.names)
        return [self.names[at] for at in positions] if unique and positions else None


def _rows(
    stamp: Stamp,
    source: str,
    names: list[str],
    lengths: list[int],
    dtype: np.dtype[Any],
    start: int,
    stop: int,
) -> Iterator[AnyArray]:
    widths = [max(length, 1) for length in lengths]
    bands = [slice(at, at + _BAND_COLUMNS) for at in range(0, len(names), _BAND_COLUMNS)]

    def read(band: slice, file: Any, group: int, first: int, span: range) -> Iterator[AnyArray]:
        at, size = span.start, _BATCH_VALUES // sum(widths[band])
        for batch in _batches(file, group, names[band], size, span.start - first, len(span)):
            place = partial(_place, at)
            parts = [
                as_vectors(batch.column(name), f"Column {name!r} of {source}", place, length)
                if length
                else plain_numbers(batch.column(name))[:, None]
                for name, length in zip(names[band], lengths[band], strict=True)
            ]
            yield parts[0] if len(parts) == 1 else np.vstack([p.T for p in parts], dtype=dtype).T
            at += len(batch)

    with FORMAT.parsing(source), _opened_to_stream(stamp) as file:
        for group, (first, end) in enumerate(pairwise(_group_starts(file))):
            if not (span := range(max(start, first), min(stop, end))):
                continue
            own = partial(read, file=file, group=group, first=first, span=span)
            if len(names) * min((end - first) * dtype.itemsize, _PAGE_BYTES) <= _OPEN_BYTES:
                yield from own(slice(None))
            else:
                sizes = [sum(widths[band]) for band in bands]
                yield from rejoined(map(own, bands), sizes, len(span), dtype)


def _place(first: int, row: int) -> str:
    return row_number(first + row)


def _batches(
    file: Any, group: int, names: list[str], size: int, skip: int, count: int
) -> Iterator[Any]:
    at = -skip
    for batch in file.iter_batches(size, [group], names, use_threads=False):
        batch.validate(full=True)
        if at + len(batch) > 0:
            yield flat(pa.Table.from_batches([batch[max(-at, 0) : count - at]]))
        if (at := at + len(batch)) >= count:
            return
    if count:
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
