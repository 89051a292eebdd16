"""Classification: the scores of predicted classes, and the error of thresholded tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints

_CHUNK_VALUES = 2**22
_CLASS_FIELDS = (
    "accuracy",
    "balanced_accuracy",
    "hardest_pair",
    "hardest_pair_error",
    "levels",
    "confusion",
    "converged",
)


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


@dataclass(frozen=True, eq=False)
class Classification:
    """All that `classification=True` adds to a report."""

    classes: Mapping[str, Mapping[str, ClassScores]]  # by factor and probe
    thresholds: ThresholdErrors  # the worst task, and then sampled ones

    def fields(self) -> dict[str, Any]:
        errors = {
            name: getattr(self.thresholds, name) for name in ("correlation", "gaussian", "measured")
        }
        return {
            "classes": {
                factor: {
                    probe: {name: getattr(scores, name) for name in _CLASS_FIELDS}
                    for probe, scores in by_probe.items()
                }
                for factor, by_probe in self.classes.items()
            },
            "threshold_errors": {
                "worst_task": {name: by_task[0] for name, by_task in errors.items()},
                "sampled_mean": {name: np.mean(by_task[1:]) for name, by_task in errors.items()},
            },
        }


def threshold_errors(
    factors: Floats, predicted: Floats, tasks: Floats, weights: Floats | None
) -> ThresholdErrors:
    average = partial(np.average, axis=0, weights=weights)
    mean = average(factors.astype(np.float64))
    correlations, errors = [], []
    n_chunks = min(len(tasks), len(tasks) * len(factors) // _CHUNK_VALUES + 1)
    for chunk in np.array_split(tasks, n_chunks):
        labels, guesses = (factors - mean) @ chunk.T, (predicted - mean) @ chunk.T
        errors.append(average((labels > 0) != (guesses > 0)))
        spread = np.sqrt(average(labels**2) * average((guesses - average(guesses)) ** 2))
        correlations.append(average(labels * guesses) / np.where(spread > 0, spread, np.inf))
    return ThresholdErrors(
        tasks, np.clip(np.concatenate(correlations), -1, 1), np.concatenate(errors)
    )
