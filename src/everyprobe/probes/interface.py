"""The seam: a `Probe` gives a `Fitted`, and that gives the `Residuals` of any rows.

What comes before the residuals may differ from probe to probe. What comes after them never does.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from everyprobe.core.options import Settings
from everyprobe.core.threads import workers
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.moments import BlockMoments, Form
from everyprobe.probes.residual_sums import ResidualSums
from everyprobe.probes.residuals import Residuals
from everyprobe.rows import Batch, Block, FoldPlan, Matrix, Rows
from everyprobe.rows.matrices import FeatureMap
from everyprobe.rows.subgroups import Cells

# It gives what some work makes of all the rows or, on a cluster, of each task's.
InParts = Callable[[Rows, Callable[[Batch], Any]], Iterable[Any]]

_PREDICTED_VALUES = 2**22  # at a time. A whole chunk of 1,000 factors would take 262 MB an array
_GATHERED_VALUES = 2**21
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

        def fill(block: Block, rows: Ints) -> None:
            predicted[rows] = self.model_for(block[0]).predict(batch.features, batch.controls, rows)

        by_block = batch.layout.rows_by_block()
        with workers(batch.features.shape[1], height=_PREDICT_ROWS, n_rows=len(batch)) as executor:
            list(executor.map(fill, by_block, by_block.values()))
        return predicted

    def predictions(self, rows: Rows) -> Iterator[tuple[Batch, Floats]]:
        """Each chunk of the rows, with what is predicted for it."""
        return self._predictions(rows.batch)

    def _predictions(self, batch: Batch) -> Iterator[tuple[Batch, Floats]]:
        for chunk in batch.chunks():
            step = _PREDICTED_VALUES // chunk.factors.shape[1] + 1
            for start in range(0, len(chunk), step):
                part = chunk.take(slice(start, start + step))
                yield part, self.predict(part)

    def residuals(self, rows: Rows) -> Residuals:
        """R and C by block. A probe that has them in closed form overrides this."""
        return self.residuals_by(rows, [Cells.whole(rows.layout)])[0][0]

    def residuals_by(
        self, rows: Rows, cuts: Sequence[Cells], in_parts: InParts | None = None
    ) -> list[dict[int, Residuals]]:
        """For each way to cut the rows, those of each subgroup about its own mean, in one pass."""
        work = partial(self.plain()._sums, cuts)
        parts = in_parts(rows, work) if in_parts else [work(rows.batch)]
        merged = reduce(lambda ours, theirs: [*map(ResidualSums.merge, ours, theirs)], parts)
        return [sums.residuals() for sums in merged]

    def _sums(self, cuts: Sequence[Cells], batch: Batch) -> list[ResidualSums]:
        weighted, has_controls = batch.weights is not None, self.of_controls is not None
        by_cut = [ResidualSums(cut.n_blocks, weighted, has_controls) for cut in cuts]
        for positions, factors, predicted, baseline, weights in self._gathered(batch):
            for cut, sums in zip(cuts, by_cut, strict=True):
                sums.add(cut.index[positions], factors, predicted, baseline, weights)
        return by_cut

    def _gathered(self, batch: Batch) -> Iterator[list[Any]]:
        """Several chunks' predictions at a time, since each cell costs a few calls in each."""
        held: list[list[Any]] = []
        n_left, n_values = len(batch), 0
        for chunk, predicted in self._predictions(batch):
            baseline = self.of_controls.predict(chunk.of_controls()) if self.of_controls else None
            factors = np.array(chunk.factors, np.float64)
            held.append([chunk.position_array, factors, predicted, baseline, chunk.weights])
            n_left, n_values = n_left - len(chunk), n_values + predicted.size
            if n_values >= _GATHERED_VALUES or not n_left:
                columns = zip(*held, strict=True)
                yield [None if parts[0] is None else np.concatenate(parts) for parts in columns]
                held, n_values = [], 0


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
