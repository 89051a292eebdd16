"""Columns whose values stand for something else: "missing", packed bits, ids or classes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_column_count, check_level_count, check_unpacked_size
from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows.coded import Coded, Codes, Numbers, held
from everyprobe.rows.columns import Columns
from everyprobe.rows.hashing import group_codes
from everyprobe.rows.lazy import Lazy
from everyprobe.rows.matrices import Indirect, Matrix, pieces
from everyprobe.rows.natural_sort import natural_key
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
    categories = set(schema.categories.values())
    code_levels = {f"{column}={code:.15g}" for column in categories for code in codes}
    coded = [at for at, name in enumerate(schema.names) if name in code_levels]
    kept = [at for at in range(len(schema.names)) if at not in coded]
    if isinstance(matrix, Coded):
        return replace(columns, matrix=_blanked_codes(matrix, codes, coded)).select(kept)
    plain = np.array([name not in schema.categories for name in schema.names])
    columns = replace(columns, matrix=_changed(matrix, partial(_blanked, codes, plain)))
    if not coded:
        return columns
    is_missing = columns.values[:, coded].any(axis=1, keepdims=True)
    values = np.where(is_missing, np.nan, columns.values[:, kept])
    return replace(columns, matrix=values, schema=schema.select(kept))


def _blanked_codes(matrix: Coded, codes: Sequence[float], levels: list[int]) -> Coded:
    is_missing = np.asarray(matrix[:, levels].any(axis=1))
    numbers = [
        Numbers(np.where(is_missing[:, None], np.nan, _blanked(codes, True, values)), columns)
        for values, columns in matrix.numbers
    ]
    labels = [
        Codes(np.where(is_missing, -1, values), columns) for values, columns in matrix.categories
    ]
    return replace(matrix, numbers=numbers, categories=labels)


def with_bits_unpacked(columns: Columns) -> Columns:
    check_column_count(columns.role, 8 * len(columns.schema.names))
    names = tuple(f"{name}.{bit}" for name in columns.schema.names for bit in range(8))
    if not isinstance(columns.matrix, Lazy):
        check_unpacked_size(columns.role, 8 * columns.matrix.size)
    matrix = _changed(columns.matrix, partial(_unpacked, columns.role))
    return replace(
        columns, matrix=matrix, schema=Schema(names, columns.schema.named), unpacked=True
    )


def without_columns(columns: Columns, names: Sequence[str]) -> Columns:
    schema, matrix = columns.schema, columns.matrix
    kept = [at for at, name in enumerate(schema.names) if name not in names]
    if isinstance(matrix, Indirect) and type(matrix).select is not Indirect.select:
        matrix = matrix.select(kept)
    else:
        matrix = _changed(matrix, partial(np.take, indices=kept, axis=1))
    places = tuple(sorted({*range(len(schema.names))} - {*kept}))
    schema = replace(schema.select(kept), left_out=tuple(names), left_out_at=places)
    return replace(columns, matrix=matrix, schema=schema)


def with_classes(columns: Columns, names: Sequence[str]) -> Columns:
    """These columns of numbers as categories, just as if they had been declared so."""
    schema, matrix = columns.schema, columns.matrix
    titles, categories, targets, coded = list[str](), dict(schema.categories), {}, []
    for at, name in enumerate(schema.names):
        if name not in names:
            targets[at] = len(titles)
            titles.append(name)
            continue
        values, codes = np.unique(column_of(matrix, at), return_inverse=True)
        levels = [f"{name}={value:.15g}" for value in values[~np.isnan(values)].tolist()]
        check_level_count(f"Column {name!r} of {columns.role}", len(levels), len(codes))
        places = {level: len(titles) + n for n, level in enumerate(sorted(levels, key=natural_key))}
        codes = np.where(codes < len(levels), codes, -1)
        coded.append(Codes(codes, np.array([places[level] for level in levels], np.int64)))
        titles += places
        categories |= dict.fromkeys(levels, name)
    if not isinstance(matrix, Coded):
        numbers = Numbers(np.asarray(matrix), np.arange(matrix.shape[1]))
        matrix = Coded(
            matrix.shape, np.result_type(matrix.dtype, np.float16), [numbers], [], columns.role
        )
    matrix = matrix.moved(targets, len(titles))
    dtype = matrix.dtype if targets else np.dtype(np.float16)
    matrix = replace(matrix, dtype=dtype, categories=[*matrix.categories, *coded])
    schema = replace(schema, names=tuple(titles), named=True, categories=categories)
    return replace(columns, matrix=held(matrix), schema=schema)


def column_of(matrix: Matrix, at: int) -> AnyArray:
    """One column of all the rows, wherever they are."""
    if isinstance(matrix, Lazy):
        return np.concatenate([piece[:, at].copy() for piece in pieces(matrix)])
    return np.asarray(matrix[:, [at]])[:, 0]


def value_codes(columns: Columns, name: str) -> Ints:
    """For each row, the code that its value in one column would have as a group."""
    values = column_of(columns.matrix, columns.schema.names.index(name))
    distinct, places = np.unique(values, return_inverse=True)
    return group_codes(distinct.tolist())[places]


def like_earlier(columns: Columns, schema: Schema) -> Columns:
    """Later rows, with what was done unasked to the earlier ones, unless the user has done it."""
    if schema.packed and 8 * len(columns.schema.names) == len(schema.names):
        return with_bits_unpacked(columns)
    if schema.left_out and len(columns.schema.members) > len(schema.members):
        return without_columns(columns, schema.left_out)
    return columns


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
