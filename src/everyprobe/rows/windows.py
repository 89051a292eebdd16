"""Windows of rows in time order, and statistics pooled over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from everyprobe.core.arguments import check_choice, whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_fold_count, check_unpacked_size
from everyprobe.core.types import Floats, Ints
from everyprobe.rows.columns import Columns
from everyprobe.rows.schema import Schema

# Each takes (windows, columns, rows).
STATISTICS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda x: x.mean(axis=2),
    "spread": lambda x: x.std(axis=2),
    "min": lambda x: x.min(axis=2),
    "max": lambda x: x.max(axis=2),
    "energy": lambda x: (x**2).mean(axis=2),
}
_CHUNK_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Windows:
    length: int
    starts: Ints
    folds: Ints

    @classmethod
    def of(cls, n_rows: int, window: int, hop: int | None, cv: int) -> "Windows":
        """The rows are first cut into `cv` stretches, and no window crosses into the next."""
        length, count = whole_number("window", window, 1), whole_number("cv", cv, 1)
        hop = length if hop is None else whole_number("hop", hop, least=1)
        check_fold_count(count)
        if whole_number("n_rows", n_rows, least=0) < count * length:
            raise InputError(
                f"{n_rows:,} rows cannot hold a window of {length:,} in each of {count} folds; use "
                "shorter windows or fewer folds."
            )
        # Edges fall on whole hops where they can, so that windows which do not overlap lose no row.
        step = hop if n_rows // hop // count * hop >= length else 1
        edges = [at * (n_rows // step) // count * step for at in range(count)] + [n_rows]
        starts = [np.arange(edges[at], edges[at + 1] - length + 1, hop) for at in range(count)]
        return cls(length, np.concatenate(starts), np.repeat(range(count), [*map(len, starts)]))

    def pooled(self, columns: Columns, statistics: Sequence[str]) -> Columns:
        columns.check_finite("fill it in, since leaving rows out would shift the windows")
        names, chosen = pooled_names(columns.schema.names, statistics), _chosen(statistics)
        check_unpacked_size("The pooled windows", 8 * len(self.starts) * len(names))
        views = sliding_window_view(columns.values, self.length, axis=0)
        pooled = np.empty((len(self.starts), len(names)))
        step = _CHUNK_VALUES // views[0].size + 1
        for at in range(0, len(pooled), step):
            chunk = views[self.starts[at : at + step]].astype(np.float64)
            pooled[at : at + step] = np.hstack([STATISTICS[name](chunk) for name in chosen])
        return Columns(pooled, Schema(names, True), columns.role, f"windows of {columns.origin}")


def pooled_names(names: Sequence[str], statistics: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{name} {statistic}" for statistic in _chosen(statistics) for name in names)


def _chosen(statistics: Sequence[str]) -> list[str]:
    chosen = [statistics] if isinstance(statistics, str) else list(statistics)
    for statistic in chosen or [""]:
        check_choice("A statistic", statistic, tuple(STATISTICS))
    return list(dict.fromkeys(chosen))
