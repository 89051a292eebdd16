"""The result of an audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, Unpack, get_args

import numpy as np

from everyprobe.api.audit import classifying
from everyprobe.api.audit.class_tables import Classification
from everyprobe.api.audit.classifying import Classifier
from everyprobe.api.audit.loss_bound import loss_bounds
from everyprobe.core.arguments import check_choice
from everyprobe.core.errors import InputError, with_findings
from everyprobe.core.keywords import FeatureKeywords
from everyprobe.core.options import accepts
from everyprobe.core.types import Floats
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved import container, records
from everyprobe.io.sources.arrays import as_columns, as_factors, is_vector
from everyprobe.io.sources.reader import read_features, read_with_controls
from everyprobe.report import export, pages, verdict
from everyprobe.rows import check_same_rows
from everyprobe.scores.classification import ClassScores, ThresholdErrors
from everyprobe.scores.labels import LabelScores
from everyprobe.scores.predictions import (
    Predictions,
    ScoredRows,
    predict_chunks,
    predict_rows,
    worst_rows,
)
from everyprobe.scores.summary import Scores
from everyprobe.scores.tasks import Task, task_weights


@dataclass(frozen=True, eq=False, repr=False)
class Audit(LabelScores):
    """The loss of every linear task under one representation. `audit` makes one.

    A task is a weighted sum of the factors. Its loss is the mean squared error of its probe.

    Attributes:
        settings: The options that it was made with.
        inputs: A description of each input.
        n_dropped: How many rows were left out for a missing value.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> result = ep.audit(data.x, data.sources)
        >>> round(result.worst_r2, 2)
        0.55
    """

    _rows: ScoredRows | None = None

    @classmethod
    def _of(cls, scores: Scores, rows: ScoredRows | None = None) -> Self:
        return cls(**{each.name: getattr(scores, each.name) for each in fields(scores)}, _rows=rows)

    @property
    def verdict(self) -> str:
        """How good the representation is, what its blind spot is, and how sure that is.

        Returns:
            A few lines of text.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> "How good" in result.verdict
            True
        """
        return str(verdict.of_audit(self))

    @accepts
    def predict(
        self, features: Any, *, controls: Any = None, **options: Unpack[FeatureKeywords]
    ) -> Floats:
        """Predict the factors of new rows, with the probe that was fitted on all the training rows.

        Args:
            features: Rows with the same columns as those that were audited.
            controls: Those of the same rows, if the audit had any: values, or names of columns.

        Returns:
            An array of (rows, factors), in the order of `factor_names`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.predict(data.x[:2]).shape
            (2, 3)
        """
        if (controls is None) == bool(self._controls.names):
            has, remedy = ("has", "pass") if controls is None else ("has no", "leave out")
            raise InputError(f"This audit's probe {has} controls; {remedy} controls=.")
        if controls is None:
            given = [read_features(features, "the features", options)]
        else:
            given = read_with_controls(features, controls, self._controls, options)
        given = [
            c.aligned_to(s) for c, s in zip(given, (self._features, self._controls), strict=False)
        ]
        for each in given:
            each.check_finite()
        return self._solution.probe.predict(given[0].matrix, None, *(c.matrix for c in given[1:]))

    def predictions(self) -> Predictions:
        """What the probes predict for each scored row. It reads the rows again.

        Returns:
            For each row, the predicted factors as `values`, and the worst task's label, prediction
            and error.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.predictions().values.shape
            (800, 3)
        """
        return predict_rows(self, self._held_rows())

    def save_predictions(self, path: PathLike) -> None:
        """Write `predictions` to a table, without holding them all in memory.

        Args:
            path: A name that ends in .csv or .parquet.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.save_predictions("predictions.csv")
        """
        from everyprobe.io.predictions import write_predictions  # Arrow is slow to import

        write_predictions(Path(path), predict_chunks(self, self._held_rows()), self.factor_names)

    @property
    def linear(self) -> Self:
        """The audit of the linear probe on the same folds.

        Returns:
            This result if its probe is linear, and otherwise one that holds no rows.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, probe="rbf", bandwidth=2, n_landmarks=50)
            >>> result.linear.worst_r2 < result.worst_r2
            True
        """
        return self if self._linear is None else super().linear.without_rows()

    def classify(self, factor: str | None = None, probe: Classifier = "ridge") -> ClassScores:
        """Score a categorical factor as a classification.

        Args:
            factor: The category's name. It is needed only where there are several.
            probe: "ridge" takes the level that this audit's probe predicts highest. "logistic" fits
                a logistic regression on the same folds.

        Returns:
            The accuracy, the confusion matrix and the hardest pair of classes.

        Example:
            >>> import everyprobe as ep
            >>> from sklearn.datasets import load_iris
            >>> iris = load_iris()
            >>> result = ep.audit(iris.data, {"species": iris.target_names[iris.target]})
            >>> result.classify().hardest_pair
            ('versicolor', 'virginica')
        """
        check_choice("probe", probe, get_args(Classifier))
        name, predicted = classifying.chosen_category(self, factor), self.predictions().values
        rows = self._held_rows()
        return classifying.class_scores(self, rows, name, probe, predicted)

    def threshold_errors(self, tasks: Sequence[Task] | None = None) -> ThresholdErrors:
        """The error in telling whether a task's label lies above its mean.

        Args:
            tasks: A list of tasks. By default, the worst task and then 200 random ones.

        Returns:
            For each task, the `measured` error and the `gaussian` one that its correlation implies.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.threshold_errors(["0", {"1": 1, "2": -1}]).measured.shape
            (2,)
        """
        if tasks is None:
            weights = classifying.worst_and_sampled(self)
        elif isinstance(tasks, str | Mapping) or not len(tasks):
            raise InputError("tasks must list one or more tasks; put a single one in a list.")
        else:
            weights = np.array([task_weights(each, self.factor_names) for each in tasks])
        return classifying.thresholds(self._held_rows(), self.predictions().values, weights)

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
        return Classification(classes, classifying.thresholds(rows, predicted, tasks))

    def _held_rows(self) -> ScoredRows:
        if self._rows is None:
            raise InputError(
                "This result does not hold its rows; use one that comes straight from audit()."
            )
        return self._rows

    def loss_bound(self, labels: Any, factors: Any = None) -> float | Floats:
        """An upper bound on the in-sample loss of any label, whether linear in the factors or not.

        Args:
            labels: A vector, or a matrix with a label in each column.
            factors: The audited factors. They are needed only if this result does not hold its
                rows.

        Returns:
            A bound for each label.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, cv=None)
            >>> round(result.loss_bound(abs(data.sources[:, 0])), 1)
            0.6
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
        """Drop the references to the input, so that its memory can be freed.

        Returns:
            A copy with the same scores, which cannot give `predictions`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.without_rows().worst_r2 == result.worst_r2
            True
        """
        return replace(self, _rows=None, _solution=replace(self._solution, fold_probes={}))

    _detached = without_rows

    def to_dict(self, *, classification: bool = False) -> dict[str, Any]:
        """The result as `--json` writes it.

        Args:
            classification: Whether to add `classify` for each category, and `threshold_errors`.

        Returns:
            Plain values that `json.dumps` takes, with None in place of NaN.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.to_dict()["n_rows"]
            800
        """
        more = self._classification.fields() if classification else {}
        return export.of_audit(self) | export.document(**more)

    def save(self, path: PathLike) -> None:
        """Write everything but the rows to a file that `ep.load` opens.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.save("audit.safetensors")
        """
        container.write(path, "audit", *records.pack_scores(self))

    def report(
        self, path: PathLike, *, recovery: bool = False, classification: bool = False
    ) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.
            recovery: Whether to add the scores of `ep.metrics`, which take far longer than the
                audit.
            classification: Whether to add `classify` for each category, and `threshold_errors`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.report("report.html")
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
        return with_findings(self.verdict, self.warnings)

    def _repr_html_(self) -> str:
        return pages.audit_table(self)
