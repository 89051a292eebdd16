"""Some rows with their folds, as a pass takes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.rows.device_arrays import OnDevice
from everyprobe.rows.folds import Block, Layout
from everyprobe.rows.lazy import Lazy, chunks
from everyprobe.rows.matrices import FeatureMap, Mapped, Matrix, Selection, SideBySide, take


@dataclass(frozen=True, eq=False)
class Batch:
    """It holds no names and no readers, so that it can be sent to another process."""

    features: Matrix
    factors: Matrix
    layout: Layout
    positions: range | Ints  # among all the rows of the audit
    controls: Matrix | None = None
    weights: Floats | None = None
    feature_map: FeatureMap | None = None  # `chunks` applies it to the features

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def position_array(self) -> Ints:
        if isinstance(self.positions, range):
            return np.arange(self.positions.start, self.positions.stop)
        return self.positions

    @property
    def matrices(self) -> list[Matrix]:
        """The features, the factors and any controls."""
        if self.controls is None:
            return [self.features, self.factors]
        return [self.features, self.factors, self.controls]

    @property
    def streamed(self) -> bool:
        return any(isinstance(matrix, Lazy) for matrix in self.matrices)

    @property
    def n_controls(self) -> int:
        return 0 if self.controls is None else self.controls.shape[1]

    @property
    def controls_and_factors(self) -> Matrix:
        """Side by side, in the host's memory."""
        if self.controls is None:
            return _on_host(self.factors)
        return SideBySide(_on_host(self.controls), _on_host(self.factors))

    def of_controls(self) -> "Batch":
        """The same rows, with the controls in the place of the features."""
        assert self.controls is not None
        return replace(self, features=self.controls, controls=None)

    def rows_by_block(self) -> dict[Block, Ints]:
        """The places of each block's rows, without those of weight 0."""
        by_block = self.layout.rows_by_block()
        if self.weights is None or self.weights.all():
            return by_block
        counted = {block: rows[self.weights[rows] > 0] for block, rows in by_block.items()}
        return {block: rows for block, rows in counted.items() if len(rows)}

    def take(self, rows: Selection) -> "Batch":
        return self._holding([take(matrix, rows) for matrix in self.matrices], rows)

    def chunks(self) -> Iterator["Batch"]:
        """The same rows, some thousands at a time. Each chunk overwrites the last but one."""
        start = 0
        for matrices in chunks(*self.matrices):
            stop = start + len(matrices[0])
            chunk = self._holding(matrices, slice(start, stop))
            if self.feature_map:
                mapped = Mapped(self.feature_map, chunk.features)
                chunk = replace(chunk, features=mapped, feature_map=None)
            yield chunk
            start = stop

    def _holding(self, matrices: Sequence[Matrix], rows: Selection) -> "Batch":
        positions = self.positions[rows] if isinstance(rows, slice) else self.position_array[rows]
        return Batch(
            features=matrices[0],
            factors=matrices[1],
            layout=self.layout.take(rows),
            positions=positions,
            controls=None if self.controls is None else matrices[2],
            weights=None if self.weights is None else self.weights[rows],
            feature_map=self.feature_map,
        )


def _on_host(matrix: Matrix) -> Matrix:
    return np.asarray(matrix) if isinstance(matrix, OnDevice) else matrix
