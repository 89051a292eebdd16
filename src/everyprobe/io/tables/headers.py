"""Where a table starts in a text file or a sheet, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence

from everyprobe.core.errors import InputError
from everyprobe.core.options import spelled
from everyprobe.core.types import Ints
from everyprobe.io.tables.table import Column, LoadedTable, Table

SAMPLE_LINES = 200
_NUMBER = re.compile(r"[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def is_data(row: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in row if cell)


def find_header(
    path: object, rows: list[list[str]], skipped: int, trust_first: bool
) -> tuple[int, list[str] | None]:
    """Where the table starts, below any title, and its header if it has one."""
    filled = [(at, row) for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{path} holds no rows; check the file.")
    # A title stops short of the last column, even where a spreadsheet pads it with separators.
    reach = [max(at for at, cell in enumerate(row) if cell) for _, row in filled]
    usual = Counter(reach).most_common(1)[0][0]
    titles = 0 if trust_first else next(n for n, last in enumerate(reach) if last >= usual)
    at, row = filled[titles]
    names = [cell for cell in row if cell]
    if names == [str(n) for n in range(len(names))] and (len(names) > 1 or len(row) > 1):
        return at, row  # pandas numbers the columns of a plain array
    if titles and any(map(_NUMBER.fullmatch, names)):
        raise InputError(
            f"Line {skipped + filled[titles - 1][0] + 1} of {path} does not name all "
            f"{usual + 1} columns below it; name each one, or pass {spelled('skip_rows')} with "
            "the number of lines above the table."
        )
    return at, None if is_data(row) else row


def under_header(
    source: str, header: list[str] | None, columns: Sequence[Column], lines: Ints, where: str
) -> Table:
    positions = [str(at) for at in range(len(columns))]
    names = (header + [""] * len(columns))[: len(columns)] if header else positions
    table = LoadedTable(source, names, columns, lines, where)
    table.named, table.typed_by_hand = names != positions, True
    if header is None:
        table.notes.append(f"{source} starts with numbers, so it was read as having no header.")
    return table
