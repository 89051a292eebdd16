"""Arrays of real numbers in a type that NumPy computes with, wherever they came from."""

from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray
from everyprobe.rows.matrices import matrix_shape
from everyprobe.rows.sparse import Sparse

_USER_DEFINED = 2  # what `dtype.isbuiltin` is for bfloat16 and its kin


def is_enum(dtype: np.dtype[Any]) -> bool:
    """h5py gives an HDF5 enum as whole numbers, with the members' names in their dtype."""
    return "enum" in (dtype.metadata or {})


def holds_labels(dtype: np.dtype[Any]) -> bool:
    """Whether the cells need decoding, as against being numbers already."""
    return dtype.kind in "OUST" or is_enum(dtype)


def as_numbers(values: AnyArray, role: str) -> AnyArray:
    """The array itself where its type is one of NumPy's own, and otherwise a copy in floats."""
    dtype = values.dtype
    if dtype.kind in "fiub" and dtype.itemsize <= 8 and dtype.isbuiltin != _USER_DEFINED:
        return values
    if dtype.kind in "fV" and np.can_cast(dtype, np.float32):
        return values.astype(np.float32)
    if dtype.kind == "f":
        return values.astype(np.float64)
    raise InputError(f"The values in {role} are not real numbers (dtype {dtype}); pass numbers.")


def sparse_rows(matrix: Any, role: str) -> Sparse:
    """One of SciPy's sparse arrays, of any format."""
    if matrix.dtype.kind not in "fiub":
        raise InputError(f"The values in {role} are not real numbers; pass numbers.")
    return Sparse(matrix.reshape(matrix_shape(tuple(matrix.shape), role)), role)
