"""CSV, TSV and columns apart by spaces, as a table of text cells. Arrow does the reading."""

import codecs
import csv
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from everyprobe.core.errors import InputError, counted
from everyprobe.core.limits import check_column_count
from everyprobe.core.options import Reading, spelled
from everyprobe.io.formats import Format
from everyprobe.io.paths import Stamp
from everyprobe.io.tables.batched import BatchedTable, Piece
from everyprobe.io.tables.headers import SAMPLE_LINES, find_header, under_header, with_row_names
from everyprobe.io.tables.separators import SPACES, by_spaces, split_sample
from everyprobe.io.tables.table import Table

_BLOCK_BYTES, _BYTES_PER_COLUMN = 2**21, 2**13  # Arrow reads dozens of blocks ahead
_MOST_BLOCK_BYTES = 2**24
_COPIES = 2  # the cells, and the numbers


def read_delimited(path: Path, key: str | None, options: Reading) -> Table:
    with _parsing(path, options.encoding):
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
    pieces = partial(_pieces, Stamp.of(path), path, options.encoding, separator, first_line, width)
    table = under_header(header, width, lambda names: BatchedTable(str(path), names, pieces))
    table.n_bytes *= _COPIES
    table.decimal, table.separator = options.decimal, separator
    return table.offering(key)


def not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text; name its encoding with {spelled('encoding')} (such as "
        "cp1252 or utf-16), or save it as UTF-8."
    )


@contextmanager
def _parsing(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise not_text(path, encoding) from None
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{path} is not readable as CSV ({error}); save it again.") from None


def _pieces(
    stamp: Stamp, path: Path, encoding: str, separator: str, skip: int, width: int
) -> Iterator[Piece]:
    """Trimmed cells, without the rows that are empty."""
    blank: list[int] = []
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    with _parsing(path, encoding), ExitStack() as stack:
        source, line = stamp.checked(), skip + 1
        # Arrow cannot take a run of spaces for one separator. It decodes through Python, on a
        # thread that must not outlive the reading.
        if separator == SPACES or codecs.lookup(encoding).name != "utf-8":
            plain = Path(stack.enter_context(TemporaryDirectory()), "plain")
            with source.open(encoding=encoding) as file, plain.open("w", encoding="utf-8") as text:
                if separator == SPACES:
                    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(by_spaces(file))
                else:
                    shutil.copyfileobj(file, text)
            source, separator = plain, separator.replace(SPACES, "\t")
        try:
            reader = stack.enter_context(_opened(source, separator, skip, width, on_ragged_row))
            yield Piece([pa.array([], pa.string())] * width, None)  # there may be no other
            for batch in reader:
                lines = np.setdiff1d(line + np.arange(len(batch) + len(blank)), blank)[: len(batch)]
                line = lines[-1] + 1 if len(lines) else line
                yield _trimmed(batch.columns, lines, not_text(path, encoding))
        except pa.ArrowInvalid:
            if not ragged:
                raise
            cells = counted(ragged[0].actual_columns, "cell")
            raise InputError(
                f"Line {ragged[0].number} of {path} has {cells} where the table has {width}; mend "
                f"or delete that line, or pass {spelled('skip_rows')} if it is above the header."
            ) from None


def _opened(source: Path, separator: str, skip: int, width: int, on_ragged_row: Any) -> Any:
    names = [str(position) for position in range(width)]
    return pyarrow.csv.open_csv(
        source,
        pyarrow.csv.ReadOptions(
            skip_rows=skip,
            column_names=names,
            block_size=min(max(_BLOCK_BYTES, _BYTES_PER_COLUMN * width), _MOST_BLOCK_BYTES),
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


def _trimmed(cells: list[Any], lines: Any, undecodable: InputError) -> Piece:
    try:
        columns = [pc.utf8_trim_whitespace(column.cast(pa.string())) for column in cells]
    except pa.ArrowInvalid:
        raise undecodable from None
    if pc.all(pc.not_equal(columns[0], "")).as_py() is not False:
        return Piece(columns, lines)
    filled = reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
    return Piece([column.filter(filled) for column in columns], lines[np.asarray(filled)])


FORMAT = Format("CSV", (".csv", ".tsv", ".txt", ".dat"), read_delimited, streams=True, scanned=True)
