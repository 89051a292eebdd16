"""The rows of an audit: a `Source` holds them all, and gives them as `Batch`es."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.data.columns import Columns
from everyprobe.core.data.folds import Layout
from everyprobe.core.data.lazy import Lazy, Taken, chunks
from everyprobe.core.data.matrices import Matrix, Rows, take
from everyprobe.core.errors import Finding
from everyprobe.core.types import AnyArray, Ints


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows with their folds, and nothing else, so that it can be sent to another process."""

    features: Matrix
    factors: Matrix
    layout: Layout
    positions: range | Ints  # among all the rows of the audit

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def rows(self) -> Ints:
        own = self.positions
        return np.arange(own.start, own.stop) if isinstance(own, range) else own

    def take(self, rows: Rows) -> "Batch":
        positions = self.positions[rows] if isinstance(rows, slice) else self.rows[rows]
        matrices = take(self.features, rows), take(self.factors, rows)
        return Batch(*matrices, self.layout.take(rows), positions)

    def chunks(self) -> Iterator["Batch"]:
        """The same rows a few thousand at a time. Each chunk overwrites the last but one."""
        start = 0
        for features, factors in chunks(self.features, self.factors):
            span = slice(start, start := start + len(features))
            yield Batch(features, factors, self.layout.take(span), self.positions[span])


@dataclass(frozen=True, eq=False)
class Source:
    """One representation's rows. They can be read as often as an audit needs."""

    features: Columns
    factors: Columns
    layout: Layout
    ids: AnyArray | None = None
    kept: Ints | None = None  # each row's number in the input, where some were dropped
    n_dropped: int = 0
    groups: Ints | None = None  # as codes
    findings: tuple[Finding, ...] = ()  # those of the reader

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def streamed(self) -> bool:
        return any(isinstance(each.matrix, Lazy) for each in (self.features, self.factors))

    @cached_property
    def whole(self) -> Batch:
        """All the rows, in the order in which the features are stored, which a join can change."""
        x = self.features.matrix
        if isinstance(x, Taken) and (order := x.stored_order()) is not None:
            return Batch(x.take(order), self.factors.values[order], self.layout.take(order), order)
        return Batch(x, self.factors.matrix, self.layout, range(len(self)))

    def number(self, position: int) -> int:
        return int(position if self.kept is None else self.kept[position])
