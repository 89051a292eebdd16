"""AnnData's .h5ad files, in the layout of today and in those of its releases before 0.8."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.formats import Format, hdf5
from everyprobe.io.real_numbers import sparse_rows
from everyprobe.io.tables.array_tables import ArrayTable, Stored, array_column
from everyprobe.io.tables.cells import with_obs
from everyprobe.io.tables.table import Column, LoadedTable, Table
from everyprobe.rows import Matrix, positions_in

_OBS = "obs"


def read_anndata(path: Path, key: str | None, reading: Reading) -> Table:
    """The key is "obs", "obs/COLUMN" or a matrix. A matrix has the columns of obs beside it."""
    with hdf5.opened(path) as file:
        if _OBS not in file:
            raise InputError(f"{path} has no obs, so it is no AnnData file; name it .h5.")
        index, columns = _frame(file, _OBS)
        obs = LoadedTable(f"{path}:{_OBS}", [*columns], [*columns.values()])
        obs.n_rows, obs.index, obs.decimal = len(index), lambda: index, "."
        part, _, column = (key or "").strip("/").partition("/")
        if part.lower() == _OBS:
            return obs.offering(column or None)
        name = _chosen(path, key, [*_matrices(file)])
        return with_obs(_matrix(file, path, name), obs, _genes(file, name))


def _matrices(file: Any) -> Iterator[str]:
    yield from (name for name in ("X", "raw/X", "raw.X") if name in file)
    for group in ("obsm", "layers"):
        if group in file:
            names = file[group] if hasattr(file[group], "keys") else file[group].dtype.names or ()
            yield from (f"{group}/{name}" for name in names)


def _chosen(path: Path, key: str | None, names: list[str]) -> str:
    """An embedding may go without its "obsm/"."""
    if key is None and len(names) == 1:
        return names[0]
    if not names:
        raise InputError(f"{path} holds no matrix, only the table {path}:{_OBS}; check the file.")
    if key is None:
        example = next((name for name in names if name.startswith("obsm/")), "X")
        raise InputError(
            f"{path} holds several parts ({listing([*names, _OBS], 12)}); pick one, as in "
            f"{path}:{example} for the features and {path}:{_OBS} for the factors."
        )
    key = key.strip("/")
    for at in positions_in(names, [key, f"obsm/{key}", key.replace("/", ".")]):
        if at is not None:
            return names[at]
    raise InputError(f"{path} has no part {key!r}; {suggestion(key, [*names, _OBS])}")


def _matrix(file: Any, path: Path, name: str) -> Table:
    source, (group, _, field) = f"{path}:{name}", name.partition("/")
    if not hasattr(file[group], "keys") and field:  # the oldest layout has one array of records
        values = file[group].fields(field)[()]
        return ArrayTable(source, "", Stored(values.shape, values.dtype, lambda: values))
    item = file[name]
    if not hasattr(item, "keys"):
        return ArrayTable(source, "", hdf5.stored(path, name, item.shape, item.dtype))
    if "indptr" not in item:
        columns = _frame(file, name)[1]
        return LoadedTable(source, [*columns], [*columns.values()])
    check_unpacked_size(source, item["data"].nbytes + item["indices"].nbytes)
    shape = tuple(map(int, item.attrs.get("shape", item.attrs.get("h5sparse_shape"))))
    load = partial(_sparse, path, name, shape)
    return ArrayTable(source, "", Stored(shape, item["data"].dtype, load, mapped=True))


def _sparse(path: Path, name: str, shape: tuple[int, ...]) -> Matrix:
    from scipy.sparse import csc_array, csr_array  # slow to import

    with hdf5.opened(path) as file:
        item = file[name]
        kind = str(item.attrs.get("encoding-type", item.attrs.get("h5sparse_format")))
        parts = (
            hdf5.readable(file, f"{name}/{part}", path)[()]
            for part in ("data", "indices", "indptr")
        )
        form: Any = csc_array if "csc" in kind else csr_array
        array = form(tuple(parts), shape)
        array.check_format()  # SciPy would follow a damaged index out of its memory
    return sparse_rows(array, f"{path}:{name}") or np.empty((0, shape[1]))


def _genes(file: Any, name: str) -> list[str]:
    """The names of a matrix's columns, where the file has any."""
    frame = name[:-1] + "var" if name.startswith("raw") else "var"
    if name.startswith("obsm/") or frame not in file:
        return []
    return [*map(str, _index(file[frame]).to_pylist())]


def _index(frame: Any) -> Column:
    if hasattr(frame, "keys"):
        return _column(frame[frame.attrs["_index"]])
    return array_column(frame.fields(frame.dtype.names[0])[()], "the index")


def _frame(file: Any, name: str) -> tuple[Column, dict[str, Column]]:
    """Its index, and its columns."""
    frame = file[name]
    if hasattr(frame, "keys"):
        order = [*map(str, frame.attrs["column-order"])]
        return _index(frame), {title: _column(frame[title]) for title in order}
    records, columns = frame[()], {}
    for title in records.dtype.names[1:]:
        levels = file.get(f"uns/{title}_categories")
        values = records[title]
        columns[title] = (
            array_column(values, title) if levels is None else _category(values, levels)
        )
    return _index(frame), columns


def _column(item: Any) -> Column:
    if not hasattr(item, "keys"):
        levels = item.attrs.get("categories")
        return (
            array_column(item[()], item.name)
            if levels is None
            else _category(item[()], item.file[levels])
        )
    if "codes" in item:
        return _category(item["codes"][()], item["categories"])
    values = _column(item["values"])
    return pc.if_else(item["mask"][()].astype(bool), None, values)


def _category(codes: AnyArray, levels: Any) -> Column:
    """A negative code is a missing value."""
    names = (
        _column(levels)
        if hasattr(levels, "keys")
        else array_column(np.atleast_1d(levels[()]), "levels")
    )
    return pa.DictionaryArray.from_arrays(pa.array(codes.astype(np.int32), mask=codes < 0), names)


FORMAT = Format("AnnData", (".h5ad",), read_anndata, hdf5.FORMAT.damage, streams=True)
