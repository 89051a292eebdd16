"""NumPy's .npy files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.formats import Format
from everyprobe.io.paths import Stamp
from everyprobe.io.tables.array_tables import Stored, piece_rows, refuse_pickle, table_of_arrays
from everyprobe.io.tables.table import Table

LONGEST_HEADER = 2**22  # NumPy's own limit is passed by a record of a few hundred fields
_PICKLE_MARK = b"\x80"
# A mapped file that is overwritten crashes the process, so only large ones are mapped.
_MAP_ABOVE = 128 * 2**20


def read_npy(path: Path, key: str | None, reading: Reading) -> Table:
    with path.open("rb") as file:
        if file.peek(1).startswith(_PICKLE_MARK):
            refuse_pickle(path)
        with FORMAT.parsing(path):
            shape, dtype = read_header(file)
        n_bytes = path.stat().st_size - file.tell()
    mapped = n_bytes > _MAP_ABOVE
    load = partial(_load, path, mapped)
    stored = Stored(shape, dtype, load, read=partial(_rows, Stamp.of(path)), mapped=mapped)
    if not dtype.hasobject and n_bytes != stored.n_bytes:
        raise FORMAT.damaged(path, "it was cut short, or written to more than once")
    return table_of_arrays(path, key, {"": stored})


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    version = npy.read_magic(file)
    read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file, LONGEST_HEADER)
    return shape, dtype


def _load(path: Path, mapped: bool) -> AnyArray:
    with FORMAT.parsing(path):
        return np.asarray(np.load(path, "r" if mapped else None, max_header_size=LONGEST_HEADER))


def _rows(stamp: Stamp, start: int, stop: int) -> Iterator[AnyArray]:
    while start < stop:  # a map of its own for each piece, or the process would keep its pages
        array = _load(stamp.checked(), mapped=True)
        piece = array[start : min(stop, start + piece_rows(array.shape))]
        yield piece
        start += len(piece)


FORMAT = Format(".npy", (".npy",), read_npy, (ValueError, SyntaxError, TokenError), streams=True)
