"""The usual ways to make an embedding smaller."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.io.number_types import is_float
from everyprobe.rows import Columns
from everyprobe.rows.lazy import Lazy
from everyprobe.rows.matrices import Matrix, pieces, take

_BITS = {"float16": 16, "int8": 8, "int4": 4, "binary": 1}
_LEAST_SIZE = 1e-12  # of the largest: a smaller component lies along constant columns


@dataclass(frozen=True, eq=False)
class Compression:
    kind: str
    width: int
    dtype: np.dtype[Any]  # in which first columns and principal components are stored
    # Once fitted: each column's least value and step, or the mean and the principal axes.
    origin: Floats = field(default_factory=lambda: np.empty(0))
    scale: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def named(cls, name: str, reference: Columns) -> "Compression":
        n_columns, dtype = reference.matrix.shape[1], reference.number_type
        if name in _BITS:
            return cls(name, n_columns, dtype)
        parts = re.fullmatch(r"(first|pca):(\d+)", name)
        if not parts:
            raise InputError(
                f"There is no compression {name!r}; choose from {', '.join(_BITS)}, "
                "first:N and pca:N."
            )
        if not 0 < int(parts[2]) <= n_columns:
            raise InputError(
                f"The reference has {n_columns:,} columns, so {name} is not possible; ask for 1 to "
                f"{n_columns:,}."
            )
        if parts[1] == "first" and reference.unpacked:  # they stay packed
            return cls("binary", int(parts[2]), dtype)
        if parts[1] == "pca" and not (is_float(dtype) and dtype.itemsize > 1):
            dtype = np.dtype(np.float32)  # components are not whole, and outgrow a byte's range
        return cls(parts[1], int(parts[2]), dtype)

    @property
    def bytes_per_row(self) -> int:
        return -(-self.width * _BITS.get(self.kind, 8 * self.dtype.itemsize) // 8)

    @property
    def has_codes(self) -> bool:
        """Whether its packed form is bytes, which must be unpacked to give its values."""
        return self.kind in ("int8", "int4", "binary")

    @property
    def has_steps(self) -> bool:
        """Whether it needs each column's range."""
        return self.kind in ("int8", "int4")

    def with_range(self, low: Floats, high: Floats) -> "Compression":
        return replace(self, origin=low, scale=(high - low) / (2 ** _BITS[self.kind] - 1))

    def with_axes(self, mean: Floats, axes: Floats) -> "Compression":
        return replace(self, origin=mean, scale=np.ascontiguousarray(axes[:, : self.width]))

    def __call__(self, rows: AnyArray) -> AnyArray:
        """Rounded values stay in the rows' units, and signs are -1 and 1."""
        if self.kind == "pca":
            return np.asarray((rows - self.origin) @ self.scale)
        if self.kind == "first":
            return rows[:, : self.width]
        if self.kind == "binary":
            return (rows[:, : self.width] > 0).view(np.int8) * np.int8(2) - np.int8(1)
        if self.kind == "float16":
            return _stored_as(rows, np.dtype(np.float16))
        return self._values(self._steps(rows))

    def as_if_restored(self, units: Floats) -> "Compression":
        """Principal components, mixed so that a ridge penalty treats them like the restored rows.

        Those rows, times `units`, are a rotation of these, and a penalty is blind to rotations.
        """
        _, sizes, turn = np.linalg.svd(self.scale * units[:, None], full_matrices=False)
        spanned = sizes > _LEAST_SIZE * sizes[0]
        return replace(self, scale=self.scale @ (turn.T * sizes)[:, spanned])

    def of_signs(self) -> "Compression":
        """The same one for a reference of bits, once those have become -1 and 1."""
        scale = 2 * self.scale if self.has_steps else self.scale
        return replace(self, origin=2 * self.origin - 1, scale=scale)

    def documents(self, rows: AnyArray) -> AnyArray:
        """The compressed rows, as an index compares them.

        Principal components leave out the mean, which a cosine needs. With its part along their
        axes, and the length of its rest as one more column, they have the restored rows' cosines.
        """
        if self.kind != "pca":
            return self(rows)
        rest = np.linalg.norm(self._rest_of_mean)
        return np.column_stack([rows @ self.scale, np.full(len(rows), rest)])

    def queries(self, rows: AnyArray) -> AnyArray:
        """Rows to compare with the `documents`.

        Queries are not stored, so they are not rounded. Steps and a mean suit only rows of the
        documents' size, and under a cosine a query's length must not matter.
        """
        if self.kind in ("binary", "first"):
            return self(rows)
        if self.kind != "pca":
            return rows
        rest = self._rest_of_mean
        return np.column_stack([rows @ self.scale, rows @ rest / (np.linalg.norm(rest) or 1)])

    @property
    def _rest_of_mean(self) -> Floats:
        """What lies outside the principal axes."""
        rest = self.origin
        for _ in range(2):  # where the rest is only rounding, once leaves it along the axes
            rest = rest - self.scale @ (rest @ self.scale)
        return rest if self.width < len(rest) else np.zeros_like(rest)

    def packed(self, rows: AnyArray) -> AnyArray:
        """The compressed rows in `bytes_per_row` each. A byte's first column has its high bits."""
        if self.kind == "binary":
            return np.packbits(rows[:, : self.width] > 0, axis=1)
        if self.kind == "int8":
            return self._steps(rows).astype(np.uint8)
        if self.kind == "int4":
            steps = np.pad(self._steps(rows).astype(np.uint8), [(0, 0), (0, self.width % 2)])
            return np.asarray(steps[:, ::2] << 4 | steps[:, 1::2])
        if self.kind == "float16":
            return self(rows)
        return _stored_as(self(rows), self.dtype)

    def unpacked(self, codes: AnyArray) -> AnyArray:
        """The values that packed bytes stand for."""
        if not ((codes >= 0) & (codes <= 255) & (codes == np.round(codes))).all():
            raise InputError(
                f"Packed rows of {self.kind} hold whole numbers from 0 to 255, and these do not; "
                "pass them as compress(packed=True) gave them."
            )
        codes = codes.astype(np.uint8)
        if self.kind == "binary":
            return self(np.unpackbits(codes, axis=1, count=self.width))
        if self.kind == "int4":
            halves = np.stack([codes >> 4, codes & 15], axis=2)
            codes = halves.reshape(len(codes), 2 * codes.shape[1])[:, : self.width]
        return self._values(codes.astype(np.float64))

    def _steps(self, rows: AnyArray) -> AnyArray:
        """How many steps each value lies above its column's least, as whole floats."""
        dtype = np.result_type(rows.dtype, np.float32)
        steps = rows - self.origin.astype(dtype)
        steps /= np.where(self.scale > 0, self.scale, np.inf).astype(dtype)
        np.rint(steps, out=steps)
        return np.asarray(np.clip(steps, 0, 2 ** _BITS[self.kind] - 1, out=steps))

    def _values(self, steps: AnyArray) -> AnyArray:
        """It overwrites the steps."""
        steps *= self.scale.astype(steps.dtype)
        steps += self.origin.astype(steps.dtype)
        return steps


