"""Rows whose very features were among those that fitted their probe."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.core.types import Ints
from everyprobe.rows import Batch, Matrix
from everyprobe.rows.hashing import scramble

_SCREEN_COLUMNS = 4
_HASH_VALUES = 2**16
_SAMPLE = 512
_LEAST_SHARE = 0.005
_TIMES_CHANCE = 10


class Hashes(NamedTuple):
    """Of all the rows among `n_checked` that may have a twin."""

    positions: Ints
    folds: Ints
    keys: Ints
    n_checked: int


def duplicate_rows(
    hashes: Sequence[Hashes],
    n_rows: Sequence[int],
    twin_chance: Callable[[], float],
    number: Callable[[int], int],
    remedy: str,
) -> Iterator[Finding]:
    """`hashes` and `n_rows` have an entry for the training rows and one for any test set."""
    scored, on_test_set = hashes[-1], len(hashes) > 1
    keys = np.concatenate([rows.keys for rows in hashes[::-1]])
    is_scored = np.arange(len(keys)) < len(scored.keys)
    side = is_scored if on_test_set else scored.folds
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    parted = np.bincount(kind, side != side[first][kind]) > 0
    leaked = np.flatnonzero(parted[kind] & is_scored)
    share = len(leaked) / max(scored.n_checked, 1)
    if share < _LEAST_SHARE or share < _TIMES_CHANCE * n_rows[0] * twin_chance():
        return
    one = number(scored.positions[leaked[0]])
    example, where = f"row {one}", "the training rows"
    if not on_test_set:
        other = scored.positions[(kind == kind[leaked[0]]) & (side != side[leaked[0]])][0]
        example, where = f"rows {one} and {number(other)}", "another fold"
    yield Finding(
        "duplicate_rows",
        f"{len(leaked):,} of {scored.n_checked:,} "
        f"{'scored' if scored.n_checked == n_rows[-1] else 'sampled'} rows have the same features "
        f"as one in {where} (such as {example}, counting from 0), so they are not really held "
        f"out; {remedy}.",
    )


def suspects(batches: Sequence[Batch]) -> Iterator[Hashes]:
    """Every row in memory is screened, and only those that pass are hashed whole."""
    screens = [_screen(batch.features) for batch in batches]
    ordered = np.sort(np.concatenate(screens))
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    for batch, keys in zip(batches, screens, strict=True):
        rows = np.flatnonzero(np.isin(keys, repeated))
        yield Hashes(rows, batch.layout.folds[rows], row_hashes(batch.features, rows), len(batch))


def lots(features: Matrix) -> Ints:
    """A number below 2**62 for each row, at random but the same for equal rows."""
    keys = _screen(features)
    if 2 * len(np.unique(keys[:_SAMPLE])) < len(keys[:_SAMPLE]):  # these columns say too little
        keys = row_hashes(features, np.arange(len(features)))
    return (scramble(keys, 0, "sample") >> np.uint64(2)).astype(np.int64)


def row_hashes(values: Matrix, rows: Ints) -> Ints:
    multipliers = scramble(np.arange(values.shape[1]), 0, "row") | np.uint64(1)
    hashes, step = np.empty(len(rows), np.uint64), _HASH_VALUES // values.shape[1] + 1
    for start in range(0, len(rows), step):
        # Adding 0 turns -0 into 0. A small whole number has all its bits at the top.
        chunk = values[rows[start : start + step]]
        words = np.add(chunk, 0.0, dtype=np.float64).view(np.uint64)
        words ^= words >> np.uint64(32)
        hashes[start : start + step] = np.einsum("ij,j->i", words, multipliers)
    return hashes.view(np.int64)


def chance_of_a_twin(features: Matrix) -> float:
    """For one pair, were the columns independent. Few values repeat without any copying."""
    rows = np.random.default_rng(0).choice(len(features), min(len(features), _SAMPLE), False)
    counts = (np.unique(column, return_counts=True)[1] for column in features[rows].T)
    return float(np.exp(sum(np.log(n @ n / len(rows) ** 2) for n in counts)))


def _screen(features: Matrix) -> Ints:
    """A few adjacent columns are quick to read, and tell nearly all rows apart."""
    middle = features.shape[1] // 2
    return row_hashes(features[:, middle : middle + _SCREEN_COLUMNS], np.arange(len(features)))
