"""MATLAB's .mat files. Those of version 7.3 are HDF5, with their axes reversed."""

import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.formats import Format
from everyprobe.io.real_numbers import sparse_rows
from everyprobe.io.tables.array_tables import Stored, table_of_arrays
from everyprobe.io.tables.table import Table
from everyprobe.rows import Matrix

_TEXT = ("cell", "char")
_NOT_ARRAYS = ("struct", "object", "function", "opaque")


def read_matlab(path: Path, key: str | None, reading: Reading) -> Table:
    import h5py

    if h5py.is_hdf5(path):
        with FORMAT.parsing(path), h5py.File(path, "r") as file:
            variables = [
                (name, item.shape[::-1], "cell" if item.dtype.hasobject else "double")
                for name, item in file.items()
                if isinstance(item, h5py.Dataset)
            ]
        load = _load_hdf5
    else:
        variables = _by_scipy("whosmat", path)
        load = _load
    arrays = {}
    for name, shape, kind in variables:
        if kind in _NOT_ARRAYS:
            continue
        if len(shape) == 2 and 1 in shape:  # MATLAB has no vectors
            shape = (max(shape),)
        dtype = np.dtype("U1" if kind in _TEXT else float)
        is_sparse = kind == "sparse"
        arrays[name] = Stored(shape, dtype, partial(load, path, name, shape), mapped=is_sparse)
    return table_of_arrays(path, key, arrays)


def _load(path: Path, name: str, shape: tuple[int, ...]) -> Matrix:
    from scipy.sparse import issparse  # slow to import

    values = _by_scipy("loadmat", path, variable_names=[name])[name]
    if issparse(values) and (sparse := sparse_rows(values, str(path))):
        sparse.array.check_format()
        return sparse
    if values.dtype.hasobject:  # a cell array
        values = np.array(["".join(map(str, np.ravel(cell))) for cell in values.ravel()])
    return np.asarray(values.reshape(shape))


def _load_hdf5(path: Path, name: str, shape: tuple[int, ...]) -> Matrix:
    import h5py

    with FORMAT.parsing(path), h5py.File(path, "r") as file:
        check_unpacked_size(path, file[name].nbytes)
        values = file[name][()].T
        if values.dtype.hasobject:  # a cell array refers to its cells, which hold UTF-16
            values = np.array([file[at][()].tobytes().decode("utf-16-le") for at in values.ravel()])
    return np.asarray(values.reshape(shape))


def _by_scipy(function: str, path: Path, **keywords: Any) -> Any:
    import scipy.io  # slow to import

    with FORMAT.parsing(path):
        try:
            return getattr(scipy.io, function)(str(path), appendmat=False, **keywords)
        except (scipy.io.matlab.MatReadError, IndexError) as error:
            raise ValueError(error) from error


_DAMAGE = OSError, RuntimeError, KeyError, ValueError, TypeError, zlib.error
FORMAT = Format("MATLAB", (".mat",), read_matlab, _DAMAGE)
