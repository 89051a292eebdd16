"""A cheap test of whether a search for a nonlinear unmixing may pay.

Linear components of a nonlinear mixing show one of two signs. Where the bends came first, each is
a lopsided version of one source. Otherwise their values follow curves of each other's. Sources
that merely grow loud together, as in real recordings, show neither.

The limits lie between our simulators and real EEG and ECG; `benchmarks/nonlinear_signs.py` counts.
"""

import numpy as np

from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.metrics import rhythms

_LOPSIDED = 0.15  # Bowley's skew between the outer deciles. A leaky ReLU gives 0.2 to 0.7
_DEGREE = 5  # of the curves
_MOST_VALUES = 2_000_000  # of the components, which bounds the time and the memory
_LEAST_SHARE = 0.0045  # of a component, that curves explain. One smooth layer gives 0.005 or more
# Real components, whose rows resemble the last, always depend a little on each other. So there the
# curves must stand further above chance.
_MEMORY = 0.3  # correlation
_ABOVE_CHANCE, _ABOVE_CHANCE_WITH_MEMORY = 2, 4


def may_be_nonlinear(components: Floats, segments: Ints, sample_rate: float | None) -> bool:
    """Whether most of the linear components, in time order and without drift, show either sign."""
    if not _shows_a_sign(components, segments):
        return False
    # One heart fills several components, which follow each other however linear the mixing is.
    is_free = ~_of_a_heart(components, sample_rate)
    return bool(is_free.all()) or _shows_a_sign(components[:, is_free], segments)


def _shows_a_sign(components: Floats, segments: Ints) -> bool:
    if components.shape[1] < 2:
        return False
    rows = slice(_MOST_VALUES // components.shape[1])
    low, middle, high = np.quantile(components[rows], [0.1, 0.5, 0.9], axis=0)
    skews = np.abs(high + low - 2 * middle) / np.where(high > low, high - low, 1)
    if np.median(skews) > _LOPSIDED:
        return True
    ranks = _ranks(components[rows])
    shares, over_chance = _curves(ranks, segments[rows])
    needed = _ABOVE_CHANCE if _memory(ranks) < _MEMORY else _ABOVE_CHANCE_WITH_MEMORY
    return bool(np.median(shares) > _LEAST_SHARE and np.median(over_chance) > needed)


def _of_a_heart(components: Floats, sample_rate: float | None) -> Mask:
    """Those that beat like one, or keep time with one that does."""
    is_heart = np.zeros(components.shape[1], bool)
    for at, trace in enumerate(components.T):
        if not is_heart[at] and rhythms.is_heart_rate(beats := rhythms.beats(trace), sample_rate):
            is_heart |= [rhythms.keeps_time(other, beats) for other in components.T]
            is_heart[at] = True
    return is_heart


def _memory(ranks: Floats) -> float:
    """The usual component's highest correlation with one of its last three values."""
    products = [np.abs((ranks[lag:] * ranks[:-lag]).sum(axis=0)) for lag in (1, 2, 3)]
    return float(np.median(np.max(products, axis=0) / (ranks * ranks).sum(axis=0)))


def _ranks(components: Floats) -> Floats:
    """Evenly spread from -1 to 1, so that no loud stretch decides."""
    return np.asarray((2 * components.argsort(axis=0).argsort(axis=0) + 1) / len(components) - 1)


def _curves(ranks: Floats, segments: Ints) -> tuple[Floats, Floats]:
    """The share of each component that curves of the others explain, and its ratio to chance.

    The curves are Legendre polynomials of degree 2 and up, which are orthonormal on ranks. So the
    share is a sum of squared means of products. Each mean is taken within each segment, and their
    spread gives what chance adds to its square, however much the rows resemble each other.
    """
    n = ranks.shape[1]
    # What the others explain by straight lines is taken out first.
    targets = ranks @ np.linalg.pinv(ranks.T @ ranks)
    targets /= targets.std(axis=0)
    sizes = np.sqrt(2 * np.arange(2, _DEGREE + 1) + 1)
    total, total_of_squares = np.zeros((2, n, n * len(sizes)))
    stretches = np.split(np.arange(len(ranks)), 1 + np.flatnonzero(np.diff(segments)))
    for rows in stretches:
        curves = np.polynomial.legendre.legvander(ranks[rows], _DEGREE)[:, :, 2:] * sizes
        products = targets[rows].T @ curves.reshape(len(rows), -1) / len(rows)
        total += products
        total_of_squares += products**2
    count = len(stretches)
    is_other = 1 - np.eye(n).repeat(len(sizes), axis=1)
    squares = ((total / count) ** 2 * is_other).sum(axis=1)
    spread = (total_of_squares / count * is_other).sum(axis=1) - squares
    chance = np.maximum(spread / max(count - 1, 1), np.finfo(float).eps)
    return squares - chance, squares / chance
