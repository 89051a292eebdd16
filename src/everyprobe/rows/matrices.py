"""What an audit needs of a matrix, whether NumPy holds it or not."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray, Ints, Mask

Rows = slice | Ints

# Sums of squares of larger values can overflow float64.
LARGEST_VALUE = 1e140
_PIECE_VALUES = 2**21


class Indirect(ABC):
    """A matrix in files, on a device or in another form. Indexing gives a NumPy array."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    source = "The matrix"  # what messages call it

    @abstractmethod
    def take(self, rows: Rows) -> "Indirect":
        """Some of the rows, still in this form."""

    @abstractmethod
    def load(self) -> AnyArray: ...

    def select(self, columns: list[int]) -> "Matrix":
        return self[:, columns]

    def pieces(self) -> Iterator[AnyArray]:
        """All the rows in order, in pieces of any size."""
        return _slices(self)

    def incomplete(self) -> Mask:
        return _lacking(self)

    def surely_usable(self) -> bool:
        """A quicker way than `pieces` to learn that no value is missing or too large, if any."""
        return False

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> AnyArray:
        rows, columns = rows if isinstance(rows, tuple) else (rows, slice(None))
        return np.asarray(self.take(rows))[:, columns]

    def __array__(self, dtype: Any = None, copy: Any = None) -> AnyArray:
        check_unpacked_size(self.source, self.size * self.dtype.itemsize)
        return self.load()


Matrix = AnyArray | Indirect


def matrix_shape(shape: tuple[int, ...], role: str) -> tuple[int, int]:
    """(rows, columns). Further axes of length 1, as a pooling layer leaves them, are dropped."""
    if not shape or sum(size != 1 for size in shape[1:]) > 1:
        raise InputError(
            f"The shape of {role} is {shape}; reshape or pool to two dimensions, (rows, columns)."
        )
    return shape[0], math.prod(shape[1:])


def take(matrix: Matrix, rows: Rows) -> Matrix:
    return matrix.take(rows) if isinstance(matrix, Indirect) else matrix[rows]


def pieces(matrix: Matrix) -> Iterator[AnyArray]:
    """All the rows in order, in pieces that are small enough to scan."""
    for piece in matrix.pieces() if isinstance(matrix, Indirect) else [matrix]:
        yield from _slices(piece)


def incomplete(matrix: Matrix) -> Mask:
    """The rows that lack a value."""
    return matrix.incomplete() if isinstance(matrix, Indirect) else _lacking(matrix)


def first_unusable(matrix: Matrix) -> tuple[int, int, float] | None:
    """The row, the column and the first value that is missing, infinite or too large."""
    if _has_small_norm(matrix) if isinstance(matrix, np.ndarray) else matrix.surely_usable():
        return None
    start = 0
    for piece in pieces(matrix):
        usable = np.isfinite(piece) if piece.dtype.itemsize < 8 else np.abs(piece) < LARGEST_VALUE
        if not usable.all():
            row, column = np.argwhere(~usable)[0]
            return start + int(row), int(column), float(piece[row, column])
        start += len(piece)
    return None


def _has_small_norm(values: AnyArray) -> bool:
    """One call of BLAS, where that needs no copy. A NaN or an infinity shows in the sum."""
    quick = values.dtype.char in "fd" and values.flags.c_contiguous
    return quick and float(np.vdot(values, values)) < LARGEST_VALUE**2


def _lacking(matrix: Matrix) -> Mask:
    return np.concatenate([np.zeros(0, bool), *(np.isnan(p).any(axis=1) for p in pieces(matrix))])


def _slices(matrix: Matrix) -> Iterator[AnyArray]:
    step = _PIECE_VALUES // matrix.shape[1] + 1
    return (matrix[at : at + step] for at in range(0, len(matrix), step))


class Beside(Indirect):
    """Two matrices side by side, which are joined only as rows are asked for."""

    def __init__(self, left: Matrix, right: Matrix) -> None:
        self._parts = left, right
        self.shape = len(left), left.shape[1] + right.shape[1]
        self.dtype = np.result_type(left.dtype, right.dtype)

    def take(self, rows: Rows) -> "Beside":
        return Beside(*(take(each, rows) for each in self._parts))

    def load(self) -> AnyArray:
        return np.hstack([np.asarray(each) for each in self._parts])
