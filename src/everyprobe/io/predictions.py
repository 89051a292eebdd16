"""Row-level output, as CSV or Parquet."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from everyprobe.core.errors import InputError
from everyprobe.io.paths import replacing
from everyprobe.io.safe_csv import inert
from everyprobe.scores.predictions import Predictions


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot write predictions to {path}; end the name in .csv or .parquet.")


def write_predictions(path: Path, batches: Iterable[Predictions], names: Sequence[str]) -> None:
    check_format(path)
    as_csv = path.suffix.lower() == ".csv"
    tables = (_table(batch, names, as_csv) for batch in batches)
    first = next(tables)
    opened = pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter
    with replacing(path) as draft, opened(str(draft), first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _table(rows: Predictions, factor_names: Sequence[str], as_csv: bool) -> Any:
    columns: dict[str, Any] = {"row": rows.rows}
    if rows.ids is not None:
        ids = pa.array(map(str, rows.ids.tolist()), pa.string())
        columns["id"] = inert(ids) if as_csv else ids
    if rows.folds is not None:
        columns["fold"] = rows.folds
    # The prefix also keeps a factor's name from starting a cell.
    columns |= {f"predicted_{name}": rows.values[:, at] for at, name in enumerate(factor_names)}
    for part in ("label", "prediction", "error"):
        columns[f"worst_task_{part}"] = getattr(rows, f"worst_task_{part}")
    return pa.table(columns)
