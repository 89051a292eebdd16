"""Whether neighbouring rows are alike enough to flatter shuffled folds. It reads a sample."""

from collections.abc import Iterator

import numpy as np

from everyprobe.core.data.device_arrays import OnDevice
from everyprobe.core.diagnostics.findings import Finding
from everyprobe.core.types import AnyArray, Floats, Ints, Matrix

_SAMPLE_ROWS = 2_048
_SAMPLE_FEATURES = 32
_LEAST_ROWS = 32
_CLEAR_ERRORS = 4
_LARGE_OPTIMISM = 0.02  # in R²
_LARGE_PRODUCT = 0.25  # of the two correlations: it makes the intervals a quarter too narrow


class Opening:
    """The first rows of a stream, in a few of their features: all that this check needs."""

    def __init__(self) -> None:
        self._batches: list[tuple[Matrix, Matrix]] = []
        self._count = self._d = 0

    def add(self, features: Matrix, factors: Matrix) -> None:
        if count := min(len(features), _SAMPLE_ROWS - self._count):
            self._count, self._d = self._count + count, features.shape[1]
            columns = _spread(self._d, _SAMPLE_FEATURES), np.arange(factors.shape[1])
            sample = _copied(features, count, columns[0]), _copied(factors, count, columns[1])
            self._batches.append(sample)

    def adopt(self, other: "Opening") -> None:
        if other._count > self._count:
            self._batches, self._count, self._d = [*other._batches], other._count, other._d

    def examine(self, n_rows: int) -> tuple[Finding, ...]:
        if not self._batches:
            return ()
        features, factors = map(np.concatenate, zip(*self._batches, strict=True))
        return tuple(dependent_rows(features, factors, self._d / n_rows))


def dependent_rows(
    features: AnyArray, factors: AnyArray, features_per_row: float
) -> Iterator[Finding]:
    """A probe leaks where both its features and its label resemble their neighbours'.

    With correlations a(k) and b(k) at lag k, R² gains about 4 (d / N) times the sum of a(k) b(k).
    """
    if len(features) < _LEAST_ROWS:
        return
    first, total, lag = (0.0, 0.0), 0.0, 1
    while lag <= len(features) // 8:
        pair = _correlations(features, factors, lag)
        if min(pair) < _CLEAR_ERRORS / min(len(features), _SAMPLE_ROWS) ** 0.5:
            break
        first = pair if lag == 1 else first
        total += pair[0] * pair[1] * max(0.75 * lag, 1)  # it stands for the lags around it
        lag *= 2
    optimism = 4 * min(features_per_row, 1) * total
    if optimism > _LARGE_OPTIMISM or first[0] * first[1] > _LARGE_PRODUCT:
        yield Finding(
            "dependent_rows",
            f"Neighbouring rows are alike (correlation {first[0]:.2f} in the features, and up to "
            f"{first[1]:.2f} in the factors), so shuffled folds score rows that they have all "
            'but seen; use blocked folds (split="blocked", --split blocked) for a time series, '
            "or groups (--groups) for repeated subjects.",
        )


def _copied(values: Matrix, n_rows: int, columns: Ints) -> Matrix:
    chosen = slice(n_rows), columns
    return values.part(chosen) if isinstance(values, OnDevice) else values[chosen]


def _correlations(features: AnyArray, factors: AnyArray, lag: int) -> tuple[float, float]:
    rows = _spread(len(features) - lag, _SAMPLE_ROWS)
    both = np.concatenate([rows, rows + lag])
    x = _standardized(features[np.ix_(both, _spread(features.shape[1], _SAMPLE_FEATURES))])
    z = _standardized(factors[both])
    # Rows that are merely sorted by a factor are alike only in what that factor explains.
    x -= z @ np.linalg.lstsq(z.T @ z, z.T @ x, rcond=1e-10)[0]
    (x_now, x_later), (z_now, z_later) = np.split(x, 2), np.split(z, 2)
    unexplained = max(np.vdot(x, x) / 2, 1e-6 * len(rows))
    return float(np.vdot(x_now, x_later) / unexplained), float((z_now * z_later).mean(axis=0).max())


def _spread(count: int, most: int) -> Ints:
    # Not evenly spaced, which could fall in step with runs of related rows.
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _standardized(values: AnyArray) -> Floats:
    centred = np.subtract(values, values[0], dtype=np.float64)
    centred -= centred.mean(axis=0)
    deviation = centred.std(axis=0)
    return np.asarray(centred / np.where(deviation > 0, deviation, 1))
