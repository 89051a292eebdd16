"""A checked matrix of rows, with the names of its columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.data.device_arrays import OnDevice
from everyprobe.core.data.lazy import Lazy, cut
from everyprobe.core.data.schema import Schema, positions_in
from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.types import AnyArray, Ints, Mask, Matrix

_SCAN_VALUES = 2**21
# Sums of squares of larger values can overflow float64.
LARGEST_VALUE = 1e140
DROP_REMEDY = 'fill it in, or leave such rows out with missing="drop" (--missing drop)'


def row_number(row: int) -> str:
    return f"in row {row} (counting from 0)"


@dataclass(frozen=True, eq=False)
class Columns:
    # (N, columns), in the caller's own dtype and memory. NaN is a missing value. An audit, and
    # nothing else, may get a `Lazy` or an `OnDevice` here.
    values: AnyArray
    schema: Schema
    role: str  # what messages call it, such as "the features"
    origin: str  # where it came from, for the report
    place: Callable[[int], str] = row_number  # where the user can find a row
    respelled: tuple[tuple[str, str], ...] = ()  # a label, and the level that it was taken for

    def __post_init__(self) -> None:
        if not self.schema.names:
            raise InputError(f"There are no columns in {self.role}; give at least one.")
        if repeated := self.schema.repeated:
            raise InputError(
                f"Column names repeat in {self.role} ({listing(repeated)}); give each column "
                "its own name."
            )

    def __len__(self) -> int:
        return len(self.values)

    def describe(self) -> str:
        rows, columns = self.values.shape
        kind = "with categories one-hot" if self.schema.categories else self.values.dtype
        return f"{self.origin}: {rows:,} × {columns:,}, {kind}"

    def take(self, rows: Ints) -> "Columns":
        place = self.place
        values: Matrix = self.values
        if isinstance(values, OnDevice):
            values = values.part(rows)
        else:
            values = values.take(rows) if isinstance(values, Lazy) else values[rows]
        return replace(self, values=values, place=lambda row: place(int(rows[row])))

    def cut(self, start: int, stop: int) -> "Columns":
        place, values = self.place, cut(self.values, start, stop)
        return replace(self, values=values, place=lambda row: place(start + row))

    def in_memory(self) -> "Columns":
        return replace(self, values=np.asarray(self.values))

    def without_empty_levels(self) -> "Columns":
        levels = self.schema.categories
        if not levels:
            return self
        # A category with no value at all keeps its levels, so that the error can name it.
        used = np.asarray(self.values.any(axis=0))
        kept = [at for at, name in enumerate(self.schema.names) if name not in levels or used[at]]
        if len(kept) in (0, len(used)):
            return self
        return replace(self, values=self.values[:, kept], schema=self.schema.select(kept))

    def aligned_to(self, schema: Schema) -> "Columns":
        """These rows with their columns in the schema's order, by name where both have names."""
        own, by_name = self.schema, self.schema.named and schema.named
        counts = [len(each.members if by_name else each.names) for each in (own, schema)]
        if counts[0] != counts[1]:
            raise InputError(
                f"Found {counted(counts[0], 'column')} in {self.role} where {counts[1]:,} came "
                "before; pass the same columns each time."
            )
        if own.names == schema.names or not by_name:
            return self
        targets, given = positions_in(schema.names, own.names), np.asarray(self.values)
        for at, name in enumerate(own.names):
            if targets[at] is None and name in own.categories and (given[:, at] == 1).any():
                raise InputError(
                    f"Level {name!r} of {self.role} did not occur before; leave its rows out, or "
                    "give every batch a categorical dtype that lists all the levels."
                )
        found = {schema.own_name(schema.names[at]) for at in targets if at is not None}
        if absent := [name for name in schema.members if name not in found]:
            raise InputError(
                f"There is no column {listing(absent)} in {self.role}; pass the same columns "
                "each time."
            )
        values = np.zeros((len(self), len(schema.names)), given.dtype, order="F")
        for at, target in enumerate(targets):
            if target is not None:
                values[:, target] += given[:, at]
        return replace(self, values=values, schema=schema)

    def incomplete(self) -> Mask:
        """The rows that lack a value."""
        values: Matrix = self.values
        if isinstance(values, Lazy | OnDevice):
            return values.incomplete()
        lacking = np.zeros(len(self), dtype=bool)
        for start, chunk in self._chunks():
            lacking[start : start + len(chunk)] = np.isnan(chunk).any(axis=1)
        return lacking

    def check_finite(self, if_missing: str = "fill or drop such rows") -> None:
        values: Matrix = self.values
        if isinstance(values, OnDevice) and values.all_below(LARGEST_VALUE):
            return
        for start, chunk in self._chunks():
            usable = np.isfinite(chunk)
            if chunk.dtype.itemsize >= 8:
                usable &= np.abs(chunk) < LARGEST_VALUE
            if not usable.all():
                row, column = np.argwhere(~usable)[0]
                value, place = chunk[row, column], self.place(start + int(row))
                where = f"Column {self.schema.own_name(self.schema.names[column])!r} of {self.role}"
                if np.isnan(value):
                    raise InputError(f"{where} has no value {place}; {if_missing}.")
                remedy = "rescale that column" if np.isfinite(value) else "give a finite number"
                raise InputError(f"{where} is {value} {place}; {remedy}.")

    def _chunks(self) -> Iterator[tuple[int, AnyArray]]:
        values: Matrix = self.values
        start, step = 0, _SCAN_VALUES // values.shape[1] + 1
        for piece in values.pieces() if isinstance(values, Lazy) else [values]:
            yield from ((start + at, piece[at : at + step]) for at in range(0, len(piece), step))
            start += len(piece)


def check_same_rows(first: Columns, second: Columns) -> None:
    if len(first) != len(second):
        transposed = len(second) == first.values.shape[1] or len(first) == second.values.shape[1]
        remedy = "transpose so that rows are samples" if transposed else "give one row per sample"
        raise InputError(
            f"Found {counted(len(first), 'row')} in {first.role} but {len(second):,} in "
            f"{second.role}; {remedy}, in the same order in both."
        )
