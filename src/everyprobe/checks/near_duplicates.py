"""Rows that are copies of others but for a little jitter or rounding."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from everyprobe.checks.duplicate_rows import row_hashes
from everyprobe.checks.serial_correlation import spread
from everyprobe.core.errors import Finding
from everyprobe.rows import Batch

_MOST_ROWS = 16_384
_READ_VALUES = 2**20
_PROJECTIONS = 6
_CELL = 0.01  # in standard deviations
_LEAST_SHARE = 0.01
_VERIFIED = 64


def near_duplicates(
    batches: Sequence[Batch], number: Callable[[int], int], remedy: str
) -> Iterator[Finding]:
    """The batches are the training rows and any test rows.

    Rows are put in the cells of a fine grid. Rows that are close by chance become rarer as the
    grid gets finer, and copies do not.
    """
    chosen = [spread(len(each), _MOST_ROWS) for each in batches]
    d = batches[0].features.shape[1]
    width = min(d, max(_READ_VALUES // sum(map(len, chosen)), 16))
    columns = slice((d - width) // 2, (d + width) // 2)
    pairs = list(zip(batches, chosen, strict=True))
    x = np.vstack([each.features[rows, columns] for each, rows in pairs], dtype=np.float64)
    x -= x[0]
    size = x[:: len(x) // 512 + 1].std(axis=0)
    mixing = np.random.default_rng(0).normal(size=(width, _PROJECTIONS)) / width**0.5
    points = x @ (mixing / np.where(size > 0, size, np.inf)[:, None]) + 0.37
    cells = [row_hashes(np.floor(points / step), np.arange(len(x))) for step in (_CELL, 4 * _CELL)]
    _, first, cell, counts = np.unique(cells[0], True, True, True)
    owner = np.repeat(range(len(batches)), [*map(len, chosen)])
    side = owner if len(batches) > 1 else batches[0].layout.folds[chosen[0]]
    leaked = np.flatnonzero((side != side[first[cell]]) & (x != x[first[cell]]).any(axis=1))
    if len(leaked) < max(_LEAST_SHARE * len(chosen[-1]), 3):
        return
    coarse = np.unique(cells[1], return_counts=True)[1]
    exact = np.unique(row_hashes(x, np.arange(len(x))), return_counts=True)[1]
    if coarse @ coarse - exact @ exact > 2 * (counts @ counts - exact @ exact):
        return
    rows, some = np.concatenate(chosen), leaked[spread(len(leaked), _VERIFIED)]
    ours, theirs = (
        np.vstack([batches[owner[at]].features[rows[at : at + 1]] for at in each], dtype=np.float64)
        for each in (some, first[cell[some]])
    )
    close = np.sum((ours - theirs) ** 2, axis=1) < (3 * _CELL) ** 2 * ours.var(axis=0).sum()
    if close.mean() > 0.5:
        at = some[close.argmax()]
        where = "the training rows" if len(batches) > 1 else "another fold"
        yield Finding(
            "duplicate_rows",
            f"Many scored rows have all but the same features as one in {where} (such as row "
            f"{number(int(batches[-1].positions[rows[at]]))}, counting from 0), so they are not "
            f"really held out; {remedy}.",
        )
