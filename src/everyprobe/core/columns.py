"""A checked matrix of rows, with the names of its columns."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.types import AnyArray

_SCAN_ROWS = 4096
# Sums of squares of larger values can overflow float64.
LARGEST_VALUE = 1e140


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that later rows must have."""

    names: tuple[str, ...]
    named: bool  # False where the names are only positions


@dataclass(frozen=True, eq=False)
class Columns:
    values: AnyArray  # (N, columns), in the caller's own dtype and memory
    schema: Schema
    role: str  # what messages call it, such as "the features"
    origin: str  # where it came from, for the report

    def __post_init__(self) -> None:
        if not self.schema.names:
            raise InputError(f"There are no columns in {self.role}; give at least one.")
        repeated = [name for name, count in Counter(self.schema.names).items() if count > 1]
        if repeated:
            raise InputError(
                f"Column names repeat in {self.role} ({listing(repeated)}); give each column "
                "its own name."
            )

    def __len__(self) -> int:
        return len(self.values)

    def describe(self) -> str:
        rows, columns = self.values.shape
        return f"{self.origin}: {rows:,} × {columns:,}, {self.values.dtype}"

    def aligned_to(self, schema: Schema) -> "Columns":
        """These rows with their columns in the schema's order, by name where both have names."""
        own = self.schema.names
        if len(own) != len(schema.names):
            raise InputError(
                f"Found {counted(len(own), 'column')} in {self.role} where "
                f"{len(schema.names):,} came before; pass the same columns each time."
            )
        if own == schema.names or not (self.schema.named and schema.named):
            return self
        position = {name: index for index, name in enumerate(own)}
        absent = [name for name in schema.names if name not in position]
        if absent:
            raise InputError(
                f"There is no column {listing(absent)} in {self.role}; pass the same columns "
                "each time."
            )
        order = [position[name] for name in schema.names]
        return replace(self, values=self.values[:, order], schema=schema)

    def check_finite(self) -> None:
        for start in range(0, len(self), _SCAN_ROWS):
            chunk = self.values[start : start + _SCAN_ROWS]
            usable = np.isfinite(chunk)
            if chunk.dtype.itemsize >= 8:
                usable &= np.abs(chunk) < LARGEST_VALUE
            if not usable.all():
                row, column = np.argwhere(~usable)[0]
                value = chunk[row, column]
                remedy = "rescale that column" if np.isfinite(value) else "fill or drop such rows"
                raise InputError(
                    f"Column {self.schema.names[column]!r} of {self.role} is {value} in row "
                    f"{start + row} (counting from 0); {remedy}."
                )


def check_same_rows(first: Columns, second: Columns) -> None:
    if len(first) != len(second):
        transposed = len(second) == first.values.shape[1] or len(first) == second.values.shape[1]
        remedy = "transpose so that rows are samples" if transposed else "give one row per sample"
        raise InputError(
            f"Found {counted(len(first), 'row')} in {first.role} but {len(second):,} in "
            f"{second.role}; {remedy}, in the same order in both."
        )
