"""Arrow files, and the flat columns that we make of Arrow's nested ones."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import pyarrow as pa

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.formats import Format
from everyprobe.io.paths import Stamp
from everyprobe.io.tables.batched import BatchedTable, Piece
from everyprobe.io.tables.metadata import apply_metadata
from everyprobe.io.tables.table import Table


def read_arrow(path: Path, key: str | None, reading: Reading) -> Table:
    """Either the file format, which Feather is too, or the stream format."""
    with _opened(path, path) as (schema, _):
        names = flat_batches([], schema).column_names
    table = BatchedTable(str(path), names, partial(_pieces, Stamp.of(path), path))
    apply_metadata(table, schema)
    return table.offering(key)


def _pieces(stamp: Stamp, path: Path) -> Iterator[Piece]:
    with _opened(stamp.checked(), path) as (schema, batches):
        yield Piece(flat_batches([], schema).columns, None)
        for batch in batches:
            batch.validate(full=True)
            yield Piece(flat_batches([batch]).columns, None)


@contextmanager
def _opened(path: Path, name: Path) -> Iterator[tuple[Any, Iterable[Any]]]:
    """The file is not mapped, since pages that were read would stay in memory."""
    import pyarrow.feather  # slow to import

    with FORMAT.parsing(name), pa.OSFile(str(path)) as file:
        mark = file.read(6)
        file.seek(0)
        if mark.startswith(b"FEA1"):  # Feather's first version
            reader = batches = pyarrow.feather.read_table(path, memory_map=False).to_reader()
        elif mark == b"ARROW1":
            reader = pa.ipc.open_file(file)
            _check_batches(path, reader)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = batches = pa.ipc.open_stream(file)
        yield reader.schema, batches


def _check_batches(path: Path, reader: Any) -> None:
    """A compressed batch may be far larger than its file."""
    import pyarrow.dataset

    n_rows = pyarrow.dataset.dataset(path, format="ipc").count_rows()
    rows_per_batch = n_rows // max(reader.num_record_batches, 1)
    check_unpacked_size(path, rows_per_batch * sum(map(_least_bytes, reader.schema.types)))


def _least_bytes(kind: Any) -> int:
    if isinstance(kind, pa.FixedSizeListType):
        return int(kind.list_size * _least_bytes(kind.value_type))
    if pa.types.is_primitive(kind) and kind != pa.null():
        return int(kind.bit_width // 8)
    return 4  # an offset


def flat_batches(batches: list[Any], schema: Any = None) -> Any:
    return flat(pa.Table.from_batches(batches, schema))


def flat(table: Any) -> Any:
    """Nested fields become columns, and a tensor column a list."""
    for at, field in enumerate(table.schema):
        if isinstance(field.type, pa.BaseExtensionType):
            chunks = [chunk.storage for chunk in table.column(at).chunks]
            storage = pa.chunked_array(chunks, field.type.storage_type)
            table = table.set_column(at, field.name, storage)
        elif (plain := _without_views(field.type)) != field.type:
            table = table.set_column(at, field.name, table.column(at).cast(plain))
    return flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


def _without_views(kind: Any) -> Any:
    """Polars writes text as views, whose size pyarrow cannot tell before its release 24."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_large_list(kind):
        return pa.large_list(kind.value_field.with_type(_without_views(kind.value_type)))
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return plain.get(kind, kind)


# Names and metadata are decoded by Python, which fails in ways of its own.
ARROW_DAMAGE = pa.ArrowException, OSError, UnicodeDecodeError, JSONDecodeError
FORMAT = Format(
    "Arrow",
    (".arrow", ".feather", ".ipc", ".arrows"),
    read_arrow,
    ARROW_DAMAGE,
    streams=True,
    scanned=True,
)
