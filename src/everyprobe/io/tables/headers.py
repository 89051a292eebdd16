"""Where a table starts in a text file or a sheet, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from everyprobe.core.errors import InputError
from everyprobe.core.options import Reading, spelled
from everyprobe.io.tables.table import Table

SAMPLE_LINES = 200  # from which the separator and the header are told
_LEAST_STEPS = 9  # ten numbers are in order by chance once in two million rows
_NUMBER = re.compile(r"[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_data(row: list[str]) -> bool:
    return all(is_number(cell) for cell in row if cell)


def find_header(
    path: object, rows: list[list[str]], skipped: int, reading: Reading
) -> tuple[int, list[str] | None]:
    """Where the table starts, below any title, and its header if it has one."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{path} holds no rows; check the file.")
    # A title stops short of the last column, even where a spreadsheet pads it with separators.
    widths = [max(place for place, cell in enumerate(rows[at], 1) if cell) for at in filled]
    usual_width = Counter(widths).most_common(1)[0][0]
    n_titles = 0
    if reading.skip_rows is None:
        n_titles = next(count for count, width in enumerate(widths) if width >= usual_width)
    start = filled[n_titles]
    first_row = rows[start]
    if is_data(first_row):
        if reading.header != "auto":
            return start, first_row if reading.header == "yes" else None
        if _numbers_are_names(first_row, [rows[at] for at in filled[n_titles + 1 :]]):
            return start, first_row
    if n_titles and any(map(is_number, first_row)):
        raise InputError(
            f"Line {skipped + filled[n_titles - 1] + 1} of {path} does not name all "
            f"{usual_width} columns below it; name each one, or pass {spelled('skip_rows')} with "
            "the number of lines above the table."
        )
    return start, None if is_data(first_row) else first_row


def _numbers_are_names(first_row: list[str], below: list[list[str]]) -> bool:
    """As those that pandas gives the columns of a plain array are, or wavelengths."""
    names = [cell for cell in first_row if cell]
    whole_below = all(cell.lstrip("+-").isdigit() for row in below for cell in row if cell)
    if names == [str(position) for position in range(len(names))]:
        return len(first_row) > 1 or not whole_below
    steps = _steps(names)
    evenly_spaced = len(steps) > 1 and steps[0] and len(set(steps)) == 1
    if evenly_spaced and all(map(str.isdigit, names)):
        return not whole_below and all(len(set(_steps(row))) > 1 for row in below)
    if len(steps) < _LEAST_STEPS or len(below) <= 2:
        return False
    return _is_in_order(names) and not any(map(_is_in_order, below))


def _is_in_order(row: list[str]) -> bool:
    steps = _steps(row)
    return bool(steps) and (min(steps) > 0 or max(steps) < 0)


def _steps(row: list[str]) -> list[float]:
    try:
        values = [float(cell.replace(",", ".")) for cell in row if cell]
    except ValueError:
        return []
    return [after - before for before, after in pairwise(values)]


def with_row_names(rows: list[list[str]]) -> list[list[str]]:
    """R gives the column of row names no cell in the header. This gives it an empty one."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if len(filled) < 3:
        return rows
    width = len(rows[filled[-1]])
    n_above = next(count for count, at in enumerate(filled) if len(rows[at]) == width)
    if not n_above:
        return rows
    header = rows[filled[n_above - 1]]
    body = [rows[at] for at in filled[n_above:]]
    if len(header) != width - 1 or is_data(header):
        return rows
    names = [row[0] for row in body]
    are_names = all(name.isdigit() or not is_number(name) for name in names)
    are_distinct = len(set(names)) == len(names)
    is_full = all(len(row) == width for row in body) and any(row[-1] for row in body)
    # Words above numbers are a header themselves, and the short line above them is a title.
    has_own_header = not any(map(is_number, body[0])) and any(map(is_number, body[-1]))
    if are_names and are_distinct and is_full and not has_own_header:
        return [["", *row] if row is header else row for row in rows]
    return rows


def under_header(header: list[str] | None, width: int, make: Callable[[list[str]], Table]) -> Table:
    """The table that `make` gives for the columns' names."""
    positions = [str(at) for at in range(width)]
    names = (header + [""] * width)[:width] if header else positions
    table = make(names)
    table.named = names != positions
    table.typed_by_hand = True
    if header is None:
        table.lacks_header = True
        table.notes.append(
            f"{table.source} starts with numbers, so it was read as having no header; if they "
            f"are one, pass {spelled('header', 'yes')}."
        )
    return table
