"""CSV that is safe to open in a spreadsheet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from everyprobe.io.paths import replacing

# A spreadsheet would run a cell that starts with one of these. Plain numbers are exempt.
_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_PLAIN_NUMBER = r"^ *[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)? *$"


def inert(text: Any) -> Any:
    """An Arrow column of text, with a quote before each cell that would run as a formula."""
    risky = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _PLAIN_NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def write_rows(path: Path, names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Numbers keep seven digits. What a row lacks stays empty."""
    columns = [
        pa.array([_short(row.get(name)) for row in rows], from_pandas=True) for name in names
    ]
    write_columns(path, names, columns)


def write_columns(path: Path, names: Sequence[str], columns: Sequence[Any]) -> None:
    def safe(column: Any) -> Any:
        if column.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(column.type):
            return inert(column.cast(pa.string()))
        return column

    table = pa.table([*map(safe, columns)], inert(pa.array(names, pa.string())).to_pylist())
    with replacing(path) as draft:
        pyarrow.csv.write_csv(table, str(draft))


def _short(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode() or None
    return float(f"{value:.7g}") if isinstance(value, float) else value
