"""Which character stands between the cells of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from everyprobe.io.tables.headers import is_data, is_number

SPACES = " "
_SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
_LONGEST_RECORD = 10  # lines
_AGREEING = 0.8  # the share of the lines that spaces must cut into the same number of cells
_ODD_LINES = 2  # further ones that may differ, such as a title
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")


def split_sample(lines: list[str], named_csv: bool) -> tuple[str, list[list[str]]]:
    """The separator, and the cells of each line. Empty lines keep their places."""
    splits = {mark: _split(lines, mark) for mark in _SEPARATORS}
    separator = max(splits, key=lambda mark: _fit(mark, splits[mark]))
    spaced = list(by_spaces(lines))
    separator_fits, _ = _fit(separator, splits[separator])
    if _spaces_fit(lines, spaced, separator if separator_fits else None, named_csv):
        return SPACES, spaced
    return separator, splits[separator]


def _spaces_fit(
    lines: list[str], spaced: list[list[str]], rival: str | None, named_csv: bool
) -> bool:
    """Whether spaces stand between the cells. `rival` is another separator that fits."""
    width, n_agreeing = _usual_width(spaced)
    if width < 2 or n_agreeing < _AGREEING * sum(map(any, spaced)) - _ODD_LINES:
        return False
    top, *below = (row for row in spaced if len(row) == width)
    if rival:
        decimal_commas = all(_DECIMAL_COMMA.fullmatch(cell) for row in below for cell in row)
        return rival == "," and decimal_commas and bool(below)
    first_row = next(filter(any, spaced))
    if named_csv and len(first_row) == 1 and not is_data(first_row):
        return False
    # One column of text may hold spaces too, as "class 1" does.
    n_numbers = min(sum(map(is_number, row)) for row in below or [top])
    has_header = n_numbers > 0 and not any(map(is_number, top))
    has_quotes = any('" ' in line or ' "' in line for line in lines)
    return n_numbers > 1 or has_header or has_quotes


def by_spaces(lines: Iterable[str]) -> Iterator[list[str]]:
    """A comment is empty, but for one just above the first row, where NumPy writes its header."""
    comment = None  # the words of the line before, if it was one
    started = False
    for raw_line in lines:
        line = raw_line.lstrip("\ufeff").strip()
        if '"' in line:
            cells = next(csv.reader([line], delimiter=" ", skipinitialspace=True))
        else:
            cells = line.split()
        if comment is not None:
            is_header = not started and len(comment) == len(cells) and is_data(cells)
            yield comment if is_header else []
        comment = line[1:].split() if line.startswith("#") else None
        if comment is None:
            started = started or bool(cells)
            yield cells


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """A row with a line break in a quoted cell counts as being on its last line."""
    rows: list[list[str]] = []
    while (at := len(rows)) < len(lines):
        reader = csv.reader(lines[at : at + _LONGEST_RECORD + 1], delimiter=separator)
        row = next(reader, [])
        n_lines = reader.line_num
        unclosed = n_lines > 1 and "".join(lines[at : at + n_lines]).count('"') % 2
        if n_lines > _LONGEST_RECORD or unclosed:  # a stray quote, so the line stands alone
            row = next(csv.reader(lines[at : at + 1], delimiter=separator))
            n_lines = 1
        rows += [[] for _ in range(n_lines - 1)]
        rows.append([cell.strip() for cell in row])
    return rows


def _fit(separator: str, rows: list[list[str]]) -> tuple[bool, int]:
    """Whether it cuts most rows into the same number of cells, and how many rows those are."""
    width, n_agreeing = _usual_width(rows)
    # One column of decimal commas looks like two columns, but it has no header for two.
    pairs = [row for row in rows if len(row) == 2]
    one_name = any(len(row) == 1 and not is_data(row) for row in rows)
    decimal_commas = separator == "," and width == 2 and one_name and all(map(is_data, pairs))
    return width > 1 and not decimal_commas, n_agreeing
