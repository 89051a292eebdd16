"""Parquet and Arrow files."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from everyprobe.core.limits import check_unpacked_size
from everyprobe.io.paths import parsing
from everyprobe.io.tables import Column, LoadedTable, Table, is_list

_NARROW_TYPES = {"FLOAT": 4, "INT32": 4}


class ParquetTable(Table):
    """Nothing but its footer is read until a column is asked for."""

    def __init__(self, path: Path) -> None:
        with parsing(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
            self._schema = _flat(pa.Table.from_batches([], file.schema_arrow)).schema
            super().__init__(str(path), self._schema.names, file.metadata.num_rows)
            self.index_names = [*self.index_names, *_pandas_index(file.schema_arrow)]
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            chunks = (group.column(at) for group in groups for at in range(group.num_columns))
            # Repeated values take next to no room even in the "uncompressed" size.
            self.n_bytes = sum(
                max(c.total_uncompressed_size, c.num_values * _NARROW_TYPES.get(c.physical_type, 8))
                for c in chunks
            )

    def column(self, position: int) -> Column:
        return self._contents.column(position)

    def holds_vectors(self, position: int) -> bool:
        return is_list(self._schema.field(position).type)

    @cached_property
    def _contents(self) -> Any:
        with (
            parsing(self.source, "Parquet"),
            pyarrow.parquet.ParquetFile(self.source, page_checksum_verification=True) as file,
        ):
            table = file.read()
            table.validate(full=True)
            if len(table) != self.n_rows:
                raise ValueError("The footer counts other rows.")
            return _flat(table)


def read_arrow(path: Path) -> Table:
    """Either the file format, which Feather is too, or the stream format."""
    with parsing(path, "Arrow"), pa.memory_map(str(path)) as file:
        seekable = file.read(6) == b"ARROW1"
        file.seek(0)
        reader = pa.ipc.open_file(file) if seekable else pa.ipc.open_stream(file)
        batches = reader
        if seekable:
            n_rows = pyarrow.dataset.dataset(path, format="ipc").count_rows()
            check_unpacked_size(path, n_rows * sum(map(_least_bytes, reader.schema.types)))
            batches = map(reader.get_batch, range(reader.num_record_batches))
        kept, n_bytes = [], 0
        for batch in batches:  # only reading tells the size of vectors and text
            batch.validate(full=True)
            check_unpacked_size(path, n_bytes := n_bytes + batch.nbytes)
            kept.append(batch)
        contents = _flat(pa.Table.from_batches(kept, reader.schema))
        table = LoadedTable(str(path), contents.column_names, contents.columns)
        table.index_names = [*table.index_names, *_pandas_index(reader.schema)]
    return table


def _least_bytes(kind: Any) -> int:
    if isinstance(kind, pa.FixedSizeListType):
        return int(kind.list_size * _least_bytes(kind.value_type))
    return int(kind.bit_width // 8) if pa.types.is_primitive(kind) and kind != pa.null() else 4


def _flat(table: Any) -> Any:
    """Nested fields become columns, and a tensor column a list."""
    for at, field in enumerate(table.schema):
        if isinstance(field.type, pa.BaseExtensionType):
            chunks = [chunk.storage for chunk in table.column(at).chunks]
            table = table.set_column(
                at, field.name, pa.chunked_array(chunks, field.type.storage_type)
            )
    return _flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


def _pandas_index(schema: Any) -> list[object]:
    return list((schema.pandas_metadata or {}).get("index_columns", []))
