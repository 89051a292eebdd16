"""Columns of whole numbers that are no quantities: ids, and the codes of classes."""

import re
from typing import NamedTuple

import numpy as np

from everyprobe.checks.quick_fit import by_chance, random_half, skill
from everyprobe.core.limits import MAX_LEVELS
from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.rows import Schema, folds
from everyprobe.rows.recoding import column_of
from everyprobe.rows.sample import Sample

_ID_NAME = re.compile(r"(?i)(^|[^a-z])(id|idx|index|uid)$|(?-i:[a-z]I[dD]$)|#$|^unnamed: 0$")
_CLASS_NAME = re.compile(r"(?i)class|label|categor|cluster|target|intent|digit|type|tag")
_MOST_IDS = 2  # columns. More are ranks, or a design
_MANY_VALUES = 20  # from here, a column that is called an id names subjects, and not classes
_ROWS_PER_CLASS = 4
_CHANCE_PER_UNIT = 8  # the skill that chance can give, times the count of independent draws
_ANY_SPACING = 5  # values
_SMOOTH, _ROUGH = 3, 12  # the most contrasts of each kind
_MOST_COLUMNS = 64  # that are tested for classes


class _Tested(NamedTuple):
    codes: Ints
    n_values: int
    labels: Floats  # the number, and then its contrasts


def whole_columns(values: AnyArray, positions: list[int]) -> list[int]:
    """Those of these columns that hold only whole numbers and gaps."""
    for rows in (values[:16], values):  # the first rows rule out nearly all
        some = np.nan_to_num(rows[:, positions])
        positions = np.array(positions, int)[(some == np.round(some)).all(axis=0)].tolist()
    return positions


def id_columns(values: AnyArray, schema: Schema, free: list[int], n_rows: int) -> list[int]:
    """Those that count the rows off, or that are called ids. The last column never is one."""
    whole = whole_columns(values, free)
    called = [at for at in whole if is_called_id(schema.names[at], values[:, at])]
    if not schema.named and len(whole) > _MOST_IDS:  # an array of counts or pixels holds no ids
        return []
    some = np.sort(values[:64, whole], axis=0)
    distinct = np.array(whole, int)[(some[1:] != some[:-1]).all(axis=0)].tolist()
    counting = [at for at in distinct if _counts_off(values[:, at].astype(np.float64), n_rows)]
    ids = sorted({*called, *(counting if len(counting) <= _MOST_IDS else ())})
    return ids if len(ids) < len(schema.names) else []


def is_called_id(name: str, column: AnyArray) -> bool:
    return names_ids(name) and len(np.unique(column)) >= _MANY_VALUES


def names_ids(name: str) -> bool:
    return bool(_ID_NAME.search(name) and not _CLASS_NAME.search(name))


def is_in_order(column: AnyArray) -> bool:
    steps = np.diff(column.astype(np.float64))
    return bool((steps > 0).all() or (steps < 0).all())


def _counts_off(column: Floats, n_rows: int) -> bool:
    """Whether they are row numbers, which may have been shuffled, or have had rows taken out."""
    if len(np.unique(column)) < len(column) or np.isnan(column).any():
        return False
    if np.ptp(column) < 2 * n_rows:
        return True
    return is_in_order(column) and abs(np.corrcoef(column, np.arange(len(column)))[0, 1]) > 0.99


