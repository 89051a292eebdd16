"""Which character stands between the cells of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from everyprobe.io.tables.headers import is_data, is_number

SPACES = " "
_SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
_LONGEST_RECORD = 10  # lines
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")


def split_sample(lines: list[str], named_csv: bool) -> tuple[str, list[list[str]]]:
    """The separator, and the cells of each line. Empty lines keep their places."""
    separator, rows = max(((mark, _split(lines, mark)) for mark in _SEPARATORS), key=_fit)
    spaced = list(by_spaces(lines))
    width, agreeing = usual_width(spaced)
    body = [row for row in spaced if len(row) == width]
    if width < 2 or agreeing < 0.8 * sum(map(any, spaced)) - 2:
        return separator, rows
    if _fit((separator, rows))[0]:
        commas = all(_DECIMAL_COMMA.fullmatch(cell) for row in body[1:] for cell in row)
        return (SPACES, spaced) if separator == "," and commas and body[1:] else (separator, rows)
    # One column of text may hold spaces too, as "class 1" does.
    numbers = min(sum(map(is_number, row)) for row in body[1:] or body)
    headed = numbers and not any(map(is_number, body[0]))
    quoted = any('" ' in line or ' "' in line for line in lines)
    one_name = len(first := next(filter(any, spaced))) == 1 and not is_data(first)
    fits = (numbers > 1 or headed or quoted) and not (named_csv and one_name)
    return (SPACES, spaced) if fits else (separator, rows)


def by_spaces(lines: Iterable[str]) -> Iterator[list[str]]:
    """A comment is empty, but for one just above the first row, where NumPy writes its header."""
    comment, started = None, False
    for line in (each.lstrip("\ufeff").strip() for each in lines):
        cells = (
            line.split()
            if '"' not in line
            else next(csv.reader([line], delimiter=" ", skipinitialspace=True))
        )
        if comment is not None:
            yield comment if not started and len(comment) == len(cells) and is_data(cells) else []
        comment = line[1:].split() if line.startswith("#") else None
        if comment is None:
            started = started or bool(cells)
            yield cells


def usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """A row with a line break in a quoted cell counts as being on its last line."""
    rows: list[list[str]] = []
    while (at := len(rows)) < len(lines):
        reader = csv.reader(lines[at : at + _LONGEST_RECORD + 1], delimiter=separator)
        row, taken = next(reader, []), reader.line_num
        if taken > _LONGEST_RECORD or (
            taken > 1 and "".join(lines[at : at + taken]).count('"') % 2
        ):
            row, taken = next(csv.reader(lines[at : at + 1], delimiter=separator)), 1
        rows += [*([] for _ in range(taken - 1)), [cell.strip() for cell in row]]
    return rows


def _fit(candidate: tuple[str, list[list[str]]]) -> tuple[bool, int]:
    """A separator fits when it cuts most rows, the header too, into the same number of cells."""
    separator, rows = candidate
    width, agreeing = usual_width(rows)
    # One column of decimal commas looks like two columns, but it has no header for two.
    pairs = [row for row in rows if len(row) == 2]
    headed = any(len(row) == 1 and not is_data(row) for row in rows)
    decimal_commas = separator == "," and width == 2 and headed and all(map(is_data, pairs))
    return width > 1 and not decimal_commas, agreeing
