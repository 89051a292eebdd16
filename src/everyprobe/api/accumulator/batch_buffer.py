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
        x, z, start = batch.features, batch.factors, int(batch.positions[0])
        room = min(_MOST_ROWS, _MOST_VALUES // (x.shape[1] + batch.n_controls + z.shape[1]))
        on_device = isinstance(x, OnDevice)
        moved = not self._on_device[0].is_beside(x) if self._on_device else on_device
        if moved or start != self._positions.stop or len(self) + len(batch) > room:
            self.flush(consume)
        if len(batch) > room or (isinstance(x, Sparse) and len(batch) > _MOST_SPARSE_ROWS):
            self.flush(consume)
            return consume(batch)
        if isinstance(x, OnDevice):
            self._on_device.append(x.beside(z))
        else:
            self._hold([np.asarray(x), np.asarray(z)], room)
        self._controls += [] if batch.controls is None else [np.array(batch.controls)]
        self._weights += [] if batch.weights is None else [batch.weights]
        self._layouts.append(batch.layout)
        self._positions = range(start - len(self), start + len(batch))
        self._n_features = x.shape[1]
        return None

    def flush(self, consume: Callable[[Batch], None]) -> None:
        if not self._positions:
            return
        matrices: list[Matrix] = [each[: len(self)] for each in self._on_host]
        if self._on_device:
            both, d = OnDevice.stacked(self._on_device), self._n_features
            matrices = [both.take(np.s_[:, :d]), both.take(np.s_[:, d:])]
        more = (np.concatenate(each) if each else None for each in (self._controls, self._weights))
        consume(Batch(matrices[0], matrices[1], joined(self._layouts), self._positions, *more))
        self._controls, self._weights = [], []
        self._layouts, self._on_device, self._positions = [], [], range(0)

    def _hold(self, batch: list[AnyArray], room: int) -> None:
        if [each.shape[1] for each in self._on_host] != [each.shape[1] for each in batch]:
            self._on_host = [np.empty((room, each.shape[1]), each.dtype) for each in batch]
        start = len(self)
        for at, each in enumerate(batch):
            if each.dtype != self._on_host[at].dtype != np.float64:
                with np.errstate(invalid="ignore"):  # the later rows are not yet set
                    self._on_host[at] = self._on_host[at].astype(np.float64)
            self._on_host[at][start : start + len(each)] = each
