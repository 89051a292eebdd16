"""The arrays in .npy, .npz, safetensors and HDF5 files: their shapes first, and values later."""

import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
from numpy.lib import format as npy
from safetensors import safe_open

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray
from everyprobe.io.paths import parsing

_PICKLE_MARK = b"\x80"


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], AnyArray]

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def refuse_pickle(source: object) -> NoReturn:
    raise InputError(
        f"{source} holds pickled objects, which can run code when they are opened; save plain "
        "arrays with numpy.save or safetensors."
    )


def list_npy(path: Path) -> dict[str, Stored]:
    def load() -> AnyArray:
        with parsing(path, ".npy"):
            return npy.open_memmap(path, mode="r")

    with parsing(path, ".npy"), path.open("rb") as file:
        if file.peek(1).startswith(_PICKLE_MARK):
            refuse_pickle(path)
        stored = Stored(*_npy_header(file), load)
        if not stored.dtype.hasobject and path.stat().st_size != file.tell() + stored.n_bytes:
            raise InputError(
                f"{path} is not one whole array: it was cut short, or written to more than once; "
                "save it again."
            )
    return {"": stored}


def list_npz(path: Path) -> dict[str, Stored]:
    def load(name: str) -> AnyArray:
        with parsing(path, ".npz"), zipfile.ZipFile(path) as archive, archive.open(name) as file:
            return npy.read_array(file, allow_pickle=False)

    found = {}
    with parsing(path, ".npz"), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                found[name.removesuffix(".npy")] = Stored(*_npy_header(file), partial(load, name))
    return found


def list_safetensors(path: Path) -> dict[str, Stored]:
    import ml_dtypes

    def load(name: str) -> AnyArray:
        with parsing(path, "safetensors"), safe_open(path, "numpy") as file:
            return np.asarray(file.get_tensor(name))

    def dtype(code: str) -> np.dtype[Any]:
        if code in ("BF16", "BOOL"):
            return np.dtype(ml_dtypes.bfloat16 if code == "BF16" else bool)
        plain = code[1:].isdigit()
        return np.dtype(f"{code[0].lower()}{int(code[1:]) // 8}" if plain else "V1")

    with parsing(path, "safetensors"), safe_open(path, "numpy") as file:
        parts = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        return {
            name: Stored(tuple(part.get_shape()), dtype(part.get_dtype()), partial(load, name))
            for name, part in parts.items()
        }


def list_hdf5(path: Path) -> dict[str, Stored]:
    import h5py

    def load(name: str) -> AnyArray:
        with parsing(path, "HDF5"), h5py.File(path, "r") as file:
            return np.asarray(file[name][()])

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            kind = np.dtype("S8") if h5py.check_string_dtype(item.dtype) else item.dtype
            found[str(name)] = Stored(item.shape, kind, partial(load, name))

    found: dict[str, Stored] = {}
    with parsing(path, "HDF5"), h5py.File(path, "r") as file:
        file.visititems(visit)
    return found


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return shape, dtype
