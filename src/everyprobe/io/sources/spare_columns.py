"""Columns that play no part in a call, but whose values repeat, as those of subjects do."""

from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from everyprobe.checks.hidden_groups import may_name_groups
from everyprobe.core.errors import InputError
from everyprobe.core.types import Ints
from everyprobe.io.sources.index_order import is_pandas
from everyprobe.rows.hashing import group_codes

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table

# The columns that are read may take so much memory or, with many rows, so much for each.
_MOST_BYTES, _BYTES_PER_ROW = 2**26, 48
_MOST_COLUMNS = 128


def repeating_columns(table: "Table", taken: Collection[int]) -> dict[str, Ints]:
    """By name, a code for each row."""
    import pyarrow as pa  # slow to import
    import pyarrow.compute as pc

    found, chosen = {}, _affordable(table, taken)
    with suppress(InputError):  # a fault in a column that nobody asked for stops nothing
        for at, column in zip(chosen, table.columns(chosen), strict=True):
            with suppress(pa.ArrowException):  # such cells cannot label rows
                if pa.types.is_dictionary(column.type):
                    column = column.cast(column.type.value_type)
                values = pc.unique(column)
                if may_name_groups(table.names[at], len(values), len(column)):
                    codes = group_codes(values.to_pylist())
                    found[table.names[at]] = codes[np.asarray(pc.index_in(column, values))]
    return found


def _affordable(table: "Table", taken: Collection[int]) -> list[int]:
    """Of very many columns the first and the last count, and of large ones the smallest."""
    free = [at for at in range(len(table.names)) if at not in taken] if table.named else []
    if len(free) > _MOST_COLUMNS:
        free = free[: _MOST_COLUMNS // 2] + free[-_MOST_COLUMNS // 2 :]
    free = sorted((at for at in free if not table.holds_vectors(at)), key=table.bytes_of)
    spent = np.cumsum([table.bytes_of(at) + 8 * table.n_rows for at in free])
    return free[: np.count_nonzero(spent <= max(_MOST_BYTES, _BYTES_PER_ROW * table.n_rows))]


def repeating_index(data: Any) -> dict[str, Ints]:
    """The same for the index of a pandas frame or series."""
    if not is_pandas(data) or data.index.nlevels > 1 or data.index.is_unique:
        return {}
    places, values = data.index.factorize(use_na_sentinel=False)
    name = str(data.index.name or "index")
    if not may_name_groups(name, len(values), len(places)):
        return {}
    return {name: group_codes(values.tolist())[places]}
