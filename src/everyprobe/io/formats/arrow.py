"""Arrow files, and the flat columns that we make of Arrow's nested ones."""

from json import JSONDecodeError
from pathlib import Path
from typing import Any

import pyarrow as pa

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.formats import Format
from everyprobe.io.tables.metadata import apply_metadata
from everyprobe.io.tables.table import LoadedTable, Table


def read_arrow(path: Path, key: str | None, reading: Reading) -> Table:
    """Either the file format, which Feather is too, or the stream format."""
    import pyarrow.dataset  # slow to import
    import pyarrow.feather

    with FORMAT.parsing(path), pa.memory_map(str(path)) as file:
        seekable = (mark := file.read(6)) == b"ARROW1"
        file.seek(0)
        if mark.startswith(b"FEA1"):  # Feather's first version
            reader = pyarrow.feather.read_table(path, memory_map=False).to_reader()
        else:
            reader = pa.ipc.open_file(file) if seekable else pa.ipc.open_stream(file)
        batches = reader
        if seekable:
            n_rows = pyarrow.dataset.dataset(path, format="ipc").count_rows()
            check_unpacked_size(path, n_rows * sum(map(_least_bytes, reader.schema.types)))
            batches = map(reader.get_batch, range(reader.num_record_batches))
        kept, n_bytes = [], 0
        for batch in batches:  # only reading tells the size of vectors and text
            batch.validate(full=True)
            check_unpacked_size(path, n_bytes := n_bytes + batch.get_total_buffer_size())
            kept.append(batch)
        contents = flat(pa.Table.from_batches(kept, reader.schema))
        table = LoadedTable(str(path), contents.column_names, contents.columns)
    apply_metadata(table, reader.schema)
    return table.offering(key)


def _least_bytes(kind: Any) -> int:
    if isinstance(kind, pa.FixedSizeListType):
        return int(kind.list_size * _least_bytes(kind.value_type))
    return int(kind.bit_width // 8) if pa.types.is_primitive(kind) and kind != pa.null() else 4


def flat(table: Any) -> Any:
    """Nested fields become columns, and a tensor column a list."""
    for at, field in enumerate(table.schema):
        if isinstance(field.type, pa.BaseExtensionType):
            chunks = [chunk.storage for chunk in table.column(at).chunks]
            table = table.set_column(
                at, field.name, pa.chunked_array(chunks, field.type.storage_type)
            )
    return flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


# Names and metadata are decoded by Python, which fails in ways of its own.
ARROW_DAMAGE = pa.ArrowException, OSError, UnicodeDecodeError, JSONDecodeError
FORMAT = Format("Arrow", (".arrow", ".feather", ".ipc", ".arrows"), read_arrow, ARROW_DAMAGE)
