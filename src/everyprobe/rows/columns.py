"""A checked matrix of rows, with the names of its columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows.coded import Coded, occurring
from everyprobe.rows.lazy import Lazy
from everyprobe.rows.matrices import Matrix, first_unusable, take
from everyprobe.rows.schema import Schema

DROP_REMEDY = 'fill it in, or leave such rows out with missing="drop" (--missing drop)'


def row_number(row: int) -> str:
    return f"in row {row} (counting from 0)"


def unnamed(row: int) -> None:
    return None


@dataclass(frozen=True, eq=False)
class Columns:
    matrix: Matrix  # (N, columns), in the caller's own dtype and memory. NaN is a missing value
    schema: Schema
    role: str  # what messages call it, such as "the features"
    origin: str  # where it came from, for the report
    place: Callable[[int], str] = row_number  # where the user can find a row
    unpacked: bool = False  # whether eight columns came as one byte
    row_name: Callable[[int], str | None] = unnamed  # from a column of text beside these
    narrow_type: np.dtype[Any] | None = None  # such as bfloat16, if the numbers were given in one

    def __post_init__(self) -> None:
        if not self.schema.names:
            raise InputError(f"There are no columns in {self.role}; give at least one.")
        if repeated := self.schema.repeated:
            raise InputError(
                f"Column names repeat in {self.role} ({listing(repeated)}); give each column "
                "its own name."
            )

    def __len__(self) -> int:
        return len(self.matrix)

    @cached_property
    def values(self) -> AnyArray:
        """The whole matrix as a NumPy array, which loads it if it is elsewhere."""
        return np.asarray(self.matrix)

    @property
    def number_type(self) -> np.dtype[Any]:
        """That in which the numbers were given, even if they have been widened since."""
        return self.matrix.dtype if self.narrow_type is None else self.narrow_type

    @property
    def bytes_per_row(self) -> int:
        """The room that a row took, as it was given."""
        width = len(self.schema.names)
        return width // 8 if self.unpacked else width * self.number_type.itemsize

    def describe(self) -> str:
        rows, columns = self.matrix.shape
        kind = "with categories one-hot" if self.schema.categories else self.number_type
        return f"{self.origin}: {rows:,} × {columns:,}, {kind}"

    def take(self, rows: Ints) -> "Columns":
        place, name = self.place, self.row_name
        return replace(
            self,
            matrix=take(self.matrix, rows),
            place=lambda at: place(int(rows[at])),
            row_name=lambda at: name(int(rows[at])),
        )

    def in_memory(self) -> "Columns":
        """Rows that can be read in any order, and many times over."""
        if isinstance(self.matrix, Lazy):
            return replace(self, matrix=np.asarray(self.matrix))
        return self

    def without_empty_levels(self) -> "Columns":
        if not self.schema.categories:
            return self
        kept = self.schema.without_empty_levels(occurring(self.matrix))
        return self if len(kept) == len(self.schema.names) else self.select(kept)

    def select(self, positions: list[int]) -> "Columns":
        """Some of the columns. Categories that are held as codes stay so."""
        if isinstance(self.matrix, Coded):
            matrix: Matrix = self.matrix.select(positions)
        else:
            matrix = self.values[:, positions]
        return replace(self, matrix=matrix, schema=self.schema.select(positions))

    def aligned_to(self, schema: Schema) -> "Columns":
        """These rows with their columns in the schema's order, by name where both have names."""
        occurs = cache(lambda: occurring(self.matrix))
        targets = self.schema.places_in(schema, self.role, lambda at: bool(occurs()[at]))
        if targets is None:
            return self
        if isinstance(self.matrix, Coded):
            moved = self.matrix.moved(targets, len(schema.names), [*schema.members.values()])
            return replace(self, matrix=moved, schema=schema)
        values = np.zeros((len(self), len(schema.names)), self.values.dtype, order="F")
        for at, target in targets.items():
            values[:, target] += self.values[:, at]
        if schema.categories:
            for levels in schema.members.values():  # a NaN in one level becomes one in each
                values[:, levels] += 0 * values[:, levels].sum(axis=1, keepdims=True)
        return replace(self, matrix=values, schema=schema)

    def check_finite(self, if_missing: str = "fill or drop such rows") -> None:
        if unusable := first_unusable(self.matrix):
            row, column, value = unusable
            raise self.refusal(row, column, value, if_missing)

    def refusal(self, row: int, column: int, value: float, if_missing: str) -> InputError:
        where = f"Column {self.schema.own_name(self.schema.names[column])!r} of {self.role}"
        if np.isnan(value):
            return InputError(f"{where} has no value {self.place(row)}; {if_missing}.")
        remedy = "rescale that column" if np.isfinite(value) else "give a finite number"
        return InputError(f"{where} is {value} {self.place(row)}; {remedy}.")


def check_same_rows(first: Columns, second: Columns) -> None:
    if len(first) != len(second):
        transposed = len(second) == first.matrix.shape[1] or len(first) == second.matrix.shape[1]
        remedy = "transpose so that rows are samples" if transposed else "give one row per sample"
        raise InputError(
            f"Found {counted(len(first), 'row')} in {first.role} but {len(second):,} in "
            f"{second.role}; {remedy}, in the same order in both."
        )
