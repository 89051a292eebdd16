"""Ridge probes for all the factors at once, fitted and scored from moments."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.data import Matrix
from everyprobe.core.moments import Moments
from everyprobe.core.options import Settings
from everyprobe.core.probes.equations import EPSILON, Equations
from everyprobe.core.probes.kernel import Kernel
from everyprobe.core.probes.solvers import factorise
from everyprobe.core.types import Floats, Ints

_TRUSTED_ROUNDING = 1e-6  # in R²
_PREDICT_ROWS = 4_096


@dataclass(frozen=True, eq=False)
class Probe:
    weights: Floats  # (d, n)
    centre: Floats  # (d + n,): the training means, or zeros without an intercept
    kernel: Kernel | None = None  # where there is one, the d features are its own

    def predict(self, features: Matrix, rows: Ints | None = None) -> Floats:
        rows = np.arange(len(features)) if rows is None else rows
        d, n = self.weights.shape
        predicted = np.empty((len(rows), n))
        for start in range(0, len(rows), _PREDICT_ROWS):
            span = slice(start, start + _PREDICT_ROWS)
            own = self.kernel(features[rows[span]]) if self.kernel else features[rows[span]]
            predicted[span] = (own - self.centre[:d]) @ self.weights
        predicted += self.centre[d:]
        return predicted

    def residual_products(self, scored: Moments) -> Floats:
        """U'U, where U holds the probe's residuals on the scored rows."""
        to_residual = np.vstack([-self.weights, np.eye(self.weights.shape[1])])
        return scored.products_along(to_residual, self.centre)


@dataclass(frozen=True, eq=False)
class Fit:
    probe: Probe
    dropped: int  # directions of the features that were lost in rounding
    rounding: float  # about how far it can move an R²
    well_conditioned: bool


def fit(train: Moments, ridge: float, settings: Settings) -> Fit:
    """StandardScaler, then Ridge. At ridge 0, the least-squares solution of smallest norm."""
    equations = Equations.of(train, settings, penalised=ridge > 0)
    solver = factorise(equations, np.array([ridge]))
    weights = equations.in_own_units(solver.weights())
    # A prediction whose terms cancel each other magnifies their rounding.
    terms = np.sum((np.sqrt(np.abs(train.squares[train.features, None])) * weights) ** 2, axis=0)
    labels = train.squares[train.factors]
    growth, stable = solver.rounding(np.max(terms[labels > 0] / labels[labels > 0], initial=0))
    probe, rounding = Probe(weights, equations.centre), float(EPSILON * growth)
    return Fit(probe, solver.lost, rounding, stable and rounding < _TRUSTED_ROUNDING)
