"""Features that seldom fire, and whose weights therefore cannot be carried to other rows.

Standardizing blows up a column that is faint in the training rows. If it then fires strongly in a
scored row, a weight that was fitted to the noise of one or two rows ruins that row's prediction.
"""

from collections.abc import Sequence

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Dense, Moments

_LOUDER = 2  # times the sum of squares of the training rows
_CLEAR = 30  # N r², which chance seldom reaches even among thousands of columns
_JITTER = 1e-10


def rare_features(train: Moments, blocks: Sequence[Moments], scored: Moments) -> Ints:
    """Those that are far louder in the scored rows, vary in few blocks, and have no clear skill."""

    def squares(part: Moments, columns: slice | Ints) -> Floats:
        shift = (part.mean - train.mean)[columns]
        return np.asarray(part.squares[columns] + part.mass * shift**2)

    train_squares = train.squares[train.features]
    limit = _LOUDER * train_squares * max(1, scored.mass / train.mass)
    loud = np.flatnonzero((train_squares > 0) & (squares(scored, train.features) > limit))
    loud = loud[loud < train.controls.start]
    if not len(loud):
        return np.arange(0)
    shares = np.array([squares(block, loud) for block in blocks]) / train_squares[loud]
    few_blocks = 1 / np.sum(shares**2, axis=0) <= max(len(blocks) / 2, 1.5)
    labels = np.sqrt(np.where(train.squares > 0, train.squares, np.inf))[train.factors]
    correlations = train.cross()[loud] / np.sqrt(train_squares[loud, None]) / labels
    loud = loud[few_blocks & (train.count * (correlations**2).max(axis=1) < _CLEAR)]
    if len(loud) and isinstance(train, Dense) and train.count > 2 * train.n_features:
        loud = loud[_partial_skill(train, loud) < _CLEAR]
    return np.asarray(loud)


def _partial_skill(train: Dense, chosen: Ints) -> Floats:
    """The largest t² in a regression on all the features, since a loud one can hide another."""
    lengths = np.sqrt(np.where(train.squares > 0, train.squares, np.inf))
    scaled = train.scatter / lengths / lengths[:, None]
    gram, cross = scaled[train.features, train.features], scaled[train.features, train.factors]
    gram[np.diag_indices_from(gram)] += _JITTER
    units = np.equal.outer(np.arange(len(gram)), chosen)
    weights, inverse = np.hsplit(np.linalg.solve(gram, np.c_[cross, units]), [cross.shape[1]])
    noise = np.maximum(1 - np.sum(weights * cross, axis=0), _JITTER) / (train.count - len(gram))
    return np.asarray((weights[chosen] ** 2 / noise).max(axis=1) / inverse[chosen].diagonal())
