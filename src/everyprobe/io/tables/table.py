"""Rows with named columns, whatever holds them, and the choice among those columns."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.limits import check_column_count
from everyprobe.core.options import Names
from everyprobe.core.types import AnyArray
from everyprobe.rows import Matrix
from everyprobe.rows.columns import row_number
from everyprobe.rows.lazy import Parts
from everyprobe.rows.schema import folded

Column = Any  # an Arrow array, chunked or not

UNNAMED_INDEX = ("", "Unnamed: 0", *(f"__index_level_{at}__" for at in range(4)))


class Table(ABC):
    named = True  # False where the names are only positions
    n_bytes = 0  # the memory that reading it will take
    mapped = False  # whether it takes none after all
    streaming = False  # whether numbers are left in the files, wherever the format allows it
    typed_by_hand = False
    decimal: str | None = None  # the mark in its text cells, where the user has named it
    separator = ""
    index: Callable[[], Column] | None = None  # the labels of a frame's rows, which are no column
    index_name = ""
    lacks_header = False
    narrow_type: np.dtype[Any] | None = None  # of its array, such as bfloat16

    def __init__(self, source: str, names: Sequence[str], n_rows: int) -> None:
        check_column_count(source, len(names))
        self.source = source
        self.names = list(names)
        self.n_rows = n_rows
        self.offered = list(range(len(names)))  # the columns that count unless others are named
        self.index_names: Sequence[object] = UNNAMED_INDEX
        self._added: dict[int, Column] = {}
        self.notes: list[str] = []  # choices made in reading, which the user should hear of
        # Columns that the file declares to be classes, with their names if it holds numbers.
        self.classes: dict[int, list[str] | None] = {}
        self._told: set[str] = set()
        self.origin = Path(source).name  # a report names the file, and not the folders above it

    @abstractmethod
    def stored(self, positions: Sequence[int]) -> list[Column]:
        """These columns as the file holds them. None of them was added."""

    def column(self, position: int) -> Column:
        return self.columns([position])[0]

    def columns(self, positions: Sequence[int]) -> list[Column]:
        by_position = dict(self._added)
        if in_file := [at for at in positions if at not in self._added]:
            by_position.update(zip(in_file, self.stored(in_file), strict=True))
        return [by_position[at] for at in positions]

    def streamed(self, positions: Sequence[int], lengths: Sequence[int]) -> Parts | None:
        """These columns, where they are numbers that can be read in parts.

        `lengths` has each one's `vector_length`.
        """
        return None

    def bytes_of(self, position: int) -> int:
        """The memory that reading one column would take, where that is known and not yet spent."""
        return 0

    def vector_length(self, position: int) -> int:
        """Of the first vector in a column that can be streamed, and otherwise 0."""
        return 0

    def matrix(self, positions: Sequence[int]) -> Matrix | None:
        """These columns, where they are already stored as one numeric array."""
        return None

    def forget(self) -> None:
        """Free what was loaded."""
        vars(self).pop("_values", None)

    def tell_notes(self) -> None:
        """Log the notes that the user has not heard yet."""
        for note in self.notes:
            if note not in self._told:
                logging.getLogger("everyprobe.reading").warning("%s", note)
                self._told.add(note)

    def place(self, row: int) -> str:
        return row_number(row)

    def holds_vectors(self, position: int) -> bool:
        return is_list(self.column(position).type)

    def find(self, name: str) -> int | None:
        """A column by its exact name, or else regardless of letter case and spacing."""
        matches = self._by_folded_name.get(folded(name), [])
        matches = [at for at in matches if self.names[at] == name] or matches
        if len(matches) > 1:
            raise InputError(
                f"{self.source} has several columns named {name!r}; rename all but one."
            )
        return matches[0] if matches else None

    def add_column(self, name: str, column: Column, offered: bool) -> None:
        """One that the file keeps elsewhere than in its rows."""
        self._added[len(self.names)] = column
        if offered:
            self.offered = [*self.offered, len(self.names)]
        self.names = [*self.names, name]
        vars(self).pop("_by_folded_name", None)

    def row_labels(self) -> Column | None:
        """The index that pandas kept or wrote."""
        for at, name in enumerate(self.names):
            if name in self.index_names:
                return self.column(at)
        return self.index() if self.index else None

    def expose_index(self, name: str) -> None:
        """Let "index", or the index's own name, find it as a column."""
        wanted = self.find(name) is None and folded(name) in ("index", folded(self.index_name))
        if wanted and (labels := self.row_labels()) is not None:
            self.add_column(name, labels, offered=False)

    def spans(self) -> list[range]:
        """The rows of each file that a person may have typed."""
        return [range(self.n_rows)] if self.typed_by_hand else []

    def require(self, name: str) -> int:
        position = self.find(name)
        if position is None:
            raise InputError(
                f"{self.source} has no column {name!r}; {suggestion(name.strip(), self.names)}"
            )
        return position

    def select(self, wanted: Names, reserved: Collection[int | None] = ()) -> list[int]:
        """The columns that these names and patterns match, or all that are free."""
        taken = set(reserved)
        free = [at for at in self.offered if at not in taken]
        if wanted is None:
            return [at for at in free if not self._is_index(at)]
        chosen: list[int] = []
        for item in self.split_names(wanted):
            pattern = folded(item)
            candidates = free if self.find(item) is None else ()
            matches = [at for at in candidates if fnmatchcase(folded(self.names[at]), pattern)]
            chosen += matches or [self.require(item)]
        return list(dict.fromkeys(chosen))

    def split_names(self, names: str | Sequence[str]) -> list[str]:
        """As `listed`, but a column's own name may hold a comma."""
        return [names] if isinstance(names, str) and self.find(names) is not None else listed(names)

    def offering(self, key: str | None) -> Self:
        """For FILE:KEY, where the key names columns."""
        if key is not None:
            self.offered = self.select(key)
        return self

    def _is_index(self, position: int) -> bool:
        name = self.names[position]
        if name not in self.index_names:
            return False
        if self.streaming or _has_values(self.column(position)):
            self.notes.append(
                f"Column {name or '(unnamed)'!r} of {self.source} was left out as a row index."
            )
        return True

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            positions.setdefault(folded(name), []).append(at)
        return positions


