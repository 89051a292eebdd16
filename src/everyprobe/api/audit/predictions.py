"""Row-level results, from a second pass over rows that are still at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.rows import Batch, Rows
from everyprobe.scores.outcome import Outcome

_WORST_ROWS = 10


@dataclass(frozen=True, eq=False)
class HeldRows:
    """References to the caller's rows."""

    training: Rows
    scored: Rows  # the same, unless there is a test set
    on_cluster: bool = False
    folder: object = None  # a temporary one that holds the rows, and lasts as long as this does

    def sets(self, outcome: Outcome) -> list[Rows]:
        """The training rows, and any test set."""
        return [self.training, self.scored] if outcome.plan.on_test_set else [self.training]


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

    def take(self, rows: Ints) -> "Predictions":
        present = {name: part for name, part in vars(self).items() if part is not None}
        return replace(self, **{name: part[rows] for name, part in present.items()})

    def columns(self, factor_names: Sequence[str]) -> dict[str, AnyArray]:
        """Those of the table that `save_predictions` writes."""
        columns = {"row": self.rows, "id": self.ids, "fold": self.folds}
        # The prefix also keeps a factor's name from starting a cell.
        columns |= {f"predicted_{name}": self.values[:, at] for at, name in enumerate(factor_names)}
        for part in ("label", "prediction", "error"):
            columns[f"worst_task_{part}"] = getattr(self, f"worst_task_{part}")
        return {name: values for name, values in columns.items() if values is not None}


def predict_rows(outcome: Outcome, rows: Rows) -> Predictions:
    check_unpacked_size("The table of predictions", 8 * rows.factors.matrix.size)
    whole = _joined([predictions for _, predictions in _chunks(outcome, rows)])
    return whole if _stored_in_order(rows) else whole.take(whole.rows.argsort())


def predict_chunks(outcome: Outcome, rows: Rows) -> Iterator[Predictions]:
    """The same, without holding them all wherever the rows are stored in their own order."""
    if _stored_in_order(rows):
        return (predictions for _, predictions in _chunks(outcome, rows))
    return iter([predict_rows(outcome, rows)])


def worst_rows(outcome: Outcome, rows: Rows) -> Predictions:
    """The few rows with the largest errors on the worst task, the largest first.

    Labels are measured from their mean. Without ids, the rows get any names that the tables have.
    """
    so_far: list[Predictions] = []
    total, count = 0.0, 0
    for batch, chunk in _chunks(outcome, rows):
        scored = ~np.isnan(chunk.worst_task_error)
        if batch.weights is not None:
            scored &= batch.weights > 0
        total += chunk.worst_task_label[scored].sum()
        count += int(scored.sum())
        largest = np.argsort(-np.abs(chunk.worst_task_error[scored]), kind="stable")[:_WORST_ROWS]
        both = _joined([*so_far, chunk.take(np.flatnonzero(scored)[largest])])
        so_far = [both.take(np.lexsort([both.rows, -np.abs(both.worst_task_error)])[:_WORST_ROWS])]
    worst, mean = so_far[0], total / max(count, 1)
    return replace(
        worst,
        worst_task_label=worst.worst_task_label - mean,
        worst_task_prediction=worst.worst_task_prediction - mean,
        ids=_names(rows, worst.rows) if worst.ids is None else worst.ids,
    )


def _names(rows: Rows, numbers: Ints) -> AnyArray | None:
    """From a column of text beside the factors or the features, if one names each row."""
    kept = rows.columns.numbers
    positions = numbers if kept is None else np.searchsorted(kept, numbers)
    for part in (rows.factors, rows.representation):
        if part.row_name(0) is not None:
            return np.array([*map(part.row_name, positions.tolist())], object)
    return None


def _stored_in_order(rows: Rows) -> bool:
    return isinstance(rows.batch.positions, range)


def _chunks(outcome: Outcome, rows: Rows) -> Iterator[tuple[Batch, Predictions]]:
    task, ids = outcome.scores.tasks[:, 0], rows.columns.labels.get("ids")
    squared_errors = np.zeros_like(task)
    for batch, predicted in outcome.probe.fitted.predictions(rows):
        factors, positions = np.asarray(batch.factors), batch.position_array
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        squared_errors += weights @ np.nan_to_num(factors - predicted) ** 2
        predictions = Predictions(
            values=predicted,
            worst_task_label=factors @ task,
            worst_task_prediction=predicted @ task,
            folds=batch.layout.folds if outcome.plan.cross_validated else None,
            ids=None if ids is None else ids[positions],
            rows=rows.numbers(positions),
        )
        yield batch, predictions
    _check_unchanged(outcome, squared_errors)


def _joined(chunks: Sequence[Predictions]) -> Predictions:
    present = [name for name, part in vars(chunks[0]).items() if part is not None]
    parts: dict[str, Any] = {
        name: np.concatenate([getattr(chunk, name) for chunk in chunks]) for name in present
    }
    return replace(chunks[0], **parts)


def _check_unchanged(outcome: Outcome, squared_errors: Floats) -> None:
    residuals = outcome.residuals
    audited = residuals.by_factor.errors.sum(axis=1)
    if not outcome.diagnostics.well_conditioned:
        slack = 1e-1
    else:
        slack = 1e-4 if outcome.settings.precision == "fast" else 1e-5
    sizes = audited + residuals.masses.sum() * residuals.deviation**2
    close = np.abs(squared_errors - audited) <= slack * sizes
    if not close[residuals.varying].all():
        raise InputError(
            "The input arrays have changed since the audit, so their rows no longer match it; "
            "audit them again, or call without_rows() to report without them."
        )
