"""Whether products in float32 were good enough."""

from collections.abc import Iterator

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.core.options import Settings
from everyprobe.moments import Moments
from everyprobe.probes.ridge.cross_validation import Solution, inverse_lengths
from everyprobe.scores.spectrum import spectrum_of

TOLERANCE = 1e-5  # in R²
_EPSILON = float(np.finfo(np.float32).eps)
_RESOLVED = 10  # times the rounding of the correlations


def single_precision_error(whole: Moments, solution: Solution, settings: Settings) -> float:
    """About how far rounding can have moved the R² of any task. Infinite where none can tell."""
    fixed = settings.standardize and not isinstance(settings.ridge, str)
    if not _resolved(whole, solution.ridge if fixed else 0):
        return np.inf
    # Each product is off by about epsilon times the sizes of its two columns.
    tasks = spectrum_of(solution.residuals, "whitened").tasks
    sizes = np.sqrt(np.abs(whole.squares) / whole.mass)[:, None]
    probes = solution.probe, *solution.fold_probes.values()
    terms = (sizes * np.vstack([probe.weights @ tasks, tasks]) for probe in probes)
    return _EPSILON * max(float(np.linalg.eigvalsh(each.T @ each)[-1]) for each in terms)


def fell_back(error: float) -> Iterator[Finding]:
    if error > TOLERANCE:
        cause = f"could move an R² by {error:.0e}" if error < 1 else "would hide some directions"
        yield Finding(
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
