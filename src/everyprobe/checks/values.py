"""Values that stand for something else: codes for "missing", and packed bits."""

import numpy as np

from everyprobe.checks.whole_numbers import whole_columns
from everyprobe.core.types import AnyArray
from everyprobe.rows.sample import spread, standardized

_NINES = [sign * (10**digits - 1) for digits in range(1, 10) for sign in (1, -1)]
_CODES = np.array([-1, -99.9, -999.9, 999.9, -999.25, -32768, 32767, 65535, -1e6, *_NINES])
_LONG_CODE = 99  # a shorter one is often a real value
_SOME_BYTES = 256
_SOME_FACTORS = 64


def missing_code(values: AnyArray, free: list[int], short_too: bool) -> tuple[int, float] | None:
    """A column whose least or greatest value is a usual code, repeats, and is far from the rest."""
    codes = _CODES if short_too else _CODES[np.abs(_CODES) >= _LONG_CODE]
    for ends in (np.fmin.reduce(values), np.fmax.reduce(values)):
        usual = np.isclose(ends[:, None], codes, 1e-6, 0).any(axis=1)
        for at in np.intersect1d(np.flatnonzero(usual), free).tolist():
            code, column = float(ends[at]), values[:, at].astype(np.float64)
            rest = np.unique(column[(column != code) & np.isfinite(column)])
            # A second code, such as 998 for "refused", must not hide the first.
            rest = rest[np.abs(rest - code) > 0.025 * abs(code)]
            enough = len(rest) >= (2 if abs(code) >= _LONG_CODE else 5)
            repeats = np.count_nonzero(column == code) > 1
            if enough and repeats and np.abs(rest - code).min() > np.ptp(rest):
                return at, float(f"{code:.7g}" if code % 1 else code)
    return None


def are_packed_bits(values: AnyArray, factors: AnyArray, leak: bool) -> bool:
    """In a number the last bits are noise. In packed bits they tell as much as the first.

    `factors` are standardized. Under `leak`, bits that could hide one are enough.
    """
    every = list(range(values.shape[1]))
    if len(whole_columns(values, every)) < len(every) or values.min() < -128 or values.max() > 255:
        return False
    octets = values[:, spread(len(every), _SOME_BYTES)].astype(np.int16).astype(np.uint8)
    counts = np.bincount(octets.ravel(), minlength=256)
    if _are_sparse_bits(counts):
        return True
    varied = octets[:, [np.bincount(column).max() < len(octets) / 4 for column in octets.T]]
    if varied.shape[1] < octets.shape[1] / 2 or float(values.max()) - float(values.min()) < 200:
        return False
    by_range = counts.reshape(8, -1).sum(axis=1)
    if leak and by_range.min() > by_range.max() / 2:  # numbers thin out towards their ends
        return True
    factors = factors[:, spread(factors.shape[1], _SOME_FACTORS)]
    bits = standardized(np.unpackbits(varied, axis=1))
    excess = ((bits.T @ factors) ** 2 / len(factors) - 1)[:, factors.any(axis=0)]
    by_bit = excess.reshape(varied.shape[1], 8, -1)
    first, last = by_bit[:, :4], by_bit[:, 4:]
    if not last.size:
        return False
    clear = last.mean() > 8 * (2 / last.size) ** 0.5 or last.max() > 50
    return bool(clear and last.mean() > first.mean() / 10)


def _are_sparse_bits(counts: AnyArray) -> bool:
    """Fingerprints of molecules are such: nearly every byte is 0 or one of the powers of two."""
    powers = counts[2 ** np.arange(8)]
    return bool(powers.sum() > counts[1:].sum() / 2 and powers.min() > max(powers.max() / 10, 5))
