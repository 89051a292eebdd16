"""The directions of a target that the input predicts.

Fits to many columns of noise act as random features of the input, and would hide a mismatch.
"""

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.pretext.ridge import Ridge

MOST_DIRECTIONS = 64
# The R² that keeps a direction, by the count of candidates: among more, more noise would pass.
_CANDIDATES, _LEAST_R2 = (8, 32), (0.005, 0.02)


class Screen:
    """One half of the rows proposes directions, the other half tests them, and all confirm it."""

    def __init__(self, waves: Floats, whole: Ridge, rng: np.random.Generator) -> None:
        self._whole = whole
        self._halves = np.array_split(rng.permutation(len(waves)), 2)
        self._smoothers = [Ridge(waves[rows]) for rows in self._halves]

    def directions(self, target: Floats) -> Floats:
        """Orthonormal columns, for a standardized target."""
        proposing, testing = (target[rows] - target[rows].mean(axis=0) for rows in self._halves)
        residuals = self._smoothers[0].residuals(proposing, penalty_each=True)
        proposed = _proposed(proposing, residuals)
        projections = testing @ proposed
        left = (self._smoothers[1].residuals(projections, penalty_each=True) ** 2).sum(axis=0)
        variance = (projections**2).sum(axis=0)
        least = _least_r2(len(testing), proposed.shape[1])
        kept = (left < (1 - least) * variance) & (variance > 1e-12 * len(testing))
        passed = proposed[:, kept][:, :MOST_DIRECTIONS]
        # One that passed by luck gets a fit near 0, which a probe would magnify with all its noise.
        projections = target @ passed
        left = (self._whole.residuals(projections, penalty_each=True) ** 2).mean(axis=0)
        return np.asarray(passed[:, left < (1 - _LEAST_R2[0]) * projections.var(axis=0)])


def _least_r2(n_rows: int, n_candidates: int) -> float:
    """With few rows, the best of several noise columns would pass the fixed share."""
    fixed = np.interp(n_candidates, _CANDIDATES, _LEAST_R2)
    return float(max(fixed, 2 * np.log1p(n_candidates) / n_rows))


def _proposed(target: Floats, residuals: Floats) -> Floats:
    """In a wide target, columns that are predicted on their own get their own directions.

    Taken together with hundreds of noise columns, a weak mix of them would drown.
    """
    width = target.shape[1]
    if width <= MOST_DIRECTIONS:
        return _leading(target, residuals)
    clear = (residuals**2).sum(axis=0) < (1 - _least_r2(len(target), width)) * (target**2).sum(0)
    groups = []
    for columns in filter(np.any, (clear, ~clear)):
        own = _leading(target[:, columns], residuals[:, columns])
        groups.append(np.zeros((width, own.shape[1])))
        groups[-1][columns] = own
    return np.hstack(groups)


def _leading(target: Floats, residuals: Floats) -> Floats:
    """The eigenvectors of what is explained, largest first."""
    basis = None
    if target.shape[1] > 2 * len(target):  # all of it lies in the span of the rows
        basis = np.linalg.qr(np.vstack([target, residuals]).T)[0]
        target, residuals = target @ basis, residuals @ basis
    vectors = np.linalg.eigh(target.T @ target - residuals.T @ residuals)[1][:, ::-1]
    return vectors[:, :MOST_DIRECTIONS] if basis is None else basis @ vectors[:, :MOST_DIRECTIONS]
