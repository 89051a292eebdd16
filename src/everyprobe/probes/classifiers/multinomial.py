"""One logistic regression, by scikit-learn, as weights on the inputs in their own units."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgWarning
from scipy.special import softmax

from everyprobe.core.types import Floats, Ints
from everyprobe.probes.interface import Fitted
from everyprobe.probes.ridge.regression import LinearModel

_MOST_STEPS = 1_000
_TOLERANCE = 1e-4
_FEW_WEIGHTS = 300  # Newton's method then takes less time, above all on collinear columns
NEVER = -1e9  # the logit of a class that has no rows


class Logits(NamedTuple):
    weights: Floats  # (inputs, levels)
    bias: Floats
    converged: bool = True

    def __call__(self, inputs: Any) -> Floats:
        return np.asarray(inputs @ self.weights + self.bias)


class Multinomial:
    """Each fit starts where the last one ended. The inputs are an array or a SciPy sparse one.

    Attributes:
        size: The mean squared length of a row, once it is centred and any scaling is done.
    """

    def __init__(
        self, inputs: Any, codes: Ints, n_levels: int, weights: Floats | None, standardize: bool
    ) -> None:
        from sklearn.linear_model import LogisticRegression  # slow to import
        from sklearn.preprocessing import StandardScaler

        # With a mean of 1, so that the weights' unit does not move the penalty.
        self._weights = None if weights is None else weights / weights.mean()
        self._codes, self._n_levels, self._seen = codes, n_levels, np.unique(codes)
        is_dense = isinstance(inputs, np.ndarray)  # centring would fill in a sparse one's zeros
        scaler = StandardScaler(with_mean=is_dense, with_std=standardize)
        self._inputs = scaler.fit_transform(inputs, sample_weight=self._weights)
        self._centre = scaler.mean_ if is_dense else np.zeros(inputs.shape[1])
        self._unit = scaler.scale_ if standardize else np.ones(inputs.shape[1])
        self.size = float((self._inputs * self._inputs).sum(dtype=np.float64)) / len(codes) or 1.0
        # The solver's tolerance suits columns with a variance near 1.
        self._common = (self.size / inputs.shape[1]) ** 0.5
        self._inputs, self._unit = self._inputs / self._common, self._unit * self._common
        is_small = is_dense and inputs.shape[1] * len(self._seen) <= _FEW_WEIGHTS
        if is_small:
            self._inputs = self._inputs.astype(np.float64)
        self._estimator = LogisticRegression(
            solver="newton-cholesky" if is_small else "lbfgs",
            max_iter=_MOST_STEPS,
            tol=_TOLERANCE,
            warm_start=True,
        )

    def fit(self, strength: float) -> Logits:
        """`strength` is scikit-learn's C."""
        from sklearn.exceptions import ConvergenceWarning

        weights, bias = np.zeros((len(self._unit), self._n_levels)), np.full(self._n_levels, NEVER)
        bias[self._seen] = 0
        if len(self._seen) == 1:
            return Logits(weights, bias)
        estimator = self._estimator.set_params(C=strength * self._common**2)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the result carries it
            warnings.simplefilter("ignore", LinAlgWarning)  # it then goes on by another method
            warnings.filterwarnings("ignore", "The number of unique classes")  # they are classes
            estimator.fit(self._inputs, self._codes, self._weights)
        fitted = self._seen[-len(estimator.coef_) :]  # of two classes, only the second has weights
        weights[:, fitted] = estimator.coef_.T / self._unit[:, None]
        bias[fitted] = estimator.intercept_ - self._centre @ weights[:, fitted]
        return Logits(weights, bias, bool(estimator.n_iter_.max() < _MOST_STEPS))


def brier_loss(scores: Floats, codes: Ints, weights: Floats | None) -> float:
    """The probabilities' squared errors, summed. It follows accuracy better than the likelihood."""
    errors = softmax(scores, axis=1) if len(scores) else scores
    errors[np.arange(len(codes)), codes] -= 1
    losses = np.einsum("ij,ij->i", errors, errors)
    return float(losses.sum() if weights is None else losses @ weights)


def as_fitted(logits: Mapping[int | None, Sequence[Logits]]) -> tuple[Fitted, bool]:
    """Models that score each target's classes in turn, and whether all their fits converged.

    `logits` are by fold or, under None, for all the rows.
    """
    models = {}
    for fold, of_targets in logits.items():
        weights = np.hstack([one.weights for one in of_targets])
        biases = np.concatenate([one.bias for one in of_targets])
        models[fold] = LinearModel(weights, np.append(np.zeros(len(weights)), biases))
    by_fold = {fold: model for fold, model in models.items() if fold is not None}
    converged = all(one.converged for of_targets in logits.values() for one in of_targets)
    return Fitted(next(iter(models.values())), by_fold), converged
