"""PyTorch's tensors and SciPy's sparse matrices as our own, with neither library imported."""

import sys
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray
from everyprobe.io.real_numbers import sparse_rows
from everyprobe.rows.matrices import matrix_shape
from everyprobe.rows.sparse import Sparse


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
        data = coo_array((values, (places[0], columns)), shape_of(data, role))
    elif not (scipy and scipy.issparse(data)):
        return None
    return sparse_rows(data, role)


def shape_of(array: Any, role: str) -> tuple[int, int]:
    return matrix_shape(tuple(array.shape), role)


def is_narrow(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() and tensor.element_size() < 4)


def from_torch(tensor: Any) -> AnyArray:
    if is_narrow(tensor):  # NumPy has no bfloat16
        tensor = tensor.detach().float()
    return np.asarray(tensor.numpy(force=True))
