"""Whether neighbouring rows are alike enough to flatter shuffled folds. It reads a sample."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.rows import Batch, Matrix

_SAMPLE_ROWS = 2_048
_SAMPLE_FEATURES = 32
_LEAST_ROWS = 32
_CLEAR_ERRORS = 4
_LARGE_OPTIMISM = 0.02  # in R²
_LARGE_PRODUCT = 0.25  # of the two correlations: it makes the intervals a quarter too narrow


class Correlations(NamedTuple):
    """With a(k) that of the features at lag k, and b(k) the largest of a factor."""

    features: float  # a(1)
    factors: float  # b(1)
    total: float  # the sum of a(k) b(k)


def serial_correlations(rows: Batch) -> Correlations | None:
    """None where the folds keep neighbours together, or the rows are too few to tell."""
    if len(rows) < _LEAST_ROWS or not rows.layout.parts_neighbours:
        return None
    first, total, lag = (0.0, 0.0), 0.0, 1
    while lag <= len(rows) // 8:
        pair = _correlations(rows.features, rows.factors, lag)
        if min(pair) < _CLEAR_ERRORS / min(len(rows), _SAMPLE_ROWS) ** 0.5:
            break
        first = pair if lag == 1 else first
        total += pair[0] * pair[1] * max(0.75 * lag, 1)  # it stands for the lags around it
        lag *= 2
    return Correlations(*first, total)


def dependent_rows(
    correlations: Correlations, features_per_row: float, grouped: bool
) -> Iterator[Finding]:
    """A probe leaks where both its features and its label resemble their neighbours'.

    R² then gains about 4 (d / N) times the sum of a(k) b(k).
    """
    optimism = 4 * min(features_per_row, 1) * correlations.total
    if optimism > _LARGE_OPTIMISM or correlations.features * correlations.factors > _LARGE_PRODUCT:
        other = "" if grouped else " for a time series, or groups (--groups) for repeated subjects"
        yield Finding(
            "dependent_rows",
            f"Neighbouring rows are alike (correlation {correlations.features:.2f} in the "
            f"features, and up to {correlations.factors:.2f} in the factors), so shuffled folds "
            "score rows that they "
            f'have all but seen; use blocked folds (split="blocked", --split blocked){other}.',
        )


def _correlations(features: Matrix, factors: Matrix, lag: int) -> tuple[float, float]:
    rows = spread(len(features) - lag, _SAMPLE_ROWS)
    both = np.concatenate([rows, rows + lag])
    x = standardized(features[np.ix_(both, spread(features.shape[1], _SAMPLE_FEATURES))])
    z = standardized(factors[both])
    # Rows that are merely sorted by a factor are alike only in what that factor explains.
    x -= z @ np.linalg.lstsq(z.T @ z, z.T @ x, rcond=1e-10)[0]
    (x_now, x_later), (z_now, z_later) = np.split(x, 2), np.split(z, 2)
    unexplained = max(np.vdot(x, x) / 2, 1e-6 * len(rows))
    return float(np.vdot(x_now, x_later) / unexplained), float((z_now * z_later).mean(axis=0).max())


def spread(count: int, most: int) -> Ints:
    # Not evenly spaced, which could fall in step with runs of related rows.
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def standardized(values: AnyArray) -> Floats:
    centred = np.subtract(values, values[0], dtype=np.float64)
    centred -= centred.mean(axis=0)
    deviation = centred.std(axis=0)
    return np.asarray(centred / np.where(deviation > 0, deviation, 1))
