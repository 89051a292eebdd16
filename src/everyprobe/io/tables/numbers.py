"""Cells of text as numbers, with either decimal mark."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.types import Floats

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
_FRACTION = r"^[-+]?[\d%s]*%s\d+([eE][-+]?\d+)?$"
# A number with a unit or a sign of currency, such as 12% or $3.50.
_FIGURE = r"(?i)^([^\pL\pN]{0,3}\d[\d.,' \x{a0}\x{202f}]*(e[-+]?\d+)?\s*\D{0,4}|true|false)$"
_SPACES = "[ '\u00a0\u202f\u2019]"


class AmbiguousNumber(Exception):
    """A value, the only argument, that reads as a number under both decimal marks."""


def decimal_mark(columns: Sequence[Any], separator: str) -> str:
    """The mark that the cells prove. 4,25 proves a comma; 4,250 alone could be thousands."""
    with_comma = [column for column in columns if _first(column, pc.match_substring(column, ","))]
    if any(_proves(column, ",", ".") for column in with_comma):
        return "." if any(_proves(column, ".", ",") for column in columns) else ","
    doubts = [(column, ",", ".") for column in with_comma]
    if separator == ";":  # the separator of countries that write 1.234 for a thousand
        doubts += [(column, ".", ",") for column in columns]
    for column, thousands, point in doubts:
        if doubtful := _first(column, _matches(column, _grouped(thousands, point))):
            if any(_proves(other, ".", ",") for other in columns):
                break
            raise AmbiguousNumber(doubtful)
    return "."


def parse(column: Any, decimal: str) -> Floats:
    """NaN stands for every cell that is not a number."""
    if decimal == ".":
        try:
            return _floats(column)
        except pa.ArrowInvalid:
            pass
    thousands = "," if decimal == "." else "."
    column = pc.replace_substring(column, "\u2212", "-")
    spaced = _matches(column, _GROUPED % (_SPACES, f"[{decimal}]"))
    column = pc.if_else(spaced, pc.replace_substring_regex(column, _SPACES, ""), column)
    grouped = _matches(column, _grouped(thousands, decimal))
    column = pc.if_else(grouped, pc.replace_substring(column, thousands, ""), column)
    has_other_mark = pc.match_substring(column, thousands)
    column = pc.replace_substring(column, decimal, ".")
    for word, digit in (("true", "1"), ("false", "0")):
        column = pc.if_else(pc.equal(pc.ascii_lower(column), word), digit, column)
    return _floats(pc.if_else(pc.and_not(_matches(column, _PLAIN), has_other_mark), column, "nan"))


def mostly_figures(column: Any) -> bool:
    """Whether text is a column of numbers with flaws, by its cells or by its distinct values."""
    shares = (pc.mean(_matches(cells, _FIGURE)).as_py() for cells in (column, pc.unique(column)))
    return any(share >= 0.5 for share in shares)


def _floats(column: Any) -> Floats:
    values: Floats = pc.cast(column, pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _grouped(thousands: str, point: str) -> str:
    return _GROUPED % (f"[{thousands}]", f"[{point}]")


def _proves(column: Any, mark: str, other: str) -> bool:
    """Whether some cell is a fraction with this decimal mark, and could not be thousands."""
    fraction = _matches(column, _FRACTION % (other, f"[{mark}]"))
    return bool(_first(column, pc.and_not(fraction, _matches(column, _grouped(mark, other)))))


def _matches(column: Any, pattern: str) -> Any:
    return pc.match_substring_regex(column, pattern)


def _first(column: Any, mask: Any) -> str | None:
    at = pc.index(mask, True).as_py()
    return None if at < 0 else str(column[at].as_py())
