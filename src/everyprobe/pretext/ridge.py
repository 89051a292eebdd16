"""Ridge regression with a free intercept, and its exact leave-one-out residuals.

The audit's folds would cost a check a fifth of its few labels, and the refits of a permutation
test share one factorisation here.
"""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import AnyArray, Floats

PENALTIES = np.geomspace(1e-4, 1e3, 15)


@dataclass(frozen=True, eq=False)
class Fitted:
    weights: Floats  # (features, targets)
    intercept: Floats
    penalties: Floats  # (targets,)
    residuals: Floats  # each row's, from the fit without it


class Ridge:
    """Factored once, for any number of targets."""

    def __init__(self, features: Floats) -> None:
        self._centre = features.mean(axis=0)
        self._left, self._sizes, self._right = np.linalg.svd(
            features - self._centre, full_matrices=False
        )
        kept = self._sizes[:, None] ** 2 / (self._sizes[:, None] ** 2 + PENALTIES)
        self._kept = kept  # (directions, penalties)
        self._slack = 1 - 1 / len(features) - self._left**2 @ kept  # 1 minus the leverage

    def fit(self, targets: Floats, penalty_each: bool = False) -> Fitted:
        """With the penalty of the least leave-one-out loss, for all the targets or for each."""
        mean = targets.mean(axis=0)
        centred = targets - mean
        loadings = self._left.T @ centred

        def left_out(choice: AnyArray) -> Floats:
            fitted = self._left @ (self._kept[:, choice] * loadings)
            return np.asarray((centred - fitted) / self._slack[:, choice])

        losses = np.array([(left_out(np.array([at])) ** 2).sum(0) for at in range(len(PENALTIES))])
        choice = (losses if penalty_each else losses.sum(axis=1, keepdims=True)).argmin(axis=0)
        sizes = self._sizes[:, None]
        weights = self._right.T @ (sizes / (sizes**2 + PENALTIES[choice]) * loadings)
        penalties = np.broadcast_to(PENALTIES[choice], len(mean))
        return Fitted(weights, mean - self._centre @ weights, penalties, left_out(choice))

    def residuals(self, targets: Floats, penalty_each: bool = False) -> Floats:
        return self.fit(targets, penalty_each).residuals


def total(values: AnyArray) -> float:
    """The sum of squares."""
    return float(np.vdot(values, values))
