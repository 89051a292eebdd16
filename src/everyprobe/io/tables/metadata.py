"""What pandas and Hugging Face's datasets say of an Arrow table's columns, in its metadata."""

import json
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from everyprobe.core.errors import InputError
from everyprobe.io.tables.table import Table


def apply_metadata(table: Table, schema: Any) -> None:
    pandas, hub = (_parsed(table, schema, key) for key in (b"pandas", b"huggingface"))
    place = {name: at for at, name in enumerate(table.names)}
    for index in pandas.get("index_columns", ()):
        if isinstance(index, str):
            table.index_names = [*table.index_names, index]
        elif (
            len(rows := range(*(index.get(k, 1) for k in ("start", "stop", "step"))))
            == table.n_rows
        ):
            # A range is kept in the metadata alone.
            table.index = partial(_numbers, rows)
            if index.get("name") is not None:
                table.add_column(str(index["name"]), table.index(), offered=False)
    for column in pandas.get("columns", ()):
        if column.get("pandas_type") == "categorical" and column.get("field_name") in place:
            table.classes[place[column["field_name"]]] = None
    for name, feature in (hub.get("info", {}).get("features") or {}).items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and name in place:
            table.classes[place[name]] = feature.get("names")


def has_metadata(schema: Any) -> bool:
    """Whether any of it would change how the columns are read."""
    pandas = getattr(schema, "pandas_metadata", None) or {}
    classes = any(each.get("pandas_type") == "categorical" for each in pandas.get("columns", ()))
    indexed = any(isinstance(each, str) for each in pandas.get("index_columns", ()))
    return classes or indexed or b"ClassLabel" in (schema.metadata or {}).get(b"huggingface", b"")


def _numbers(rows: range) -> Any:
    return pa.array(np.arange(rows.start, rows.stop, rows.step))


def _parsed(table: Table, schema: Any, key: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads((schema.metadata or {}).get(key, "{}")))
    except ValueError as error:
        raise InputError(f"The metadata of {table.source} is damaged; save it again.") from error
