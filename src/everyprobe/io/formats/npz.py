"""NumPy's .npz archives."""

import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.formats import Format, npy
from everyprobe.io.paths import Stamp
from everyprobe.io.real_numbers import sparse_rows
from everyprobe.io.tables.array_tables import Stored, in_memory, table_of_arrays
from everyprobe.io.tables.table import Table
from everyprobe.rows import Matrix

# RuntimeError is how zipfile refuses a method or a password that it does not know.
ZIP_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError


def read_npz(path: Path, key: str | None, reading: Reading) -> Table:
    with FORMAT.parsing(path), zipfile.ZipFile(path) as archive:
        headers = {name: npy.read_header(archive.open(name)) for name in archive.namelist()}
    if {"format.npy", "shape.npy", "data.npy"} <= headers.keys() and key is None:
        return in_memory(str(path), _load_sparse(path))
    stamp = Stamp.of(path)
    arrays = {
        name.removesuffix(".npy"): Stored(
            shape, dtype, partial(_load, path, name), partial(_rows, stamp, name), seekable=False
        )
        for name, (shape, dtype) in headers.items()
    }
    return table_of_arrays(path, key, arrays)


def _load(path: Path, name: str) -> AnyArray:
    with FORMAT.parsing(path), zipfile.ZipFile(path) as archive, archive.open(name) as file:
        check_unpacked_size(path, archive.getinfo(name).file_size)
        return read_array(file, max_header_size=npy.LONGEST_HEADER)


def _load_sparse(path: Path) -> Matrix:
    from scipy.sparse import load_npz  # slow to import

    with FORMAT.parsing(path), zipfile.ZipFile(path) as archive:
        check_unpacked_size(path, sum(part.file_size for part in archive.infolist()))
        array: Any = load_npz(path)
        if hasattr(array, "check_format"):
            array.check_format()  # SciPy would follow a damaged index out of its memory
    return sparse_rows(array, str(path)) or np.empty((0, 1))


def _rows(stamp: Stamp, name: str, start: int, stop: int) -> Iterator[AnyArray]:
    yield _load(stamp.checked(), name)[start:stop]


FORMAT = Format(
    ".npz", (".npz",), read_npz, (KeyError, *ZIP_DAMAGE, *npy.FORMAT.damage), streams=True
)
