"""A few rows that lie far from all the others, as a typing error or a spike does."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.rows import Batch
from everyprobe.rows.sample import SampledFeatures

_GAP = 3  # times the next largest deviation
_TAIL, _HEAVY = 9, 2.5  # steps, and times their sum. Lognormal values leave such a gap once in 200
_FAR_SHARE, _FEW, _MOST_FAR = 0.03, 4, 2_000  # of the rows, and the least and the most of them
_PEAKED = 20  # a kurtosis. Far rows that make 3% of a column give 30
_SURPLUS = 1.5  # the variance of all the rows, against that of the sample
_MOST_COLUMNS = 32


class Suspect(NamedTuple):
    column: int
    median: float
    surplus: float  # the variance of all the rows, against that of the sampled ones
    sampled: bool  # whether the sample itself has far rows


def suspects(
    sampled: SampledFeatures, variances: Floats, free: list[int], least_share: float
) -> list[Suspect]:
    """The columns that may hold far rows. `variances` are those of all the rows."""
    squares = np.square(sampled.standard)
    kurtosis = (np.einsum("ij,ij->j", squares, squares) / len(squares))[free]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        surplus = np.nan_to_num(variances[free] / sampled.deviation[free] ** 2, posinf=0)
    found = []
    oddness = np.maximum(kurtosis / min(_PEAKED, len(squares) / 10), surplus / _SURPLUS)
    # Columns that are mostly one value are peaked without any fault, so they come last.
    order = np.argsort(-oddness)[: np.count_nonzero(oddness > 1)]
    for place in order[: 8 * _MOST_COLUMNS].tolist():
        column = sampled.values[:, free[place]].astype(np.float64)
        median = float(np.nanmedian(column))
        deviations = np.nan_to_num(np.abs(column - median))
        in_sample = bool(len(far_among([(deviations[None], np.arange(len(column)))], least_share)))
        dense = np.count_nonzero(deviations) > len(column) / 10
        if in_sample or (dense and surplus[place] > _SURPLUS):
            found.append(Suspect(free[place], median, float(surplus[place]), in_sample))
    return found[:_MOST_COLUMNS]


def far_among(chunks: Iterable[tuple[AnyArray, Ints]], least_share: Floats | float) -> Ints:
    """The positions of the far rows. A chunk has deviations as (columns, rows), and positions.

    Far rows count only if they hold `least_share` of their column's sum of squares.
    """
    largest: AnyArray = np.empty((0, 0))
    positions: AnyArray = np.empty((0, 0), np.int64)
    totals: AnyArray = np.zeros(1)
    n_varying: AnyArray = np.zeros(1, np.int64)
    for deviations, places in chunks:
        totals = totals + np.square(deviations).sum(axis=1)
        n_varying = n_varying + np.count_nonzero(deviations, axis=1)
        largest = np.hstack([largest.reshape(len(deviations), -1), deviations])
        places = np.broadcast_to(places, deviations.shape)
        positions = np.hstack([positions.reshape(len(deviations), -1), places])
        if largest.shape[1] > _MOST_FAR:
            kept = np.argpartition(-largest, _MOST_FAR, axis=1)[:, : _MOST_FAR + 1]
            largest, positions = (np.take_along_axis(one, kept, 1) for one in (largest, positions))
    found = [np.empty(0, np.int64)]
    for at, least in enumerate(np.broadcast_to(least_share, len(largest)) * totals):
        most = min(max(int(_FAR_SHARE * n_varying[at]), _FEW), n_varying[at] // 6)
        order = np.argsort(-largest[at])[: min(most + 1 + _TAIL, n_varying[at])]
        top = largest[at, order]
        gaps = _gaps(np.log(top), min(most, len(top) - 1))
        if len(gaps) and np.square(top[: gaps[-1] + 1]).sum() > least:
            found.append(positions[at, order[: gaps[-1] + 1]])
    return np.unique(np.concatenate(found))


def deviations_of(chunk: Batch, values: Floats) -> tuple[Floats, Ints]:
    """One value for each row, as `far_among` takes them. A row of weight 0 is never far."""
    counted = values if chunk.weights is None else np.where(chunk.weights > 0, values, 0)
    return np.abs(counted)[None], chunk.position_array


def _gaps(logs: Floats, most: int) -> Ints:
    """After which of the first `most` of these falling logarithms a gap comes.

    A heavy tail thins out, so a gap must also be wide against the steps that follow it.
    """
    at = np.arange(max(most, 0))
    following = logs[at + 1] - logs[np.minimum(at + 1 + _TAIL, len(logs) - 1)]
    return np.flatnonzero(logs[at] - logs[at + 1] > np.maximum(np.log(_GAP), _HEAVY * following))
