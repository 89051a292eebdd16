"""Safetensors files."""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.formats import Format
from everyprobe.io.number_types import named_type
from everyprobe.io.paths import Stamp
from everyprobe.io.tables.array_tables import Stored, piece_rows, table_of_arrays
from everyprobe.io.tables.table import Table

_NAMED_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}


def read_safetensors(path: Path, key: str | None, reading: Reading) -> Table:
    with FORMAT.parsing(path), safe_open(path, "numpy") as file:
        parts = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        kinds = {name: (tuple(part.get_shape()), part.get_dtype()) for name, part in parts.items()}
    stamp = Stamp.of(path)
    arrays = {
        name: Stored(
            shape, _dtype(code), partial(_load, path, name), partial(_rows, stamp, name, shape)
        )
        for name, (shape, code) in kinds.items()
    }
    return table_of_arrays(path, key, arrays)


def _dtype(code: str) -> np.dtype[Any]:
    if code in _NAMED_TYPES:
        return named_type(_NAMED_TYPES[code])
    kind, bits = code[0].lower(), code[1:]  # as in F32
    if bits not in ("8", "16", "32", "64"):
        return np.dtype("V1")  # which is refused as no real number
    return np.dtype(f"{kind}{int(bits) // 8}")


def _load(path: Path, name: str, rows: slice = slice(None)) -> AnyArray:
    """The library has checked the header. It cannot itself give NumPy floats of one byte."""
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(header_bytes))[name]
        n_rows, *row_shape = entry["shape"]
        dtype = _dtype(entry["dtype"])
        start, stop, _ = rows.indices(n_rows)
        width = math.prod(row_shape)
        offset = entry["data_offsets"][0] + start * width * dtype.itemsize
        values = np.fromfile(file, dtype, (stop - start) * width, offset=offset)
    return values.reshape(stop - start, *row_shape)


def _rows(
    stamp: Stamp, name: str, shape: tuple[int, ...], start: int, stop: int
) -> Iterator[AnyArray]:
    step = piece_rows(shape)
    for at in range(start, stop, step):
        yield _load(stamp.checked(), name, slice(at, min(at + step, stop)))


FORMAT = Format(
    "safetensors", (".safetensors",), read_safetensors, (SafetensorError,), streams=True
)
