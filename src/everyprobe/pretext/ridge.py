"""Ridge regression with a free intercept, and its exact leave-one-out residuals.

With the centred features X = U diag(s) V', the penalty p keeps the share k = s² / (s² + p) of each
direction, so the hat matrix is H = 11'/N + U diag(k) U'. The residual of row i from the fit without
it is its plain residual divided by 1 - H_ii.

The audit's folds would cost a check a fifth of its few labels, and the refits of a permutation
test share one factorisation here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints

PENALTIES = np.geomspace(1e-4, 1e3, 15)
# The most variance that a loosened fit may have, as a share of the noise and of the signal.
_SCATTER_TO_NOISE, _SCATTER_TO_SIGNAL = 0.25, 0.5


@dataclass(frozen=True, eq=False)
class RidgeFit:
    coefficients: Floats  # (features, targets)
    intercept: Floats
    penalties: Floats  # (targets,)
    residuals: Floats  # each row's, from the fit without it

    def predict(self, features: Floats) -> Floats:
        return np.asarray(features @ self.coefficients + self.intercept)


class Ridge:
    """The features are factored once, for any number of targets."""

    def __init__(self, features: Floats) -> None:
        self._centre = features.mean(axis=0)
        self._u, singular_values, self._vt = np.linalg.svd(
            features - self._centre, full_matrices=False
        )
        self._s = singular_values[:, None]
        self._kept = self._s**2 / (self._s**2 + PENALTIES)  # k, (directions, penalties)
        self._slack = 1 - 1 / len(features) - self._u**2 @ self._kept  # 1 - H_ii, (rows, penalties)

    def fit(self, targets: Floats, penalty_each: bool = False) -> RidgeFit:
        """Fit at the penalty of the least leave-one-out loss, for all the targets or for each."""
        mean, centred, loadings = self._projected(targets)
        losses = np.empty((len(PENALTIES), targets.shape[1]))
        for at in range(len(PENALTIES)):
            losses[at] = (self._left_out(centred, loadings, np.array([at])) ** 2).sum(axis=0)
        if not penalty_each:
            losses = losses.sum(axis=1, keepdims=True)
        return self._fit_at(losses.argmin(axis=0), mean, centred, loadings)

    def residuals(self, targets: Floats, penalty_each: bool = False) -> Floats:
        return self.fit(targets, penalty_each).residuals

    def loosened(self, targets: Floats, best: RidgeFit) -> RidgeFit:
        """Refit each target at the lowest penalty whose variance it can bear, for less bias."""
        noise = (best.residuals**2).mean(axis=0)
        signal = targets.var(axis=0) - noise
        bearable = np.minimum(_SCATTER_TO_NOISE * noise, _SCATTER_TO_SIGNAL * signal)
        too_loose = self._scatter_shares.mean(axis=0)[:, None] * noise > bearable
        choice = np.minimum(too_loose.sum(axis=0), np.searchsorted(PENALTIES, best.penalties))
        return self._fit_at(choice, *self._projected(targets))

    def scatter(self, fit: RidgeFit) -> Floats:
        """The residuals, scaled so that their squares estimate the fit's own variance."""
        shares = self._scatter_shares[:, np.searchsorted(PENALTIES, fit.penalties)]
        return np.asarray(np.sqrt(shares) * fit.residuals)

    def _projected(self, targets: Floats) -> tuple[Floats, Floats, Floats]:
        """The targets' mean, the centred targets Z, and their loadings U'Z."""
        mean = targets.mean(axis=0)
        centred = targets - mean
        return mean, centred, self._u.T @ centred

    def _fit_at(self, choice: Ints, mean: Floats, centred: Floats, loadings: Floats) -> RidgeFit:
        """`choice` holds a place in PENALTIES for each target, or one for all."""
        coefficients = self._vt.T @ (self._s / (self._s**2 + PENALTIES[choice]) * loadings)
        return RidgeFit(
            coefficients=coefficients,
            intercept=mean - self._centre @ coefficients,
            penalties=np.broadcast_to(PENALTIES[choice], len(mean)),
            residuals=self._left_out(centred, loadings, choice),
        )

    def _left_out(self, centred: Floats, loadings: Floats, choice: Ints) -> Floats:
        fitted = self._u @ (self._kept[:, choice] * loadings)
        return np.asarray((centred - fitted) / self._slack[:, choice])

    @cached_property
    def _scatter_shares(self) -> Floats:
        """w / (1 + w), where w sums the squared weights of the other rows in a row's prediction.

        The diagonal of (I - H)² is (1 - H_ii)² (1 + w).
        """
        diagonal = 1 - 1 / len(self._u) - self._u**2 @ (self._kept * (2 - self._kept))
        return np.asarray(1 - self._slack**2 / np.maximum(diagonal, self._slack**2))


def sum_of_squares(values: AnyArray) -> float:
    return float(np.vdot(values, values))
