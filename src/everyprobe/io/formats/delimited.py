"""CSV, TSV and columns apart by spaces, as a table of text cells. Arrow does the reading."""

import codecs
import csv
import io
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from everyprobe.core.errors import InputError, counted
from everyprobe.core.limits import check_column_count, check_unpacked_size
from everyprobe.core.options import Reading, spelled
from everyprobe.core.types import Ints
from everyprobe.io.formats import Format
from everyprobe.io.tables.headers import SAMPLE_LINES, find_header, under_header, with_row_names
from everyprobe.io.tables.separators import SPACES, by_spaces, split_sample
from everyprobe.io.tables.table import Table

_BLOCK_BYTES = 16 * 2**20
_BYTES_PER_CHARACTER = 3  # the cells, their trimmed copies and the numbers


def read_delimited(path: Path, key: str | None, options: Reading) -> Table:
    check_unpacked_size(path, _BYTES_PER_CHARACTER * path.stat().st_size)
    try:
        with path.open(encoding=options.encoding) as file:
            skipped = options.skip_rows or 0
            sample = [
                line.lstrip("\ufeff") for line in islice(file, skipped, skipped + SAMPLE_LINES)
            ]
        separator, rows = split_sample(sample, path.suffix.lower() == ".csv")
        rows = with_row_names(rows)
        start, header = find_header(path, rows, skipped, options)
        first_line = skipped + start + (header is not None)
        width = len(next((row for row in rows[first_line - skipped :] if any(row)), header or []))
        if header and any(header[width:]):
            width = len(header)  # the short row is at fault, and Arrow will name it
        check_column_count(path, width)
        if first_line - skipped == len(sample) < SAMPLE_LINES:
            raise InputError(f"{path} holds no rows below its header; check the file.")
        columns, lines = _read_body(path, options.encoding, separator, first_line, width)
    except UnicodeError:
        raise not_text(path, options.encoding) from None
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{path} is not readable as CSV ({error}); save it again.") from None
    table = under_header(str(path), header, columns, lines, "on line")
    table.decimal, table.separator = options.decimal, separator
    return table.offering(key)


def not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text; name its encoding with {spelled('encoding')} (such as "
        "cp1252 or utf-16), or save it as UTF-8."
    )


def _as_tabs(path: Path, encoding: str) -> Any:
    """Arrow cannot take a run of spaces for one separator."""
    text = io.StringIO()
    with path.open(encoding=encoding) as file:
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(by_spaces(file))
    return pa.BufferReader(text.getvalue().encode())


def _read_body(
    path: Path, encoding: str, separator: str, skip: int, width: int
) -> tuple[list[Any], Ints]:
    names, source = [str(position) for position in range(width)], path
    if separator == SPACES:
        source, encoding, separator = _as_tabs(path, encoding), "utf-8", "\t"
    blank: list[int] = []
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            source,
            pyarrow.csv.ReadOptions(
                skip_rows=skip,
                column_names=names,
                encoding=codecs.lookup(encoding).name,
                block_size=_BLOCK_BYTES,
                use_threads=False,  # threads would lose the line numbers
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
        )
    except pa.ArrowInvalid:
        if ragged:
            cells = counted(ragged[0].actual_columns, "cell")
            raise InputError(
                f"Line {ragged[0].number} of {path} has {cells} where the table has {width}; mend "
                f"or delete that line, or pass {spelled('skip_rows')} if it is above the header."
            ) from None
        raise
    try:
        columns = [pc.utf8_trim_whitespace(column.cast(pa.string())) for column in table.columns]
    except pa.ArrowInvalid:
        raise not_text(path, encoding) from None
    lines = np.setdiff1d(skip + 1 + np.arange(len(table) + len(blank)), blank)
    filled = reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
    if pc.all(filled).as_py() is not False:
        return columns, lines
    return [column.filter(filled) for column in columns], lines[filled.to_numpy()]


FORMAT = Format("CSV", (".csv", ".tsv", ".txt", ".dat"), read_delimited)
