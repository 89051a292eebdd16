"""What a sample of the values shows: ids, class codes, codes for "missing", and rounding."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from everyprobe.checks.rounding import rounding_variances
from everyprobe.checks.serial_correlation import spread, standardized
from everyprobe.core.errors import Finding, listing
from everyprobe.core.types import AnyArray, Floats
from everyprobe.rows import Batch, Schema

_LEAST_ROWS = 30
_SOME_FEATURES = 128
_ID_NAME = re.compile(r"(?i)(^|[^a-z])(id|idx|index|uid)$|(?-i:[a-z]I[dD]$)|#$|^unnamed: 0$")
_CLASS_NAME = re.compile(r"(?i)(^|[^a-z])(class|label|category|digit|cluster)(_?(id|idx|code))?$")
_MOST_CLASSES = 100
_NINES = [sign * (10**digits - 1) for digits in range(1, 10) for sign in (1, -1)]
_CODES = np.array([-1, -99.9, -999.9, 999.9, -999.25, -32768, 32767, 65535, *_NINES])


class Values(NamedTuple):
    findings: tuple[Finding, ...] = ()
    rounding: tuple[tuple[str, float], ...] = ()  # a factor, and the variance that rounding adds


def examine_values(rows: Batch, features: Schema, factors: Schema) -> Values:
    if len(rows) < _LEAST_ROWS:
        return Values()
    x, every = np.asarray(rows.features), np.asarray(rows.factors, np.float64)
    z, names = every[:, factors.plain], [factors.names[at] for at in factors.plain]
    some = x[:, spread(x.shape[1], _SOME_FEATURES)]
    findings = [
        *_missing_code(z, names, "Factor", any_value=True),
        *_missing_code(x, features.names, "Feature", any_value=False),
        *_whole_numbers(z, names, some),
        *_packed_bits(some, every),
    ]
    rounding = zip(names, rounding_variances(z).tolist(), strict=True)
    return Values(
        tuple(findings), tuple((name, variance) for name, variance in rounding if variance)
    )


def _missing_code(
    values: AnyArray, names: list[str] | tuple[str, ...], role: str, any_value: bool
) -> Iterator[Finding]:
    """A column's least or greatest value, where it repeats and stands far from all the others."""
    for ends in (values.min(axis=0), values.max(axis=0)):
        usual = np.isclose(ends[:, None], _CODES, 1e-6, 0).any(axis=1)
        for at in np.flatnonzero(usual | (any_value & (ends != 0))):
            code, column = float(ends[at]), values[:, at].astype(np.float64)
            if (column == code).sum() < 2:
                continue
            rest = np.unique(column[column != code])
            if len(rest) < 5:
                continue
            if np.abs(rest - code).min() > (1 if usual[at] else 10) * np.ptp(rest):
                yield Finding(
                    "missing_code",
                    f"{role} {names[at]!r} holds {code:.10g} in several rows, far from all its "
                    'other values, which looks like a code for "missing"; if it is, pass '
                    f'missing_value={code:.10g} and missing="drop" (--missing-value {code:.10g} '
                    "--missing drop).",
                )
                return


def _whole_numbers(z: Floats, names: list[str], x: AnyArray) -> Iterator[Finding]:
    ids, classes = [], []
    for at in np.flatnonzero((z == z.round()).all(axis=0)):
        column, name = z[:, at], names[at]
        levels, codes = np.unique(column, return_inverse=True)
        counted_off = len(levels) == len(column) and np.ptp(levels) < 2 * len(column)
        rising = (np.diff(column) > 0).all()
        dense = 3 <= len(levels) <= min(_MOST_CLASSES, len(column) / 5) and levels[0] in (0, 1)
        dense = dense and bool(np.ptp(levels) < len(levels))
        if dense and (_CLASS_NAME.search(name) or _is_unordered(codes, x, levels[0] == 0)):
            classes.append(name)
        elif counted_off or rising or (len(levels) > 2 and _ID_NAME.search(name)):
            ids.append(name)
    if ids:
        yield Finding(
            "id_factor",
            f"Factor {listing(ids)} looks like an id or a row number, which no features should "
            "predict, so it will pose as the blind spot; leave it out with factor_columns= "
            "(--factor-columns), or name it in ids= (--id) or groups= (--groups).",
        )
    if classes:
        yield Finding(
            "class_codes",
            f"Factor {listing(classes)} looks like class numbers, but was regressed as a "
            "quantity; if it holds classes, name it in categorical= (--categorical).",
        )


def _is_unordered(codes: AnyArray, x: AnyArray, from_zero: bool) -> bool:
    """The features of a rating or a count move one way as it grows. Those of classes do not."""
    counts, x = np.bincount(codes), standardized(x)
    means = np.eye(len(counts))[codes].T @ x / counts[:, None]
    chance = np.count_nonzero(x.any(axis=0))  # what noise adds for each degree of freedom
    between = counts @ np.sum(means**2, axis=1) - chance * (len(counts) - 1)
    along = np.sum((standardized(codes[:, None]).T @ x) ** 2) / len(x) - chance
    noise = 5 * (2 * chance * (len(counts) - 1)) ** 0.5
    # A rating starts at 1, and a count tails off.
    likely = from_zero and counts.min() > counts.max() / 3
    if between < noise:  # the features cannot tell
        return bool(likely)
    return bool(between - along > max(noise, (0.2 if likely else 0.45) * between))


def _packed_bits(x: AnyArray, z: Floats) -> Iterator[Finding]:
    """In a number the last bits are noise. In packed bits they tell as much as the first."""
    if not (x == x.round()).all() or x.min() < -128 or x.max() > 255:
        return
    octets = x.astype(np.int64).astype(np.uint8)
    octets = octets[:, [np.bincount(column).max() < len(octets) / 4 for column in octets.T]]
    if octets.shape[1] < x.shape[1] / 2 or np.ptp(x.astype(np.int64)) < 200:
        return
    z, bits = standardized(z), standardized(np.unpackbits(octets, axis=1))
    excess = ((bits.T @ z) ** 2 / len(z) - 1)[:, z.any(axis=0)].reshape(octets.shape[1], 8, -1)
    first, last = excess[:, :4], excess[:, 4:]
    if last.size and last.mean() > max(8 * (2 / last.size) ** 0.5, first.mean() / 10):
        yield Finding(
            "packed_bits",
            "The features are bytes whose last bits tell as much as their first, as numpy.packbits "
            "leaves them, and a probe cannot read those; pass unpack_bits=True (--unpack-bits).",
        )
