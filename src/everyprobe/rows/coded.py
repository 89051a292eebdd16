"""Categories as one code a row, of which only a few rows are ever made one-hot at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.rows.matrices import Indirect, Matrix, Selection, first_unusable, pieces

# A one-hot matrix of up to so many cells is held as it is, which is quicker to read many times.
HELD_CELLS = 2**24

_NONE = -1  # in place of a code or of a column


class Numbers(NamedTuple):
    values: AnyArray  # (N, k)
    columns: Ints  # (k,): where each stands in the matrix

    def take(self, rows: Selection) -> "Numbers":
        return Numbers(self.values[rows], self.columns)


class Codes(NamedTuple):
    values: Ints  # (N,): -1 where the label is missing
    columns: Ints  # the column of each code, or -1 for a level that the matrix leaves out

    def take(self, rows: Selection) -> "Codes":
        return Codes(self.values[rows], self.columns)

    def ones(self) -> tuple[Ints, Ints]:
        """The row and the column of each 1."""
        column_of_row = np.append(self.columns, _NONE)[self.values]
        rows = np.flatnonzero(column_of_row != _NONE)
        return rows, column_of_row[rows]


@dataclass(eq=False, repr=False)
class Coded(Indirect):
    """Numbers and categories side by side. A missing label is NaN in each of its levels."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    numbers: Sequence[Numbers]
    categories: Sequence[Codes]
    source: str

    def take(self, rows: Selection) -> "Coded":
        numbers = [part.take(rows) for part in self.numbers]
        categories = [part.take(rows) for part in self.categories]
        n_rows = len((numbers or categories)[0].values)
        return replace(self, shape=(n_rows, self.shape[1]), numbers=numbers, categories=categories)

    def load(self) -> AnyArray:
        matrix = np.zeros(self.shape, self.dtype)
        for values, columns in self.numbers:
            matrix[:, columns] = values
        for codes in self.categories:
            matrix[codes.ones()] = 1
            matrix[np.ix_(codes.values == _NONE, codes.columns[codes.columns != _NONE])] = np.nan
        return matrix

    def __getitem__(self, rows: Any) -> AnyArray:
        """Columns that are not asked for are never made."""
        if not isinstance(rows, tuple):
            return np.asarray(self.take(rows))
        wanted = np.arange(self.shape[1])[rows[1]]
        distinct, order = np.unique(wanted, return_inverse=True)
        chosen = np.asarray(self.take(rows[0]).select(distinct.tolist()))
        return chosen[:, order.reshape(wanted.shape)]

    def select(self, columns: list[int]) -> "Coded":
        return self.moved({at: target for target, at in enumerate(columns)}, len(columns))

    def moved(
        self, targets: Mapping[int, int], width: int, families: Sequence[Sequence[int]] = ()
    ) -> "Coded":
        """With each column at its target, and without those that have none.

        Each of the `families` is the columns of one category in the new matrix, which may have
        levels that these rows lack.
        """
        target_of = np.array([*(targets.get(at, _NONE) for at in range(self.shape[1])), _NONE])
        numbers = []
        for values, columns in self.numbers:
            kept = target_of[columns] != _NONE
            numbers.append(Numbers(values[:, kept], target_of[columns][kept]))
        categories = []
        for values, columns in self.categories:
            present = set(target_of[columns].tolist())
            levels = (at for family in families if present.intersection(family) for at in family)
            unused = np.array([at for at in levels if at not in present], np.int64)
            categories.append(Codes(values, np.append(target_of[columns], unused)))
        return replace(self, shape=(len(self), width), numbers=numbers, categories=categories)

    def followed_by(self, values: AnyArray) -> "Coded":
        width = self.shape[1] + values.shape[1]
        return replace(
            self,
            shape=(len(self), width),
            dtype=np.result_type(self.dtype, values.dtype),
            numbers=[*self.numbers, Numbers(values, np.arange(self.shape[1], width))],
        )

    def incomplete(self) -> Mask:
        lacking = np.zeros(len(self), bool)
        for part in self.numbers:
            lacking |= np.isnan(part.values).any(axis=1)
        for codes in self.categories:
            if (codes.columns != _NONE).any():
                lacking |= codes.values == _NONE
        return lacking

    def surely_usable(self) -> bool:
        numbers = (part.values for part in self.numbers if part.values.size)
        return not self.incomplete().any() and not any(map(first_unusable, numbers))


def held(matrix: Coded) -> Matrix:
    """As a plain array where that is small."""
    return matrix.load() if matrix.size <= HELD_CELLS else matrix


def occurring(matrix: Matrix) -> Mask:
    """The columns that are above 0 in some row, as a level is where it occurs."""
    occurs = np.zeros(matrix.shape[1], bool)
    if not isinstance(matrix, Coded):
        for piece in pieces(matrix):
            occurs |= (piece > 0).any(axis=0)
        return occurs
    for values, columns in matrix.numbers:
        occurs[columns] = (values > 0).any(axis=0)
    for codes in matrix.categories:
        occurs[codes.ones()[1]] = True
    return occurs


def level_numbers(matrix: Matrix, levels: list[int]) -> Ints:
    """Which of one category's columns each row has. It is 0 where the label is missing."""
    if not isinstance(matrix, Coded):
        return np.concatenate([piece[:, levels].argmax(axis=1) for piece in pieces(matrix)])
    numbers = np.zeros(len(matrix), np.int64)
    for codes in matrix.select(levels).categories:
        rows, columns = codes.ones()
        numbers[rows] = columns
    return numbers
