"""Where a table starts in a text file or a sheet, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from everyprobe.core.errors import InputError
from everyprobe.core.options import Reading, spelled
from everyprobe.io.tables.table import Table

SAMPLE_LINES = 200
_LEAST_STEPS = 9  # ten numbers are in order by chance once in two million rows
_NUMBER = re.compile(r"[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_data(row: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in row if cell)


def find_header(
    path: object, rows: list[list[str]], skipped: int, reading: Reading
) -> tuple[int, list[str] | None]:
    """Where the table starts, below any title, and its header if it has one."""
    filled = [(at, row) for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{path} holds no rows; check the file.")
    # A title stops short of the last column, even where a spreadsheet pads it with separators.
    reach = [max(at for at, cell in enumerate(row) if cell) for _, row in filled]
    usual = Counter(reach).most_common(1)[0][0]
    titles = (
        0
        if reading.skip_rows is not None
        else next(n for n, last in enumerate(reach) if last >= usual)
    )
    at, row = filled[titles]
    names = [cell for cell in row if cell]
    if is_data(row) and reading.header != "auto":
        return at, row if reading.header == "yes" else None
    if is_data(row) and _numbers_are_names(row, [each for _, each in filled[titles + 1 :]]):
        return at, row
    if titles and any(map(_NUMBER.fullmatch, names)):
        raise InputError(
            f"Line {skipped + filled[titles - 1][0] + 1} of {path} does not name all "
            f"{usual + 1} columns below it; name each one, or pass {spelled('skip_rows')} with "
            "the number of lines above the table."
        )
    return at, None if is_data(row) else row


def _numbers_are_names(row: list[str], below: list[list[str]]) -> bool:
    """As those that pandas gives the columns of a plain array are, or wavelengths."""
    names = [cell for cell in row if cell]
    whole_below = all(cell.lstrip("+-").isdigit() for each in below for cell in each if cell)
    if names == [str(n) for n in range(len(names))]:
        return len(row) > 1 or not whole_below
    steps = _steps(names)
    if len(steps) > 1 and steps[0] and len(set(steps)) == 1 and all(map(str.isdigit, names)):
        return not whole_below and all(len({*_steps(each)}) > 1 for each in below)
    in_order = [min(own) > 0 or max(own) < 0 for own in map(_steps, [names, *below]) if own]
    return len(steps) >= _LEAST_STEPS and in_order[0] and len(below) > 2 and not any(in_order[1:])


def _steps(row: list[str]) -> list[float]:
    try:
        return [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in row if cell)]
    except ValueError:
        return []


def with_row_names(rows: list[list[str]]) -> list[list[str]]:
    """R gives the column of row names no cell in the header. This gives it an empty one."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if len(filled) < 3:
        return rows
    width = len(rows[filled[-1]])
    start = next(n for n, at in enumerate(filled) if len(rows[at]) == width)
    header, body = rows[filled[start - 1]], [rows[at] for at in filled[start:]]
    names = [row[0] for row in body]
    named = len({*names}) == len(names) and all(n.isdigit() or not is_number(n) for n in names)
    full = all(len(row) == width for row in body) and any(row[-1] for row in body)
    titled = not any(map(is_number, body[0])) and any(map(is_number, body[-1]))
    if not (start and len(header) == width - 1 and named and full) or titled or is_data(header):
        return rows
    return [["", *row] if row is header else row for row in rows]


def under_header(header: list[str] | None, width: int, make: Callable[[list[str]], Table]) -> Table:
    """The table that `make` gives for the columns' names."""
    positions = [str(at) for at in range(width)]
    table = make(names := (header + [""] * width)[:width] if header else positions)
    table.named, table.typed_by_hand = names != positions, True
    if header is None:
        table.lacks_header = True
        table.notes.append(
            f"{table.source} starts with numbers, so it was read as having no header; if they "
            f"are one, pass {spelled('header', 'yes')}."
        )
    return table
