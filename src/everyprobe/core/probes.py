"""Ridge probes for all the factors at once, fitted and scored from moments."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from everyprobe.core.moments import Moments
from everyprobe.core.types import AnyArray, Floats, Ints

# Past this condition number, rounding in the moments can reach a loss's sixth decimal.
TRUSTED_CONDITION = 1e10
_PREDICT_ROWS = 4_096


@dataclass(frozen=True, eq=False)
class Probe:
    weights: Floats  # (d, n)
    centre: Floats  # (d + n,): the training means, or zeros without an intercept

    def predict(self, features: AnyArray, rows: Ints | None = None) -> Floats:
        rows = np.arange(len(features)) if rows is None else rows
        d, n = self.weights.shape
        predicted = np.empty((len(rows), n))
        for start in range(0, len(rows), _PREDICT_ROWS):
            span = slice(start, start + _PREDICT_ROWS)
            predicted[span] = (features[rows[span]] - self.centre[:d]) @ self.weights
        predicted += self.centre[d:]
        return predicted

    def residual_products(self, scored: Moments) -> Floats:
        """U'U, where U holds the probe's residuals on the scored rows."""
        to_residual = np.vstack([-self.weights, np.eye(self.weights.shape[1])])
        bias = (scored.mean - self.centre) @ to_residual
        products = to_residual.T @ (scored.scatter @ to_residual)
        return np.asarray((products + products.T) / 2 + scored.count * np.outer(bias, bias))


@dataclass(frozen=True, eq=False)
class Fit:
    probe: Probe
    dropped: int  # directions of the features that were lost in rounding
    well_conditioned: bool


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """The least-squares problem on standardized features, without the columns that say nothing."""

    gram: Floats  # (live, live)
    cross: Floats  # (live, n)
    live: Ints
    unit: Floats  # (live,): what each column was divided by
    centre: Floats  # (d + n,)

    @classmethod
    def of(cls, train: Moments, d: int, intercept: bool, penalised: bool) -> "NormalEquations":
        centre = train.mean if intercept else np.zeros_like(train.mean)
        products = train.scatter if intercept else train.products_about(centre)
        live = np.flatnonzero(products.diagonal()[:d] > 0)
        unit = np.sqrt(train.scatter.diagonal()[live] / train.count)
        # Without an intercept a constant column is live. StandardScaler leaves it as it is; with
        # no penalty its unit is free, and its own size conditions the problem best.
        unit = np.where(unit > 0, unit, 1.0 if penalised else np.abs(train.mean[live]))
        return cls(*standardize(products, d, live, unit), live, unit, centre)

    def eigenbasis(self) -> tuple[Floats, Floats]:
        """The Gram matrix's eigenvalues, ascending, and vectors, less those lost in rounding."""
        values, vectors = np.linalg.eigh(self.gram)
        rounding = max(len(values), 64) * np.finfo(float).eps * values.max(initial=0)
        lost = np.searchsorted(values, rounding, side="right")
        return values[lost:], vectors[:, lost:]


def standardize(products: Floats, d: int, live: Ints, unit: Floats) -> tuple[Floats, Floats]:
    """The feature-feature and feature-factor parts of `products`, in the given units."""
    rows = (products[:d] if len(live) == d else products[live]) / unit[:, None]
    return (rows[:, :d] if len(live) == d else rows[:, live]) / unit, rows[:, d:]


def fit(train: Moments, d: int, ridge: float, intercept: bool) -> Fit:
    """StandardScaler, then Ridge. At ridge 0, the least-squares solution of smallest norm."""
    equations = NormalEquations.of(train, d, intercept, penalised=ridge > 0)
    dropped, well_conditioned = 0, True
    solution = _solve_by_cholesky(equations, ridge)
    if solution is None:
        values, vectors = equations.eigenbasis()
        dropped = len(equations.live) - len(values)
        values = values + ridge
        solution = vectors @ (vectors.T @ equations.cross / values[:, None])
        well_conditioned = not len(values) or bool(values[-1] < TRUSTED_CONDITION * values[0])
    weights = np.zeros((d, solution.shape[1]))
    weights[equations.live] = solution / equations.unit[:, None]
    return Fit(Probe(weights, equations.centre), dropped, well_conditioned)


def _solve_by_cholesky(equations: NormalEquations, ridge: float) -> Floats | None:
    """The quick way, or None where the system is too near singular for it."""
    if not len(equations.live):
        return None
    balance = (equations.gram.diagonal() + ridge) ** -0.5
    system = equations.gram * balance
    system *= balance[:, None]
    np.fill_diagonal(system, 1)
    norm = np.abs(system).sum(axis=0).max()
    # The transpose is the same matrix in LAPACK's order, which saves a copy.
    factor, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True, clean=False)
    if failed or lapack.dpocon(factor, norm, uplo="L")[0] * TRUSTED_CONDITION < 1:
        return None
    solution, _ = lapack.dpotrs(factor, equations.cross * balance[:, None], lower=True)
    return np.asarray(solution * balance[:, None])
