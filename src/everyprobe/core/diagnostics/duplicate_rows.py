"""Rows whose very features were among those that fitted their probe."""

from collections.abc import Iterator, Sequence

import numpy as np

from everyprobe.core.data.hashing import scramble
from everyprobe.core.data.lazy import opening
from everyprobe.core.diagnostics.findings import Finding
from everyprobe.core.scores.predictions import ScoredRows
from everyprobe.core.types import AnyArray, Ints, Matrix

_SCREEN_COLUMNS = 4
_HASH_VALUES = 2**18
_SAMPLE = 512
_HASHED_ROWS = 16_384  # of rows that are streamed
_LEAST_SHARE = 0.005
_TIMES_CHANCE = 10


def duplicate_rows(scored: ScoredRows, training: AnyArray | None) -> Iterator[Finding]:
    """`training` is given where the scored rows are a test set."""
    n_rows, parts = len(scored.features), [scored.features]
    if training is not None:
        parts.append(training)
    rows, keys = _equal_rows(parts)
    if len(rows):
        side = scored.layout.folds[rows] if training is None else rows >= n_rows
        yield from _finding(scored, rows, keys, side, n_rows, parts[-1], len(parts[-1]))


def sampled_duplicates(
    scored: ScoredRows, hashes: Ints, training: tuple[Matrix, Ints] | None
) -> Iterator[Finding]:
    """The same from a `Digest`'s hashes."""
    rows, side, keys = hashes.T
    features = scored.features
    if training is not None:
        features, theirs = training
        rows = np.concatenate([rows, theirs[:, 0] + len(scored.features)])
        keys, side = np.concatenate([keys, theirs[:, 2]]), rows >= len(scored.features)
    if len(np.unique(keys)) < len(keys):
        yield from _finding(scored, rows, keys, side, len(hashes), opening(features), len(features))


def stride_for(n_rows: int) -> int:
    return n_rows // _HASHED_ROWS + 1


def sampled_hashes(features: AnyArray, stride: int) -> tuple[Ints, Ints]:
    """Some rows and their hashes. Their values choose them, so twins are chosen together."""
    rows = np.arange(len(features))
    keys = _screen(features)
    if 2 * len(np.unique(keys[:_SAMPLE])) < len(keys[:_SAMPLE]):  # these columns say too little
        keys = _hashes(features, rows)
    rows = rows[scramble(keys, 0, "sample") % np.uint64(stride) == 0]
    return rows, _hashes(features, rows).view(np.int64)


def _finding(
    scored: ScoredRows,
    rows: Ints,
    keys: AnyArray,
    side: AnyArray,  # the fold or, beside a test set, whether the row is a training row
    n_checked: int,
    typical: AnyArray,
    n_fitted: int,
) -> Iterator[Finding]:
    n_rows = len(scored.features)
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    parted = np.bincount(kind, side != side[first][kind]) > 0
    leaked = np.flatnonzero(parted[kind] & (rows < n_rows))
    share = len(leaked) / max(n_checked, 1)
    if share < _LEAST_SHARE or share < _TIMES_CHANCE * n_fitted * _chance_of_a_twin(typical):
        return
    one = leaked[0]
    other = int(rows[(kind == kind[one]) & (side != side[one])][0])
    where, remedy = "the training rows", "take them out of one of the two sets"
    example = f"row {scored.number(rows[one])}"
    if side.dtype != bool:
        where, remedy = "another fold", "remove the copies, or keep them together with groups"
        example = f"rows {scored.number(rows[one])} and {scored.number(other)}"
    yield Finding(
        "duplicate_rows",
        f"{len(leaked):,} of {n_checked:,} {'scored' if n_checked == n_rows else 'sampled'} rows "
        f"have the same features as one in {where} "
        f"(such as {example}, counting from 0), so they are not really held out; {remedy}.",
    )


def _equal_rows(parts: Sequence[AnyArray]) -> tuple[Ints, AnyArray]:
    """The rows, counted through all the parts, that may have a twin, and a hash of each."""
    keys = np.concatenate([_screen(part) for part in parts])
    ordered = np.sort(keys)
    rows = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    hashes, start = [], 0
    for part in parts:
        hashes.append(_hashes(part, rows[(start <= rows) & (rows < start + len(part))] - start))
        start += len(part)
    return rows, np.concatenate(hashes)


def _screen(features: AnyArray) -> AnyArray:
    """A few adjacent columns are quick to read, and tell nearly all rows apart."""
    middle = features.shape[1] // 2
    return _hashes(features[:, middle : middle + _SCREEN_COLUMNS], np.arange(len(features)))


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
    """For one pair, were the columns independent. Few values repeat without any copying."""
    rows = np.random.default_rng(0).choice(len(features), min(len(features), _SAMPLE), False)
    counts = (np.unique(column, return_counts=True)[1] for column in features[rows].T)
    return float(np.exp(sum(np.log(n @ n / len(rows) ** 2) for n in counts)))
