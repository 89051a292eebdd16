"""A file of rows, whatever its format: named columns to take numbers or labels from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from everyprobe.core.columns import Columns, Schema
from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.types import AnyArray
from everyprobe.io import numbers
from everyprobe.io.arrays import as_columns
from everyprobe.io.delimited import TextOptions, read_cells
from everyprobe.io.paths import check_readable


class Table(ABC):
    def __init__(self, path: Path, names: Sequence[str], named: bool) -> None:
        self.path, self.names, self.named = path, list(names), named
        self.notes: list[str] = []  # choices made in reading, which the user should hear of

    def find(self, name: str) -> int | None:
        """A column by its exact name, or else regardless of letter case and spacing."""
        matches = [at for at, own in enumerate(self.names) if own == name] or [
            at for at, own in enumerate(self.names) if _folded(own) == _folded(name)
        ]
        if len(matches) > 1:
            raise InputError(f"{self.path} has several columns named {name!r}; rename all but one.")
        return matches[0] if matches else None

    def require(self, name: str) -> int:
        position = self.find(name)
        if position is None:
            raise InputError(f"{self.path} has no column {name!r}; {suggestion(name, self.names)}")
        return position

    def select(self, wanted: str | None, reserved: Sequence[int | None] = ()) -> list[int]:
        """The columns in a comma-separated list of names and patterns, or all that are free."""
        free = [at for at in range(len(self.names)) if at not in reserved]
        if wanted is None:
            return self._without_index(free)
        chosen: list[int] = []
        for item in [wanted] if self.find(wanted) is not None else wanted.split(","):
            if not item.strip():
                continue
            pattern = _folded(item)
            matches = [at for at in free if fnmatchcase(_folded(self.names[at]), pattern)]
            chosen += matches if matches and self.find(item) is None else [self.require(item)]
        return list(dict.fromkeys(chosen))

    def _without_index(self, positions: list[int]) -> list[int]:
        return positions

    def is_numeric(self, position: int) -> bool:
        return True

    @abstractmethod
    def numbers(self, positions: Sequence[int], option: str) -> Columns:
        """These columns as numbers. `option` is the flag that chooses them."""

    @abstractmethod
    def labels(self, position: int) -> AnyArray: ...


def read_table(path: Path, options: TextOptions) -> Table:
    check_readable(path)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return ArrayTable(path, _map_npy(path))
    if suffix in (".parquet", ".pq"):
        return _ParquetTable(path)
    if suffix in (".csv", ".tsv", ".txt"):
        return _TextTable(path, options)
    raise InputError(f"{path} is not a .npy, CSV or Parquet file; save it as one of those.")


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())


def _map_npy(path: Path) -> AnyArray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # a damaged header fails in whichever parser meets it
        pickled = "Python objects" in str(error)
        cause = (
            "holds pickled objects, which can run code" if pickled else "is not a whole .npy file"
        )
        raise InputError(f"{path} {cause}; save a numeric array with numpy.save.") from error


class ArrayTable(Table):
    def __init__(self, path: Path, array: AnyArray) -> None:
        self._all = as_columns(array, str(path), path.name)
        super().__init__(path, self._all.schema.names, named=False)

    def numbers(self, positions: Sequence[int], option: str) -> Columns:
        if list(positions) == list(range(len(self.names))):
            return self._all
        schema = Schema(tuple(self.names[at] for at in positions), named=False)
        return replace(self._all, values=self._all.values[:, positions], schema=schema)

    def labels(self, position: int) -> AnyArray:
        return self._all.values[:, position]


class _ArrowTable(Table):
    """What Parquet and text tables share."""

    _index_names: Sequence[Any] = ("", "Unnamed: 0")

    @abstractmethod
    def _columns(self, positions: Sequence[int]) -> list[Any]: ...

    @abstractmethod
    def _place(self, row: int) -> str: ...

    def is_numeric(self, position: int) -> bool:
        return bool(np.isfinite(self._parse(self._columns([position]))[0]).any())

    def numbers(self, positions: Sequence[int], option: str) -> Columns:
        names: list[str] = []
        parts = []
        columns = self._columns(positions)
        for at, column, part in zip(positions, columns, self._parse(columns), strict=True):
            name = self.names[at]
            self._check_numbers(name, column, part, option)
            names += [name] if part.ndim == 1 else [f"{name}[{i}]" for i in range(part.shape[1])]
            parts.append(part)
        values = (
            parts[0]
            if len(parts) == 1 and parts[0].ndim == 2
            else np.column_stack(parts or [np.empty((0, 0))])
        )
        return Columns(values, Schema(tuple(names), self.named), str(self.path), self.path.name)

    def labels(self, position: int) -> AnyArray:
        (column,) = self._columns([position])
        try:
            text = pc.fill_null(pc.cast(column, pa.string()), "")
        except pa.ArrowException:
            raise InputError(
                f"Column {self.names[position]!r} of {self.path} holds {column.type}, which "
                "cannot label rows; choose a column of text or numbers."
            ) from None
        if (row := pc.index(text, "").as_py()) >= 0:
            raise InputError(
                f"Column {self.names[position]!r} of {self.path} is empty {self._place(row)}; "
                "label every row."
            )
        return np.asarray(text.to_numpy())

    @abstractmethod
    def _parse(self, columns: Sequence[Any]) -> list[AnyArray]:
        """Each column's values, with NaN where a cell is not a number."""

    def _without_index(self, positions: list[int]) -> list[int]:
        index = [at for at in positions if self.names[at] in self._index_names]
        if any(
            column.null_count < len(column)
            and pc.any(pc.not_equal(pc.cast(column, pa.string()), "")).as_py()
            for column in self._columns(index)
        ):
            names = listing(self.names[at] or "(unnamed)" for at in index)
            self.notes.append(f"Column {names} of {self.path} was left out as a row index.")
        return [at for at in positions if at not in index]

    def _check_numbers(self, name: str, column: Any, values: AnyArray, option: str) -> None:
        bad = ~np.isfinite(values) if values.ndim == 1 else ~np.isfinite(values).all(axis=1)
        if not bad.any():
            return
        row = int(bad.argmax())
        cell = column[row].as_py()
        where = f"Column {name!r} of {self.path}"
        if bad.all():
            raise InputError(
                f"{where} is not numeric (it starts with {str(cell)[:40]!r}); choose the numeric "
                f"columns with {option}."
            )
        remedy = "give a number or drop the row"
        if row == 0 and isinstance(cell, str) and cell:
            remedy = "give a number, or pass --skip-rows if that line is the header"
        content = "is empty" if cell in (None, "") else f"holds {str(cell)[:40]!r}"
        raise InputError(f"{where} {content} {self._place(row)}; {remedy}.")


