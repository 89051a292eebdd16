"""Arrays that an audit leaves in their own form: on an accelerator, in Dask, or sparse.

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

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.tensors import as_sparse, from_torch, is_narrow, shape_of
from everyprobe.rows import Lazy, OnDevice
from everyprobe.rows.matrices import Indirect, Selection

# Arrays on these go through NumPy: it shares a CPU's memory, and Apple's GPUs have no float64.
HOST_DEVICES = ("cpu", "mps", "METAL")


def left_in_place(data: Any, role: str) -> Indirect | None:
    return as_sparse(data, role) or _on_device(data) or _in_dask(data, role)


def unmasked(data: Any) -> AnyArray:
    if not (isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data)):
        return np.asarray(data)
    if data.dtype.kind == "f" or (data.dtype.kind in "iub" and data.ndim > 1):
        return np.where(data.mask, np.float16("nan"), data.data)
    return np.where(data.mask, np.array(None), data.data)  # whole numbers may be long ids


def _on_device(data: Any) -> OnDevice | None:
    torch, jax, cupy = map(sys.modules.get, ("torch", "jax", "cupy"))
    if torch and isinstance(data, torch.Tensor):
        if data.device.type in HOST_DEVICES or data.is_complex():
            return None
        kind = "float32" if is_narrow(data) else str(data.dtype).removeprefix("torch.")
        return _matrix(data.detach(), np.dtype(kind), from_torch)
    if jax and isinstance(data, jax.Array) and not isinstance(data, jax.core.Tracer):
        first, *others = data.devices()
        if first.platform in HOST_DEVICES or others or data.dtype.kind == "c":
            return None
        return _matrix(data, np.dtype("f4") if data.dtype.kind == "V" else data.dtype, from_jax)
    if cupy and isinstance(data, cupy.ndarray) and data.dtype.kind != "c":
        return _matrix(data, data.dtype, methodcaller("get"))
    return None


def _matrix(array: Any, dtype: np.dtype[Any], to_host: Any) -> OnDevice | None:
    return OnDevice(array.reshape(shape_of(array, "the array")), dtype, to_host)


def from_jax(array: Any) -> AnyArray:
    return np.asarray(array, np.float32 if array.dtype.kind == "V" else None)


class DaskRows(Lazy):
    def __init__(self, array: Any, source: str) -> None:
        self.array = array
        self.source = source
        self.shape = array.shape
        self.dtype = array.dtype

    def pieces(self) -> Iterator[AnyArray]:
        for start, stop in pairwise([*self.seams(), len(self)]):
            yield np.asarray(self.array[start:stop])

    def cut(self, start: int, stop: int) -> "DaskRows":
        return self.take(slice(start, stop))

    def seams(self) -> Ints:
        return np.cumsum([0, *self.array.chunks[0][:-1]])

    def select(self, columns: list[int]) -> "DaskRows":
        return DaskRows(self.array[:, columns], self.source)

    def take(self, rows: Selection) -> "DaskRows":
        return DaskRows(self.array[rows], self.source)

    def incomplete(self) -> Mask:
        return np.asarray(np.isnan(self.array).any(axis=1))


def _in_dask(data: Any, role: str) -> DaskRows | None:
    dask = sys.modules.get("dask.array")
    if not (dask and isinstance(data, dask.Array)):
        return None
    if any(map(math.isnan, data.shape)):
        raise InputError(f"Dask does not know the shape of {role}; call compute_chunk_sizes().")
    if data.dtype.kind not in "fiub":
        return None
    data = data.reshape(shape_of(data, role))
    if data.dtype.kind != "f" and isinstance(data._meta, np.ma.MaskedArray):
        data = data.astype(np.float64)
    return DaskRows(data.map_blocks(unmasked, meta=np.empty((0, 0), data.dtype)), role)
