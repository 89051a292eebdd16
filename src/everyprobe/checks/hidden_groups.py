"""Groups that nobody named, such as subjects, whom a probe can know in place of the label."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from everyprobe.checks.classes import held_by_one_group
from everyprobe.checks.quick_fit import by_chance, random_half, skill
from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows.sample import Sample, spread

_LEAST_GROUPS, _LEAST_IF_CALLED_SO = 20, 5
_SUBJECT_NAME = re.compile(r"(?i)subj|speaker|patient|participant|donor|animal|session|recording")
_MOST_DISTINCT = 0.8  # of the sampled rows
_MOST_COLUMNS = 64  # of the factors
_MOST_FITS = 6
_LEAST_GAIN = 0.01  # in R²
_MOST_TIMES_GAIN = 8  # a skill that is larger cannot come mostly from the groups
_CLEAR_ERRORS = 4
_MOST_LEFT = 0.9  # of the skill. It is lenient, since an audit of all the rows has the last word


def may_name_groups(name: str, n_values: int, n_rows: int) -> bool:
    """A few values are mostly kinds of rows, and not subjects, unless the name says so."""
    least = _LEAST_IF_CALLED_SO if _SUBJECT_NAME.search(name) else _LEAST_GROUPS
    return least <= n_values <= _MOST_DISTINCT * n_rows


def repeating_factors(sample: Sample, free: list[int]) -> Iterator[tuple[int, Ints]]:
    """The factors that are quantities but might name groups, with their codes in the sample."""
    for at in np.array(free, int)[spread(len(free), _MOST_COLUMNS)].tolist():
        values, codes = np.unique(sample.factors[:, at], return_inverse=True)
        if may_name_groups("", len(values), len(sample)):
            yield at, codes


def suspected(sample: Sample, candidates: Mapping[str, Ints]) -> Iterator[tuple[str, list[int]]]:
    """The candidates under which some factors lose much skill, with those factors' columns.

    Each candidate has a code for each sampled row. Those that lose most come first.
    """
    features = sample.representation
    if not candidates or not features.sketch.any():
        return
    left, width = _beyond_factors(features.sketch, sample.standard_factors), len(features.deviation)
    gains = {name: _gain(left, width, name, codes) for name, codes in candidates.items()}
    likely = sorted((name for name in gains if gains[name] > _LEAST_GAIN), key=gains.__getitem__)
    if not likely:
        return
    tasks = spread(sample.factors.shape[1], 4 * _MOST_COLUMNS)
    labels = sample.factors[:, tasks]
    plain = skill(features.standard, labels, sample.folds % 2 == 0)
    losing = {}
    for name in likely[-_MOST_FITS:]:
        lost = (plain > by_chance(len(sample))) & (plain < _MOST_TIMES_GAIN * gains[name])
        lost &= ~np.isin(tasks, held_by_one_group(sample, candidates[name]))
        if not lost.any():
            continue
        grouped = skill(features.standard, labels, random_half(candidates[name]))
        lost &= grouped < _MOST_LEFT * plain
        if lost.any():
            losing[name] = float((plain - grouped)[lost].max()), tasks[lost].tolist()
    for name in sorted(losing, key=lambda name: -losing[name][0]):
        yield name, losing[name][1]


def _gain(left: AnyArray, width: int, name: str, codes: Ints) -> float:
    """About how much R² a probe could gain by knowing the groups, from the features alone.

    That is d / G times the share of their variance that lies between G groups. `left` is their
    sketch without what the factors explain.
    """
    from scipy.sparse import csc_array  # slow to import

    codes = np.unique(codes, return_inverse=True)[1]
    sizes = np.bincount(codes)
    n_rows, n_groups = len(codes), len(sizes)
    if not may_name_groups(name, n_groups, n_rows):
        return 0.0
    sums = csc_array((np.ones(n_rows, np.float32), codes, np.arange(n_rows + 1))) @ left
    between = float(np.einsum("ij,ij,i->", sums, sums, 1 / sizes))
    share = between / max(float(np.vdot(left, left)), 1e-6 * left.size)
    by_luck = (n_groups - 1) / (n_rows - 1)
    if share - by_luck < _CLEAR_ERRORS * (2 * by_luck * (1 - by_luck) / left.size) ** 0.5:
        return 0.0
    return float((share - by_luck) / (1 - by_luck) * width / n_groups)


def _beyond_factors(sketch: AnyArray, factors: AnyArray) -> AnyArray:
    """Many factors could name the groups between them, so only a few are taken out."""
    some = factors[:, spread(factors.shape[1], _LEAST_GROUPS // 2)].astype(np.float64)
    weights = np.linalg.lstsq(some.T @ some, some.T @ sketch, rcond=1e-9)[0]
    return np.asarray(sketch - some @ weights, np.float32)
