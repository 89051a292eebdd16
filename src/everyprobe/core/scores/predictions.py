"""Row-level results, from a second pass over rows that are still at hand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe.core.data.folds import Layout
from everyprobe.core.data.lazy import chunks, stored_order
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.probes.ridge import Probe
from everyprobe.core.scores.summary import Scores
from everyprobe.core.types import AnyArray, Floats, Ints, Matrix

_WORST_ROWS = 10


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """References to the caller's arrays, with the probe that scored each fold."""

    features: Matrix
    factors: Matrix
    layout: Layout
    fold_probes: Mapping[int, Probe]  # empty in sample and on a test set
    ids: AnyArray | None
    kept: Ints | None  # each row's place in the input, where some were dropped or moved
    training: tuple[Matrix, Matrix] | None = None  # features and factors, beside a test set

    def number(self, row: int) -> int:
        return int(row if self.kept is None else self.kept[row])

    def in_stored_order(self) -> "ScoredRows":
        """The same rows in an order in which they can be streamed."""
        order = stored_order(self.features)
        if order is None:
            return self
        return replace(
            self,
            features=self.features.take(order),
            factors=np.asarray(self.factors)[order],
            layout=self.layout.take(order),
            ids=None if self.ids is None else self.ids[order],
            kept=order if self.kept is None else self.kept[order],
        )

    def in_memory(self) -> "ScoredRows":
        x, z = map(np.asarray, self.training) if self.training else (None, None)
        return replace(
            self,
            features=np.asarray(self.features),
            factors=np.asarray(self.factors),
            training=None if x is None else (x, z),
        )

    def predicted(self, whole: Probe) -> Iterator[tuple[slice, AnyArray, Floats]]:
        """Chunk by chunk: which rows, their factors, and what the probes make of them."""
        start = 0
        for features, factors in chunks(self.features, self.factors):
            span, values = slice(start, start + len(factors)), np.empty(factors.shape)
            for (fold, _), members in self.layout.cut(start, span.stop).rows_by_block().items():
                values[members] = self.fold_probes.get(fold, whole).predict(features, members)
            yield span, factors, values
            start = span.stop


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
    check_unpacked_size("The table of predictions", 8 * rows.factors.size)
    whole = _joined(list(_batches(scores, rows.in_stored_order())))
    return whole if stored_order(rows.features) is None else whole.take(whole.rows.argsort())


def predict_batches(scores: Scores, rows: ScoredRows) -> Iterable[Predictions]:
    """The same, without holding them all wherever the rows are stored in their own order."""
    joined = stored_order(rows.features) is not None
    return [predict_rows(scores, rows)] if joined else _batches(scores, rows)


def worst_rows(scores: Scores, rows: ScoredRows) -> Predictions:
    """The few rows with the largest errors on the worst task, the largest first."""
    found: list[Predictions] = []
    for batch in _batches(scores, rows.in_stored_order()):
        both = _joined([*found, batch])
        found = [both.take(np.lexsort([both.rows, -np.abs(both.worst_task_error)])[:_WORST_ROWS])]
    return found[0]


def _batches(scores: Scores, rows: ScoredRows) -> Iterator[Predictions]:
    task, squares = scores._spectrum.tasks[:, 0], np.zeros(rows.factors.shape[1])
    for span, factors, values in rows.predicted(scores._solution.probe):
        squares += np.sum((factors - values) ** 2, axis=0)
        yield Predictions(
            values,
            factors @ task,
            values @ task,
            rows.layout.cut(span.start, span.stop).folds if rows.fold_probes else None,
            None if rows.ids is None else rows.ids[span],
            np.arange(span.start, span.stop) if rows.kept is None else rows.kept[span],
        )
    _check_unchanged(scores, squares / len(rows.factors))


def _joined(batches: Sequence[Predictions]) -> Predictions:
    fields: Any = zip(*(vars(batch).values() for batch in batches), strict=True)
    parts: list[Any] = [None if each[0] is None else np.concatenate(each) for each in fields]
    return Predictions(*parts)


def _check_unchanged(scores: Scores, losses: Floats) -> None:
    residuals = scores._residuals
    audited = residuals.matrix.diagonal()
    slack = 1e-4 if scores.settings.precision == "fast" else 1e-5
    slack = slack if scores._solution.diagnostics.well_conditioned else 1e-1
    close = np.abs(losses - audited) <= slack * (audited + residuals.deviation**2)
    if not close[residuals.varying].all():
        raise InputError(
            "The input arrays have changed since the audit, so their rows no longer match it; "
            "audit them again, or call without_rows() to report without them."
        )
