"""Features of windows, pooled from features of single rows, and folds that share no row."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator, TransformerMixin

from everyprobe.core.data.columns import Columns
from everyprobe.core.data.schema import Schema
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_fold_count, check_unpacked_size
from everyprobe.core.settings import DEFAULT_FOLDS, check_choice, whole_number
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.io.sources.arrays import as_columns

# Each takes (windows, columns, rows).
_STATISTICS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda x: x.mean(axis=2),
    "spread": lambda x: x.std(axis=2),
    "min": lambda x: x.min(axis=2),
    "max": lambda x: x.max(axis=2),
    "energy": lambda x: (x**2).mean(axis=2),
}
_CHUNK_VALUES = 2**22


class WindowPooler(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Cuts rows in time order into `cv` stretches, and each stretch into windows.

    No window crosses into another stretch, so as folds they share no row, however windows overlap.

    Args:
        window: Its length, in rows.
        hop: The rows from one window's start to the next. Default: the length.
        statistics: Of "mean", "spread" (a deviation), "min", "max" and "energy" (a mean square).
        cv: The count of stretches. With 1, the windows run through.
    """

    def __init__(
        self,
        window: int,
        hop: int | None = None,
        *,
        statistics: Sequence[str] = tuple(_STATISTICS),
        cv: int = DEFAULT_FOLDS,
    ) -> None:
        self.window = window
        self.hop = hop
        self.statistics = statistics
        self.cv = cv

    def fit(self, x: Any, y: Any = None) -> Self:
        """Learns only the names of the columns."""
        self._schema = as_columns(x, "x").schema
        return self

    def transform(self, x: Any) -> Floats:
        """(windows, statistics × columns): every column's first statistic, then the second..."""
        return np.asarray(self._pooled(as_columns(x, "x")).values)

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        names = self._schema.names if input_features is None else input_features
        return np.array(self._names(names), dtype=object)

    def windows(self, x: Any) -> AnyArray:
        """The windows themselves, (windows, rows, columns), as `TCL` takes them."""
        values = as_columns(x, "x").values
        starts = self.starts(len(values))
        check_unpacked_size("The windows", values[:1].nbytes * self.window * len(starts))
        return np.asarray(values[starts[:, None] + np.arange(self.window)])

    def starts(self, n_rows: int) -> Ints:
        """Each window's first row."""
        return np.concatenate(self._stretches(n_rows))

    def folds(self, n_rows: int) -> Ints:
        """Each window's stretch: pass it to `audit` as `cv`."""
        return np.repeat(np.arange(self.cv), [len(each) for each in self._stretches(n_rows)])

    def _stretches(self, n_rows: int) -> list[Ints]:
        length, count = whole_number("window", self.window, 1), whole_number("cv", self.cv, 1)
        hop = length if self.hop is None else whole_number("hop", self.hop, least=1)
        check_fold_count(count)
        if whole_number("n_rows", n_rows, least=0) < count * length:
            raise InputError(
                f"{n_rows:,} rows cannot hold a window of {length:,} in each of {count} folds; use "
                "shorter windows or fewer folds."
            )
        # Edges fall on whole hops where they can, so that windows which do not overlap lose no row.
        step = hop if n_rows // hop // count * hop >= length else 1
        edges = [at * (n_rows // step) // count * step for at in range(count)] + [n_rows]
        return [np.arange(edges[at], edges[at + 1] - length + 1, hop) for at in range(count)]

    def _names(self, names: Sequence[str]) -> list[str]:
        return [f"{name} {statistic}" for statistic in self._chosen() for name in names]

    def _chosen(self) -> list[str]:
        chosen = [self.statistics] if isinstance(self.statistics, str) else list(self.statistics)
        for each in chosen or [""]:
            check_choice("A statistic", each, tuple(_STATISTICS))
        return list(dict.fromkeys(chosen))

    def _pooled(self, columns: Columns) -> Columns:
        columns.check_finite("fill it in, since leaving rows out would shift the windows")
        starts, chosen, width = self.starts(len(columns)), self._chosen(), columns.values.shape[1]
        check_unpacked_size("The pooled windows", 8 * len(starts) * len(chosen) * width)
        views = sliding_window_view(columns.values, self.window, axis=0)
        pooled = np.empty((len(starts), len(chosen) * width))
        step = _CHUNK_VALUES // (width * self.window) + 1
        for at in range(0, len(starts), step):
            chunk = views[starts[at : at + step]].astype(np.float64)
            pooled[at : at + step] = np.hstack([_STATISTICS[name](chunk) for name in chosen])
        schema = Schema(tuple(self._names(columns.schema.names)), True)
        return Columns(pooled, schema, columns.role, f"windows of {columns.origin}")

    def __sklearn_is_fitted__(self) -> bool:
        return True
