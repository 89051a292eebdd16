"""Whether tables that are paired by position label their rows in different orders."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw

from everyprobe.core.errors import Finding
from everyprobe.io.tables.row_order import is_reordered


def index_order(*given: Any) -> tuple[Finding, ...]:
    """Of the pandas frames and series among these."""
    indexes = [data.index for data in given if _is_pandas(data)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and (findings := same_labels([*indexes[0]], [*index])):
            return findings
    return ()


def _is_pandas(data: Any) -> bool:
    if not hasattr(data, "iloc"):
        return False
    return nw.dependencies.is_pandas_dataframe(data) or nw.dependencies.is_pandas_series(data)


def same_labels(first: Sequence[Any], second: Sequence[Any]) -> tuple[Finding, ...]:
    """Either order may be the right one, so this warns and moves nothing."""
    if not is_reordered(first, second):
        return ()
    return (
        Finding(
            "index_order",
            "The inputs have the same index labels in different orders, and their rows were "
            'paired by position; to pair them by label, pass ids="index" (--id index).',
        ),
    )
