"""Row-level results, from a second pass over rows that are still at hand."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.folds import Layout
from everyprobe.core.probes import Probe
from everyprobe.core.scores import Scores
from everyprobe.core.types import AnyArray, Floats, Ints


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """References to the caller's arrays, with the probe that scored each fold."""

    features: AnyArray
    factors: AnyArray
    layout: Layout
    fold_probes: Mapping[int, Probe]  # empty in sample and on a test set
    ids: AnyArray | None
    kept: Ints | None  # each row's place in the input, where some were dropped
    training: tuple[AnyArray, AnyArray] | None = None  # features and factors, beside a test set

    def number(self, row: int) -> int:
        return int(row if self.kept is None else self.kept[row])

    def predicted(self, whole: Probe) -> Floats:
        values = np.empty(self.factors.shape)
        for (fold, _), members in self.layout.rows_by_block().items():
            values[members] = self.fold_probes.get(fold, whole).predict(self.features, members)
        return values


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry per scored row, in the input's order."""

    values: Floats  # (N, n): each factor, from the probe that scored the row
    worst_task_label: Floats
    worst_task_prediction: Floats
    folds: Ints | None
    ids: AnyArray | None
    rows: Ints  # the place in the input, which skips any that were dropped

    @property
    def worst_task_error(self) -> Floats:
        """Label minus prediction. Its mean square is the worst loss."""
        return self.worst_task_label - self.worst_task_prediction


def predict_rows(scores: Scores, rows: ScoredRows) -> Predictions:
    values = rows.predicted(scores._solution.probe)
    _check_unchanged(scores, np.mean((rows.factors - values) ** 2, axis=0))
    task = scores._spectrum.tasks[:, 0]
    folds = rows.layout.folds if rows.fold_probes else None
    numbers = np.arange(len(values)) if rows.kept is None else rows.kept
    return Predictions(values, rows.factors @ task, values @ task, folds, rows.ids, numbers)


def _check_unchanged(scores: Scores, losses: Floats) -> None:
    residuals = scores._residuals
    audited = residuals.matrix.diagonal()
    slack = 1e-5 if scores._solution.diagnostics.well_conditioned else 1e-1
    close = np.abs(losses - audited) <= slack * (audited + residuals.deviation**2)
    if not close[residuals.varying].all():
        raise InputError(
            "The input arrays have changed since the audit, so their rows no longer match it; "
            "audit them again, or call without_rows() to report without them."
        )
