"""One stored array as a table. Vectors stored beside it, such as ids, are further columns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.limits import check_column_count, check_unpacked_size
from everyprobe.core.types import AnyArray
from everyprobe.io.number_types import narrow_type
from everyprobe.io.real_numbers import as_numbers, holds_labels, is_enum
from everyprobe.io.tables.table import Column, LoadedTable, Table, column_of
from everyprobe.rows import Indirect, Matrix, positions_in
from everyprobe.rows.lazy import Part, Parts
from everyprobe.rows.matrices import matrix_shape

_PIECE_VALUES = 2**22  # that are read at a time


@dataclass(frozen=True)
class Stored:
    """An array in a file: its shape first, and its values later."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Matrix]
    read: Callable[[int, int], Iterator[AnyArray]] | None = None  # some rows, piece by piece
    mapped: bool = False  # whether loading takes no memory
    seekable: bool = True  # whether reading can start at any row

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def piece_rows(shape: Sequence[int]) -> int:
    return _PIECE_VALUES // math.prod(shape[1:])


def refuse_pickle(source: object) -> NoReturn:
    raise InputError(
        f"{source} holds pickled objects, which can run code when they are opened; save plain "
        "arrays with numpy.save or safetensors."
    )


def array_column(values: AnyArray, role: str) -> Column:
    """A vector of any type, or a matrix of numbers, as one column of a table."""
    if values.ndim == 1 and values.dtype.kind in "OUST":
        return column_of([_decoded(cell) for cell in values.tolist()])
    shape = matrix_shape(values.shape, role)
    if shape[1] == 1 and is_enum(values.dtype):
        return _enum_column(values.ravel())
    values = as_numbers(values.reshape(shape if shape[1] > 1 else -1), role)
    flat = pa.array(np.ascontiguousarray(values, values.dtype.newbyteorder("=")).ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _enum_column(codes: AnyArray) -> Column:
    """A category of its members' names. A number that is no member is missing."""
    members = dict(codes.dtype.metadata or {})["enum"]
    numbers = pa.array(codes.astype(codes.dtype.newbyteorder("=")))
    places = pc.index_in(numbers, pa.array(members.values(), numbers.type))
    return pa.DictionaryArray.from_arrays(places, pa.array(map(_decoded, members), pa.string()))


def _decoded(cell: Any) -> Any:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell


class ArrayTable(Table):
    """It keeps no file open, so there can be any number of them."""

    def __init__(
        self, source: str, key: str, array: Stored, beside: Mapping[str, Stored] | None = None
    ) -> None:
        beside = beside or {}
        self._array = array
        self._beside = list(beside.values())
        self._width = matrix_shape(array.shape, source)[1]
        check_column_count(source, self._width)
        self.named = bool(key) and len(array.shape) == 1
        names = [key] if self.named else [str(at) for at in range(self._width)]
        super().__init__(source, [*names, *beside], array.shape[0])
        self.offered = self.offered[: self._width]
        self.n_bytes = array.n_bytes
        self.mapped = array.mapped
        self.narrow_type = narrow_type(array.dtype)

    def matrix(self, positions: Sequence[int]) -> Matrix | None:
        if not self._is_numeric(positions):
            return None
        values = self._values
        subset = self._subset(positions)
        if isinstance(values, Indirect):
            return values if subset is None else values.select(subset)
        return _chosen(values, subset, self.source)

    def streamed(self, positions: Sequence[int], lengths: Sequence[int]) -> Parts | None:
        array = self._array
        if not (array.read and self._is_numeric(positions)):
            return None
        read = partial(_read, array.read, self._subset(positions), self.source)
        dtype = as_numbers(_as_matrix(np.empty((1, 1), array.dtype)), self.source).dtype
        part = Part(read, 0, self.n_rows, None if array.seekable else (0,))
        return Parts([part], len(positions), dtype.newbyteorder("="), self.source)

    def stored(self, positions: Sequence[int]) -> list[Column]:
        return [self._column(at) for at in positions]

    def _column(self, position: int) -> Column:
        if position < self._width:
            values = self._values[:, [position]][:, 0]
        else:
            values = np.asarray(self._beside[position - self._width].load())
        return array_column(values, self.source)

    def holds_vectors(self, position: int) -> bool:
        return False

    def _is_numeric(self, positions: Sequence[int]) -> bool:
        return not holds_labels(self._array.dtype) and max(positions, default=0) < self._width

    def _subset(self, positions: Sequence[int]) -> list[int] | None:
        return None if list(positions) == list(range(self._width)) else list(positions)

    @cached_property
    def _values(self) -> Matrix:
        if not self._array.mapped:
            check_unpacked_size(self.source, self.n_bytes)
        values = self._array.load()
        return values if isinstance(values, Indirect) else _as_matrix(values)


def _as_matrix(values: AnyArray) -> AnyArray:
    if values.dtype.str == "|V2":  # NumPy saves bfloat16 as two plain bytes
        import ml_dtypes

        values = values.view(ml_dtypes.bfloat16)
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _chosen(values: AnyArray, positions: list[int] | None, source: str) -> AnyArray:
    return as_numbers(values if positions is None else values[:, positions], source)


def _read(
    read: Callable[[int, int], Iterator[AnyArray]],
    positions: list[int] | None,
    source: str,
    start: int,
    stop: int,
) -> Iterator[AnyArray]:
    return (_chosen(_as_matrix(piece), positions, source) for piece in read(start, stop))


def table_of_arrays(path: Path, key: str | None, arrays: Mapping[str, Stored]) -> Table:
    name = _choose(path, key, arrays)
    array = arrays[name]
    source = f"{path}:{name}" if key else str(path)
    if array.dtype.hasobject and not array.dtype.metadata and not array.dtype.names:
        refuse_pickle(source)
    if array.dtype.names and len(array.shape) == 1:
        check_unpacked_size(source, array.n_bytes)
        records = np.asarray(array.load())
        fields = records.dtype.names or ()
        columns = [array_column(records[field], source) for field in fields]
        return LoadedTable(source, fields, columns)
    beside = {
        other: vector
        for other, vector in arrays.items()
        if other != name and vector.shape == array.shape[:1] and vector.dtype.kind in "fiubUS"
    }
    return ArrayTable(source, name, array, beside)


def in_memory(source: str, values: Matrix) -> Table:
    return ArrayTable(source, "", Stored(values.shape, values.dtype, lambda: values, mapped=True))


def _choose(path: Path, key: str | None, arrays: Mapping[str, Stored]) -> str:
    names = list(arrays)
    if not names:
        raise InputError(f"{path} holds no arrays; check the file.")
    if key is not None and names == [""]:
        raise InputError(f"{path} holds one array, with no name; leave out ':{key}'.")
    if key is not None:
        (at,) = positions_in(names, [key.strip("/")])
        if at is None:
            raise InputError(f"{path} has no array {key!r}; {suggestion(key, names)}")
        return names[at]
    if len(names) > 1:
        raise InputError(
            f"{path} holds several arrays ({listing(names, 12)}); pick one, as in "
            f"{path}:{max(names, key=lambda name: arrays[name].n_bytes)}."
        )
    return names[0]
