"""Features of windows, pooled from features of single rows, and folds that share no row."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import DEFAULT_FOLDS
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.io.sources.arrays import as_columns
from everyprobe.rows.windows import STATISTICS, Windows, pooled_names


@dataclass(eq=False, repr=False)
class WindowPooler(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns rows in time order into a row of statistics for each window.

    It first cuts the rows into `cv` stretches, and no window crosses from one into the next. As
    folds, the stretches therefore share no row, however much the windows overlap.

    Args:
        window: The length of a window, in rows.
        hop: The rows from one window's start to the next. By default, its length.
        statistics: Any of "mean", "spread" (a standard deviation), "min", "max" and "energy" (a
            mean square).
        cv: The number of stretches. With 1, the windows run through all the rows.

    Example:
        >>> import everyprobe as ep
        >>> import numpy as np
        >>> x = np.arange(8.0)
        >>> pooler = ep.WindowPooler(2, statistics=["mean"], cv=2)
        >>> pooler.transform(x).ravel().tolist()
        [0.5, 2.5, 4.5, 6.5]
    """

    window: int
    hop: int | None = None
    _: KW_ONLY
    statistics: Sequence[str] = tuple(STATISTICS)
    cv: int = DEFAULT_FOLDS

    def fit(self, x: Any, y: Any = None) -> Self:
        """Learn the names of the columns. Nothing else needs fitting.

        Args:
            x: The rows, (rows, channels).
            y: It is ignored.

        Returns:
            This pooler.

        Example:
            >>> import everyprobe as ep
            >>> ep.WindowPooler(2).fit([0.0, 1.0])
            WindowPooler(window=2)
        """
        self._schema = as_columns(x, "x").schema
        return self

    def transform(self, x: Any) -> Floats:
        """Pool the rows over each window.

        Args:
            x: The rows, (rows, channels).

        Returns:
            An array of (windows, statistics × channels). Every channel's first statistic comes
            first.

        Example:
            >>> import everyprobe as ep
            >>> ep.WindowPooler(2, cv=2).transform([0.0, 1.0, 2.0, 3.0]).shape
            (2, 5)
        """
        columns = as_columns(x, "x")
        return self._windows(len(columns)).pooled(columns, self.statistics).values

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        """The names of the columns that `transform` gives.

        Args:
            input_features: The channels' names. By default, those that `fit` saw.

        Returns:
            An array of names.

        Example:
            >>> import everyprobe as ep
            >>> ep.WindowPooler(2, statistics=["mean"]).get_feature_names_out(["left"]).tolist()
            ['left mean']
        """
        names = self._schema.names if input_features is None else input_features
        return np.array(pooled_names(names, self.statistics), dtype=object)

    def windows(self, x: Any) -> AnyArray:
        """The windows themselves, as `ep.learn.TCL` takes them.

        Args:
            x: The rows, (rows, channels).

        Returns:
            An array of (windows, rows, channels).

        Example:
            >>> import everyprobe as ep
            >>> ep.WindowPooler(2, cv=2).windows([0.0, 1.0, 2.0, 3.0]).shape
            (2, 2, 1)
        """
        values = as_columns(x, "x").values
        starts = self.starts(len(values))
        check_unpacked_size("The windows", values[:1].nbytes * self.window * len(starts))
        return np.asarray(values[starts[:, None] + np.arange(self.window)])

    def starts(self, n_rows: int) -> Ints:
        """Where the windows start.

        Args:
            n_rows: How many rows there are.

        Returns:
            The first row of each window.

        Example:
            >>> import everyprobe as ep
            >>> ep.WindowPooler(2, cv=2).starts(8).tolist()
            [0, 2, 4, 6]
        """
        return self._windows(n_rows).starts

    def folds(self, n_rows: int) -> Ints:
        """The fold of each window, to pass to `audit` as `cv`.

        Args:
            n_rows: How many rows there are.

        Returns:
            The stretch that each window lies in.

        Example:
            >>> import everyprobe as ep
            >>> ep.WindowPooler(2, cv=2).folds(8).tolist()
            [0, 0, 1, 1]
        """
        return self._windows(n_rows).folds

    def _windows(self, n_rows: int) -> Windows:
        return Windows.of(n_rows, self.window, self.hop, self.cv)

    def __sklearn_is_fitted__(self) -> bool:
        return True
