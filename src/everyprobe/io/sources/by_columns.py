"""What `by=` gives: the names of columns, or values for each row."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from everyprobe.core.options import Reading
from everyprobe.rows.schema import folded
from everyprobe.rows.subgroups import Subgroups

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table


def subgroups_in(
    table: "Table", positions: Collection[int], reading: Reading
) -> dict[str, Subgroups]:
    """By the columns' names. The only column of an array has none."""
    from everyprobe.io.tables.subgroups import read_subgroups  # Arrow is slow to import

    declared = [*table.split_names(reading.categorical or []), reading.groups, reading.repeats]
    of_labels = {folded(name) for name in declared if isinstance(name, str)}
    is_the_groups = reading.by is reading.groups
    by_name = {}
    for at in positions:
        name = table.names[at] if table.named or len(positions) > 1 else ""
        holds_labels = is_the_groups or folded(name) in of_labels
        by_name[name] = read_subgroups(table, at, holds_labels, reading.missing_codes)
    table.tell_notes()
    return by_name


def as_cells(values: Any) -> Any:
    """A list may mix text, numbers and None, which NumPy would all turn into text."""
    if isinstance(values, list | tuple) and not (values and np.ndim(values[0])):
        return {"0": values}
    if isinstance(values, np.ndarray) and values.dtype.kind in "Mm":
        import pyarrow as pa  # slow to import

        return pa.table({"0": values.astype(f"{values.dtype.kind}8[ms]")})
    return values
