"""A bounded sample of a stream's rows, for the checks that moments cannot answer."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from everyprobe.checks.duplicate_rows import Hashes, chance_of_a_twin, lots, row_hashes
from everyprobe.checks.serial_correlation import Correlations, serial_correlations
from everyprobe.checks.values import Values, examine_values
from everyprobe.core.types import Ints
from everyprobe.rows import Batch, OnDevice, Schema
from everyprobe.rows.folds import Block, joined

HASHED_ROWS = 16_384
OPENING_ROWS = 2_048
_LOTS = 2**62


@dataclass(frozen=True)
class Opening:
    """What the first rows say. A saved state holds this, and never the rows themselves."""

    n_rows: int = 0
    correlations: Correlations | None = None
    twin_chance: float = 1.0
    values: Values = field(default_factory=Values)


@dataclass(frozen=True, eq=False)
class RowSample:
    """The hashes of the rows with the lowest lots, and copies of the first rows.

    A row's values decide its lot, so a row and its copies are sampled together.
    """

    table: Ints  # a line for each: lot, position, fold, part and hash. A free one has position -1
    first: tuple[Batch, ...] = ()
    saved_opening: Opening = Opening()

    @classmethod
    def empty(cls, size: int = HASHED_ROWS, n_rows: int = 1) -> "RowSample":
        """Knowing how many rows will come saves hashing those that later ones would push out."""
        return cls.of(np.empty((0, 5), np.int64), size, int(_LOTS * min(size / n_rows, 1)))

    @classmethod
    def of(cls, lines: Ints, size: int, limit: int, **more: Any) -> "RowSample":
        """The lowest lots of these, up to the limit."""
        lines = lines[(lines[:, 0] <= limit) & (lines[:, 1] >= 0)]
        lines = lines[np.argpartition(lines[:, 0], min(size, len(lines)) - 1)[:size]]
        return cls(
            np.vstack([lines, np.full((size - len(lines), 5), [limit, -1, 0, 0, 0])]), **more
        )

    @property
    def limit(self) -> int:
        """Every row with a lower lot is in the sample."""
        return int(self.table[:, 0].max())

    def with_batch(self, batch: Batch) -> "RowSample":
        count = min(len(batch), OPENING_ROWS - sum(map(len, self.first)))
        plain = replace(batch, controls=None, weights=None)
        first = (*self.first, plain.take(np.arange(count))) if count else self.first
        if isinstance(batch.features, OnDevice):  # hashing would copy every row to the host
            return replace(self, first=first)
        own, size = lots(batch.features), len(self.table)
        rows = np.flatnonzero(own < self.limit)
        rows = np.sort(rows[np.argpartition(own[rows], min(size, len(rows)) - 1)[:size]])
        blocks = np.array(batch.layout.blocks)[batch.layout.index[rows]]
        lines = np.column_stack(
            [own[rows], batch.rows[rows], blocks, row_hashes(batch.features, rows)]
        )
        return replace(
            self, table=self.of(np.vstack([self.table, lines]), size, self.limit).table, first=first
        )

    def merged(self, other: "RowSample") -> "RowSample":
        first, room = [], OPENING_ROWS
        for batch in sorted([*self.first, *other.first], key=lambda each: each.positions[0]):
            first += [batch.take(slice(room))] if room > 0 else []
            room -= len(batch)
        saved = max(self.saved_opening, other.saved_opening, key=lambda each: each.n_rows)
        lines, limit = np.vstack([self.table, other.table]), min(self.limit, other.limit)
        return self.of(lines, len(self.table), limit, first=tuple(first), saved_opening=saved)

    def renamed(self, rename: Callable[[Block], Block]) -> "RowSample":
        table, used = self.table.copy(), self.table[:, 1] >= 0
        for block in set(map(tuple, self.table[used, 2:4].tolist())):
            table[used & (self.table[:, 2:4] == block).all(axis=1), 2:4] = rename(block)
        first = tuple(replace(each, layout=each.layout.renamed(rename)) for each in self.first)
        return replace(self, table=table, first=first)

    def hashes(self, limit: int) -> Hashes:
        lines = self.table[(self.table[:, 0] <= limit) & (self.table[:, 1] >= 0)]
        _, positions, folds, _, keys = lines[lines[:, 1].argsort(kind="stable")].T
        return Hashes(positions, folds, keys, len(lines))

    def correlations(self) -> Correlations | None:
        return (
            self.saved_opening.correlations if self.rows is None else serial_correlations(self.rows)
        )

    def twin_chance(self) -> float:
        rows = self.rows
        return self.saved_opening.twin_chance if rows is None else chance_of_a_twin(rows.features)

    def values(self, features: Schema, factors: Schema) -> Values:
        rows = self.rows
        return (
            self.saved_opening.values if rows is None else examine_values(rows, features, factors)
        )

    def opening(self, features: Schema, factors: Schema) -> Opening:
        n_rows = self.saved_opening.n_rows if self.rows is None else len(self.rows)
        return Opening(
            n_rows, self.correlations(), self.twin_chance(), self.values(features, factors)
        )

    @cached_property
    def rows(self) -> Batch | None:
        """The first rows as one batch, unless a file told of more."""
        if sum(map(len, self.first)) <= self.saved_opening.n_rows:
            return None
        x = np.vstack([np.asarray(each.features) for each in self.first])
        z = np.vstack([np.asarray(each.factors) for each in self.first])
        positions = np.concatenate([each.rows for each in self.first])
        return Batch(x, z, joined([each.layout for each in self.first]), positions)