class LoadedTable(Table):
    """Columns in memory. `lines` gives each row's number as an editor shows it."""

    def __init__(
        self,
        source: str,
        names: Sequence[str],
        columns: Sequence[Column],
        lines: AnyArray | None = None,
        where: str = "on line",
    ) -> None:
        super().__init__(source, names, len(columns[0]) if columns else 0)
        self._columns = columns
        self._lines = lines
        self._where = where

    def stored(self, positions: Sequence[int]) -> list[Column]:
        return [self._columns[at] for at in positions]

    def place(self, row: int) -> str:
        return row_number(row) if self._lines is None else f"{self._where} {self._lines[row]}"


def listed(names: str | Sequence[str]) -> list[str]:
    if isinstance(names, str):
        return [name for name in names.split(",") if name.strip()]
    return list(names)


def chunks_of(column: Column) -> list[Column]:
    return getattr(column, "chunks", [column])


def is_absent(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def _has_values(column: Column) -> bool:
    return any(cell not in (None, "") for cell in column.to_pylist())


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def column_of(cells: Sequence[Any]) -> Column:
    """A column of Python values. Where their types differ, it is text."""
    try:
        column = pa.array(cells, from_pandas=True)
        if not pa.types.is_temporal(column.type):  # Arrow would take a number for a date
            return column
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        pass
    return pa.array(map(_as_text, cells), pa.string())


def _as_text(cell: Any) -> str | None:
    if is_absent(cell) or str(cell) == "<NA>":
        return None
    text = str(cell).encode(errors="backslashreplace").decode()
    if not isinstance(cell, float):
        return text
    if text[-4:-3] == "." and "e" not in text:  # three decimals could be read back as thousands
        return text + "0"
    return text.removesuffix(".0")
