"""Rows that are copies of others but for a little jitter or rounding."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from everyprobe.checks.duplicate_rows import row_hashes
from everyprobe.checks.serial_correlation import spread
from everyprobe.core.errors import Finding
from everyprobe.core.types import Floats, Ints
from everyprobe.rows import Batch

_MOST_ROWS = 16_384
_READ_VALUES = 2**20
_PROJECTIONS = 6
_CELL = 0.01  # in standard deviations
_LEAST_SHARE = 0.01  # of the scored rows
_VERIFIED = 64  # pairs, which are compared on all their columns


def near_duplicates(
    batches: Sequence[Batch], number: Callable[[int], int], remedy: str
) -> Iterator[Finding]:
    """The batches are the training rows and any test rows.

    Rows are put in the cells of a fine grid. Rows that are close by chance become rarer as the
    grid gets finer, and copies do not.
    """
    chosen = [spread(len(batch), _MOST_ROWS) for batch in batches]
    values = _middle_columns(batches, chosen)
    points = _projected(values)
    fine, coarse = (_hashes(np.floor(points / step)) for step in (_CELL, 4 * _CELL))
    _, first_in_cell, cell = np.unique(fine, return_index=True, return_inverse=True)
    partner = first_in_cell[cell]
    batch_of_row = np.repeat(range(len(batches)), [*map(len, chosen)])
    side = batch_of_row if len(batches) > 1 else batches[0].layout.folds[chosen[0]]
    leaked = np.flatnonzero((side != side[partner]) & (values != values[partner]).any(axis=1))
    if len(leaked) < max(_LEAST_SHARE * len(chosen[-1]), 3):
        return
    n_exact = _n_pairs(_hashes(values))
    if _n_pairs(coarse) - n_exact > 2 * (_n_pairs(fine) - n_exact):
        return

    places = np.concatenate(chosen)

    def whole_rows(rows: Ints) -> Floats:
        taken = [batches[batch_of_row[at]].features[places[at : at + 1]] for at in rows]
        return np.vstack(taken, dtype=np.float64)

    some = leaked[spread(len(leaked), _VERIFIED)]
    ours, theirs = whole_rows(some), whole_rows(partner[some])
    close = np.sum((ours - theirs) ** 2, axis=1) < (3 * _CELL) ** 2 * ours.var(axis=0).sum()
    if close.mean() > 0.5:
        example = number(int(batches[-1].positions[places[some[close.argmax()]]]))
        where = "the training rows" if len(batches) > 1 else "another fold"
        yield Finding(
            "duplicate_rows",
            f"Many scored rows have all but the same features as one in {where} (such as row "
            f"{example}, counting from 0), so they are not really held out; {remedy}.",
        )


def _middle_columns(batches: Sequence[Batch], chosen: Sequence[Ints]) -> Floats:
    """As many adjacent columns of the chosen rows as are quick to read, less the first row."""
    d = batches[0].features.shape[1]
    width = min(d, max(_READ_VALUES // sum(map(len, chosen)), 16))
    columns = slice((d - width) // 2, (d + width) // 2)
    parts = [batch.features[rows, columns] for batch, rows in zip(batches, chosen, strict=True)]
    values: Floats = np.vstack(parts, dtype=np.float64)
    values -= values[0]
    return values


def _projected(values: Floats) -> Floats:
    """Random mixes of the standardized columns. An offset keeps 0 off the edge of a cell."""
    width, deviation = values.shape[1], values[:: len(values) // 512 + 1].std(axis=0)
    mixing = np.random.default_rng(0).normal(size=(width, _PROJECTIONS)) / width**0.5
    return np.asarray(
        values @ (mixing / np.where(deviation > 0, deviation, np.inf)[:, None]) + 0.37
    )


def _hashes(values: Floats) -> Ints:
    return row_hashes(values, np.arange(len(values)))


def _n_pairs(keys: Ints) -> int:
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ counts)
