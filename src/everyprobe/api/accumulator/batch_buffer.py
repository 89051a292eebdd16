"""Batches that wait for more, since a product costs (d + n)² per block however few its rows."""

from collections.abc import Callable

import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.rows import Batch, Matrix, OnDevice
from everyprobe.rows.folds import Layout, joined
from everyprobe.rows.sparse import Sparse

_MOST_ROWS = 32_768
_MOST_SPARSE_ROWS = 2_048  # the buffer is dense
_MOST_VALUES = 2**24


class BatchBuffer:
    """It copies consecutive batches, and hands them on as one."""

    def __init__(self) -> None:
        self._layouts: list[Layout] = []
        self._positions = range(0)
        self._on_host: list[AnyArray] = []  # room for the features and for the factors
        self._on_device: list[OnDevice] = []  # each batch, with its factors beside its features
        self._n_features = 0
        self._controls: list[AnyArray] = []
        self._weights: list[Floats] = []

    def __len__(self) -> int:
        return len(self._positions)

    def add(self, batch: Batch, consume: Callable[[Batch], None]) -> None:
        features, start = batch.features, int(batch.positions[0])
        n_columns = sum(matrix.shape[1] for matrix in batch.matrices)
        room = min(_MOST_ROWS, _MOST_VALUES // n_columns)
        if self._on_device:
            moved = not self._on_device[0].is_beside(features)
        else:
            moved = isinstance(features, OnDevice)
        if moved or start != self._positions.stop or len(self) + len(batch) > room:
            self.flush(consume)
        if len(batch) > room or (isinstance(features, Sparse) and len(batch) > _MOST_SPARSE_ROWS):
            self.flush(consume)
            consume(batch)
            return
        if isinstance(features, OnDevice):
            self._on_device.append(features.beside(batch.factors))
        else:
            self._hold([np.asarray(features), np.asarray(batch.factors)], room)
        if batch.controls is not None:
            self._controls.append(np.array(batch.controls))
        if batch.weights is not None:
            self._weights.append(batch.weights)
        self._layouts.append(batch.layout)
        self._positions = range(start - len(self), start + len(batch))
        self._n_features = features.shape[1]

    def flush(self, consume: Callable[[Batch], None]) -> None:
        if not self._positions:
            return
        features: Matrix
        factors: Matrix
        if self._on_device:
            both, d = OnDevice.stacked(self._on_device), self._n_features
            features, factors = both.take(np.s_[:, :d]), both.take(np.s_[:, d:])
        else:
            features, factors = (room[: len(self)] for room in self._on_host)
        controls = np.concatenate(self._controls) if self._controls else None
        weights = np.concatenate(self._weights) if self._weights else None
        consume(Batch(features, factors, joined(self._layouts), self._positions, controls, weights))
        for held in (self._controls, self._weights, self._layouts, self._on_device):
            held.clear()
        self._positions = range(0)

    def _hold(self, matrices: list[AnyArray], room: int) -> None:
        if [held.shape[1] for held in self._on_host] != [new.shape[1] for new in matrices]:
            self._on_host = [np.empty((room, new.shape[1]), new.dtype) for new in matrices]
        start = len(self)
        for at, new in enumerate(matrices):
            if new.dtype != self._on_host[at].dtype != np.float64:
                with np.errstate(invalid="ignore"):  # the later rows are not yet set
                    self._on_host[at] = self._on_host[at].astype(np.float64)
            self._on_host[at][start : start + len(new)] = new
