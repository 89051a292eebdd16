"""The error in telling whether a task's label lies above its mean."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats
from everyprobe.rows import Rows
from everyprobe.scores.outcome import Outcome

SAMPLED_TASKS = 200
_CHUNK_VALUES = 2**22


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


def worst_and_sampled(outcome: Outcome) -> Floats:
    """The worst task, and then tasks drawn evenly from the unit sphere of the scale."""
    basis, rng = outcome.scores.tasks, np.random.default_rng(outcome.settings.random_state)
    draws = rng.normal(size=(SAMPLED_TASKS, basis.shape[1]))
    return np.vstack([basis[:, 0], draws / np.linalg.norm(draws, axis=1, keepdims=True) @ basis.T])


def threshold_errors(rows: Rows, predicted: Floats, tasks: Floats) -> ThresholdErrors:
    """On the rows that have every factor."""
    if rows.columns.controls is not None:
        raise InputError(
            "An accuracy cannot be a share of what the controls leave; classify without controls."
        )
    known, weights = ~np.isnan(rows.factors.values).any(axis=1), rows.columns.weights
    if weights is not None:
        known &= weights > 0
        weights = weights[known]
    if not known.any():
        raise InputError("No row has every factor, so no task has a label; audit fewer factors.")
    factors, predicted = rows.factors.values[known], predicted[known]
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
