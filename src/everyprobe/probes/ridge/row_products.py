"""XX' of standardized rows. Where all the folds scale the features alike, it is formed once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.moments.comoments import scaled_rows

_ROUNDING = 1e-13  # of a row's length


class RowProducts:
    """The products of every pair of rows of some pieces of roots. It knows a piece by identity."""

    def __init__(
        self, pieces: Sequence[Floats], scales: Floats, dtype: Any, offsets: Floats | None = None
    ) -> None:
        """The features are the first columns, and each is multiplied by its scale.

        A union of the pieces brings a few more rows, which are mixes of the `offsets` between their
        means. So the products with those are formed once too.
        """
        self.scales, self.pieces = scales, pieces  # it holds them, so no other array gets their ids
        features = slice(len(scales))
        rows = scaled_rows(pieces, features, scales, dtype)
        self.matrix: AnyArray = rows @ rows.T
        stops = np.cumsum([*map(len, pieces)]).tolist()
        self._spans = {
            id(piece): slice(stop - len(piece), stop)
            for piece, stop in zip(pieces, stops, strict=True)
        }
        offsets = np.empty((0, len(scales))) if offsets is None else offsets[:, features]
        self._axes: Floats = np.linalg.qr((offsets * scales).T)[0]
        weights = self._axes * scales[:, None]
        self._along_axes = np.vstack([piece[:, features] @ weights for piece in pieces])

    def span_of(self, piece: Floats) -> slice | None:
        return self._spans.get(id(piece))

    def with_mixes(self, standard: Floats) -> Floats | None:
        """The products of all the rows with these, or None unless they are mixes of the offsets."""
        mixes = standard @ self._axes
        left = np.linalg.norm(standard - mixes @ self._axes.T, axis=1)
        if (left > _ROUNDING * np.linalg.norm(standard, axis=1)).any():
            return None
        return self._along_axes @ mixes.T


class StandardRows:
    """A matrix X of standardized features and a matrix Z of factors, left in their pieces."""

    def __init__(self, pieces: Sequence[Floats], products: RowProducts) -> None:
        self._products, self._scales = products, products.scales
        self._features = slice(len(products.scales))
        spans = [products.span_of(piece) for piece in pieces]
        known = [piece for piece, span in zip(pieces, spans, strict=True) if span]
        # The others are mostly a few rows that stand for the differences between means.
        others = [piece for piece, span in zip(pieces, spans, strict=True) if not span]
        self._others = np.vstack(others) if others else np.empty((0, pieces[0].shape[1]))
        self._pieces = [*known, self._others]
        self._runs = _joined([span for span in spans if span])
        self.factors: Floats = np.vstack([piece[:, len(self._scales) :] for piece in self._pieces])

    def beside(self, pieces: Sequence[Floats]) -> "StandardRows":
        """Other rows, standardized as these are."""
        return StandardRows(pieces, self._products)

    def times(self, weights: Floats) -> Floats:
        """XW, in float64."""
        weights = weights * self._scales[:, None]
        return np.vstack([piece[:, self._features] @ weights for piece in self._pieces])

    def combined(self, coefficients: Floats) -> Floats:
        """X'A, in float64."""
        parts = np.split(coefficients, np.cumsum([*map(len, self._pieces)])[:-1])
        pairs = zip(parts, self._pieces, strict=True)
        total = sum(part.T @ piece[:, self._features] for part, piece in pairs)
        return np.asarray(total * self._scales).T

    def products_with(self, other: "StandardRows") -> AnyArray:
        """XY' for the other's features Y, as a new matrix."""
        matrix = self._products.matrix
        products = np.empty((len(self.factors), len(other.factors)), matrix.dtype)
        for rows, into_rows in self._runs:
            for columns, into_columns in other._runs:
                products[into_rows, into_columns] = matrix[rows, columns]
        n_known, n_other_known = self._n_known, other._n_known
        if len(self._others):
            products[n_known:] = other._with(self._standard_others).T
        if other is self:
            products[:, n_known:] = products[n_known:].T.copy()
        elif len(other._others):
            products[:, n_other_known:] = self._with(other._standard_others)
        return products

    def _with(self, standard: Floats) -> Floats:
        """XY', for a few standardized rows Y."""
        of_all = self._products.with_mixes(standard)
        if of_all is None:
            return self.times(standard.T)
        known = [of_all[rows] for rows, _ in self._runs]
        return np.vstack([*known, self._standard_others @ standard.T])

    @property
    def _n_known(self) -> int:
        return len(self.factors) - len(self._others)

    @property
    def _standard_others(self) -> Floats:
        return self._others[:, self._features] * self._scales


def _joined(spans: Sequence[slice]) -> list[tuple[slice, slice]]:
    """Neighbouring spans as one, each with its place once all are laid end to end."""
    runs: list[slice] = []
    for span in spans:
        follows = runs and runs[-1].stop == span.start
        runs.append(slice(runs.pop().start if follows else span.start, span.stop))
    stops = np.cumsum([run.stop - run.start for run in runs]).tolist()
    return [
        (run, slice(stop - (run.stop - run.start), stop))
        for run, stop in zip(runs, stops, strict=True)
    ]
