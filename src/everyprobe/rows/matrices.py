"""What an audit needs of a matrix, whether NumPy holds it or not."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray, Floats, Ints, Mask

Selection = slice | Ints  # of rows

# Sums of squares of larger values can overflow float64.
LARGEST_VALUE = 1e140
_PIECE_VALUES = 2**21


class Indirect(ABC):
    """A matrix in files, on a device or in another form. Indexing gives a NumPy array."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    source = "The matrix"  # what messages call it

    @abstractmethod
    def take(self, rows: Selection) -> "Indirect":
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


def take(matrix: Matrix, rows: Selection) -> Matrix:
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
    by_piece = [np.isnan(piece).any(axis=1) for piece in pieces(matrix)]
    return np.concatenate(by_piece or [np.zeros(0, bool)])


def _slices(matrix: Matrix) -> Iterator[AnyArray]:
    step = _PIECE_VALUES // matrix.shape[1] + 1
    return (matrix[at : at + step] for at in range(0, len(matrix), step))


class SideBySide(Indirect):
    """Two matrices, which are joined only as rows are asked for."""

    def __init__(self, left: Matrix, right: Matrix) -> None:
        self._left, self._right = left, right
        self.shape = len(left), left.shape[1] + right.shape[1]
        self.dtype = np.result_type(left.dtype, right.dtype)

    def take(self, rows: Selection) -> "SideBySide":
        return SideBySide(take(self._left, rows), take(self._right, rows))

    def load(self) -> AnyArray:
        return np.hstack([np.asarray(self._left), np.asarray(self._right)])


class FeatureMap(Protocol):
    """It turns rows of finite features into `width` other finite features."""

    @property
    def width(self) -> int: ...

    def __call__(self, rows: AnyArray) -> Floats: ...


class Mapped(Indirect):
    """A map's features of a matrix, made as rows are asked for and never held whole."""

    def __init__(self, feature_map: FeatureMap, base: Matrix) -> None:
        self._map, self._base = feature_map, base
        self.shape, self.dtype = (len(base), feature_map.width), np.dtype(np.float64)

    def take(self, rows: Selection) -> "Mapped":
        return Mapped(self._map, self._base[rows])

    def load(self) -> Floats:
        return self._map(np.asarray(self._base))

    def surely_usable(self) -> bool:
        return True


class Forgotten(Indirect):
    """The shape of rows that were not kept."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self.shape, self.dtype = (n_rows, n_columns), np.dtype(np.float64)

    def take(self, rows: Selection) -> Indirect:
        raise RuntimeError("These rows were not kept.")

    def load(self) -> AnyArray:
        raise RuntimeError("These rows were not kept.")
