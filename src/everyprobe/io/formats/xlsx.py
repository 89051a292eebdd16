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

_BYTES_PER_CHARACTER = 4
_BYTES_PER_CELL = 64
_ERROR_CELL = re.compile(rb'c r="([A-Z]+)([0-9]+)"[^>]* t="e"')
_FILLED_CELL = re.compile(rb'c r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')


def read_workbook(path: Path, sheet: str | None, options: Reading) -> Table:
    with FORMAT.parsing(path), path.open("rb") as file:
        _check_size(path)
        chosen = _choose(path, CalamineWorkbook.from_filelike(file), sheet)
        name, rows = chosen.name, chosen.to_python(skip_empty_area=False)
        errors = _error_cells(path, name)
    for row, column in errors:  # calamine reads #N/A and its kin as empty, which hides a whole row
        rows += [[""] * len(rows[0] if rows else ()) for _ in range(row + 1 - len(rows))]
        if column < len(rows[row]):
            rows[row][column] = "#N/A"
    source, skipped = f"{path}:{name}" if sheet else str(path), options.skip_rows or 0
    cells = [[_cell(each) for each in row] for row in rows[skipped:]]
    filled = [at for at, row in enumerate(cells) if any(each is not None for each in row)]
    sample = [
        ["" if each is None else str(each) for each in row]
        for row in cells[: min(filled, default=0) + SAMPLE_LINES]
    ]
    start, header = find_header(source, sample, skipped, options)
    body = [at for at in filled if at >= start + (header is not None)]
    columns = [column_of([cells[at][place] for at in body]) for place in range(len(cells[0]))]
    if header is None:  # a table need not start in column A
        columns = [column for column in columns if column.null_count < len(column)]
    lines = np.array(body) + skipped + 1
    table = under_header(
        header, len(columns), lambda names: LoadedTable(source, names, columns, lines, "in row")
    )
    table.decimal = options.decimal
    return table


def _choose(path: Path, book: CalamineWorkbook, sheet: str | None) -> CalamineSheet:
    if not (names := book.sheet_names):
        raise FORMAT.damaged(path, "it has no sheets")
    if sheet is not None:
        (at,) = positions_in(names, [sheet])
        if at is None:
            raise InputError(f"{path} has no sheet {sheet!r}; {suggestion(sheet, names)}")
        return book.get_sheet_by_name(names[at])
    sheets = (book.get_sheet_by_name(name) for name in names)
    first = next((each for each in sheets if each.start is not None), None)
    if first is None:
        return book.get_sheet_by_name(names[0])
    if others := [each.name for each in sheets if each.start is not None]:
        raise InputError(
            f"{path} has several sheets ({listing([first.name, *others])}); pick one, as in "
            f"{path}:{first.name}."
        )
    return first


def _error_cells(path: Path, sheet: str) -> list[tuple[int, int]]:
    with zipfile.ZipFile(path) as archive:
        book, links = (
            fromstring(archive.read(f"xl/{n}")) for n in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        own = [
            v
            for e in book.iterfind(".//{*}sheet")
            if e.get("name") == sheet
            for v in e.attrib.values()
        ]
        target = next((e.get("Target", "") for e in links if e.get("Id") in own), "")
        found = _ERROR_CELL.findall(archive.read(f"xl/{target.lstrip('/').removeprefix('xl/')}"))
    return [(int(digits) - 1, _column_number(letters) - 1) for letters, digits in found]


def _column_number(letters: bytes) -> int:
    return int(sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])))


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
            for letters, digits in (m.groups() for m in _FILLED_CELL.finditer(archive.read(part))):
                width, height = max(width, _column_number(letters)), max(height, int(digits))
            if width:
                extent = f"{path}, whose cells reach row {height:,} and column {width:,},"
                check_unpacked_size(extent, _BYTES_PER_CELL * width * height)


FORMAT = Format(
    "xlsx", (".xlsx", ".xlsm"), read_workbook, (CalamineError, ParseError, KeyError, *ZIP_DAMAGE)
)
