"""What a learning curve fits on each draw of labelled rows."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.options import Settings, spelled
from everyprobe.core.threads import one_thread
from everyprobe.core.types import AnyArray, Floats
from everyprobe.io.sources.arrays import as_columns
from everyprobe.probes.interface import Model
from everyprobe.probes.ridge.probe import LinearProbe
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.rows import FoldPlan, Rows
from everyprobe.run.runner import Runner

Learner = Callable[[Rows], Model]

_FULL_BATCH_ROWS = 2_000


def ridge_probe(settings: Settings, plan: FoldPlan, test: Rows) -> Learner:
    """The audit's own probe. Its penalty is chosen among the labelled rows alone."""
    plan, runner = plan.for_test_set(), Runner()
    runner.moments(test, "smallest")
    known = {test: runner.state(test)}  # so that the test rows are multiplied only once

    def learner(labelled: Rows) -> Model:
        labelled = plan.deal(labelled)
        if not np.ptp(labelled.layout.folds):  # as when they are all of one group
            labelled = labelled.with_layout(plan.lay_out(len(labelled), None, None))
        return LinearProbe(settings).fit(labelled, plan, runner.fresh(known=known), test).model

    return learner


def constant(labelled: Rows) -> Model:
    """For a draw in which every row has the same labels."""
    d, labels = labelled.representation.matrix.shape[1], labelled.factors.values[0]
    return LinearModel(np.zeros((d, len(labels))), np.concatenate([np.zeros(d), labels]))


@dataclass(frozen=True, eq=False)
class _Regressor(Model):
    estimator: Any

    def __call__(self, features: AnyArray, controls: AnyArray | None) -> Floats:
        predicted = self.estimator.predict(features.astype(np.float64))
        columns = as_columns(predicted, "the model's predictions")
        columns.check_finite("mend the supervised model")
        return np.asarray(columns.values, np.float64)


def from_scratch(estimator: Any, seed: int) -> Learner:
    """A scikit-learn regressor or, by default, a small network."""
    from sklearn.base import clone  # slow to import
    from sklearn.exceptions import ConvergenceWarning

    def learner(labelled: Rows) -> Model:
        features = np.asarray(labelled.representation.values, np.float64)
        labels = labelled.factors.values.astype(np.float64)
        regressor = _network(len(labelled), seed) if estimator is None else clone(estimator)
        weighted = {}
        if (weights := labelled.columns.weights) is not None:
            # With a mean of 1, so that their unit does not move the model's own penalty.
            weighted = {_weight_keyword(regressor): weights / weights.mean()}
        with ExitStack() as setting:
            if estimator is None:
                setting.enter_context(one_thread())
                # Its fixed count of steps is part of what keeps it smooth.
                setting.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore", ConvergenceWarning)
            regressor.fit(features, labels if labels.shape[1] > 1 else labels[:, 0], **weighted)
        return _Regressor(regressor)

    return learner


def _network(n_rows: int, seed: int) -> Any:
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    method = {"solver": "lbfgs"} if n_rows <= _FULL_BATCH_ROWS else {"early_stopping": True}
    network = MLPRegressor(
        hidden_layer_sizes=(64,), alpha=1.0, max_iter=150, random_state=seed, **method
    )
    pipeline = make_pipeline(StandardScaler(), network)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def _weight_keyword(estimator: Any) -> str:
    """The keyword by which `fit` takes weights. A pipeline hands them to its last step."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    if isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is not None:
        return _weight_keyword(estimator.regressor)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{type(estimator).__name__} cannot weigh its rows; give a supervised model that can, "
            f"or leave out {spelled('sample_weight')}."
        )
    return "sample_weight"
