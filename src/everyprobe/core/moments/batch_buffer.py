"""Batches that wait for more, since a product costs (d + n)² per block however few its rows."""

from typing import Any

import numpy as np

from everyprobe.core.data.device_arrays import DeviceMoments, OnDevice
from everyprobe.core.data.folds import Layout, joined
from everyprobe.core.moments.accumulate import BlockMoments, Form, absorb, gather
from everyprobe.core.types import AnyArray, Matrix

_MOST_ROWS = 32_768
_MOST_VALUES = 2**24


class Waiting:
    """It adds to `moments` in place. They hold every row once it is flushed."""

    def __init__(self, moments: BlockMoments, form: Form) -> None:
        self._moments, self._form = moments, form
        self._layouts: list[Layout] = []
        self._n_rows = 0
        self._buffers: list[AnyArray] = []  # for the features and the factors
        self._on_device: DeviceMoments | None = None
        self._device_batches: list[Any] = []

    def add(self, features: Matrix, factors: Matrix, layout: Layout) -> None:
        on_device = isinstance(features, OnDevice) and self._form != "qr"
        if not (self._on_device.suits(features) if self._on_device else not on_device):
            self.flush()
            self._on_device = DeviceMoments(features) if on_device else None
        room = min(_MOST_ROWS, _MOST_VALUES // (features.shape[1] + factors.shape[1]))
        if len(features) > room:
            self._multiply(features, factors, layout)
            return
        if self._n_rows + len(features) > room:
            self._multiply_waiting()
        if self._on_device:
            self._device_batches.append(features.beside(factors))
        else:
            self._hold([np.asarray(features), np.asarray(factors)], room)
        self._layouts.append(layout)
        self._n_rows += len(features)

    def flush(self) -> None:
        self._multiply_waiting()
        if self._on_device:
            absorb(self._moments, self._on_device.on_host())
            self._on_device = None

    def _hold(self, batch: list[AnyArray], room: int) -> None:
        if not self._buffers:
            self._buffers = [np.empty((room, each.shape[1]), each.dtype) for each in batch]
        for at, each in enumerate(batch):
            if each.dtype != self._buffers[at].dtype != np.float64:
                with np.errstate(invalid="ignore"):  # the later rows are not yet set
                    self._buffers[at] = self._buffers[at].astype(np.float64)
            self._buffers[at][self._n_rows : self._n_rows + len(each)] = each

    def _multiply_waiting(self) -> None:
        if not self._n_rows:
            return
        layout = joined(self._layouts)
        if self._on_device:
            self._on_device.add_joined(self._device_batches, layout)
        else:
            features, factors = (each[: self._n_rows] for each in self._buffers)
            self._multiply(features, factors, layout)
        self._layouts, self._device_batches, self._n_rows = [], [], 0

    def _multiply(self, features: Matrix, factors: Matrix, layout: Layout) -> None:
        if self._on_device:
            self._on_device.add(features, factors, layout)
        else:
            self._moments.update(gather(features, factors, layout, self._form, self._moments))
