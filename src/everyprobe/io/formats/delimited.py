"""CSV, TSV and columns apart by spaces, as a table of text cells. Arrow does the reading."""

import codecs
import csv
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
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

# Blocks are kept small, since Arrow reads dozens of them ahead.
_LEAST_BLOCK_BYTES = 2**21
_BLOCK_BYTES_PER_COLUMN = 2**13
_MOST_BLOCK_BYTES = 2**24
_OPEN_QUOTE = re.compile(r'"(?!([^"]|"")*"\s*$)')  # at the start of a cell that is not quoted whole
_COPIES = 2  # the cells, and the numbers


@dataclass(frozen=True)
class _Layout:
    """Where the cells are in a file."""

    encoding: str
    separator: str
    lines_above: int  # the first row of data
    width: int
    quoted: bool = True  # whether a quote mark opens a cell, or is only a character


def read_delimited(path: Path, key: str | None, reading: Reading) -> Table:
    with _parsing(path, reading.encoding):
        header, layout = _sampled(path, reading)
    pieces = partial(_pieces, Stamp.of(path), path, layout, reading.keeps_spaces)
    table = under_header(header, layout.width, lambda names: BatchedTable(str(path), names, pieces))
    table.n_bytes *= _COPIES
    table.decimal = reading.decimal
    table.separator = layout.separator
    return table.offering(key)


def _sampled(path: Path, reading: Reading) -> tuple[list[str] | None, _Layout]:
    """The header and the layout, as the first lines show them."""
    skipped = reading.skip_rows or 0
    with path.open(encoding=reading.encoding) as file:
        lines = [line.lstrip("\ufeff") for line in islice(file, skipped, skipped + SAMPLE_LINES)]
    separator, rows = split_sample(lines, named_csv=path.suffix.lower() == ".csv")
    rows = with_row_names(rows)
    start, header = find_header(path, rows, skipped, reading)
    if header is not None:
        start += 1
    width = len(next(filter(any, rows[start:]), header or []))
    if header and any(header[width:]):
        width = len(header)  # the short row is at fault, and Arrow will name it
    check_column_count(path, width)
    if start == len(lines) < SAMPLE_LINES:
        raise InputError(f"{path} holds no rows below its header; check the file.")
    quoted = separator != "\t" or not _has_bare_quotes(path, reading.encoding, width)
    return header, _Layout(reading.encoding, separator, skipped + start, width, quoted)


def _has_bare_quotes(path: Path, encoding: str, width: int) -> bool:
    """Corpora have tabs and no quoting, so that a line which opens a quote is still a whole row."""
    found = False
    with path.open(encoding=encoding) as file:
        for line in (line for line in file if '"' in line):
            cells = line.rstrip("\n").split("\t")
            if len(cells) != width:
                return False
            found = found or any(map(_OPEN_QUOTE.match, cells))
    return found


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


def _pieces(stamp: Stamp, path: Path, layout: _Layout, keeps_spaces: bool) -> Iterator[Piece]:
    """Trimmed cells, without the rows that are empty."""
    separator = "\t" if layout.separator == SPACES else layout.separator
    blank_lines: list[int] = []
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        blank_lines.append(row.number)
        return "skip"

    with _parsing(path, layout.encoding), _fit_for_arrow(stamp.checked(), layout) as source:
        try:
            with _opened(source, replace(layout, separator=separator), on_ragged_row) as reader:
                yield Piece([pa.array([], pa.string())] * layout.width, None)  # if it has no rows
                next_line = layout.lines_above + 1
                for batch in reader:
                    reached = next_line + np.arange(len(batch) + len(blank_lines))
                    lines = np.setdiff1d(reached, blank_lines)[: len(batch)]
                    if len(lines):
                        next_line = lines[-1] + 1
                    undecodable = not_text(path, layout.encoding)
                    yield _trimmed(batch.columns, lines, undecodable, keeps_spaces)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            cells = counted(ragged[0].actual_columns, "cell")
            raise InputError(
                f"Line {ragged[0].number} of {path} has {cells} where the table has "
                f"{layout.width}; mend or delete that line, or pass {spelled('skip_rows')} if it "
                "is above the header."
            ) from None


@contextmanager
def _fit_for_arrow(path: Path, layout: _Layout) -> Iterator[Path]:
    """The file, or a copy in UTF-8 with tabs in place of the spaces between its cells.

    Arrow cannot take a run of spaces for one separator. It decodes through Python, on a thread
    that must not outlive the reading.
    """
    if layout.separator != SPACES and codecs.lookup(layout.encoding).name == "utf-8":
        yield path
        return
    with TemporaryDirectory() as folder:
        plain = Path(folder, "plain")
        with path.open(encoding=layout.encoding) as file, plain.open("w", encoding="utf-8") as copy:
            if layout.separator == SPACES:
                csv.writer(copy, delimiter="\t", lineterminator="\n").writerows(by_spaces(file))
            else:
                shutil.copyfileobj(file, copy)
        yield plain


def _opened(path: Path, layout: _Layout, on_ragged_row: Any) -> Any:
    names = [str(position) for position in range(layout.width)]
    block_bytes = max(_LEAST_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * layout.width)
    return pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(
            skip_rows=layout.lines_above,
            column_names=names,
            block_size=min(block_bytes, _MOST_BLOCK_BYTES),
            use_threads=False,  # threads would lose the line numbers
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            quote_char=layout.quoted and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
    )


def _trimmed(cells: list[Any], lines: Any, undecodable: InputError, keeps_spaces: bool) -> Piece:
    try:
        written = [column.cast(pa.string()) for column in cells]
    except pa.ArrowInvalid:
        raise undecodable from None
    trimmed = [*map(pc.utf8_trim_whitespace, written)]
    columns = written if keeps_spaces else trimmed
    if pc.all(pc.not_equal(trimmed[0], "")).as_py() is not False:
        return Piece(columns, lines)
    filled = reduce(pc.or_, (pc.not_equal(column, "") for column in trimmed))
    return Piece([column.filter(filled) for column in columns], lines[np.asarray(filled)])


FORMAT = Format("CSV", (".csv", ".tsv", ".txt", ".dat"), read_delimited, streams=True, scanned=True)
