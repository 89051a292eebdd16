"""Values that stand for something else: codes for "missing", and packed bits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_column_count, check_unpacked_size
from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows.columns import Columns
from everyprobe.rows.lazy import Lazy
from everyprobe.rows.matrices import Matrix
from everyprobe.rows.schema import Schema
from everyprobe.rows.sparse import Sparse


class Recoded(Lazy):
    """Stored rows, changed as they are read."""

    def __init__(self, base: Lazy, change: Callable[[AnyArray], AnyArray]) -> None:
        self._base, self._change, self.source = base, change, base.source
        empty = change(np.zeros((0, base.shape[1]), base.dtype))
        self.shape, self.dtype = (len(base), empty.shape[1]), empty.dtype

    def pieces(self) -> Iterator[AnyArray]:
        return map(self._change, self._base.pieces())

    def cut(self, start: int, stop: int) -> "Recoded":
        return Recoded(self._base.cut(start, stop), self._change)

    def seams(self) -> Ints | None:
        return self._base.seams()


def with_missing(columns: Columns, codes: Sequence[float]) -> Columns:
    """NaN in place of each code. A level that is named by a code goes, and its rows are missing."""
    schema, matrix = columns.schema, columns.matrix
    if isinstance(matrix, Sparse) and 0 not in codes:
        array = matrix.array.astype(np.result_type(matrix.dtype, np.float32))
        array.data = _blanked(codes, True, array.data)
        return replace(columns, matrix=Sparse(array, matrix.source))
    plain = np.array([name not in schema.categories for name in schema.names])
    columns = replace(columns, matrix=_changed(matrix, partial(_blanked, codes, plain)))
    categories = set(schema.categories.values())
    code_levels = {f"{column}={code:.15g}" for column in categories for code in codes}
    coded = [at for at, name in enumerate(schema.names) if name in code_levels]
    if not coded:
        return columns
    kept = [at for at in range(len(plain)) if at not in coded]
    is_missing = columns.values[:, coded].any(axis=1, keepdims=True)
    values = np.where(is_missing, np.nan, columns.values[:, kept])
    return replace(columns, matrix=values, schema=schema.select(kept))


def with_bits_unpacked(columns: Columns) -> Columns:
    check_column_count(columns.role, 8 * len(columns.schema.names))
    names = tuple(f"{name}.{bit}" for name in columns.schema.names for bit in range(8))
    if not isinstance(columns.matrix, Lazy):
        check_unpacked_size(columns.role, 8 * columns.matrix.size)
    matrix = _changed(columns.matrix, partial(_unpacked, columns.role))
    return replace(
        columns, matrix=matrix, schema=Schema(names, columns.schema.named), unpacked=True
    )


def _changed(matrix: Matrix, change: Callable[[AnyArray], AnyArray]) -> Matrix:
    return Recoded(matrix, change) if isinstance(matrix, Lazy) else change(np.asarray(matrix))


def _blanked(codes: Sequence[float], where: Any, values: AnyArray) -> AnyArray:
    values = values.astype(np.result_type(values.dtype, np.float16), copy=False)
    with np.errstate(over="ignore"):  # a code is compared as the values' own type holds it
        return np.where(np.isin(values, np.array(codes, values.dtype)) & where, np.nan, values)


def _unpacked(role: str, values: AnyArray) -> AnyArray:
    lacking = np.isnan(values)
    whole = np.where(lacking, 0, values)
    if not ((whole == whole.round()) & (whole >= -128) & (whole <= 255)).all():
        raise InputError(f"The values in {role} are not bytes, so they hold no packed bits.")
    bits = np.unpackbits(whole.astype(np.int16).astype(np.uint8), axis=1)
    if values.dtype.kind != "f":
        return bits
    return np.where(lacking.repeat(8, axis=1), np.float16("nan"), bits)
