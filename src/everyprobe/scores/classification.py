"""Classification: the scores of predicted classes, and the error of thresholded tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints

_CHUNK_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class ClassScores:
    levels: tuple[str, ...]
    confusion: AnyArray  # (true, predicted): counts, or sums of weights
    converged: bool = True

    @classmethod
    def of(
        cls,
        levels: Sequence[str],
        true: Ints,
        predicted: Ints,
        converged: bool,
        weights: Floats | None,
    ) -> "ClassScores":
        counts = np.bincount(true * len(levels) + predicted, weights, len(levels) ** 2)
        return cls(tuple(levels), counts.reshape(len(levels), -1), converged)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return float(self._shares.diagonal()[self.confusion.any(axis=1)].mean())

    @property
    def hardest_pair(self) -> tuple[str, str] | None:
        """The two classes most often taken for each other, or None if none ever is."""
        first, second = np.unravel_index(self._mixing.argmax(), self.confusion.shape)
        return (self.levels[first], self.levels[second]) if self.hardest_pair_error else None

    @property
    def hardest_pair_error(self) -> float:
        """The share of one of those classes that is taken for the other, averaged over both."""
        return float(self._mixing.max())

    @property
    def _shares(self) -> Floats:
        sums = self.confusion.sum(axis=1, keepdims=True)
        return np.asarray(self.confusion / np.where(sums > 0, sums, 1))

    @property
    def _mixing(self) -> Floats:
        return np.asarray(np.triu(self._shares + self._shares.T, 1) / 2)

    def __repr__(self) -> str:
        return f"ClassScores(accuracy={self.accuracy:.4g}, hardest_pair={self.hardest_pair})"


@dataclass(frozen=True, eq=False)
class ThresholdErrors:
    """For each task b, of telling the sign of b'(z - mean) from that of its prediction."""

    tasks: Floats  # (tasks, factors), in the factors' own units
    correlation: Floats  # of label and prediction
    measured: Floats

    @property
    def gaussian(self) -> Floats:
        """The error if label and prediction were jointly Gaussian."""
        return np.asarray(np.arccos(self.correlation) / np.pi)


def threshold_errors(
    factors: Floats, predicted: Floats, tasks: Floats, weights: Floats | None
) -> ThresholdErrors:
    average = partial(np.average, axis=0, weights=weights)
    mean = average(factors.astype(np.float64))
    correlations, errors = [], []
    for chunk in np.array_split(
        tasks, min(len(tasks), len(tasks) * len(factors) // _CHUNK_VALUES + 1)
    ):
        labels, guesses = (factors - mean) @ chunk.T, (predicted - mean) @ chunk.T
        errors.append(average((labels > 0) != (guesses > 0)))
        spread = np.sqrt(average(labels**2) * average((guesses - average(guesses)) ** 2))
        correlations.append(average(labels * guesses) / np.where(spread > 0, spread, np.inf))
    return ThresholdErrors(
        tasks, np.clip(np.concatenate(correlations), -1, 1), np.concatenate(errors)
    )
