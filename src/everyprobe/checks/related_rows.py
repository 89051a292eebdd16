"""Whether neighbouring rows are so alike that shuffled folds would flatter a probe."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.rows.matrices import pieces
from everyprobe.rows.sample import LEAST_ROWS, RUN, Sample, SampledFeatures, spread, standardized

_CLEAR_ERRORS = 4
_LEAST_LIKENESS = 0.03  # of the features. Rows that are only sorted stay under it
_LARGE_OPTIMISM = 0.02  # in R²
_LARGE_PRODUCT = 0.25  # of the two correlations: it makes the intervals a quarter too narrow
_MOST_PAIRS = 2_048  # more, from the same runs, tell little more
_MOST_NUMBERS = 512  # factors, of those that are taken out of the features
_KNOTS = 8
_LEAST_KEY_VALUES = 20  # a sorted feature with fewer may number the subjects
_FEW_LEVELS = 10  # that a label takes in turn
_SLOW_FACTORS = 4
_TELLS = 0.1  # a correlation
_SPIKE = 3  # times the length that 99% of the rows stay under
_FEW_STRETCHES = 18  # independent ones. Two random walks read as 6 to 15, and 20 subjects over 20
_FOLLOWS = 0.25  # a correlation between the signs of changes


class Likeness(NamedTuple):
    """Correlations between one row and the next."""

    features: float
    factors: float  # the largest of a factor

    def flatters(self, total: float, features_per_row: float) -> bool:
        """Whether it makes shuffled folds too good, or too sure.

        With a(k) and b(k) the two correlations at lag k, R² gains about 4 (d / N) times the sum of
        a(k) b(k), which is the `total`.
        """
        optimism = 4 * min(features_per_row, 1) * total
        return optimism > _LARGE_OPTIMISM or self.features * self.factors > _LARGE_PRODUCT

    def __str__(self) -> str:
        return (
            f"Neighbouring rows are alike (correlation {self.features:.2f} in the features, and "
            f"up to {self.factors:.2f} in the factors)"
        )


class _Lag(NamedTuple):
    earlier: Ints  # places in the sample
    later: Ints
    span: float  # how many lags of the whole input it stands for


def likeness(sample: Sample, names: list[str], least_width: int = 0) -> Likeness | None:
    """That of the first of these representations whose rows are related, if any are.

    A probe leaks where both its features and its label resemble their neighbours'.
    """
    if len(sample) < LEAST_ROWS:
        return None
    factors = _calmed(sample.standard_factors)
    if sample.controls.size:
        factors = standardized(_left(factors, _basis(standardized(sample.controls))))
    clear = _CLEAR_ERRORS / min(len(sample), _MOST_PAIRS) ** 0.5
    lags: list[tuple[_Lag, float]] = []
    for lag in _lags(sample):
        of_factors = float(_correlations(factors, lag).max())
        if of_factors < clear:
            break
        lags.append((lag, of_factors))
    if not lags:
        return None
    # Rows that are merely sorted by a factor are alike only in what that factor explains.
    by_factors = _explaining(sample)
    for name in names:
        features = sample.features[name]
        explained = _basis(np.hstack([by_factors, _sort_key(features, factors, lags[0][0], clear)]))
        left = _left(_calmed(features.sketch), explained)
        first, total = 0.0, 0.0
        for lag, of_factors in lags:
            if not (of_features := _clear_correlation(left, lag)):
                break
            first = first or of_features
            total += of_features * of_factors * lag.span
        alike = Likeness(first, min(lags[0][1], 1.0))
        if alike.flatters(total, max(features.values.shape[1], least_width) / sample.n_rows):
            return alike
        # One feature that drifts is lost among many, but is enough to feign skill.
        telling = _left(_telling(features.standard, factors, lags[0][0]), explained)
        alike = Likeness(_clear_correlation(telling, lags[0][0]), alike.factors)
        if alike.flatters(0, 0):
            return alike
    return None


def label_runs(sample: Sample) -> Ints | None:
    """Each source row's run of equal labels, if most rows have the labels of the one before."""
    same = (sample.factors[1:] == sample.factors[:-1]).all(axis=1)
    if same[np.diff(sample.positions) == 1].sum() < len(sample) / 2:
        return None
    changes, last = [], None
    for piece in pieces(sample.source.factors.matrix):
        changes.append(starts_run(piece, last))
        last = piece[-1].copy()
    return np.asarray(np.cumsum(np.concatenate(changes)))


