"""Arrays, tensors and data frames as NumPy arrays, without a copy wherever that is possible."""

import os
import sys
from typing import Any

import narwhals as nw
import numpy as np

from everyprobe.core.columns import Columns, Schema
from everyprobe.core.errors import InputError, listing
from everyprobe.core.labels import label_codes
from everyprobe.core.types import AnyArray, Ints


def as_columns(data: Any, role: str, origin: str | None = None) -> Columns:
    """A numeric matrix whose rows are samples. A vector is one column."""
    if isinstance(data, Columns):
        return data
    origin = origin or type(data).__name__
    if isinstance(data, str | os.PathLike):
        raise InputError(f"Got a path for {role}; load the file first, or use the command line.")
    names = None
    frame = _as_frame(data, role)
    if frame is not None:
        names, values = _frame_columns(frame, role)
    else:
        values = _as_numbers(to_numpy(data, role), role)
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2:
        raise InputError(
            f"The shape of {role} is {values.shape}; reshape or pool to two dimensions, "
            "(rows, columns)."
        )
    positions = tuple(map(str, range(values.shape[1])))
    return Columns(values, Schema(names or positions, names not in (None, positions)), role, origin)


def as_label_codes(labels: Any, name: str, n_rows: int) -> Ints | None:
    if labels is None:
        return None
    values = to_numpy(labels, name)
    return label_codes(values[:, 0] if values.shape == (n_rows, 1) else values, name, n_rows)


def to_numpy(data: Any, role: str) -> AnyArray:
    # A framework's tensors can only exist once it is imported, so none is ever imported here.
    torch, jax, sparse = (sys.modules.get(name) for name in ("torch", "jax", "scipy.sparse"))
    if (sparse and sparse.issparse(data)) or getattr(data, "is_sparse", False) is True:
        raise InputError(f"Got a sparse matrix for {role}; make it dense, in batches if need be.")
    if torch and isinstance(data, torch.Tensor):
        narrow = data.is_floating_point() and data.element_size() < 4  # NumPy has no bfloat16
        data = (data.detach().float() if narrow else data).numpy(force=True)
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


def _as_numbers(values: AnyArray, role: str) -> AnyArray:
    if values.dtype.kind in "fiub" and values.dtype.itemsize <= 8:
        return values
    if np.can_cast(values.dtype, np.float32):  # bfloat16 and its kin
        return values.astype(np.float32)
    if values.dtype.kind in "fO":
        try:
            return values.astype(np.float64)
        except (TypeError, ValueError):
            pass
    raise InputError(
        f"The values in {role} are not real numbers (dtype {values.dtype}); pass numbers, with "
        "categories as one-hot columns."
    )


def _as_frame(data: Any, role: str) -> "nw.DataFrame[Any] | None":
    if isinstance(data, np.ndarray):
        return None
    if nw.dependencies.is_pandas_like_series(data) or nw.dependencies.is_polars_series(data):
        data = data.to_frame() if data.name else data.to_frame("0")
    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError(f"Column names repeat in {role}; give each its own name.") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def _frame_columns(frame: "nw.DataFrame[Any]", role: str) -> tuple[tuple[str, ...], AnyArray]:
    schema = frame.schema
    # narwhals calls a dtype that it does not model, such as float16, Unknown.
    readable = (nw.Boolean, nw.Unknown, nw.Object)
    text = [name for name, kind in schema.items() if not (kind.is_numeric() or kind in readable)]
    if text:
        raise InputError(
            f"Column {listing(text)} of {role} is not numeric; leave it out, or make it one-hot."
        )
    values = frame.to_numpy()
    if values.dtype == object:  # mixed or nullable columns: the cast turns nulls into NaN
        castable = [name for name, kind in schema.items() if kind not in readable[1:]]
        values = frame.with_columns(
            *(frame.get_column(n).cast(nw.Float64) for n in castable)
        ).to_numpy()
    return tuple(map(str, frame.columns)), _as_numbers(values, role)
