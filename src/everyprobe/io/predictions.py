"""Row-level output, as CSV or Parquet."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray
from everyprobe.io.paths import replacing
from everyprobe.io.safe_csv import inert


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot write predictions to {path}; end the name in .csv or .parquet.")


def write_predictions(path: Path, chunks: Iterable[Mapping[str, AnyArray]]) -> None:
    """Each chunk has the same columns. They hold numbers, but for any "id"."""
    check_format(path)
    as_csv = path.suffix.lower() == ".csv"
    tables = (_table(columns, as_csv) for columns in chunks)
    first = next(tables)
    opened = pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter
    with replacing(path) as draft, opened(str(draft), first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _table(columns: Mapping[str, AnyArray], as_csv: bool) -> Any:
    if "id" not in columns:
        return pa.table(columns)
    ids = pa.array(map(str, columns["id"].tolist()), pa.string())
    return pa.table({**columns, "id": inert(ids) if as_csv else ids})
