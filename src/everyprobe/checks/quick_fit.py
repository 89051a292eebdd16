"""Which of two readings predicts better on the sample? A ridge probe on two halves tells."""

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Mask
from everyprobe.rows.hashing import scramble
from everyprobe.rows.sample import standardized

_MOST_FEATURES = 512
_CLEAR_ERRORS = 4  # of a correlation
_LEAST_SKILL = 0.02


def skill(features: AnyArray, labels: AnyArray, first_half: Mask) -> Floats:
    """Each label's squared correlation with its held-out prediction, or 0 if that is negative.

    Unlike R², it does not suffer from a penalty that was never tuned. The features are
    standardized.
    """
    labels = standardized(labels)
    predicted = np.zeros_like(labels)
    for training in (first_half, ~first_half) if 0 < first_half.mean() < 1 else ():
        predicted[~training] = _predicted(features[training], labels[training], features[~training])
    correlations = np.mean(standardized(predicted) * labels, axis=0, dtype=np.float64)
    return np.asarray(np.maximum(correlations, 0) ** 2)


def by_chance(n_rows: int) -> float:
    """A skill, or a difference of two, that is too small to act on."""
    return max(_CLEAR_ERRORS**2 / n_rows, _LEAST_SKILL)


def random_half(codes: AnyArray) -> Mask:
    """About half of the rows. Those with equal codes stay together."""
    _, key_of_row, sizes = np.unique(
        scramble(codes, 0, "half"), return_inverse=True, return_counts=True
    )
    return np.asarray((np.cumsum(sizes) - sizes / 2 < len(codes) / 2)[key_of_row])


def _predicted(features: AnyArray, labels: AnyArray, others: AnyArray) -> AnyArray:
    mean = features.mean(axis=0)
    features = features - mean
    cross = features.T @ labels
    kept: slice | AnyArray = slice(None)
    if len(cross) > _MOST_FEATURES:
        kept = np.argpartition(-np.square(cross).sum(axis=1), _MOST_FEATURES)[:_MOST_FEATURES]
    features = features[:, kept]
    n_rows, width = features.shape
    gram = (features.T @ features).astype(np.float64)
    # A penalty of the width suits a label that is half noise. Rows to spare allow a smaller one.
    gram[np.diag_indices(width)] += width * np.clip(width / n_rows, 0.05, 1)
    weights = np.linalg.solve(gram, cross[kept]).astype(np.float32)
    return np.asarray(others[:, kept] @ weights - mean[kept] @ weights)
