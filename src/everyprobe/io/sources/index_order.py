"""Inputs that are paired by position, though their indexes have the same labels in other orders."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.options import spelled
from everyprobe.core.types import Ints
from everyprobe.io.tables.row_order import is_reordered
from everyprobe.rows.rows import OtherOrders


def other_orders(
    factors: Any, features: Mapping[str, Any], beside: Mapping[str, Any]
) -> OtherOrders | None:
    """Each input is a table, or is as the user gave it. The first with an index sets the order."""
    leading = next((i for i in map(_index, (factors, *features.values())) if i is not None), None)

    def orders(inputs: Mapping[str, Any]) -> dict[str, Ints]:
        found = {name: _order(_index(data), leading) for name, data in inputs.items()}
        return {name: order for name, order in found.items() if order is not None}

    if leading is None:
        return None
    both = OtherOrders(orders(features), orders(beside))
    return both if both.features or both.beside else None


def is_pandas(data: Any) -> bool:
    if not hasattr(data, "iloc"):
        return False
    return nw.dependencies.is_pandas_dataframe(data) or nw.dependencies.is_pandas_series(data)


def _index(data: Any) -> Any:
    if is_pandas(data):
        return data.index
    is_table = hasattr(type(data), "row_labels")
    return data.row_labels() if is_table and not data.streaming else None


def _order(index: Any, leading: Any) -> Ints | None:
    if index is None or (type(index) is type(leading) and index.equals(leading)):
        return None
    labels, wanted = _texts(index), _texts(leading)
    if len(labels) != len(wanted):
        return None
    if not is_reordered(labels, wanted):
        _check_same_rows(labels, wanted)
        return None
    place = {label: at for at, label in enumerate(labels)}
    return np.array([place[label] for label in wanted])


def _check_same_rows(labels: list[str], wanted: list[str]) -> None:
    """Tables that each lost other rows are out of step. A fresh index or a lag may be meant."""
    distinct, shared = set(labels), set(labels) & set(wanted)
    if not len(labels) / 2 < len(shared) < len(labels) == len(distinct) == len(set(wanted)):
        return
    fresh, lag = [*map(str, range(len(labels)))], len(labels) - len(shared)
    if fresh in (labels, wanted) or labels[lag:] == wanted[:-lag] or labels[:-lag] == wanted[lag:]:
        return
    raise InputError(
        "The inputs' indexes share most labels, but each lacks some of the other's (such as "
        f"{min(distinct - shared)!r}), so their rows are out of step; to pair them by label, "
        f"pass {spelled('ids', 'index')} and {spelled('missing', 'drop')}, or else drop one index."
    )


def _texts(index: Any) -> list[str]:
    return [*map(str, index.to_pylist() if hasattr(index, "to_pylist") else index)]
