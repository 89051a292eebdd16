"""Whether tables that are paired by position label their rows in different orders."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw

from everyprobe.core.errors import Finding


def index_order(*given: Any) -> tuple[Finding, ...]:
    """Of the pandas frames and series among these."""
    kinds = nw.dependencies.is_pandas_dataframe, nw.dependencies.is_pandas_series
    indexed = [
        each for each in given if hasattr(each, "iloc") and any(kind(each) for kind in kinds)
    ]
    others = (each.index for each in indexed[1:] if not each.index.equals(indexed[0].index))
    return next(filter(None, (same_labels([*indexed[0].index], [*each]) for each in others)), ())


def same_labels(ours: Sequence[Any], theirs: Sequence[Any]) -> tuple[Finding, ...]:
    """Either order may be the right one, so this warns and moves nothing."""
    if ours == theirs or set(ours) != set(theirs) or len(set(ours)) < len(ours):
        return ()
    return (
        Finding(
            "index_order",
            "The inputs have the same index labels in different orders, and their rows were "
            'paired by position; to pair them by label, pass ids="index" (--id index).',
        ),
    )
