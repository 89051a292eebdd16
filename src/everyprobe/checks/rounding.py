"""How much of each factor's variance comes from its being rounded."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import qr

from everyprobe.core.types import Floats, Mask

_ROWS_FOR_A_STEP = 256
_COARSE = 1 / 3  # of a deviation: such a step is that of a rating or a flag, and is exact
_FINE = 1e-6  # of a deviation: what such a step adds is under the cutoff of the whitening
# In squared steps. Rounding gives a mix of length 1 the variance 1 / 12, and the spectrum leaves
# out mixes of up to 2.5 times that. The rest allows for the sample.
_NARROW = 1 / 3
_SAME_VARIANCE = 1.25  # as a ratio, which is four standard errors at 500 rows
_CLEAR_ERRORS = 4  # standard errors


def rounding_variances(factors: Floats) -> Floats:
    """For each column of (rows, factors), step² / 12, or 0 where its values count as exact."""
    decimal_steps = _decimal_steps(factors[:_ROWS_FOR_A_STEP])
    steps = np.where(decimal_steps > 0, decimal_steps, _half_steps(factors[:_ROWS_FOR_A_STEP]))
    deviations = factors.std(axis=0)
    rounded = steps < _COARSE * deviations
    on_grid = np.flatnonzero(rounded & (decimal_steps > _FINE * deviations))
    if len(on_grid) > 1:
        exact = _in_exact_mixes(np.round(factors[:, on_grid] / steps[on_grid]), steps[on_grid])
        rounded[on_grid[exact]] = False
    return np.where(rounded, steps**2 / 12, 0)


def _decimal_steps(values: Floats) -> Floats:
    """The largest power of ten, from 1 to 1e-6, of which a column holds multiples, or else 0."""
    steps = np.zeros(values.shape[1])
    for decimals in range(6, -1, -1):
        steps[_are_whole(values * 10**decimals)] = 10.0**-decimals
    return steps


def _are_whole(values: Floats) -> Mask:
    """Up to the rounding of float32, where that can tell."""
    slack = np.minimum(2e-7 * np.abs(values), 0.05)
    return np.asarray((np.abs(values - values.round()) <= slack).all(axis=0))


def _half_steps(values: Floats) -> Floats:
    """The typical spacing of a column that fits in half precision, or else 0."""
    steps = np.zeros(values.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        half = values.astype(np.float16)
        in_half = (half == values).all(axis=0)
        spacings = np.spacing(np.abs(half[:, in_half])).astype(float)
        steps[in_half] = np.sqrt(np.mean(spacings**2, axis=0))
    return steps


def _in_exact_mixes(counts: Floats, steps: Floats) -> Mask:
    """The columns of any narrow sum or difference that rounding does not explain.

    `counts` holds the values in steps. Adding and subtracting columns of one step gives a whole
    number of steps, which may well be a real count, such as the years between two ages. A mix with
    other weights converts between units.
    """
    covariance = np.cov(counts, rowvar=False)
    exact = np.zeros(len(steps), bool)
    for mix in _narrow_mixes(covariance):
        signs = np.round(mix)
        columns = np.flatnonzero(signs)
        if np.abs(signs).max() > 1 or np.ptp(steps[columns]):
            continue
        totals = counts[:, columns] @ signs[columns]
        is_that_mix = 0 < totals.var() <= _SAME_VARIANCE * (mix @ covariance @ mix)
        if is_that_mix and not _is_rounding(totals, signs[columns]):
            exact[columns] = True
    return exact


def _narrow_mixes(covariance: Floats) -> Iterator[Floats]:
    """The mixes that vary by about a step, in echelon form, so that each takes few columns."""
    variances, mixes = np.linalg.eigh(covariance)
    narrow = mixes[:, variances < _NARROW].T
    if len(narrow):
        pivots = qr(narrow, mode="r", pivoting=True)[1][: len(narrow)]
        yield from np.linalg.solve(narrow[:, pivots], narrow)


def _is_rounding(totals: Floats, signs: Floats) -> bool:
    """Whether a signed sum of columns, in steps, is what rounding makes of a constant."""
    n_columns, mean = len(signs), abs(totals.mean())
    whole = 10 ** np.round(np.log10(max(mean, 1)))
    if not np.ptp(signs) and abs(mean - whole) <= n_columns / 2:
        return True  # shares of 1 or of 100, whichever way they were rounded
    if n_columns == 2:
        return False  # one quantity, rounded twice to the same step, would give the same value
    # Parts and their total: the errors have no bias, and each adds its twelfth.
    unbiased = abs(mean - round(mean)) <= _CLEAR_ERRORS * totals.std() / len(totals) ** 0.5
    slack = _CLEAR_ERRORS * np.std((totals - totals.mean()) ** 2) / len(totals) ** 0.5
    return bool(unbiased and totals.var() <= n_columns / 12 + slack)
