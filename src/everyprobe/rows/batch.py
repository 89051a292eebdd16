"""The rows of an audit: a `Source` holds them all, and gives them as `Batch`es."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.rows.columns import Columns
from everyprobe.rows.device_arrays import OnDevice
from everyprobe.rows.folds import Block, Layout
from everyprobe.rows.lazy import Lazy, Taken, chunks
from everyprobe.rows.matrices import Beside, Matrix, Rows, take
from everyprobe.rows.noise import Noise


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows with their folds, and nothing else, so that it can be sent to another process."""

    features: Matrix
    factors: Matrix
    layout: Layout
    positions: range | Ints  # among all the rows of the audit
    controls: Matrix | None = None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def rows(self) -> Ints:
        own = self.positions
        return np.arange(own.start, own.stop) if isinstance(own, range) else own

    @property
    def matrices(self) -> list[Matrix]:
        return [self.features, self.factors, *([] if self.controls is None else [self.controls])]

    @property
    def n_controls(self) -> int:
        return 0 if self.controls is None else self.controls.shape[1]

    @property
    def beside_features(self) -> Matrix:
        """Any controls and then the factors, in the host's memory."""
        own = [np.asarray(m) if isinstance(m, OnDevice) else m for m in self.matrices[:0:-1]]
        return Beside(*own) if self.n_controls else own[0]

    def rows_by_block(self) -> dict[Block, Ints]:
        """Without the rows of weight 0."""
        found, weights = self.layout.rows_by_block(), self.weights
        if weights is None or weights.all():
            return found
        return {block: own[weights[own] > 0] for block, own in found.items() if weights[own].any()}

    def take(self, rows: Rows) -> "Batch":
        return self._with([take(each, rows) for each in self.matrices], rows)

    def chunks(self) -> Iterator["Batch"]:
        """The same rows a few thousand at a time. Each chunk overwrites the last but one."""
        start = 0
        for matrices in chunks(*self.matrices):
            yield self._with(matrices, slice(start, start := start + len(matrices[0])))

    def _with(self, matrices: Sequence[Matrix], rows: Rows) -> "Batch":
        x, z, controls = matrices[0], matrices[1], matrices[2] if self.n_controls else None
        positions = self.positions[rows] if isinstance(rows, slice) else self.rows[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Batch(x, z, self.layout.take(rows), positions, controls, weights)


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
    controls: Columns | None = None
    weights: Floats | None = None
    noise: Noise | None = None

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def columns(self) -> list[Columns]:
        return [self.features, self.factors, *([] if self.controls is None else [self.controls])]

    @property
    def streamed(self) -> bool:
        return any(isinstance(each.matrix, Lazy) for each in self.columns)

    @cached_property
    def whole(self) -> Batch:
        """All the rows, in the order in which the features are stored, which a join can change."""
        x = self.features.matrix
        order = x.stored_order() if isinstance(x, Taken) else None
        # In another order than their own, the others cannot be streamed.
        z, *controls = (c.matrix if order is None else c.values for c in self.columns[1:])
        own = controls[0] if controls else None
        whole = Batch(x, z, self.layout, range(len(self)), own, self.weights)
        return whole if order is None else whole.take(order)

    def names(self, positions: Ints) -> AnyArray | None:
        """From a column of text beside the factors or the features, if one names each row."""
        named = (own for own in (self.factors, self.features) if own.row_name(0) is not None)
        own = next(named, None)
        return None if own is None else np.array([*map(own.row_name, positions.tolist())], object)

    def number(self, position: int) -> int:
        return int(position if self.kept is None else self.kept[position])