def _stored_as(values: AnyArray, dtype: np.dtype[Any]) -> AnyArray:
    """A value that is too large for the type becomes its largest, and not infinite."""
    if dtype == np.float16:
        largest = float(np.finfo(np.float16).max)
        values = np.clip(values, -largest, largest)
    return np.ascontiguousarray(values, dtype)


def column_ranges(matrix: Matrix, weights: Floats | None) -> tuple[Floats, Floats]:
    """Each column's least and greatest value in all the rows that count, so none is clipped."""
    low, high = np.full(matrix.shape[1], np.inf), np.full(matrix.shape[1], -np.inf)
    start = 0
    for piece in pieces(matrix):
        counted = piece if weights is None else piece[weights[start : start + len(piece)] > 0]
        start += len(piece)
        if len(counted):
            # A gap is skipped here, since the audit's own pass names its row.
            low = np.fmin(low, np.fmin.reduce(counted, axis=0))
            high = np.fmax(high, np.fmax.reduce(counted, axis=0))
    return low, high


class Compressed(Lazy):
    """Rows that are compressed as they are read."""

    def __init__(self, base: Matrix, compression: Compression) -> None:
        self._base, self._compression = base, compression
        empty = compression(np.zeros((0, base.shape[1]), base.dtype))
        self.shape, self.dtype = (len(base), empty.shape[1]), empty.dtype

    def cut(self, start: int, stop: int) -> "Compressed":
        return Compressed(take(self._base, slice(start, stop)), self._compression)

    def seams(self) -> Ints | None:
        return self._base.seams() if isinstance(self._base, Lazy) else None

    def pieces(self) -> Iterator[AnyArray]:
        return map(self._compression, pieces(self._base))
