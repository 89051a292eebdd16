"""Features of windows, pooled from features of single rows, and folds that share no row."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from everyprobe.core.data.windows import STATISTICS, Windows, pooled_names
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import DEFAULT_FOLDS
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.io.sources.arrays import as_columns


@dataclass(eq=False, repr=False)
class WindowPooler(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Cuts rows in time order into `cv` stretches, and each stretch into windows.

    No window crosses into another stretch, so as folds they share no row, however windows overlap.

    Args:
        window: Its length, in rows.
        hop: The rows from one window's start to the next. Default: the length.
        statistics: Of "mean", "spread" (a deviation), "min", "max" and "energy" (a mean square).
        cv: The count of stretches. With 1, the windows run through.
    """

    window: int
    hop: int | None = None
    _: KW_ONLY
    statistics: Sequence[str] = tuple(STATISTICS)
    cv: int = DEFAULT_FOLDS

    def fit(self, x: Any, y: Any = None) -> Self:
        """Learns only the names of the columns."""
        self._schema = as_columns(x, "x").schema
        return self

    def transform(self, x: Any) -> Floats:
        """(windows, statistics × columns): every column's first statistic, then the second..."""
        columns = as_columns(x, "x")
        return self._windows(len(columns)).pooled(columns, self.statistics).values

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        names = self._schema.names if input_features is None else input_features
        return np.array(pooled_names(names, self.statistics), dtype=object)

    def windows(self, x: Any) -> AnyArray:
        """The windows themselves, (windows, rows, columns), as `TCL` takes them."""
        values = as_columns(x, "x").values
        starts = self.starts(len(values))
        check_unpacked_size("The windows", values[:1].nbytes * self.window * len(starts))
        return np.asarray(values[starts[:, None] + np.arange(self.window)])

    def starts(self, n_rows: int) -> Ints:
        """Each window's first row."""
        return self._windows(n_rows).starts

    def folds(self, n_rows: int) -> Ints:
        """Each window's stretch: pass it to `audit` as `cv`."""
        return self._windows(n_rows).folds

    def _windows(self, n_rows: int) -> Windows:
        return Windows.of(n_rows, self.window, self.hop, self.cv)

    def __sklearn_is_fitted__(self) -> bool:
        return True
