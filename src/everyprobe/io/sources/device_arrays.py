"""Arrays that are not in this process's memory: those of an accelerator, and Dask's.

Such an array can only exist once its library is imported, so none is imported here. Whatever is
not a plain matrix of real numbers is left to the usual way, which names what is wrong with it.
"""

import math
import sys
from collections.abc import Iterator
from itertools import pairwise
from operator import methodcaller
from typing import Any

import numpy as np

from everyprobe.core.data import Lazy, OnDevice
from everyprobe.core.data.matrices import Rows
from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Ints, Mask

# Arrays on these go through NumPy: it shares a CPU's memory, and Apple's GPUs have no float64.
HOST_DEVICES = ("cpu", "mps", "METAL")


def on_device(data: Any) -> OnDevice | None:
    torch, jax, cupy = map(sys.modules.get, ("torch", "jax", "cupy"))
    if torch and isinstance(data, torch.Tensor):
        if data.device.type in HOST_DEVICES or data.is_sparse or data.is_complex():
            return None
        narrow = data.is_floating_point() and data.element_size() < 4
        kind = "float32" if narrow else str(data.dtype).removeprefix("torch.")
        return _matrix(data.detach(), np.dtype(kind), _from_torch)
    if jax and isinstance(data, jax.Array) and not isinstance(data, jax.core.Tracer):
        first, *others = data.devices()
        if first.platform in HOST_DEVICES or others or data.dtype.kind == "c":
            return None
        return _matrix(data, np.dtype("f4") if data.dtype.kind == "V" else data.dtype, _from_jax)
    if cupy and isinstance(data, cupy.ndarray) and data.dtype.kind != "c":
        return _matrix(data, data.dtype, methodcaller("get"))
    return None


def _matrix(array: Any, dtype: np.dtype[Any], to_host: Any) -> OnDevice | None:
    if array.ndim not in (1, 2):
        return None
    return OnDevice(array if array.ndim == 2 else array[:, None], dtype, to_host)


def _from_torch(tensor: Any) -> AnyArray:
    narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
    return np.asarray((tensor.float() if narrow else tensor).numpy(force=True))


def _from_jax(array: Any) -> AnyArray:
    return np.asarray(array, np.float32 if array.dtype.kind == "V" else None)


class DaskRows(Lazy):
    def __init__(self, array: Any, source: str) -> None:
        self.array, self.source, self.shape, self.dtype = array, source, array.shape, array.dtype

    def pieces(self) -> Iterator[AnyArray]:
        for start, stop in pairwise([*self.seams(), len(self)]):
            yield np.asarray(self.array[start:stop])

    def cut(self, start: int, stop: int) -> "DaskRows":
        return self.take(slice(start, stop))

    def seams(self) -> Ints:
        return np.cumsum([0, *self.array.chunks[0][:-1]])

    def select(self, columns: list[int]) -> "DaskRows":
        return DaskRows(self.array[:, columns], self.source)

    def take(self, rows: Rows) -> "DaskRows":
        return DaskRows(self.array[rows], self.source)

    def incomplete(self) -> Mask:
        return np.asarray(np.isnan(self.array).any(axis=1))


def in_dask(data: Any, role: str) -> DaskRows | None:
    dask = sys.modules.get("dask.array")
    if not (dask and isinstance(data, dask.Array)):
        return None
    if any(map(math.isnan, data.shape)):
        raise InputError(f"Dask does not know the shape of {role}; call compute_chunk_sizes().")
    if data.ndim not in (1, 2):
        raise InputError(f"The shape of {role} is {data.shape}; reshape to (rows, columns).")
    if data.dtype.kind not in "fiub":
        return None
    return DaskRows(data if data.ndim == 2 else data[:, None], role)
