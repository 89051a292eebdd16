"""One sheet of an Excel workbook, through calamine."""

import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.formats import Format
from everyprobe.io.formats.npz import ZIP_DAMAGE
from everyprobe.io.tables.headers import SAMPLE_LINES, find_header, under_header
from everyprobe.io.tables.table import LoadedTable, Table, column_of
from everyprobe.rows import positions_in

# The memory that reading takes, for each character of the XML and for each cell.
_BYTES_PER_CHARACTER = 4
_BYTES_PER_CELL = 64
_ERROR_CELL = re.compile(rb'c r="([A-Z]+)([0-9]+)"[^>]* t="e"')
_FILLED_CELL = re.compile(rb'c r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')


def read_workbook(path: Path, key: str | None, reading: Reading) -> Table:
    with FORMAT.parsing(path), path.open("rb") as file:
        _check_size(path)
        sheet = _choose(path, CalamineWorkbook.from_filelike(file), key)
        rows = sheet.to_python(skip_empty_area=False)
        errors = _error_cells(path, sheet.name)
    for row, column in errors:  # calamine reads #N/A and its kin as empty, which hides a whole row
        while len(rows) <= row:
            rows.append([""] * len(rows[0]) if rows else [])
        if column < len(rows[row]):
            rows[row][column] = "#N/A"
    source = f"{path}:{sheet.name}" if key else str(path)
    skipped = reading.skip_rows or 0
    cells = [[_cell(value) for value in row] for row in rows[skipped:]]
    filled = [at for at, row in enumerate(cells) if any(cell is not None for cell in row)]
    sample = [
        ["" if cell is None else str(cell) for cell in row]
        for row in cells[: min(filled, default=0) + SAMPLE_LINES]
    ]
    start, header = find_header(source, sample, skipped, reading)
    if header is not None:
        start += 1
    body = [at for at in filled if at >= start]
    columns = [column_of([cells[at][place] for at in body]) for place in range(len(cells[0]))]
    if header is None:  # a table need not start in column A
        columns = [column for column in columns if column.null_count < len(column)]
    lines = np.array(body) + skipped + 1
    table = under_header(
        header, len(columns), lambda names: LoadedTable(source, names, columns, lines, "in row")
    )
    table.decimal = reading.decimal
    return table


def _choose(path: Path, book: CalamineWorkbook, key: str | None) -> CalamineSheet:
    if not (names := book.sheet_names):
        raise FORMAT.damaged(path, "it has no sheets")
    if key is not None:
        (at,) = positions_in(names, [key])
        if at is None:
            raise InputError(f"{path} has no sheet {key!r}; {suggestion(key, names)}")
        return book.get_sheet_by_name(names[at])
    filled = (sheet for sheet in map(book.get_sheet_by_name, names) if sheet.start is not None)
    first = next(filled, None)
    if first is None:
        return book.get_sheet_by_name(names[0])
    if others := [sheet.name for sheet in filled]:
        raise InputError(
            f"{path} has several sheets ({listing([first.name, *others])}); pick one, as in "
            f"{path}:{first.name}."
        )
    return first


def _error_cells(path: Path, name: str) -> list[tuple[int, int]]:
    """The row and the column of each, from 0. The workbook's links lead to the sheet's XML."""
    with zipfile.ZipFile(path) as archive:
        book = fromstring(archive.read("xl/workbook.xml"))
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheets = [sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name]
        values = [value for sheet in sheets for value in sheet.attrib.values()]
        target = next((link.get("Target", "") for link in links if link.get("Id") in values), "")
        cells = _ERROR_CELL.findall(archive.read(f"xl/{target.lstrip('/').removeprefix('xl/')}"))
    return [(int(digits) - 1, _column_number(letters) - 1) for letters, digits in cells]


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, bool):
        return str(value).upper()  # as the sheet shows it: the word "true" is typed this way too
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if whole else value


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        check_unpacked_size(path, _BYTES_PER_CHARACTER * sum(part.file_size for part in parts))
        # A sheet is unpacked as a rectangle, so one stray cell far out can make it huge.
        for part in parts:
            width = height = 0
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                width = max(width, _column_number(cell[1]))
                height = max(height, int(cell[2]))
            if width:
                extent = f"{path}, whose cells reach row {height:,} and column {width:,},"
                check_unpacked_size(extent, _BYTES_PER_CELL * width * height)


FORMAT = Format(
    "xlsx", (".xlsx", ".xlsm"), read_workbook, (CalamineError, ParseError, KeyError, *ZIP_DAMAGE)
)
