"""The directions of a target that the input predicts.

Fits to many columns of noise act as random features of the input, and would hide a mismatch.
"""

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.pretext.ridge import Ridge, RidgeFit

MOST_DIRECTIONS = 64
# The R² that keeps a direction, by the count of candidates: among more, more noise would pass.
_CANDIDATES, _LEAST_R2 = (8, 32), (0.005, 0.02)


class Screen:
    """One half of the rows proposes directions, the other half tests them, and all confirm them."""

    def __init__(self, waves: Floats, whole: Ridge, rng: np.random.Generator) -> None:
        self._whole = whole
        self._halves = np.array_split(rng.permutation(len(waves)), 2)
        self._proposer, self._tester = (Ridge(waves[rows]) for rows in self._halves)

    def predictable_part(self, target: Floats) -> tuple[Floats, RidgeFit]:
        """A standardized target along its predictable directions, and the smoother's fit to it."""
        directions = self._tested_directions(target)
        part = target @ directions
        fit = self._whole.fit(part, penalty_each=True)
        # One that passed by luck gets a fit near 0, which a probe would magnify with all its noise.
        confirmed = (fit.residuals**2).mean(axis=0) < (1 - _LEAST_R2[0]) * part.var(axis=0)
        if not confirmed.all():
            part = target @ directions[:, confirmed]
            fit = self._whole.fit(part, penalty_each=True)
        return part, fit

    def _tested_directions(self, target: Floats) -> Floats:
        """Orthonormal columns, (target columns, directions)."""
        proposing, testing = (target[rows] - target[rows].mean(axis=0) for rows in self._halves)
        proposed = _proposed(proposing, self._proposer.residuals(proposing, penalty_each=True))
        projections = testing @ proposed
        unexplained = (self._tester.residuals(projections, penalty_each=True) ** 2).sum(axis=0)
        squares = (projections**2).sum(axis=0)
        least_r2 = _least_r2(len(testing), proposed.shape[1])
        passed = (unexplained < (1 - least_r2) * squares) & (squares > 1e-12 * len(testing))
        return np.asarray(proposed[:, passed][:, :MOST_DIRECTIONS])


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
        leading = _leading(target[:, columns], residuals[:, columns])
        directions = np.zeros((width, leading.shape[1]))
        directions[columns] = leading
        groups.append(directions)
    return np.hstack(groups)


def _leading(target: Floats, residuals: Floats) -> Floats:
    """The eigenvectors of the explained scatter Z'Z - R'R, largest first."""
    basis = None
    if target.shape[1] > 2 * len(target):  # all of it lies in the span of the rows
        basis = np.linalg.qr(np.vstack([target, residuals]).T)[0]
        target, residuals = target @ basis, residuals @ basis
    vectors = np.linalg.eigh(target.T @ target - residuals.T @ residuals)[1][:, ::-1]
    return vectors[:, :MOST_DIRECTIONS] if basis is None else basis @ vectors[:, :MOST_DIRECTIONS]