def class_codes(sample: Sample, free: list[int], groups: Ints | None, leak: bool) -> list[int]:
    """The factors whose numbers stand for classes, by the evidence of any representation.

    Features follow a quantity smoothly, so they predict smooth functions of it far better than
    ones that alternate from each value to the next. Between classes, no order is special. Under
    `leak`, it is enough that some recoding is clearly predicted better than the number.
    """
    tested: dict[int, _Tested] = {}
    for at in whole_columns(sample.factors, free):
        column = np.nan_to_num(sample.factors[:, at].astype(np.float64), nan=np.inf)
        values, codes = np.unique(column, return_inverse=True)
        n_values = int(np.isfinite(values).sum())
        plausible = 3 <= n_values <= min(MAX_LEVELS, len(sample) / _ROWS_PER_CLASS)
        if plausible and len(tested) < _MOST_COLUMNS:
            labels = np.column_stack([sample.factors[:, at], _contrasts(codes, n_values)])
            tested[at] = _Tested(codes, n_values, labels)
    if not tested:
        return []
    labels = np.hstack([one.labels for one in tested.values()])
    ends = np.cumsum([one.labels.shape[1] for one in tested.values()])[:-1]
    half, chance = _half(next(iter(tested.values())).codes, groups), by_chance(len(sample))
    found = set()
    for features in sample.features.values():
        skills = np.split(skill(features.standard, labels, half), ends)
        for (at, one), of_column in zip(tested.items(), skills, strict=True):
            of_number, of_contrasts = of_column[0], of_column[1:]
            gain = of_contrasts.sum() - of_number - len(of_contrasts) / len(sample)
            least = max(chance, _CHANCE_PER_UNIT / _n_units(one, groups))
            unordered = _is_unordered(of_contrasts, one.n_values, least)
            if (leak and gain > least) or (unordered and _are_codes(sample, at)):
                found.add(at)
    return sorted(found)


def _n_units(tested: _Tested, groups: Ints | None) -> int:
    """How often the value is drawn anew. Rows that are merely sorted by it each count."""
    codes = tested.codes
    if groups is not None:
        return len(np.unique(np.column_stack([groups, codes]), axis=0))
    n_runs = 1 + int(np.count_nonzero(np.diff(codes)))
    return n_runs if n_runs > 2 * tested.n_values else len(codes)


def _half(codes: Ints, groups: Ints | None) -> Mask:
    """Neighbours stay together, so that a probe cannot tell the values by knowing the subjects."""
    if groups is not None:
        return random_half(groups)
    return np.asarray(folds.within_classes(codes, 2).folds == 0)


def _contrasts(codes: Ints, n_values: int) -> Floats:
    """Uncorrelated functions of the value, from the smoothest to the roughest. A gap stays NaN."""
    orders = np.arange(n_values)
    if n_values > 2 * _ROUGH + 1:
        upper = np.linspace(n_values // 2, n_values - 1, _ROUGH).round()
        orders = np.concatenate([np.arange(_ROUGH + 1), upper])
    waves = np.cos(np.pi * np.outer(np.arange(n_values) + 0.5, orders) / n_values)
    roots = np.sqrt(np.bincount(codes)[:n_values, None])
    by_value = np.linalg.qr(waves * roots)[0][:, 1:] / roots
    return np.asarray(np.vstack([by_value, np.full(by_value.shape[1], np.nan)])[codes])


def _is_unordered(skills: Floats, n_values: int, chance: float) -> bool:
    smooth, rough = skills[: min(len(skills) // 2, _SMOOTH)], skills[len(skills) // 2 :]
    # Real codes give a ratio of 0.5 to 1.2. Quantities give under 0.45 with three values, where
    # the middle differs from both ends, and ever less with more.
    least_ratio = np.clip(2.5 / n_values, 0.2, 0.5)
    return bool(rough.sum() > chance and rough.mean() > least_ratio * smooth.mean())


def _are_codes(sample: Sample, at: int) -> bool:
    """Many codes are evenly spaced. The ages of a few subjects, whom a probe can know, are not."""
    values = np.unique(column_of(sample.source.factors.matrix, at)).astype(np.float64)
    values = values[np.isfinite(values)]
    if len(values) > MAX_LEVELS or (values != values.round()).any():
        return False
    steps = np.diff(values)
    # A subset of the classes leaves gaps, but stays within a short range.
    even = np.mean(steps == steps.min()) > 0.8 or (len(values) <= 10 and np.abs(values).max() <= 20)
    from_the_start = abs(values[0]) <= steps.min() or values[0] % 100 <= 1
    return len(values) <= _ANY_SPACING or bool(even and (from_the_start or len(values) <= 20))