class _TextTable(_ArrowTable):
    def __init__(self, path: Path, options: TextOptions) -> None:
        self._cells, self._decimal = read_cells(path, options), options.decimal
        header = self._cells.header
        positions = [str(at) for at in range(len(self._cells.columns))]
        super().__init__(path, header or positions, named=header not in (None, positions))
        if header is None:
            self.notes.append(f"{path} starts with numbers, so it was read as having no header.")

    def _columns(self, positions: Sequence[int]) -> list[Any]:
        return [self._cells.columns[at] for at in positions]

    def _place(self, row: int) -> str:
        return f"on line {self._cells.lines[row]}"

    def _parse(self, columns: Sequence[Any]) -> list[AnyArray]:
        try:
            decimal = self._decimal or numbers.decimal_mark(columns, self._cells.separator)
        except numbers.AmbiguousNumber as value:
            raise InputError(
                f"In {self.path}, {value} could be a fraction or thousands; pass --decimal . or "
                "--decimal , to name the decimal mark."
            ) from None
        return [numbers.parse(column, decimal) for column in columns]


class _ParquetTable(_ArrowTable):
    def __init__(self, path: Path) -> None:
        try:
            self._table = pyarrow.parquet.ParquetFile(path).read()
            self._table.validate(full=True)
            pandas_index = (self._table.schema.pandas_metadata or {}).get("index_columns", [])
            super().__init__(path, self._table.column_names, named=True)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{path} is not a whole Parquet file; save it again.") from error
        self._index_names = [*self._index_names, *pandas_index]

    def _columns(self, positions: Sequence[int]) -> list[Any]:
        return [self._table.column(at) for at in positions]

    def _place(self, row: int) -> str:
        return f"in row {row} (counting from 0)"

    def _parse(self, columns: Sequence[Any]) -> list[AnyArray]:
        return [self._values(column) for column in columns]

    def _values(self, column: Any) -> AnyArray:
        kind = column.type
        if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and len(column):
            lengths = pc.fill_null(pc.list_value_length(column), 0).to_numpy()
            if (lengths != lengths[0]).any():
                row = int(np.argmax(lengths != lengths[0]))
                raise InputError(
                    f"{self.path} has a vector of {lengths[row]} values {self._place(row)}, and "
                    f"the first has {lengths[0]}; give vectors of one length."
                )
            return self._values(pc.list_flatten(column)).reshape(len(column), -1)
        if pa.types.is_floating(kind):
            return np.asarray(column.to_numpy())
        if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
            return np.asarray(pc.cast(column, pa.float64(), safe=False).to_numpy())
        return np.full(len(column), np.nan)
