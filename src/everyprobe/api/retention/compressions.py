"""The usual ways to make an embedding smaller."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.rows.folds import Layout
from everyprobe.rows.lazy import Lazy
from everyprobe.rows.matrices import Matrix, pieces, take

_BITS = {"float16": 16, "int8": 8, "int4": 4, "binary": 1}
_PIECE_ROWS = 512  # few enough to stay in cache


@dataclass(frozen=True, eq=False)
class Compression:
    kind: str
    width: int
    # Once fitted: each column's least value and step, or the mean and the principal axes.
    origin: Floats = field(default_factory=lambda: np.empty(0))
    scale: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def named(cls, name: str, n_columns: int) -> "Compression":
        if name in _BITS:
            return cls(name, n_columns)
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
        return cls(parts[1], int(parts[2]))

    def bytes_per_row(self, dtype: np.dtype[Any]) -> int:
        return -(-self.width * _BITS.get(self.kind, 8 * dtype.itemsize) // 8)

    def with_range(self, rows: AnyArray) -> "Compression":
        if not self.kind.startswith("int"):
            return self
        low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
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
            return (rows > 0).view(np.int8) * np.int8(2) - np.int8(1)
        if self.kind == "float16":
            largest = float(np.finfo(np.float16).max)
            return np.asarray(np.clip(rows, -largest, largest), np.float16)
        kind = np.result_type(rows.dtype, np.float32)
        low, step = self.origin.astype(kind), self.scale.astype(kind)
        rounded = rows - low
        rounded /= np.where(step > 0, step, np.inf)
        np.clip(np.rint(rounded, out=rounded), 0, 2 ** _BITS[self.kind] - 1, out=rounded)
        rounded *= step
        rounded += low
        return np.asarray(rounded)


class Compressed(Lazy):
    """Each row by the compression that was fitted without its fold."""

    def __init__(
        self, base: Matrix, layout: Layout, fitted: Sequence[Compression], parts: Ints
    ) -> None:
        self._base, self._layout = base, layout
        self._fitted = fitted  # by part
        self._parts = parts  # by block
        empty = fitted[0](np.zeros((0, base.shape[1]), base.dtype))
        self.shape, self.dtype = (len(base), empty.shape[1]), empty.dtype

    def cut(self, start: int, stop: int) -> "Compressed":
        rows = slice(start, stop)
        return Compressed(
            take(self._base, rows), self._layout.take(rows), self._fitted, self._parts
        )

    def seams(self) -> Ints | None:
        return self._base.seams() if isinstance(self._base, Lazy) else None

    def pieces(self) -> Iterator[AnyArray]:
        start = 0
        for piece in pieces(self._base):
            parts = self._parts[self._layout.take(slice(start, start + len(piece))).index]
            start += len(piece)
            if not len(self._fitted[0].scale):
                yield self._fitted[0](piece)
                continue
            compressed = np.empty(piece.shape, self.dtype)
            for part, compression in enumerate(self._fitted):
                rows = np.flatnonzero(parts == part)
                for some in np.array_split(rows, len(rows) // _PIECE_ROWS + 1):
                    compressed[some] = compression(piece[some])
            yield compressed
