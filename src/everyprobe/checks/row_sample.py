"""A bounded sample of a stream's rows, for the checks that moments cannot answer."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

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
# The columns of the table.
_LOT, _POSITION, _FOLD, _PART, _HASH = range(5)
_BLOCK = slice(_FOLD, _PART + 1)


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

    table: Ints  # a line for each sampled row. A free line has position -1
    first: tuple[Batch, ...] = ()
    saved_opening: Opening = Opening()

    @classmethod
    def empty(cls, size: int = HASHED_ROWS, n_rows: int = 1) -> "RowSample":
        """Knowing how many rows will come saves hashing those that later ones would push out."""
        limit = int(_LOTS * min(size / n_rows, 1))
        return cls(lowest_lots(np.empty((0, 5), np.int64), size, limit))

    @property
    def limit(self) -> int:
        """Every row with a lower lot is in the sample."""
        return int(self.table[:, _LOT].max())

    @property
    def lines(self) -> Ints:
        """Those of the table that are not free."""
        return np.asarray(self.table[self.table[:, _POSITION] >= 0])

    def with_batch(self, batch: Batch) -> "RowSample":
        first, room = self.first, OPENING_ROWS - sum(map(len, self.first))
        if room:
            plain = replace(batch, controls=None, weights=None)
            first = (*first, plain.take(np.arange(min(len(batch), room))))
        if isinstance(batch.features, OnDevice):  # hashing would copy every row to the host
            return replace(self, first=first)
        row_lots, size = lots(batch.features), len(self.table)
        rows = np.flatnonzero(row_lots < self.limit)
        rows = np.sort(rows[np.argpartition(row_lots[rows], min(size, len(rows)) - 1)[:size]])
        blocks = np.array(batch.layout.blocks)[batch.layout.index[rows]]
        lines = np.column_stack(
            [row_lots[rows], batch.position_array[rows], blocks, row_hashes(batch.features, rows)]
        )
        table = lowest_lots(np.vstack([self.table, lines]), size, self.limit)
        return replace(self, table=table, first=first)

    def merged(self, other: "RowSample") -> "RowSample":
        first, room = [], OPENING_ROWS
        for batch in sorted([*self.first, *other.first], key=lambda batch: batch.positions[0]):
            if room > 0:
                first.append(batch.take(slice(room)))
            room -= len(batch)
        lines, limit = np.vstack([self.table, other.table]), min(self.limit, other.limit)
        return RowSample(
            table=lowest_lots(lines, len(self.table), limit),
            first=tuple(first),
            saved_opening=max(self.saved_opening, other.saved_opening, key=lambda o: o.n_rows),
        )

    def renamed(self, rename: Callable[[Block], Block]) -> "RowSample":
        table, used = self.table.copy(), self.table[:, _POSITION] >= 0
        for block in set(map(tuple, self.table[used, _BLOCK].tolist())):
            table[used & (self.table[:, _BLOCK] == block).all(axis=1), _BLOCK] = rename(block)
        first = tuple(replace(batch, layout=batch.layout.renamed(rename)) for batch in self.first)
        return replace(self, table=table, first=first)

    def hashes(self, limit: int) -> Hashes:
        lines = self.lines[self.lines[:, _LOT] <= limit]
        lines = lines[lines[:, _POSITION].argsort(kind="stable")]
        return Hashes(lines[:, _POSITION], lines[:, _FOLD], lines[:, _HASH], n_checked=len(lines))

    def correlations(self) -> Correlations | None:
        if self.rows is None:
            return self.saved_opening.correlations
        return serial_correlations(self.rows)

    def twin_chance(self) -> float:
        if self.rows is None:
            return self.saved_opening.twin_chance
        return chance_of_a_twin(self.rows.features)

    def values(self, features: Schema, factors: Schema) -> Values:
        if self.rows is None:
            return self.saved_opening.values
        return examine_values(self.rows, features, factors)

    def opening(self, features: Schema, factors: Schema) -> Opening:
        return Opening(
            n_rows=self.saved_opening.n_rows if self.rows is None else len(self.rows),
            correlations=self.correlations(),
            twin_chance=self.twin_chance(),
            values=self.values(features, factors),
        )

    @cached_property
    def rows(self) -> Batch | None:
        """The first rows as one batch, unless a file told of more."""
        if sum(map(len, self.first)) <= self.saved_opening.n_rows:
            return None
        return Batch(
            features=np.vstack([np.asarray(batch.features) for batch in self.first]),
            factors=np.vstack([np.asarray(batch.factors) for batch in self.first]),
            layout=joined([batch.layout for batch in self.first]),
            positions=np.concatenate([batch.position_array for batch in self.first]),
        )


def lowest_lots(lines: Ints, size: int, limit: int) -> Ints:
    """A table of this size, with the lines whose lots are lowest and no higher than the limit."""
    lines = lines[(lines[:, _LOT] <= limit) & (lines[:, _POSITION] >= 0)]
    lines = lines[np.argpartition(lines[:, _LOT], min(size, len(lines)) - 1)[:size]]
    return np.vstack([lines, np.full((size - len(lines), 5), [limit, -1, 0, 0, 0])])
