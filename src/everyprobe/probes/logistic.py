"""Logistic regression, by scikit-learn. The factors are the levels of one category."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.probes.interface import FoldByFold, Model
from everyprobe.rows import Batch
from everyprobe.rows.sparse import Sparse

_MOST_STEPS = 1_000


@dataclass(frozen=True, eq=False)
class LogisticModel(Model):
    n_levels: int
    seen: Ints  # the levels that it had rows of
    pipeline: Any = None  # there is none where it saw only one level

    @property
    def converged(self) -> bool:
        return self.pipeline is None or bool(self.pipeline[-1].n_iter_.max() < _MOST_STEPS)

    def __call__(self, features: AnyArray, controls: AnyArray | None) -> Floats:
        """The probability of each level."""
        probabilities = np.zeros((len(features), self.n_levels))
        if self.pipeline is None:
            probabilities[:, self.seen] = 1
        else:
            probabilities[:, self.seen] = self.pipeline.predict_proba(features.astype(np.float64))
        return probabilities


class LogisticProbe(FoldByFold):
    def fit_model(self, batch: Batch) -> LogisticModel:
        from sklearn.exceptions import ConvergenceWarning  # slow to import
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        classes = np.asarray(batch.factors).argmax(axis=1)
        n_levels, seen = batch.factors.shape[1], np.unique(classes)
        if len(seen) == 1:
            return LogisticModel(n_levels, seen)
        features: Any
        if isinstance(batch.features, Sparse):
            features = batch.features.array.astype(np.float64)
        else:
            check_unpacked_size("A logistic probe's input", 8 * batch.features.size)
            features = np.asarray(batch.features, np.float64)
        # Centring would fill in the zeros of a sparse matrix.
        centred = isinstance(features, np.ndarray)
        scaler = StandardScaler(with_mean=centred, with_std=self.settings.standardize)
        pipeline = make_pipeline(scaler, LogisticRegression(max_iter=_MOST_STEPS))
        weights = {f"{step}__sample_weight": batch.weights for step, _ in pipeline.steps}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the model carries it
            pipeline.fit(features, classes, **weights)
        return LogisticModel(n_levels, seen, pipeline)
