"""The rows at the two ends of a direction, which show what that direction means."""

from collections.abc import Mapping

import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.rows import Rows
from everyprobe.rows.lazy import chunks

_END_ROWS = 5


def rows_at_the_ends(rows: Rows, tasks: Mapping[str, Floats]) -> dict[str, dict[str, list[object]]]:
    """For each task on the factors, the ids or numbers of the rows with its extreme labels."""
    if not tasks:
        return {}
    directions, weights = np.array([*tasks.values()]), rows.columns.weights
    lowest: AnyArray = np.empty((2 * len(tasks), 0))  # of the labels, and of their negatives
    positions: AnyArray = lowest.astype(np.int64)
    start = 0
    for (chunk,) in chunks(rows.factors.matrix):
        values, places = np.asarray(chunk), np.arange(start, start + len(chunk))
        start += len(chunk)
        labels = directions.astype(np.result_type(values.dtype, np.float32)) @ values.T
        if weights is not None:
            labels, places = labels[:, weights[places] > 0], places[weights[places] > 0]
        lowest = np.hstack([lowest, np.vstack([labels, -labels])])
        positions = np.hstack([positions, np.broadcast_to(places, (len(positions), len(places)))])
        if lowest.shape[1] > _END_ROWS:
            kept = np.argpartition(lowest, _END_ROWS)[:, :_END_ROWS]
            lowest = np.take_along_axis(lowest, kept, axis=1)
            positions = np.take_along_axis(positions, kept, axis=1)
    positions = np.take_along_axis(positions, lowest.argsort(axis=1), axis=1)
    ids = rows.columns.labels.get("ids")
    names = rows.numbers(positions) if ids is None else ids[positions]
    return {
        task: {"low": [*map(_plain, low.tolist())], "high": [*map(_plain, high.tolist())]}
        for task, low, high in zip(tasks, *np.split(names, 2), strict=True)
    }


def _plain(label: object) -> object:
    return label if isinstance(label, int | str) else str(label)
