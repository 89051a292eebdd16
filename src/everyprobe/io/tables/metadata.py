"""What pandas and Hugging Face's datasets say of an Arrow table's columns, in its metadata."""

import json
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from everyprobe.core.errors import InputError
from everyprobe.io.tables.table import Table


def apply_metadata(table: Table, schema: Any) -> None:
    """Give the table the index and the classes that its writer recorded."""
    pandas = _parsed(table, schema, b"pandas")
    hub = _parsed(table, schema, b"huggingface")
    position_of = {name: at for at, name in enumerate(table.names)}
    for index in pandas.get("index_columns", ()):
        if isinstance(index, str):
            table.index_names = [*table.index_names, index]
            continue
        # A range is kept in the metadata alone.
        rows = range(index.get("start", 1), index.get("stop", 1), index.get("step", 1))
        if len(rows) == table.n_rows:
            table.index = partial(_numbers, rows)
            if index.get("name") is not None:
                table.add_column(str(index["name"]), table.index(), offered=False)
    for name in _categorical_names(pandas):
        if name in position_of:
            table.classes[position_of[name]] = None
    for name, feature in (hub.get("info", {}).get("features") or {}).items():
        is_class = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        if is_class and name in position_of:
            table.classes[position_of[name]] = feature.get("names")


def has_metadata(schema: Any) -> bool:
    """Whether any of it would change how the columns are read."""
    pandas = getattr(schema, "pandas_metadata", None) or {}
    has_index = any(isinstance(index, str) for index in pandas.get("index_columns", ()))
    has_classes = b"ClassLabel" in (schema.metadata or {}).get(b"huggingface", b"")
    return has_index or has_classes or bool(_categorical_names(pandas))


def _categorical_names(pandas: dict[str, Any]) -> list[str]:
    return [
        column.get("field_name")
        for column in pandas.get("columns", ())
        if column.get("pandas_type") == "categorical"
    ]


def _numbers(rows: range) -> Any:
    return pa.array(np.arange(rows.start, rows.stop, rows.step))


def _parsed(table: Table, schema: Any, key: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads((schema.metadata or {}).get(key, "{}")))
    except ValueError as error:
        raise InputError(f"The metadata of {table.source} is damaged; save it again.") from error
