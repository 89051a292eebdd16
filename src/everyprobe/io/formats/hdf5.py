"""HDF5 files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.files_read import files_read
from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.formats import Format
from everyprobe.io.paths import Stamp
from everyprobe.io.tables.array_tables import Stored, piece_rows, table_of_arrays
from everyprobe.io.tables.table import Table


def read_hdf5(path: Path, key: str | None, reading: Reading) -> Table:
    import h5py

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            kind = "S8" if h5py.check_string_dtype(item.dtype) else item.dtype.base
            kinds[str(name)] = item.shape + item.dtype.shape, kind
            seen.add(item.id)
            homes.update(_files_of(item))

    def follow(name: str, link: Any) -> None:
        if not isinstance(link, h5py.HardLink) and (item := file.get(name)) and item.id not in seen:
            visit(name, item)

    kinds: dict[str, Any] = {}  # the shape and the type of each array
    seen: set[Any] = set()
    homes: set[Path] = set()
    with opened(path) as file:
        file.visititems(visit)
        file.visititems_links(follow)
        if key is not None:  # it may be another name for an array, or lie in a linked group
            if file.get(key, getlink=True) and file.get(key) is None:
                raise InputError(f"{path}:{key} is a link that leads nowhere; restore its target.")
            visit(key.strip("/"), file.get(key))
    for home in homes:
        files_read().add(home)
    return table_of_arrays(path, key, {name: stored(path, name, *kinds[name]) for name in kinds})


def stored(path: Path, name: str, shape: tuple[int, ...], kind: Any) -> Stored:
    read = partial(_rows, Stamp.of(path), name)
    return Stored(shape, np.dtype(kind), partial(_load, path, name), read)


def _files_of(dataset: Any) -> list[Path]:
    """A link, or a virtual dataset, has its values in other files."""
    home = Path(dataset.file.filename)
    sources = dataset.virtual_sources() if dataset.is_virtual else []
    return [home, *(home.parent / source.file_name for source in sources)]


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    import h5py

    with FORMAT.parsing(path), h5py.File(path, "r") as file:
        yield file


def readable(file: Any, name: str, path: Path) -> Any:
    import h5py

    with suppress(ImportError):
        import hdf5plugin  # noqa: F401  (it adds its filters to HDF5)
    settings = file[name].id.get_create_plist()
    for number, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise InputError(
                f"{path} is compressed with HDF5 filter {number}, which is not installed; run pip "
                "install hdf5plugin, or save it with gzip."
            )
    return file[name]


def _load(path: Path, name: str) -> AnyArray:
    with opened(path) as file:
        return np.asarray(readable(file, name, path)[()])


def _rows(stamp: Stamp, name: str, start: int, stop: int) -> Iterator[AnyArray]:
    with opened(stamp.checked()) as file:
        array = readable(file, name, stamp.path)
        step = piece_rows(array.shape)
        if array.chunks:  # a chunk is unpacked whole for each piece that it is part of
            in_whole_chunks = math.ceil(step / array.chunks[0]) * array.chunks[0]
            step = min(in_whole_chunks, 16 * step)
        for at in range(start - start % step, stop, step):
            yield array[max(at, start) : min(at + step, stop)]


# h5py has no errors of its own, and maps those of HDF5 to these.
_DAMAGE = OSError, RuntimeError, KeyError, ValueError, TypeError
FORMAT = Format("HDF5", (".h5", ".hdf5", ".hdf"), read_hdf5, _DAMAGE, streams=True)
