"""Held-out errors at every penalty, where the factors far outnumber the features.

A probe's predictions have no more directions than its features. So in place of a square of the
factors for each penalty, it is enough to keep a few thin matrices for all of them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from everyprobe.core.types import AnyArray, Floats

_NEARLY_EXACT = 0.01  # a loss. Above it, float32 serves to choose a penalty


class FoldErrors(NamedTuple):
    """With W = diag(scales[p]) cross, U'U - Z'Z is W'(among W - 2 across), made symmetric."""

    scales: Floats  # (penalties, rank)
    cross: Floats  # (rank, n)
    among: Floats  # (rank, rank)
    across: Floats  # (rank, n)
    of_factors: Floats = np.empty(0)  # their `losses`, which several choices need

    def losses(self, tasks: Floats | None, dtype: type) -> Floats:
        """The diagonal for each penalty, along these tasks or else along the factors."""
        cross = self.cross if tasks is None else self.cross @ tasks
        across = self.across if tasks is None else self.across @ tasks
        lengths = np.sqrt(np.where(self.among.diagonal() > 0, self.among.diagonal(), 1))[:, None]
        among: AnyArray = np.asarray(self.among / lengths / lengths.T, dtype)
        losses = -2 * self.scales @ (cross * across)
        for loss, scale in zip(losses, self.scales, strict=True):
            weights: AnyArray = np.asarray(cross * (scale[:, None] * lengths), dtype)
            loss += np.einsum("ij,ij->j", weights, among @ weights)
        return np.asarray(losses)


@dataclass(frozen=True, eq=False)
class ThinErrors:
    """R(p) of some folds. As in an array of them, the last penalty is infinite."""

    spread: Floats  # R at that one
    folds: tuple[FoldErrors, ...]

    def __add__(self, other: "ThinErrors") -> "ThinErrors":
        return ThinErrors(self.spread + other.spread, self.folds + other.folds)

    def from_place(self, first: int) -> "ThinErrors":
        folds = (
            fold._replace(scales=fold.scales[first:], of_factors=fold.of_factors[first:])
            for fold in self.folds
        )
        return replace(self, folds=tuple(folds))

    def matrix(self, place: int) -> Floats:
        half = self.spread / 2
        for fold in self.folds:
            weights = fold.scales[place, :, None] * fold.cross
            half += weights.T @ (fold.among @ weights / 2 - fold.across)
        return np.asarray(half + half.T)

    def losses(self, tasks: Floats | None = None) -> Floats:
        """(penalties, tasks), for tasks with a spread of 1 or, by default, for the factors."""
        if tasks is None:
            sizes = self.spread.diagonal()
            return np.vstack([sizes + sum(fold.of_factors for fold in self.folds), sizes])
        losses = 1 + np.sum([fold.losses(tasks, np.float32) for fold in self.folds], axis=0)
        close = losses.min(axis=0) < _NEARLY_EXACT
        losses[:, close] = 1 + sum(fold.losses(tasks[:, close], np.float64) for fold in self.folds)
        return np.vstack([losses, np.ones(tasks.shape[1])])
