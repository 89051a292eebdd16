"""Safetensors files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.formats import Format
from everyprobe.io.paths import Stamp
from everyprobe.io.tables.array_tables import Stored, piece_rows, table_of_arrays
from everyprobe.io.tables.table import Table


def read_safetensors(path: Path, key: str | None, reading: Reading) -> Table:
    with FORMAT.parsing(path), safe_open(path, "numpy") as file:
        parts = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        kinds = {name: (tuple(part.get_shape()), part.get_dtype()) for name, part in parts.items()}
    arrays = {
        name: Stored(
            shape,
            _dtype(code),
            partial(_load, path, name),
            partial(_rows, Stamp.of(path), name, shape),
        )
        for name, (shape, code) in kinds.items()
    }
    return table_of_arrays(path, key, arrays)


def _dtype(code: str) -> np.dtype[Any]:
    import ml_dtypes

    if code in ("BF16", "BOOL"):
        return np.dtype(ml_dtypes.bfloat16 if code == "BF16" else bool)
    return np.dtype(f"{code[0].lower()}{int(code[1:]) // 8}" if code[1:].isdigit() else "V1")


def _load(path: Path, name: str, rows: slice | None = None) -> AnyArray:
    import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)

    with FORMAT.parsing(path), safe_open(path, "numpy") as file:
        return np.asarray(file.get_tensor(name) if rows is None else file.get_slice(name)[rows])


def _rows(
    stamp: Stamp, name: str, shape: tuple[int, ...], start: int, stop: int
) -> Iterator[AnyArray]:
    for at in range(start, stop, step := piece_rows(shape)):
        yield _load(stamp.checked(), name, slice(at, min(at + step, stop)))


FORMAT = Format(
    "safetensors", (".safetensors",), read_safetensors, (SafetensorError,), streams=True
)