def starts_run(factors: AnyArray, before: AnyArray | None) -> Mask:
    """Whether each row's labels differ from those of the row before."""
    first = before is None or before.shape != factors[0].shape or (before != factors[0]).any()
    return np.append(first, (factors[1:] != factors[:-1]).any(axis=1))


def neighbours_alike(sample: Sample) -> bool:
    """A weaker test, for rows so few that their factors may not have changed yet."""
    lag = next(_lags(sample), None) if len(sample) >= LEAST_ROWS else None
    return bool(lag and _clear_correlation(_calmed(sample.representation.sketch), lag))


def drifting(
    sample: Sample, labels: AnyArray, fitted: Floats, held_out: Floats
) -> tuple[int, float] | None:
    """A label that changes, with its prediction, too slowly for stretches to test the probe.

    Two such series often agree by chance. If their quick changes agree too, that is no chance.
    `fitted` has the predictions of one probe, and `held_out` those of the folds.

    Returns:
        The label's column, and how many independent stretches the rows hold of it.
    """
    labels, fitted, lags = standardized(labels), standardized(fitted), [*_lags(sample)]
    total = np.zeros(labels.shape[1])
    for lag in lags:
        of_labels, of_predictions = (_correlations(one, lag).clip(0) for one in (labels, fitted))
        total += of_labels * of_predictions * lag.span
    n_stretches = sample.n_rows / (1 + 2 * total)
    for step in (1, max(len(sample) // 128, 1)):
        changes = [one[step::step] - one[:-step:step] for one in (labels, held_out)]
        # By their signs, since a few jumps, as between subjects, must not carry it.
        agreement = np.mean(np.sign(changes[0]) * np.sign(changes[1]), axis=0)
        least = max(_FOLLOWS, _CLEAR_ERRORS / len(changes[0]) ** 0.5)
        n_stretches[agreement > least] = np.inf
    at = int(n_stretches.argmin())
    return (at, float(n_stretches[at])) if n_stretches[at] < _FEW_STRETCHES else None


def change_seldom(sample: Sample, labels: AnyArray) -> Mask:
    """Whether each label, apart from its noise, takes only a few levels in turn."""
    labels, lags = standardized(labels), [*_lags(sample)]
    of_neighbours = _correlations(labels, lags[0])
    length = sum(2 * _correlations(labels, lag).clip(0) * lag.span for lag in lags)
    return np.asarray(
        (of_neighbours > _TELLS) & (_FEW_LEVELS * length > of_neighbours * sample.n_rows)
    )


def likeness_across_cuts(sample: Sample, classes: Ints, folds: Ints) -> float:
    """The features' correlation over half of a stretch, where stretches cut runs of one class.

    If it is high, a probe can tell a row's class by when it came, as in a recording that shows
    each class in one block. It is 0 where that is not clear.
    """
    new_class, new_fold = np.diff(classes) != 0, np.diff(folds) != 0
    n_cuts = np.count_nonzero(new_fold & ~new_class)
    if n_cuts < np.count_nonzero(new_class) or len(sample) < LEAST_ROWS:
        return 0.0
    step = max(len(sample) // (2 * int((new_fold | new_class).sum())), 1)
    earlier = np.flatnonzero(classes[sample.places[step:]] == classes[sample.places[:-step]])
    if len(earlier) < LEAST_ROWS:
        return 0.0
    left = _left(_calmed(sample.representation.sketch), _basis(_explaining(sample)))
    correlation = _clear_correlation(left, _Lag(earlier, earlier + step, span=0))
    return correlation if correlation > _LARGE_PRODUCT else 0.0


def _lags(sample: Sample) -> Iterator[_Lag]:
    """Rows that lie 1, 2, 4 and so on apart in the sample, which past a run is much further."""
    positions, pairs = sample.positions, []
    for power in range(int(math.log2(len(sample) / 8)) + 1):
        step = 2**power
        distances = positions[step:] - positions[:-step]
        earlier = np.arange(len(distances))
        if step < RUN and (distances == step).sum() >= LEAST_ROWS:
            earlier = earlier[distances == step]
        pairs.append((earlier, earlier + step, max(float(np.median(distances[earlier])), 1)))
    start = 0.5
    for at, (earlier, later, distance) in enumerate(pairs):
        further = pairs[at + 1][2] if at + 1 < len(pairs) else 2 * distance
        stop = math.sqrt(distance * further)
        yield _Lag(earlier, later, stop - start)
        start = stop


def _telling(standard: AnyArray, factors: AnyArray, lag: _Lag) -> AnyArray:
    """For the factors that change most slowly, a mix of the features that go with them most."""
    slowest = np.argsort(-_correlations(factors, lag))[:_SLOW_FACTORS]
    correlations = standard.T @ factors[:, slowest] / len(standard)
    mixes = standard @ correlations**3
    return _calmed(standardized(mixes) * (np.abs(correlations).max(axis=0) > _TELLS))


def _calmed(standard: AnyArray) -> AnyArray:
    """Without a few spikes, which would hold all the variance and hide what the rest show."""
    squares = np.einsum("ij,ij->i", standard, standard)
    spikes = squares > _SPIKE**2 * np.quantile(squares, 0.99)
    return standardized(np.where(spikes[:, None], np.nan, standard)) if spikes.any() else standard


def _correlations(standard: AnyArray, lag: _Lag) -> AnyArray:
    products = np.einsum("ij,ij->j", standard[lag.earlier], standard[lag.later])
    return np.asarray(products / len(lag.earlier))


def _clear_correlation(centred: AnyArray, lag: _Lag) -> float:
    """That of all the columns together, or 0 if it is slight or could be chance."""
    products = np.einsum("ij,ij->i", centred[lag.earlier], centred[lag.later])
    size = max(float(np.vdot(centred, centred)) / len(centred), 1e-6 * centred.shape[1])
    error = products.std() / min(len(products), _MOST_PAIRS) ** 0.5
    if products.mean() < max(_CLEAR_ERRORS * error, _LEAST_LIKENESS * size):
        return 0.0
    return min(float(products.mean() / size), 1.0)


def _explaining(sample: Sample) -> AnyArray:
    """The factors, the controls, and any bent function of a factor by which the rows are sorted."""
    factors, plain = sample.standard_factors, np.array(sample.source.factors.schema.plain, int)
    numbers = plain[spread(len(plain), min(_MOST_NUMBERS, len(sample) // 4))]
    levels = np.setdiff1d(np.arange(factors.shape[1]), plain)
    columns = [factors[:, numbers], factors[:, levels], standardized(sample.controls)]
    return np.hstack([*columns, *_bends_of_sorted(factors[:, numbers])])


def _sort_key(features: SampledFeatures, factors: AnyArray, lag: _Lag, clear: float) -> AnyArray:
    """Bent functions of a feature by which the rows are sorted, if only they make labels alike."""
    none = np.empty((len(factors), 0), np.float32)
    keys = _bends_of_sorted(features.standard[:, :_MOST_NUMBERS], _LEAST_KEY_VALUES)
    bends = np.hstack([none, *keys])
    if not bends.size:
        return none
    left = standardized(_left(factors, _basis(bends)))
    return bends if _correlations(left, lag).max() < clear else none


def _bends_of_sorted(standard: AnyArray, least_values: int = 0) -> Iterator[AnyArray]:
    steps = np.diff(standard, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    # A few steps back allow for rows in several sorted parts.
    for at in np.flatnonzero(np.minimum(rises, falls) < np.maximum(rises, falls) / 20)[:2]:
        values, rank = np.unique(standard[:, at], return_inverse=True)
        few = len(values) <= 2 * _KNOTS
        knots = np.arange(len(values)) if few else np.quantile(rank, np.arange(_KNOTS) / _KNOTS)
        if len(values) >= least_values:
            yield standardized(np.maximum(rank[:, None] - knots, 0))


def _basis(columns: AnyArray) -> AnyArray:
    """Orthonormal columns with the same span."""
    columns = columns.astype(np.float64)
    variances, mixes = np.linalg.eigh(columns.T @ columns)
    kept = variances > 1e-9 * variances.max(initial=0)
    return np.asarray(columns @ (mixes[:, kept] / np.sqrt(variances[kept])), np.float32)


def _left(values: AnyArray, basis: AnyArray) -> AnyArray:
    return np.asarray(values - basis @ (basis.T @ values))
