"""Whether products in float32 were good enough."""

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.moments import Moments
from everyprobe.moments.comoments import inverse_lengths, of_controls
from everyprobe.probes.interface import Fitted
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.probes.whitening import whitening

TOLERANCE = 1e-5  # in R²
_EPSILON = float(np.finfo(np.float32).eps)
_RESOLVED = 10  # times the rounding of the correlations


def single_precision_error(whole: Moments, fitted: Fitted, objective: Objective) -> float:
    """About how far rounding can have moved the R² of any task. Infinite where none can tell."""
    ridge = objective.ridge
    if not _resolved(whole, 0 if isinstance(ridge, str) or not objective.standardize else ridge):
        return np.inf
    reference = whole.of_factors().scatter
    if fitted.of_controls:
        reference = LinearModel.of(fitted.of_controls.model).residual_products(of_controls(whole))
    tasks = whitening(reference / whole.mass)
    # Each product is off by about epsilon times the sizes of its two columns.
    sizes = np.sqrt(np.abs(whole.squares) / whole.mass)[:, None]
    largest = 0.0
    for model in (fitted.model, *fitted.fold_models.values()):
        terms = sizes * np.vstack([LinearModel.of(model).weights @ tasks, tasks])
        largest = max(largest, float(np.linalg.eigvalsh(terms.T @ terms).max(initial=0)))
    return _EPSILON * largest


def fell_back(error: float) -> Finding:
    cause = f"could move an R² by {error:.0e}" if error < 1 else "would hide some directions"
    return Finding(
        "float64_used",
        f"These columns are so nearly collinear that float32 {cause}, so the rows were read "
        'again in float64; the figures are exact, and precision="exact" gets them sooner.',
        "note",
    )


def _resolved(whole: Moments, ridge: float) -> bool:
    """Whether every direction of the features stands clear of the rounding, or is penalised.

    One that does not may hold a signal which no probe has found, so the weights cannot tell.
    """
    unit = inverse_lengths(whole)[whole.features]
    system = whole.scatter[whole.features, whole.features] * unit
    system *= unit[:, None]
    np.fill_diagonal(system, 1 + ridge / whole.mass - _RESOLVED * _EPSILON * len(unit) ** 0.5)
    try:  # not in SciPy, whose threads would wait for cores on which NumPy's still spin
        np.linalg.cholesky(system.T)
    except np.linalg.LinAlgError:
        return False
    return True
