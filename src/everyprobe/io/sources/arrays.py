"""Arrays, tensors and data frames as NumPy arrays, without a copy wherever that is possible."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.files_read import files_read
from everyprobe.core.limits import check_column_count
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io import tensors
from everyprobe.io.number_types import narrow_type
from everyprobe.io.real_numbers import as_numbers, holds_labels
from everyprobe.io.sources import foreign_arrays
from everyprobe.rows import Columns, Indirect, Matrix, Schema
from everyprobe.rows.hashing import label_codes
from everyprobe.rows.matrices import matrix_shape

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Column, Table

# The remedies for a column of an array or a frame that cannot be decoded.
LEAVE_OUT = "leave it out"
DECLARE = "give it a categorical dtype"


def as_columns(data: Any, role: str) -> Columns:
    """A numeric matrix in memory, whose rows are samples. A vector is one column."""
    return as_features(data, role).in_memory()


def as_features(data: Any, role: str) -> Columns:
    """The same for an audit, which leaves rows on their accelerator or cluster."""
    return _columns(data, role, declare=None)


def as_factors(data: Any, role: str, like: Schema | None = None, whole: bool = True) -> Columns:
    """As `as_features`, with categories one-hot. What is a category in `like` is one here."""
    return _columns(data, role, declare=DECLARE, like=like, whole=whole)


def as_table(data: Any, role: str) -> "Table":
    """An array or a frame, for choosing among its columns as among those of a file."""
    from everyprobe.io.tables.array_tables import array_column, in_memory  # Arrow is slow to import
    from everyprobe.io.tables.table import LoadedTable

    if is_anndata(data):
        return _anndata_table(data, role)
    if is_named(data):
        table: Table = LoadedTable(role, [*map(str, data)], _given_columns(data, role))
    elif (frame := _as_frame(data, role)) is not None:
        columns = [_frame_column(series, role) for series in frame.iter_columns()]
        table = LoadedTable(role, [*map(str, frame.columns)], columns)
        if hasattr(data, "iloc"):
            table.index = partial(array_column, data.index.to_flat_index().to_numpy(), role)
            table.index_name = str(data.index.name or "")
        elif hasattr(schema := getattr(data, "schema", None), "pandas_metadata"):
            from everyprobe.io.tables.metadata import apply_metadata

            apply_metadata(table, schema)
    else:
        table = in_memory(role, _as_matrix(data, role))
        table.narrow_type = narrow_type(getattr(data, "dtype", None))
    table.named = table.names != [*_positions(len(table.names)).names]
    table.decimal = "."
    table.origin = type(data).__name__
    return table


def is_anndata(data: Any) -> bool:
    return hasattr(type(data), "obsm") and hasattr(type(data), "obs")


def _anndata_table(data: Any, role: str) -> "Table":
    """X, with the columns of obs and the embeddings of obsm beside it."""
    from everyprobe.io.tables.array_tables import array_column, in_memory  # Arrow is slow to import
    from everyprobe.io.tables.cells import with_obs

    obs, values = as_table(data.obs, role), data.X
    if values is None:
        table, obs.offered = obs, []
    else:
        values = values.to_memory() if hasattr(values, "to_memory") else values  # a backed file's
        table = with_obs(
            in_memory(role, _as_matrix(values, role)), obs, [*map(str, data.var_names)]
        )
    for name, embedding in data.obsm.items():
        if isinstance(embedding, np.ndarray) and embedding.ndim == 2:
            column = array_column(embedding, role)
            for title in (f"obsm/{name}", name):
                table.add_column(title, column, offered=False)
    table.origin = "AnnData"
    return table


def is_named(data: Any) -> bool:
    """Whether it maps names to columns. One of SciPy's sparse formats is a mapping too."""
    return isinstance(data, Mapping) and not hasattr(data, "tocsr")


def is_vector(data: Any) -> bool:
    """Whether a result that has a value for each of its columns should be a single value."""
    return not is_named(data) and to_numpy(data, "the labels").ndim == 1


def has_index_columns(data: Any) -> bool:
    """Whether it has columns that are no data, such as those that Arrow makes of an index."""
    if type(data) is np.ndarray:
        return False
    if is_anndata(data):
        return True
    if hasattr(getattr(data, "schema", None), "pandas_metadata"):
        from everyprobe.io.tables.metadata import has_metadata

        if has_metadata(data.schema):
            return True
    names = getattr(data, "column_names", None) or getattr(data, "columns", ())
    return hasattr(names, "__contains__") and "__index_level_0__" in names


def as_labels(labels: Any, name: str) -> AnyArray:
    values = to_numpy(labels, name)
    return values.ravel() if values.ndim > 1 and values.size == len(values) else values


def as_label_codes(labels: Any, name: str, n_rows: int) -> Ints | None:
    return None if labels is None else label_codes(as_labels(labels, name), name, n_rows)


