"""Columns that play no part in a call, but whose values repeat, as those of subjects do."""

from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from everyprobe.checks.hidden_groups import LEAST_GROUPS
from everyprobe.core.types import Ints
from everyprobe.io.sources.index_order import is_pandas

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table

# So many cells are read, but never fewer or more columns than these.
_MOST_CELLS, _COLUMN_RANGE = 2**24, (4, 128)


def repeating_columns(table: "Table", taken: Collection[int]) -> dict[str, Ints]:
    """By name, a code for each row. Of too many columns, the first and the last are read."""
    import pyarrow as pa  # slow to import
    import pyarrow.compute as pc

    free = [at for at in range(len(table.names)) if at not in taken] if table.named else []
    most = int(np.clip(_MOST_CELLS // max(table.n_rows, 1), *_COLUMN_RANGE))
    if len(free) > most:
        free = free[: most // 2] + free[-most // 2 :]
    free = [at for at in free if not table.holds_vectors(at)]
    found = {}
    for at, column in zip(free, table.columns(free), strict=True):
        with suppress(pa.ArrowException):  # such cells cannot label rows
            if pa.types.is_dictionary(column.type):
                column = column.cast(column.type.value_type)
            codes = pc.index_in(column, pc.unique(column))
            found[table.names[at]] = np.asarray(codes, np.int32)
    return {name: codes for name, codes in found.items() if _repeat(codes)}


def repeating_index(data: Any) -> dict[str, Ints]:
    """The same for the index of a pandas frame or series."""
    if not is_pandas(data) or data.index.nlevels > 1 or data.index.is_unique:
        return {}
    codes = data.index.factorize(use_na_sentinel=False)[0]
    return {str(data.index.name or "index"): codes} if _repeat(codes) else {}


def _repeat(codes: Ints) -> bool:
    return bool(LEAST_GROUPS <= codes.max(initial=0) + 1 <= 0.8 * len(codes))
