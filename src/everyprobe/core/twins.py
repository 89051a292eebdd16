"""Rows whose very features were among those that fitted their probe."""

from collections.abc import Iterator, Sequence

import numpy as np

from everyprobe.core.findings import Finding
from everyprobe.core.labels import scramble
from everyprobe.core.rows import ScoredRows
from everyprobe.core.types import AnyArray, Ints

_SCREEN_COLUMNS = 4
_HASH_VALUES = 2**18
_SAMPLE = 512
_LEAST_SHARE = 0.005
_TIMES_CHANCE = 10


def duplicate_rows(scored: ScoredRows, training: AnyArray | None) -> Iterator[Finding]:
    """`training` is given where the scored rows are a test set."""
    n_rows, parts = len(scored.features), [scored.features]
    if training is not None:
        parts.append(training)
    rows, keys = _equal_rows(parts)
    if not len(rows):
        return
    side = scored.layout.folds[rows] if training is None else (rows >= n_rows).astype(np.int64)
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    parted = np.bincount(kind, side != side[first][kind]) > 0
    leaked = np.flatnonzero(parted[kind] & (rows < n_rows))
    share = len(leaked) / n_rows
    if share < _LEAST_SHARE or share < _TIMES_CHANCE * _chance_of_a_twin(parts[-1]):
        return
    one = leaked[0]
    other = int(rows[(kind == kind[one]) & (side != side[one])][0])
    where, remedy = "the training rows", "take them out of one of the two sets"
    example = f"row {scored.number(rows[one])}"
    if training is None:
        where, remedy = "another fold", "remove the copies, or keep them together with groups"
        example = f"rows {scored.number(rows[one])} and {scored.number(other)}"
    yield Finding(
        "duplicate_rows",
        f"{len(leaked):,} of {n_rows:,} scored rows have the same features as one in {where} "
        f"(such as {example}, counting from 0), so they are not really held out; {remedy}.",
    )


def _equal_rows(parts: Sequence[AnyArray]) -> tuple[Ints, AnyArray]:
    """The rows, counted through all the parts, that may have a twin, and a hash of each."""
    # A few adjacent columns are quick to read, and tell nearly all rows apart.
    middle = parts[0].shape[1] // 2
    span = slice(middle, middle + _SCREEN_COLUMNS)
    keys = np.concatenate([_hashes(part[:, span], np.arange(len(part))) for part in parts])
    ordered = np.sort(keys)
    rows = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    hashes, start = [], 0
    for part in parts:
        hashes.append(_hashes(part, rows[(start <= rows) & (rows < start + len(part))] - start))
        start += len(part)
    return rows, np.concatenate(hashes)


def _hashes(values: AnyArray, rows: Ints) -> AnyArray:
    multipliers = scramble(np.arange(values.shape[1]), 0, "row") | np.uint64(1)
    hashes, step = np.empty(len(rows), np.uint64), _HASH_VALUES // values.shape[1] + 1
    for start in range(0, len(rows), step):
        # Adding 0 turns -0 into 0. A small whole number has all its bits at the top.
        chunk = values[rows[start : start + step]]
        words = np.add(chunk, 0.0, dtype=np.float64).view(np.uint64)
        words ^= words >> np.uint64(32)
        hashes[start : start + step] = words @ multipliers
    return hashes


def _chance_of_a_twin(features: AnyArray) -> float:
    """Were the columns independent. Features with few values repeat without any copying."""
    rows = np.random.default_rng(0).choice(len(features), min(len(features), _SAMPLE), False)
    counts = (np.unique(column, return_counts=True)[1] for column in features[rows].T)
    return float(len(features) * np.exp(sum(np.log(n @ n / len(rows) ** 2) for n in counts)))
