"""The seam: a `Probe` gives a `Fitted`, and that gives the `Residuals` of any rows.

What comes before the residuals may differ from probe to probe. What comes after them never does.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol, Self

import numpy as np

from everyprobe.core.options import Settings
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.moments import BlockMoments, Form
from everyprobe.probes.residuals import Residuals, ResidualSums
from everyprobe.rows import Batch, FoldPlan, Matrix, Rows
from everyprobe.rows.matrices import FeatureMap

_PREDICTED_VALUES = 2**22  # at a time. A whole chunk of 1,000 factors would take 262 MB an array

_PREDICT_ROWS = 4_096  # at a time, which bounds the float64 copy of the features


class Passes(Protocol):
    """What a probe may ask of the runner, which knows of streams, checkpoints and clusters."""

    def moments(self, rows: Rows, form: Form) -> BlockMoments:
        """By block. Asking again for the same form does not read the rows again."""

    def mapped_moments(self, rows: Rows, feature_map: FeatureMap) -> BlockMoments:
        """By block, with the map's features in the place of the rows' own."""


class Model(ABC):
    """One function from features to factors. A dataclass of arrays is saved as it is."""

    @abstractmethod
    def __call__(self, features: AnyArray, controls: AnyArray | None) -> Floats:
        """The factors of a few thousand rows, as (rows, factors)."""

    def predict(
        self, features: Matrix, controls: Matrix | None = None, rows: Ints | None = None
    ) -> Floats:
        """The same for any number of rows, or for the chosen `rows`."""
        rows = np.arange(len(features)) if rows is None else rows
        pieces = np.split(rows, range(_PREDICT_ROWS, len(rows), _PREDICT_ROWS))
        predicted = np.concatenate(
            [self(features[some], None if controls is None else controls[some]) for some in pieces]
        )
        return predicted[:, None] if predicted.ndim == 1 else predicted  # as scikit-learn gives one

    def arrays(self) -> dict[str, AnyArray]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: dict[str, AnyArray]) -> Self:
        return cls(**arrays)

    @property
    def description(self) -> str:
        """What a report's settings should say of it, if anything."""
        return ""


@dataclass(frozen=True, eq=False)
class Tuning:
    """The penalties of a probe that is a ridge regression."""

    ridge: float  # that of the best direction
    by_direction: Floats  # from the smallest. It is empty where `ridge` serves all
    controls_ridge: float = 0.0  # the least, if their directions have several


@dataclass(frozen=True, eq=False)
class Fitted:
    """A row is predicted by the model that did not see its fold, or else by `model`."""

    model: Model  # of all the training rows
    fold_models: Mapping[int, Model] = field(default_factory=dict)
    # Where there are controls, the probe of those alone. Its errors are the reference.
    of_controls: "Fitted | None" = None
    tuning: Tuning | None = None

    def model_for(self, fold: int) -> Model:
        return self.fold_models.get(fold, self.model)

    def without_folds(self) -> Self:
        """The same fit, for rows that are in none of its folds."""
        of_controls = self.of_controls.without_folds() if self.of_controls else None
        return replace(self, fold_models={}, of_controls=of_controls)

    def plain(self) -> "Fitted":
        """Only the models, without any moments that a subclass holds on to."""
        return Fitted(self.model, self.fold_models, self.of_controls, self.tuning)

    def predict(self, batch: Batch) -> Floats:
        predicted = np.empty(batch.factors.shape)
        for (fold, _), rows in batch.layout.rows_by_block().items():
            predicted[rows] = self.model_for(fold).predict(batch.features, batch.controls, rows)
        return predicted

    def predictions(self, rows: Rows) -> Iterator[tuple[Batch, Floats]]:
        """Each chunk of the rows, with what is predicted for it."""
        for chunk in rows.batch.chunks():
            step = _PREDICTED_VALUES // chunk.factors.shape[1] + 1
            for start in range(0, len(chunk), step):
                part = chunk.take(slice(start, start + step))
                yield part, self.predict(part)

    def residuals(self, rows: Rows) -> Residuals:
        """R and C by block. A probe that has them in closed form overrides this."""
        return self.residuals_by(rows, np.broadcast_to(0, len(rows)))[0]

    def residuals_by(self, rows: Rows, by: Ints) -> dict[int, Residuals]:
        """The same for each subgroup, about its own mean, in one pass. `by` has each row's code."""
        sums = defaultdict[int, ResidualSums](ResidualSums)
        for chunk, predicted in self.predictions(rows):
            factors = np.asarray(chunk.factors, np.float64)
            baseline = self.of_controls.predict(chunk.of_controls()) if self.of_controls else None
            codes = by[chunk.position_array]
            for block, members in chunk.rows_by_block().items():
                for code in np.unique(codes[members]).tolist():
                    chosen = members[codes[members] == code]
                    sums[code].add(
                        block,
                        factors=factors[chosen],
                        predicted=predicted[chosen],
                        baseline=None if baseline is None else baseline[chosen],
                        row_weights=None if chunk.weights is None else chunk.weights[chosen],
                    )
        return {code: sums[code].residuals() for code in sorted(sums)}


@dataclass(frozen=True)
class Probe(ABC):
    settings: Settings

    needs_rows: ClassVar[bool] = True  # or only their moments, as a cluster or an accumulator has
    model_class: ClassVar[type[Model]]  # which opens a saved one
    noun: ClassVar[str] = "a nonlinear probe"  # what a verdict calls it

    @abstractmethod
    def fit(self, rows: Rows, plan: FoldPlan, runner: Passes, test: Rows | None = None) -> Fitted:
        """A model of all the rows and, unless the plan scores a test set, one without each fold.

        The features of the `test` rows may be looked at, but never their factors.
        """


class FoldByFold(Probe):
    """A probe that only says how to fit one model."""

    @abstractmethod
    def fit_model(self, batch: Batch) -> Model:
        """Fit on these rows, none of which has a weight of 0."""

    def fit(self, rows: Rows, plan: FoldPlan, runner: Passes, test: Rows | None = None) -> Fitted:
        fold_models = {} if plan.on_test_set else self.fit_folds(rows)
        return Fitted(self.fit_model(rows.batch.take(_counted(rows.batch))), fold_models)

    def fit_folds(self, rows: Rows) -> dict[int, Model]:
        """A model without each fold, if there are several."""
        counted = _counted(rows.batch)
        folds = rows.batch.layout.folds[counted]
        if not np.ptp(folds):
            return {}
        return {
            fold: self.fit_model(rows.batch.take(counted[folds != fold]))
            for fold in np.unique(folds).tolist()
        }


def _counted(batch: Batch) -> Ints:
    return np.arange(len(batch)) if batch.weights is None else np.flatnonzero(batch.weights)
