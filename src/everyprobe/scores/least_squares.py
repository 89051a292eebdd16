"""Least squares on all the rows, without a penalty, and on independent features alone."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Moments
from everyprobe.probes.ridge.solvers.cholesky import Cholesky, cholesky

ROUNDING = 1e-12  # of a feature's variance
_INDEPENDENT = 1e-8  # of a feature's variance, that the earlier ones leave


class LeastSquares(NamedTuple):
    kept: Ints  # independent features
    factor: Cholesky  # of their products

    @classmethod
    def of(cls, rows: Moments, least: Floats | float = 0) -> "LeastSquares":
        kept = np.flatnonzero((rows.squares > least)[rows.features])
        columns = rows.features if len(kept) == rows.n_features else kept  # a slice saves a copy
        gram = rows.among(columns, columns)
        factor = cholesky(gram, 0, None)
        if factor and factor.upper.diagonal().min(initial=1) ** 2 > _INDEPENDENT:
            return cls(kept, factor)
        # Pivoting is several times slower, and only dependent features need it.
        balance = gram.diagonal()[:, None] ** -0.5
        lower, order, rank, _ = lapack.dpstrf((gram * balance * balance.T).T, ROUNDING, True, True)
        order = order[:rank] - 1
        return cls(kept[order], Cholesky.given(lower[:rank, :rank].T, balance[order]))

    def whitened(self, products: Floats) -> Floats:
        return self.factor.forward(products[self.kept])

    def to_residuals(self, rows: Moments) -> Floats:
        """What turns the columns into each factor's least-squares errors."""
        weights = self.factor(rows.cross()[self.kept])
        directions = np.eye(len(rows.mean), weights.shape[1], -rows.n_features)
        directions[self.kept] = -weights
        return directions
