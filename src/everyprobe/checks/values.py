"""Values that stand for something else: codes for "missing", and packed bits."""

import numpy as np

from everyprobe.checks.whole_numbers import whole_columns
from everyprobe.core.types import AnyArray
from everyprobe.rows.sample import spread, standardized

_REPEATED = [digit * (10**length - 1) // 9 for length in range(2, 10) for digit in (6, 7, 8, 9)]
_NEAR_NINES = [10**length - less for length in range(2, 10) for less in (2, 3, 4)]
_OF_INSTRUMENTS = [-99.9, -999.9, 999.9, -999.25, -32768, 32767, 65535, -1e6]
_LONG_CODES = np.array(
    [sign * code for code in _REPEATED + _NEAR_NINES for sign in (1, -1)] + _OF_INSTRUMENTS
)
_SHORT_CODES = np.array([*range(-9, 0), 8, 9])  # which are often real values
_MOST_CODES = 5  # in one column, as for "refused" and "does not know"
_MANY_COLUMNS, _MANY_ALIKE = 256, 0.25
_SOME_BYTES = 256
_SOME_FACTORS = 64


def missing_codes_of(
    values: AnyArray, free: list[int], short_too: bool
) -> tuple[int, AnyArray] | None:
    """A column whose outermost values are usual codes, repeat, and are far from the rest."""
    usual = np.concatenate([_LONG_CODES, _SHORT_CODES]) if short_too else _LONG_CODES
    for sign, ends in ((1, np.fmin.reduce(values)), (-1, np.fmax.reduce(values))):
        for at in np.intersect1d(np.flatnonzero(_among(ends, usual)), free).tolist():
            column = values[np.isfinite(values[:, at]), at]
            outermost = np.unique(column)[::sign][:_MOST_CODES]
            n_usual = int(np.cumprod(_among(outermost, usual)).sum())
            for count in range(n_usual, 0, -1):
                codes = outermost[:count]
                if _stand_apart(codes, column) and not _is_ordinary(codes[-1], values, usual):
                    return at, codes
    return None


def _among(values: AnyArray, codes: AnyArray) -> AnyArray:
    return np.asarray(np.isclose(values[:, None], codes, 1e-6, 0).any(axis=1))


def _is_ordinary(code: float, values: AnyArray, usual: AnyArray) -> bool:
    """Among many columns that hold values of its size, one ends on a usual code by chance."""
    if values.shape[1] < _MANY_COLUMNS:
        return False
    near = np.abs(values - np.float64(code)) < abs(code) / 10
    distinct, places = np.unique(values[near], return_inverse=True)
    near[near] = ~_among(distinct, usual)[places]
    return bool(near.any(axis=0).mean() > _MANY_ALIKE)


def _stand_apart(codes: AnyArray, column: AnyArray) -> bool:
    """The last code is the nearest to the other values."""
    rest, code = column[~np.isin(column, codes)].astype(np.float64), float(codes[-1])
    n_values, is_short = len(np.unique(rest)), abs(code) < 10
    if len(rest) > len(column) - 2 or n_values < (5 if is_short else 2):
        return False
    gap, width = np.abs(rest - code).min(), np.ptp(np.quantile(rest, [0.01, 0.99]))
    if not width or (is_short and code > 0):
        width = np.ptp(rest)
    return bool(gap > max(width, abs(code) / 4))


def are_packed_bits(values: AnyArray, factors: AnyArray, leak: bool) -> bool:
    """In a number the last bits are noise. In packed bits they tell as much as the first.

    `factors` are standardized. Under `leak`, bits that could hide one are enough.
    """
    every = list(range(values.shape[1]))
    if len(whole_columns(values, every)) < len(every) or values.min() < -128 or values.max() > 255:
        return False
    octets = values[:, spread(len(every), _SOME_BYTES)].astype(np.int16).astype(np.uint8)
    counts = np.bincount(octets.ravel(), minlength=256)
    if _are_mirrored(counts):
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


def _are_mirrored(counts: AnyArray) -> bool:
    """In fingerprints and masks, a byte is as common as its mirror image, not its neighbours."""
    every = np.arange(256, dtype=np.uint8)
    mirror = np.packbits(np.unpackbits(every[:, None], axis=1), axis=1, bitorder="little")[:, 0]
    inner = np.setdiff1d(every[mirror != every], [1, 128, 254, 127])  # 0 and 255 are always common
    from_mirror, from_neighbours = (
        np.abs(counts[inner] - other).sum()
        for other in (counts[mirror[inner]], (counts[inner - 1] + counts[inner + 1]) / 2)
    )
    total = counts[inner].sum()
    return bool(min(counts[1], counts[128]) > 5 and from_mirror < min(from_neighbours, total) / 2)