def to_numpy(data: Any, role: str) -> AnyArray:
    """An array of any shape. A masked value becomes a missing one."""
    # A framework's tensors can only exist once it is imported, so none is ever imported here.
    torch, jax, cupy = map(sys.modules.get, ("torch", "jax", "cupy"))
    if is_anndata(data):  # NumPy would walk through it a cell at a time
        data = data.X
    if isinstance(data, str | os.PathLike):
        from everyprobe.io.sources.whole_files import read_as_array  # Arrow is slow to import

        data = read_as_array(data, role)
    elif isinstance(data, np.memmap) and data.filename:
        files_read().add(data.filename)
    elif sparse := tensors.as_sparse(data, role):
        data = sparse if len(data.shape) == 2 else np.asarray(sparse)[:, 0]
    elif torch and isinstance(data, torch.Tensor):
        data = tensors.from_torch(data)
    elif cupy and isinstance(data, cupy.ndarray):
        data = data.get()
    elif jax and isinstance(data, jax.core.Tracer):
        data = jax.lax.stop_gradient(data)
        if isinstance(data, jax.core.Tracer):
            raise InputError(
                f"Inside jax.jit or jax.vmap there are no values yet for {role}; return them "
                "from the traced function and pass them afterwards."
            )
    try:
        return foreign_arrays.unmasked(data)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot make one array of {role} ({str(error).split('.')[0]}); stack rows of equal "
            "length first."
        ) from error


@lru_cache(8)  # an accumulator asks with every batch
def _positions(width: int) -> Schema:
    return Schema(tuple(map(str, range(width))), False)


def _columns(
    data: Any, role: str, declare: str | None, like: Schema | None = None, whole: bool = True
) -> Columns:
    has_categories = like and like.categories
    if isinstance(data, Columns):
        return data
    is_float_matrix = type(data) is np.ndarray and data.ndim == 2 and data.dtype.char in "fd"
    if is_float_matrix and not has_categories:
        check_column_count(role, data.shape[1])  # a training loop's batches take this short way
        return Columns(data, _positions(data.shape[1]), role, "ndarray")
    if isinstance(data, str | os.PathLike):
        from everyprobe.io.sources.whole_files import read_as_factors, read_as_features

        return read_as_features(data, role) if declare is None else read_as_factors(data, like)
    frame = _as_frame(data, role)
    origin = type(data).__name__
    matrix: Matrix  # one of objects and no columns stands for cells that need decoding
    if is_named(data):
        schema = Schema(tuple(map(str, data)), True)
        matrix = np.empty((as_table(data, role).n_rows, 0), object)
    elif frame is None:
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
    if not holds_labels(matrix.dtype) and not has_categories:
        matrix = matrix if isinstance(matrix, Indirect) else as_numbers(matrix, role)
        given_type = narrow_type(getattr(data, "dtype", None))
        return Columns(matrix, schema, role, origin, narrow_type=given_type)
    from everyprobe.io.tables.decoding import Decoding, decode

    how = Decoding(LEAVE_OUT, declare, like=like, whole=whole)
    return decode(as_table(data, role), range(len(schema.names)), how)


def _as_matrix(data: Any, role: str) -> Matrix:
    matrix: Matrix | None = None
    data = data.X if is_anndata(data) else data
    if not isinstance(data, np.ndarray):
        matrix = foreign_arrays.left_in_place(data, role)
    if matrix is None:
        values = to_numpy(data, role)
        matrix = values.reshape(matrix_shape(values.shape, role))
    check_column_count(role, matrix.shape[1])
    return matrix


def _given_columns(data: Mapping[Any, Any], role: str) -> list["Column"]:
    from everyprobe.io.tables.array_tables import array_column

    columns = []
    for name, given in data.items():
        if (frame := _as_frame(given, role)) is not None and len(frame.columns) == 1:
            columns.append(_frame_column(frame.get_column(frame.columns[0]), role))
            continue
        holds_cells = isinstance(given, list | tuple) and not (given and np.ndim(given[0]))
        values = np.array(given, object) if holds_cells else to_numpy(given, f"column {name!r}")
        columns.append(array_column(values, f"column {name!r} of {role}"))
    name_by_length = {len(column): name for name, column in zip(data, columns, strict=True)}
    if len(name_by_length) > 1:
        lengths = ", ".join(f"{count:,} in {name!r}" for count, name in name_by_length.items())
        raise InputError(
            f"The columns of {role} differ in length ({lengths}); give one value a row."
        )
    return columns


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
    from everyprobe.io.tables.array_tables import array_column

    levels = getattr(getattr(native := series.to_native(), "cat", None), "categories", None)
    if type(levels).__name__ in ("IntervalIndex", "PeriodIndex"):  # as pandas.cut makes them
        return nw.from_native(native.cat.rename_categories(str), series_only=True).to_arrow()
    # narwhals calls a dtype that it does not model, such as float16, Unknown.
    if series.dtype not in (nw.Object, nw.Unknown):
        with suppress(TypeError, ValueError):  # pandas calls a column text by its first cells
            return series.to_arrow()
    return array_column(series.to_numpy(), role)
