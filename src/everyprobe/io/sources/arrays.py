"""Arrays, tensors and data frames as NumPy arrays, without a copy wherever that is possible."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from everyprobe.core.data import Columns, Indirect, Matrix, Schema
from everyprobe.core.data.hashing import label_codes
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_column_count
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.sources import device_arrays

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Column, Table


def as_columns(data: Any, role: str) -> Columns:
    """A numeric matrix in memory, whose rows are samples. A vector is one column."""
    return as_features(data, role).in_memory()


def as_features(data: Any, role: str) -> Columns:
    """The same for an audit, which leaves rows on their accelerator or cluster."""
    return _columns(data, role, None, None)


def as_factors(data: Any, role: str, like: Schema | None = None) -> Columns:
    """As `as_features`, with categories one-hot. What is a category in `like` is one here."""
    return _columns(data, role, "give it a categorical dtype", like)


def as_table(data: Any, role: str) -> "Table":
    """An array or a frame, for choosing among its columns as among those of a file."""
    from everyprobe.io.tables.array_tables import in_memory  # Arrow is slow to import
    from everyprobe.io.tables.table import LoadedTable

    if (frame := _as_frame(data, role)) is not None:
        columns = [_frame_column(series, role) for series in frame.iter_columns()]
        table: Table = LoadedTable(role, [*map(str, frame.columns)], columns)
        table.named = table.names != [*_positions(len(columns)).names]
    else:
        table = in_memory(role, _as_matrix(data, role))
    table.decimal, table.origin = ".", type(data).__name__
    return table


def is_vector(data: Any) -> bool:
    """Whether a result that has a value for each of its columns should be a single value."""
    return not isinstance(data, str | os.PathLike | Mapping) and to_numpy(data, "it").ndim == 1


def as_labels(labels: Any, name: str) -> AnyArray:
    values = to_numpy(labels, name)
    return values[:, 0] if values.shape[1:] == (1,) else values


def as_label_codes(labels: Any, name: str, n_rows: int) -> Ints | None:
    return None if labels is None else label_codes(as_labels(labels, name), name, n_rows)


def check_matrix_shape(shape: tuple[int, ...], role: str) -> None:
    if len(shape) not in (1, 2):
        raise InputError(
            f"The shape of {role} is {shape}; reshape or pool to two dimensions, (rows, columns)."
        )


def to_numpy(data: Any, role: str) -> AnyArray:
    # A framework's tensors can only exist once it is imported, so none is ever imported here.
    torch, jax, cupy, sparse = map(sys.modules.get, ("torch", "jax", "cupy", "scipy.sparse"))
    if (sparse and sparse.issparse(data)) or getattr(data, "is_sparse", False) is True:
        raise InputError(f"Got a sparse matrix for {role}; make it dense, in batches if need be.")
    if torch and isinstance(data, torch.Tensor):
        narrow = data.is_floating_point() and data.element_size() < 4  # NumPy has no bfloat16
        data = (data.detach().float() if narrow else data).numpy(force=True)
    elif cupy and isinstance(data, cupy.ndarray):
        data = data.get()
    elif jax and isinstance(data, jax.core.Tracer):
        data = jax.lax.stop_gradient(data)
        if isinstance(data, jax.core.Tracer):
            raise InputError(
                f"Inside jax.jit or jax.vmap there are no values yet for {role}; return them "
                "from the traced function and pass them afterwards."
            )
    elif isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise InputError(f"There are masked values in {role}; fill or drop those rows.")
    try:
        return np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot make one array of {role} ({str(error).split('.')[0]}); stack rows of equal "
            "length first."
        ) from error


def as_numbers(values: AnyArray, role: str) -> AnyArray:
    if values.dtype.kind in "fiub" and values.dtype.itemsize <= 8:
        return values
    if values.dtype.kind in "fV" and np.can_cast(values.dtype, np.float32):  # bfloat16 and its kin
        return values.astype(np.float32)
    if values.dtype.kind == "f":
        return values.astype(np.float64)
    raise InputError(
        f"The values in {role} are not real numbers (dtype {values.dtype}); pass numbers."
    )


def array_column(values: AnyArray, role: str) -> "Column":
    """A vector of any type, or a matrix of numbers, as one column of a table."""
    import pyarrow as pa

    from everyprobe.io.tables.table import column_of

    if values.ndim == 1 and values.dtype.kind in "OUST":
        cells = values.tolist()
        return column_of([c.decode(errors="replace") if isinstance(c, bytes) else c for c in cells])
    check_matrix_shape(values.shape, role)
    values = as_numbers(values, role)
    flat = pa.array(np.ascontiguousarray(values, values.dtype.newbyteorder("=")).ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


@lru_cache(8)  # an accumulator asks with every batch
def _positions(width: int) -> Schema:
    return Schema(tuple(map(str, range(width))), False)


def _columns(data: Any, role: str, declare: str | None, like: Schema | None) -> Columns:
    if isinstance(data, Columns):
        return data
    if isinstance(data, str | os.PathLike):
        from everyprobe.io.sources.reader import read_whole  # which builds on this file

        return read_whole(data, role, declare is not None, like)
    frame, origin = _as_frame(data, role), type(data).__name__
    if frame is None:
        matrix = _as_matrix(data, role)
        schema = _positions(matrix.shape[1])
    else:
        check_column_count(role, len(frame.columns))
        names = tuple(map(str, frame.columns))
        schema = Schema(names, names != _positions(len(names)).names)
        plain = all(kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.values())
        matrix = frame.to_numpy() if plain else np.empty((len(frame), 0), object)
    if not len(matrix):
        return Columns(np.empty((0, len(schema.names))), schema, role, origin)
    if matrix.dtype.kind not in "OUST" and not (like and like.categories):
        matrix = matrix if isinstance(matrix, Indirect) else as_numbers(matrix, role)
        return Columns(matrix, schema, role, origin)
    from everyprobe.io.tables.decoding import Decoding, decode

    how = Decoding("leave it out", declare, like=like)
    return decode(as_table(data, role), range(len(schema.names)), how)


def _as_matrix(data: Any, role: str) -> Matrix:
    matrix: Matrix | None = None
    if not isinstance(data, np.ndarray):
        matrix = device_arrays.on_device(data) or device_arrays.in_dask(data, role)
    if matrix is None:
        values = to_numpy(data, role)
        check_matrix_shape(values.shape, role)
        matrix = values[:, None] if values.ndim == 1 else values
    check_column_count(role, matrix.shape[1])
    return matrix


def _as_frame(data: Any, role: str) -> "nw.DataFrame[Any] | None":
    if isinstance(data, np.ndarray):
        return None
    if nw.dependencies.is_pandas_like_series(data) or nw.dependencies.is_polars_series(data):
        data = data.to_frame() if data.name else data.to_frame("0")
    elif (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.Categorical):
        data = pandas.DataFrame({"0": data})
    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError(f"Column names repeat in {role}; give each its own name.") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def _frame_column(series: "nw.Series[Any]", role: str) -> "Column":
    # narwhals calls a dtype that it does not model, such as float16, Unknown.
    if series.dtype not in (nw.Object, nw.Unknown):
        with suppress(TypeError, ValueError):  # pandas calls a column text by its first cells
            return series.to_arrow()
    return array_column(series.to_numpy(), role)
