"""The result of an audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from everyprobe.api import classifying
from everyprobe.api.classifying import Classifier
from everyprobe.core.arguments import check_choice
from everyprobe.core.data import check_same_rows
from everyprobe.core.errors import InputError
from everyprobe.core.options import ONE_TABLE, accepts
from everyprobe.core.scores.classification import ClassScores, ThresholdErrors, threshold_errors
from everyprobe.core.scores.loss_bound import loss_bounds
from everyprobe.core.scores.predictions import (
    Predictions,
    ScoredRows,
    predict_chunks,
    predict_rows,
    worst_rows,
)
from everyprobe.core.scores.summary import Scores
from everyprobe.core.scores.tasks import Task, task_weights
from everyprobe.core.types import Floats
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved import container, records
from everyprobe.io.sources.arrays import as_columns, as_factors, is_vector
from everyprobe.io.sources.reader import read_features
from everyprobe.report import export, pages, verdict
from everyprobe.report.classification import Classification


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Scores):
    """The loss of every linear task under one representation. Made by `audit`."""

    _rows: ScoredRows | None = None

    @classmethod
    def _of(cls, scores: Scores, rows: ScoredRows | None = None) -> Self:
        return cls(**{each.name: getattr(scores, each.name) for each in fields(scores)}, _rows=rows)

    @property
    def verdict(self) -> str:
        """How good the representation is, its blind spot, and how sure that is, in words."""
        return str(verdict.of_audit(self))

    @accepts(*ONE_TABLE)
    def predict(self, features: Any, **options: Any) -> Floats:
        """The factors of new rows, (rows, factors), from the probe fitted on all training rows."""
        columns = read_features(features, "the features", options).aligned_to(self._features)
        columns.check_finite()
        return self._solution.probe.predict(columns.matrix)

    def predictions(self) -> Predictions:
        """Each scored row's held-out predictions and worst-task error. Takes a second pass."""
        return predict_rows(self, self._held_rows())

    def save_predictions(self, path: PathLike) -> None:
        """Write `predictions` to a .csv or .parquet file, a chunk at a time."""
        from everyprobe.io.predictions import write_predictions  # Arrow is slow to import

        write_predictions(Path(path), predict_chunks(self, self._held_rows()), self.factor_names)

    @property
    def linear(self) -> Self:
        """The audit of the linear probe on the same folds, without rows if it is another."""
        return self if self._linear is None else super().linear.without_rows()

    def classify(self, factor: str | None = None, probe: Classifier = "ridge") -> ClassScores:
        """Accuracy and confusion for a category. "ridge" is this audit's own probe."""
        check_choice("probe", probe, get_args(Classifier))
        name, predicted = classifying.chosen_category(self, factor), self.predictions().values
        rows = self._held_rows()
        return classifying.class_scores(self, rows, name, probe, predicted)

    def threshold_errors(self, tasks: Sequence[Task] | None = None) -> ThresholdErrors:
        """The error in telling whether a label is above its mean, implied and measured.

        By default, for the worst task and then for 200 sampled ones.
        """
        if tasks is None:
            weights = classifying.worst_and_sampled(self)
        elif isinstance(tasks, str | Mapping) or not len(tasks):
            raise InputError("tasks must list one or more tasks; put a single one in a list.")
        else:
            weights = np.array([task_weights(each, self.factor_names) for each in tasks])
        factors = self._held_rows().scored.factors.values
        return threshold_errors(factors, self.predictions().values, weights)

    @cached_property
    def _classification(self) -> Classification:
        rows, predicted = self._held_rows(), self.predictions().values
        classes = {
            name: {
                probe: classifying.class_scores(self, rows, name, probe, predicted)
                for probe in get_args(Classifier)
            }
            for name in classifying.category_names(self)
        }
        tasks = classifying.worst_and_sampled(self)
        return Classification(
            classes, threshold_errors(rows.scored.factors.values, predicted, tasks)
        )

    def _held_rows(self) -> ScoredRows:
        if self._rows is None:
            raise InputError(
                "This result does not hold its rows; use one that comes straight from audit()."
            )
        return self._rows

    def loss_bound(self, labels: Any, factors: Any = None) -> float | Floats:
        """An upper bound on the in-sample loss of any label, linear in the factors or not.

        `labels` is a vector, or a matrix with a label in each column. `factors` is needed only
        where the result does not hold its rows.
        """
        if self.settings.probe != "linear" or (factors is not None and self.settings.factor_map):
            raise InputError("This bound is for linear probes of the factors as given; audit so.")
        if factors is None and self._rows is None:
            raise InputError("This result does not hold its rows; pass the factors as well.")
        given = self._held_rows().scored.factors if factors is None else factors
        z = as_factors(given, "the factors", self._factors).aligned_to(self._factors)
        y = as_columns(labels, "the labels")
        check_same_rows(y, z)
        y.check_finite()
        bounds = loss_bounds(self, z.values, y.values)
        return float(bounds[0]) if is_vector(labels) else bounds

    def without_rows(self) -> Self:
        """This result without its references to the input, so that the input can be freed."""
        return replace(self, _rows=None, _solution=replace(self._solution, fold_probes={}))

    def to_dict(self, *, classification: bool = False) -> dict[str, Any]:
        """What `--json` writes: plain types, with None in place of NaN."""
        more = self._classification.fields() if classification else {}
        return export.of_audit(self) | export.document(**more)

    def save(self, path: PathLike) -> None:
        """Write everything but the rows to a file that `load` opens."""
        container.write(path, "audit", *records.pack_scores(self))

    def report(
        self, path: PathLike, *, recovery: bool = False, classification: bool = False
    ) -> None:
        """Write the report: one HTML file that opens offline.

        `recovery` adds the scores of `ep.metrics`, which take far longer than the audit.
        `classification` adds `classify` for each category, and `threshold_errors`.
        """
        at_hand = self._rows and not self._rows.on_cluster  # or they would all be fetched
        rows = (
            worst_rows(self, self._held_rows()) if at_hand or recovery or classification else None
        )
        scores = None
        if recovery and self._rows:
            from everyprobe import metrics  # slow to import

            held, seed = self._rows.scored, self.settings.random_state
            scores = metrics.recovery(held.features, held.factors, random_state=seed)
        write_text(
            path,
            pages.audit_page(self, rows, scores, self._classification if classification else None),
        )

    def __repr__(self) -> str:
        return (
            f"Audit(worst_r2={self.worst_r2:.4g}, mean_r2={self.mean_r2:.4g}, "
            f"scale={self.scale!r}, warnings={[finding.code for finding in self.warnings]})"
        )

    def __str__(self) -> str:
        return "\n".join([self.verdict, *(f"Warning: {finding}" for finding in self.warnings)])

    def _repr_html_(self) -> str:
        return pages.audit_table(self)
