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
from everyprobe.io.real_numbers import sparse_rows
from everyprobe.rows import Lazy, OnDevice
from everyprobe.rows.matrices import Indirect, Selection, matrix_shape
from everyprobe.rows.sparse import Sparse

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


def as_sparse(data: Any, role: str) -> Sparse | None:
    torch, scipy = map(sys.modules.get, ("torch", "scipy.sparse"))
    if torch and isinstance(data, torch.Tensor) and data.layout != torch.strided:
        from scipy.sparse import coo_array

        data = data.detach().cpu().to_sparse().coalesce()
        places = data.indices().numpy()
        values = from_torch(data.values())
        if values.ndim > 1:  # only its rows are sparse
            cells = coo_array(values.reshape(len(values), -1))
            places = np.array([places[0][cells.row], cells.col])
            values = cells.data
        columns = places[1:].sum(axis=0)  # all but one of these axes have a length of 1
        data = coo_array((values, (places[0], columns)), _shape(data, role))
    elif not (scipy and scipy.issparse(data)):
        return None
    return sparse_rows(data, role)


def _shape(array: Any, role: str) -> tuple[int, int]:
    return matrix_shape(tuple(array.shape), role)


def _on_device(data: Any) -> OnDevice | None:
    torch, jax, cupy = map(sys.modules.get, ("torch", "jax", "cupy"))
    if torch and isinstance(data, torch.Tensor):
        if data.device.type in HOST_DEVICES or data.is_complex():
            return None
        kind = "float32" if _is_narrow(data) else str(data.dtype).removeprefix("torch.")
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
    return OnDevice(array.reshape(_shape(array, "the array")), dtype, to_host)


def _is_narrow(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() and tensor.element_size() < 4)


def from_torch(tensor: Any) -> AnyArray:
    if _is_narrow(tensor):  # NumPy has no bfloat16
        tensor = tensor.detach().float()
    return np.asarray(tensor.numpy(force=True))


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
    data = data.reshape(_shape(data, role))
    if data.dtype.kind != "f" and isinstance(data._meta, np.ma.MaskedArray):
        data = data.astype(np.float64)
    return DaskRows(data.map_blocks(unmasked, meta=np.empty((0, 0), data.dtype)), role)
