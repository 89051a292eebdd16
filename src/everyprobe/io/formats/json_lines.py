"""JSON Lines: an object per row. A nested field is a column such as "meta.age"."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.formats import Format
from everyprobe.io.formats.delimited import not_text
from everyprobe.io.tables.table import LoadedTable, Table, column_of

_BYTES_PER_CHARACTER = 8  # of memory, once the text is Python objects


def read_json_lines(path: Path, key: str | None, reading: Reading) -> Table:
    check_unpacked_size(path, _BYTES_PER_CHARACTER * path.stat().st_size)
    try:
        with path.open(encoding=reading.encoding) as file:
            lines = enumerate((line.lstrip("\ufeff") for line in file), 1)
            rows = {number: _row(path, number, line) for number, line in lines if line.strip()}
    except UnicodeError:
        raise not_text(path, reading.encoding) from None
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    check_unpacked_size(path, 8 * len(names) * len(rows))
    columns = [column_of([row.get(name) for row in rows.values()]) for name in names]
    table = LoadedTable(str(path), names, columns, np.array(list(rows)))
    table.decimal = reading.decimal
    return table.offering(key)


def _row(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"Line {number} of {path} is not a whole JSON object; give one object on each line."
        )
    return dict(_fields(record, ""))


def _fields(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


FORMAT = Format("JSON Lines", (".jsonl", ".ndjson"), read_json_lines)
