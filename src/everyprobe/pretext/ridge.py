"""Ridge regression with a free intercept, and its exact leave-one-out residuals.

The audit's folds would cost a check a fifth of its few labels, and the refits of a permutation
test share one factorisation here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.types import AnyArray, Floats

PENALTIES = np.geomspace(1e-4, 1e3, 15)
# A loosened fit's variance, as a share of the noise and of the signal.
_MOST_SCATTER, _SCATTER_TO_SIGNAL = 0.25, 0.5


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
        mean, centred, loadings = self._projected(targets)
        every = (self._left_out(centred, loadings, np.array([at])) for at in range(len(PENALTIES)))
        losses = np.array([(each**2).sum(axis=0) for each in every])
        choice = (losses if penalty_each else losses.sum(axis=1, keepdims=True)).argmin(axis=0)
        return self._fitted(mean, centred, loadings, choice)

    def residuals(self, targets: Floats, penalty_each: bool = False) -> Floats:
        return self.fit(targets, penalty_each).residuals

    def loosened(self, targets: Floats, best: Fitted) -> Fitted:
        """With less bias and more scatter, as far as each target's signal outweighs that."""
        noise = (best.residuals**2).mean(axis=0)
        bearable = np.minimum(_MOST_SCATTER * noise, _SCATTER_TO_SIGNAL * (targets.var(0) - noise))
        too_loose = self._scatter_shares.mean(axis=0)[:, None] * noise > bearable
        choice = np.minimum(too_loose.sum(axis=0), np.searchsorted(PENALTIES, best.penalties))
        return self._fitted(*self._projected(targets), choice)

    def scatter(self, fitted: Fitted) -> Floats:
        """The residuals, scaled so that their squares estimate the fit's own variance."""
        shares = self._scatter_shares[:, np.searchsorted(PENALTIES, fitted.penalties)]
        return np.asarray(np.sqrt(shares) * fitted.residuals)

    def _projected(self, targets: Floats) -> tuple[Floats, Floats, Floats]:
        mean = targets.mean(axis=0)
        centred = targets - mean
        return mean, centred, self._left.T @ centred

    def _fitted(self, mean: Floats, centred: Floats, loadings: Floats, choice: AnyArray) -> Fitted:
        sizes = self._sizes[:, None]
        weights = self._right.T @ (sizes / (sizes**2 + PENALTIES[choice]) * loadings)
        penalties = np.broadcast_to(PENALTIES[choice], len(mean))
        residuals = self._left_out(centred, loadings, choice)
        return Fitted(weights, mean - self._centre @ weights, penalties, residuals)

    def _left_out(self, centred: Floats, loadings: Floats, choice: AnyArray) -> Floats:
        fitted = self._left @ (self._kept[:, choice] * loadings)
        return np.asarray((centred - fitted) / self._slack[:, choice])

    @cached_property
    def _scatter_shares(self) -> Floats:
        """w / (1 + w), where w sums the squared weights of the other rows in a row's prediction."""
        spread = 1 - 1 / len(self._left) - self._left**2 @ (self._kept * (2 - self._kept))
        return np.asarray(1 - self._slack**2 / np.maximum(spread, self._slack**2))


def total(values: AnyArray) -> float:
    """The sum of squares."""
    return float(np.vdot(values, values))
