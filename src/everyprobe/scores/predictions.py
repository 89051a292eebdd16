"""Row-level results, from a second pass over rows that are still at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.probes.ridge.cross_validation import Solution
from everyprobe.rows import Source
from everyprobe.scores.summary import Scores

_WORST_ROWS = 10


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """References to the caller's rows."""

    training: Source
    scored: Source  # the same, unless there is a test set
    on_cluster: bool = False
    folder: object = None  # a temporary one that holds the rows, and lasts as long as this does

    def predicted(self, solution: Solution) -> Iterator[tuple[Ints, Ints, AnyArray, Floats]]:
        """Chunk by chunk: the rows' positions, folds and factors, and what the probes predict."""
        for batch in self.scored.whole.chunks():
            values = np.empty(batch.factors.shape)
            for (fold, _), members in batch.layout.rows_by_block().items():
                probe = solution.fold_probes.get(fold, solution.probe)
                values[members] = probe.predict(batch.features, members, batch.controls)
            yield batch.rows, batch.layout.folds, np.asarray(batch.factors), values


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
        parts: list[Any] = [None if each is None else each[rows] for each in vars(self).values()]
        return Predictions(*parts)


def predict_rows(scores: Scores, rows: ScoredRows) -> Predictions:
    check_unpacked_size("The table of predictions", 8 * rows.scored.factors.matrix.size)
    whole = _joined(list(_chunks(scores, rows)))
    return whole if _stored_in_order(rows) else whole.take(whole.rows.argsort())


def predict_chunks(scores: Scores, rows: ScoredRows) -> Iterator[Predictions]:
    """The same, without holding them all wherever the rows are stored in their own order."""
    return _chunks(scores, rows) if _stored_in_order(rows) else iter([predict_rows(scores, rows)])


def worst_rows(scores: Scores, rows: ScoredRows) -> Predictions:
    """The few rows with the largest errors on the worst task, the largest first.

    Labels are measured from their mean. Without ids, the rows get any names that the tables have.
    """
    found: list[Predictions] = []
    source, total, count = rows.scored, 0.0, 0

    def places(chosen: Predictions) -> Ints:
        return chosen.rows if source.kept is None else np.searchsorted(source.kept, chosen.rows)

    for chunk in _chunks(scores, rows):
        scored = ~np.isnan(chunk.worst_task_error)
        scored &= True if source.weights is None else source.weights[places(chunk)] > 0
        total, count = total + chunk.worst_task_label[scored].sum(), count + int(scored.sum())
        largest = np.argsort(-np.abs(chunk.worst_task_error[scored]), kind="stable")[:_WORST_ROWS]
        both = _joined([*found, chunk.take(np.flatnonzero(scored)[largest])])
        found = [both.take(np.lexsort([both.rows, -np.abs(both.worst_task_error)])[:_WORST_ROWS])]
    worst, mean = found[0], total / max(count, 1)
    label, prediction = worst.worst_task_label - mean, worst.worst_task_prediction - mean
    ids = source.names(places(worst)) if worst.ids is None else worst.ids
    return replace(worst, worst_task_label=label, worst_task_prediction=prediction, ids=ids)


def _stored_in_order(rows: ScoredRows) -> bool:
    return isinstance(rows.scored.whole.positions, range)


def _chunks(scores: Scores, rows: ScoredRows) -> Iterator[Predictions]:
    task, source = scores._spectrum.tasks[:, 0], rows.scored
    squares = np.zeros_like(task)
    for positions, folds, factors, values in rows.predicted(scores._solution):
        weights = np.ones(len(values)) if source.weights is None else source.weights[positions]
        squares += weights @ np.nan_to_num(factors - values) ** 2
        yield Predictions(
            values,
            factors @ task,
            values @ task,
            folds if scores.settings.cross_validated else None,
            None if source.ids is None else source.ids[positions],
            positions if source.kept is None else source.kept[positions],
        )
    _check_unchanged(scores, squares / scores._residuals.masses.sum())


def _joined(chunks: Sequence[Predictions]) -> Predictions:
    fields: Any = zip(*(vars(chunk).values() for chunk in chunks), strict=True)
    parts: list[Any] = [None if each[0] is None else np.concatenate(each) for each in fields]
    return Predictions(*parts)


def _check_unchanged(scores: Scores, losses: Floats) -> None:
    residuals = scores._residuals
    audited = residuals.squares[0].sum(axis=1) / residuals.masses.sum()
    slack = 1e-4 if scores.settings.precision == "fast" else 1e-5
    slack = slack if scores._solution.diagnostics.well_conditioned else 1e-1
    close = np.abs(losses - audited) <= slack * (audited + residuals.deviation**2)
    if not close[residuals.varying].all():
        raise InputError(
            "The input arrays have changed since the audit, so their rows no longer match it; "
            "audit them again, or call without_rows() to report without them."
        )
