"""The arrays in .npy, .npz, safetensors and HDF5 files: their shapes first, and values later."""

import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
from numpy.lib import format as npy
from safetensors import safe_open

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray
from everyprobe.io.paths import Stamp, parsing

_PICKLE_MARK = b"\x80"
_PIECE_VALUES = 2**22


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], AnyArray]
    read: Callable[[int, int], Iterator[AnyArray]] | None = None  # some rows, piece by piece
    mapped: bool = False  # whether loading takes no memory
    seekable: bool = True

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
        stored = Stored(*_npy_header(file), load, partial(_npy_rows, Stamp.of(path)), mapped=True)
        if not stored.dtype.hasobject and path.stat().st_size != file.tell() + stored.n_bytes:
            raise InputError(
                f"{path} is not one whole array: it was cut short, or written to more than once; "
                "save it again."
            )
    return {"": stored}


def list_npz(path: Path) -> dict[str, Stored]:
    found = {}
    with parsing(path, ".npz"), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            load, read = partial(_load_npz, path, name), partial(_npz_rows, Stamp.of(path), name)
            with archive.open(name) as file:
                stored = Stored(*_npy_header(file), load, read, seekable=False)
            found[name.removesuffix(".npy")] = stored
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
            name: Stored(
                tuple(part.get_shape()),
                dtype(part.get_dtype()),
                partial(load, name),
                partial(_safetensors_rows, Stamp.of(path), name),
            )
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
            read = partial(_hdf5_rows, Stamp.of(path), name)
            found[str(name)] = Stored(item.shape, kind, partial(load, name), read)

    found: dict[str, Stored] = {}
    with parsing(path, "HDF5"), h5py.File(path, "r") as file:
        file.visititems(visit)
    return found


def _npy_rows(stamp: Stamp, start: int, stop: int) -> Iterator[AnyArray]:
    path = stamp.checked()
    with parsing(path, ".npy"):
        while start < stop:  # a map of its own for each piece, or the process would keep its pages
            array = npy.open_memmap(path, mode="r")
            piece = array[start : min(stop, start + _piece_rows(array.shape))]
            yield piece
            start += len(piece)


def _load_npz(path: Path, name: str) -> AnyArray:
    with parsing(path, ".npz"), zipfile.ZipFile(path) as archive, archive.open(name) as file:
        check_unpacked_size(path, archive.getinfo(name).file_size)
        return npy.read_array(file, allow_pickle=False)


def _npz_rows(stamp: Stamp, name: str, start: int, stop: int) -> Iterator[AnyArray]:
    yield _load_npz(stamp.checked(), name)[start:stop]


def _safetensors_rows(stamp: Stamp, name: str, start: int, stop: int) -> Iterator[AnyArray]:
    import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)

    path = stamp.checked()
    while start < stop:
        with parsing(path, "safetensors"), safe_open(path, "numpy") as file:
            array = file.get_slice(name)
            piece = array[start : min(stop, start + _piece_rows(array.get_shape()))]
        yield piece
        start += len(piece)


def _hdf5_rows(stamp: Stamp, name: str, start: int, stop: int) -> Iterator[AnyArray]:
    import h5py

    path = stamp.checked()
    with parsing(path, "HDF5"), h5py.File(path, "r") as file:
        array = file[name]
        step = _piece_rows(array.shape)
        if array.chunks:  # a chunk is unpacked whole for each piece that it is part of
            step = min(math.ceil(step / array.chunks[0]) * array.chunks[0], 16 * step)
        for at in range(start - start % step, stop, step):
            yield array[max(at, start) : min(at + step, stop)]


def _piece_rows(shape: Sequence[int]) -> int:
    return _PIECE_VALUES // math.prod(shape[1:])


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return shape, dtype
