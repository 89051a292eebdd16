"""Sparse matrices, of which only a few rows are ever made dense at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows.matrices import LARGEST_VALUE, Indirect, Selection


class Sparse(Indirect):
    def __init__(self, array: Any, source: str) -> None:
        from scipy.sparse import csr_array  # slow to import

        self.array, self.source = csr_array(array), source
        self.shape, self.dtype = array.shape, array.dtype

    @classmethod
    def stacked(cls, parts: Sequence["Sparse"]) -> "Sparse":
        from scipy.sparse import vstack

        return cls(vstack([part.array for part in parts]), parts[0].source)

    def take(self, rows: Selection) -> "Sparse":
        return Sparse(self.array[rows], self.source)

    def select(self, columns: list[int]) -> "Sparse":
        return Sparse(self.array[:, columns], self.source)

    def blanked(self, rows: Ints) -> "Sparse":
        """With a missing value in each of these rows."""
        from scipy.sparse import coo_array

        gaps = coo_array((np.full(len(rows), np.nan), (rows, 0 * rows)), self.shape)
        return Sparse(self.array + gaps, self.source)

    def load(self) -> AnyArray:
        return self[:]

    def __getitem__(self, rows: Any) -> AnyArray:
        return np.asarray(self.array[rows].toarray())

    def surely_usable(self) -> bool:
        return bool((np.abs(self.array.data, dtype=np.float64) < LARGEST_VALUE).all())

    @property
    def density(self) -> float:
        return float(self.array.nnz / max(self.size, 1))
