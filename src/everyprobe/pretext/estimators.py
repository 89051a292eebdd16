"""The two-step learner: predict the target from the input, then probe that prediction."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from everyprobe.core.arguments import real_number, whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_level_count, check_pretext_size
from everyprobe.core.types import AnyArray, Floats
from everyprobe.io.sources.arrays import as_columns, as_labels, is_vector
from everyprobe.pretext.inputs import as_pair, matrix
from everyprobe.pretext.ridge import Ridge
from everyprobe.pretext.waves import COUNT, FREQUENCY, Waves
from everyprobe.rows import Columns, Schema, Standard, check_same_rows

_LEAST_COMPARED = 10  # rows
_MOST_SHIFT = 0.5  # of a column's standardized mean, and of the logarithm of its deviation
_MOST_SHIFTED_SHARE = 0.2  # of the columns


@dataclass(eq=False, repr=False)
class Smoother(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Ridge regression on random Fourier features, with one penalty chosen by leave-one-out.

    Args:
        n_waves: How many features there are.
        frequency: That of the waves, on standardized inputs. A lower one is smoother.
        random_state: The seed of every random choice.

    Example:
        >>> import everyprobe as ep
        >>> x1, x2, y = ep.pretext.regression_example().sample(300)
        >>> ep.pretext.Smoother().fit(x1, y).score(x1, y) > 0.8
        True
    """

    n_waves: int = COUNT
    _: KW_ONLY
    frequency: float = FREQUENCY
    random_state: int = 0

    def fit(self, x: Any, y: Any) -> Self:
        """Fit the regression, and set `ridge_` to the penalty that it chose.

        Args:
            x: The input, (rows, columns).
            y: A target, or several as columns.

        Returns:
            This smoother, fitted.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(300)
            >>> ep.pretext.Smoother().fit(x1, x2).n_features_in_
            4
        """
        with _in_sklearns_words(clone(self), x, y=y, multi_output=True, ensure_min_samples=2):
            inputs, targets = as_columns(x, "x"), as_columns(y, "y")
            _check_pairs(inputs, targets)
            rows, labels = matrix(inputs, "x"), matrix(targets, "y")
        count = whole_number("n_waves", self.n_waves, least=1)
        check_pretext_size("the smoother's waves", len(rows), count, False)
        seed = whole_number("random_state", self.random_state, least=0)
        self._waves = Waves.of(rows, seed, count, real_number("frequency", self.frequency, 0))
        self._probe = Ridge(self._waves(rows)).fit(labels)
        self._schema = inputs.schema
        self._flat = is_vector(y)
        self.ridge_ = float(self._probe.penalties[0])
        self.n_features_in_ = rows.shape[1]
        return self

    def predict(self, x: Any) -> Floats:
        """Predict the targets of some rows.

        Args:
            x: Rows with the same columns as in the fit.

        Returns:
            An array with the shape that `y` had.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(300)
            >>> ep.pretext.Smoother().fit(x1, x2).predict(x1[:5]).shape
            (5, 2)
        """
        check_is_fitted(self)
        with _in_sklearns_words(self, x, reset=False):
            waves = self._waves(_aligned(x, "x", self._schema))
        predictions = self._probe.predict(waves)
        return predictions[:, 0] if self._flat else predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.sparse = True
        return tags


@dataclass(eq=False, repr=False)
class _TwoStep(BaseEstimator):  # type: ignore[misc]
    pretext: Any = "smoother"
    random_state: int = field(default=0, kw_only=True)

    def pretrain(self, x1: Any, x2: Any) -> Self:
        """Take the first step alone. `transform` then works, and `fit` needs no more pairs.

        Args:
            x1: The input, (rows, columns).
            x2: The pretext target, for the same rows.

        Returns:
            This estimator, pretrained.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(300)
            >>> model = ep.pretext.TwoStepRegressor().pretrain(x1, x2)
            >>> model.fit(x1[:50], y[:50]).score(x1, y) > 0.7
            True
        """
        inputs, targets = as_columns(x1, "x1"), as_columns(x2, "x2")
        _check_pairs(inputs, targets)
        values = matrix(targets, "x2")
        target_units = Standard.of(values)
        model = self._new_model(values.shape[1])
        scaled = target_units(values) if values.shape[1] > 1 else target_units(values)[:, 0]
        self.pretext_ = model.fit(matrix(inputs, "x1"), scaled)
        self._schema = inputs.schema
        self._target_units = target_units
        self._input_units = Standard.of(matrix(inputs, "x1"))
        self.n_features_in_ = len(inputs.schema.names)
        if hasattr(self, "ridge_"):
            del self.ridge_  # a probe of the old features would be wrong on these
        return self

    def transform(self, x1: Any) -> Floats:
        """Give the features, which are the predicted target in its own units.

        Args:
            x1: The input, (rows, columns).

        Returns:
            An array of (rows, target columns).

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(300)
            >>> ep.pretext.TwoStepRegressor().pretrain(x1, x2).transform(x1).shape
            (300, 2)
        """
        features = self._features(x1)
        return self._target_units.undo(features)

    def _features(self, x1: Any) -> Floats:
        check_is_fitted(self, "pretext_")
        rows = _aligned(x1, "x1", self._schema)
        return matrix(self.pretext_.predict(rows), "the pretext model's predictions")

    def _fit(self, x1: Any, labels: Floats, unlabelled: tuple[Any, Any] | None) -> Self:
        _check_pairs(as_columns(x1, "x1"), as_columns(labels, "y"))
        if unlabelled is not None:
            self.pretrain(*as_pair(unlabelled))
        elif not hasattr(self, "pretext_"):
            raise InputError(
                "There is nothing to pretrain on; pass unlabelled=(x1, x2), or call pretrain first."
            )
        _check_same_units(self._input_units(_aligned(x1, "x1", self._schema)))
        self._probe = Ridge(self._features(x1)).fit(labels)
        self.ridge_ = float(self._probe.penalties[0])
        return self

    def _scores(self, x1: Any) -> Floats:
        check_is_fitted(self, "ridge_")
        return self._probe.predict(self._features(x1))

    def _new_model(self, n_targets: int) -> Any:
        if self.pretext == "smoother":
            return Smoother(random_state=self.random_state)
        if self.pretext == "network":
            from everyprobe.learn import Reconstructor  # needs JAX

            return Reconstructor(random_state=self.random_state)
        if not (isinstance(self.pretext, BaseEstimator) and hasattr(self.pretext, "predict")):
            raise InputError(
                f"pretext is {self.pretext!r}; give 'smoother', 'network' or a scikit-learn "
                "regressor, such as Ridge()."
            )
        model = clone(self.pretext)
        suits = n_targets == 1 or get_tags(model).target_tags.multi_output
        return model if suits else MultiOutputRegressor(model)


class TwoStepRegressor(RegressorMixin, _TwoStep):  # type: ignore[misc]
    """Predicts x2 from x1, and then y from that prediction by ridge regression.

    Args:
        pretext: "smoother", "network", or any scikit-learn regressor. It sees x2 standardized.
        random_state: The seed of every random choice.

    Example:
        >>> import everyprobe as ep
        >>> x1, x2, y = ep.pretext.regression_example().sample(300)
        >>> model = ep.pretext.TwoStepRegressor().fit(x1[:50], y[:50], unlabelled=(x1, x2))
        >>> model.score(x1, y) > 0.7
        True
    """

    def fit(self, x1: Any, y: Any, unlabelled: tuple[Any, Any] | None = None) -> Self:
        """Pretrain on the pairs, and then fit the probe on the labelled rows.

        Args:
            x1: The input of the labelled rows.
            y: Their labels.
            unlabelled: The pair (x1, x2) to pretrain on. It may include the labelled rows. Leave it
                out after `pretrain`.

        Returns:
            This estimator, fitted.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(300)
            >>> ep.pretext.TwoStepRegressor().fit(x1, y, unlabelled=(x1, x2)).n_features_in_
            4
        """
        self._fit(x1, matrix(y, "y"), unlabelled)
        self._flat = is_vector(y)
        return self

    def predict(self, x1: Any) -> Floats:
        """Predict the label of some rows.

        Args:
            x1: The input, (rows, columns).

        Returns:
            An array with the shape that `y` had.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(300)
            >>> ep.pretext.TwoStepRegressor().fit(x1, y, unlabelled=(x1, x2)).predict(x1[:5]).shape
            (5,)
        """
        scores = self._scores(x1)
        return scores[:, 0] if self._flat else scores


class TwoStepClassifier(ClassifierMixin, _TwoStep):  # type: ignore[misc]
    """Predicts x2 from x1, and then one-hot classes from that prediction by ridge regression.

    Args:
        pretext: "smoother", "network", or any scikit-learn regressor. It sees x2 standardized.
        random_state: The seed of every random choice.

    Example:
        >>> import everyprobe as ep
        >>> x1, x2, y = ep.pretext.classification_example().sample(300)
        >>> model = ep.pretext.TwoStepClassifier().fit(x1[:50], y[:50], unlabelled=(x1, x2))
        >>> model.score(x1, y) > 0.6
        True
    """

    def fit(self, x1: Any, y: Any, unlabelled: tuple[Any, Any] | None = None) -> Self:
        """Pretrain on the pairs, and then fit the probe on the labelled rows.

        Args:
            x1: The input of the labelled rows.
            y: Their classes.
            unlabelled: The pair (x1, x2) to pretrain on. It may include the labelled rows. Leave it
                out after `pretrain`.

        Returns:
            This estimator, fitted.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.classification_example().sample(300)
            >>> ep.pretext.TwoStepClassifier().fit(x1, y, unlabelled=(x1, x2)).classes_.tolist()
            [0, 1, 2]
        """
        labels = as_labels(y, "y")
        check_classification_targets(labels)
        if labels.ndim != 1:
            raise InputError(f"y has shape {labels.shape}; give one class per row.")
        classes, codes = np.unique(labels, return_inverse=True)
        check_level_count("y", len(classes), len(codes))
        self._fit(x1, np.eye(len(classes))[codes], unlabelled)
        self.classes_ = classes
        return self

    def class_scores(self, x1: Any) -> Floats:
        """Estimate the probability of each class.

        Args:
            x1: The input, (rows, columns).

        Returns:
            An array of (rows, classes). A row sums to 1, but may leave the range from 0 to 1.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.classification_example().sample(300)
            >>> model = ep.pretext.TwoStepClassifier().fit(x1, y, unlabelled=(x1, x2))
            >>> model.class_scores(x1[:5]).shape
            (5, 3)
        """
        return self._scores(x1)

    def decision_function(self, x1: Any) -> Floats:
        """Give the class scores in the form that scikit-learn expects.

        Args:
            x1: The input, (rows, columns).

        Returns:
            The same as `class_scores` or, for two classes, the second one's lead.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.classification_example().sample(300)
            >>> model = ep.pretext.TwoStepClassifier().fit(x1, y > 0, unlabelled=(x1, x2))
            >>> model.decision_function(x1[:5]).shape
            (5,)
        """
        scores = self._scores(x1)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, x1: Any) -> AnyArray:
        """Predict the class of some rows.

        Args:
            x1: The input, (rows, columns).

        Returns:
            The class with the highest score in each row.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.classification_example().sample(300)
            >>> ep.pretext.TwoStepClassifier().fit(x1, y, unlabelled=(x1, x2)).predict(x1[:5]).shape
            (5,)
        """
        best = self._scores(x1).argmax(axis=1)
        return np.asarray(self.classes_[best])


@contextmanager
def _in_sklearns_words(estimator: Any, x: Any, **checks: Any) -> Iterator[None]:
    """Add scikit-learn's own message to ours, since its tools look for that wording."""
    try:
        yield
    except InputError as ours:
        if isinstance(x, np.ndarray):
            try:
                validate_data(estimator, x, **checks)
            except ValueError as theirs:
                raise InputError(f"{ours} In scikit-learn's words: {theirs}") from None
        raise


def _aligned(data: Any, role: str, schema: Schema) -> Floats:
    """With its columns in the order of the fit."""
    return matrix(as_columns(data, role).aligned_to(schema), role)


def _check_same_units(standardized: Floats) -> None:
    """Warn if the labelled rows, standardized by the pairs, stray from mean 0 and deviation 1."""
    columns = standardized[:, standardized.any(axis=0)]
    if len(columns) < _LEAST_COMPARED or not columns.size:
        return
    limit = _MOST_SHIFT + 4 / len(columns) ** 0.5  # four standard errors of a mean
    deviations = columns.std(axis=0)
    moved = np.abs(columns.mean(axis=0)) > limit
    stretched = np.abs(np.log(np.where(deviations > 0, deviations, 1))) > limit
    if np.mean(moved | stretched) > _MOST_SHIFTED_SHARE:
        warnings.warn(
            "The labelled rows have other means or spreads than the rows that were pretrained on. "
            "A Pipeline transforms x1 but not unlabelled=; pass the unlabelled x1 through the "
            "same steps first.",
            stacklevel=4,
        )


def _check_pairs(inputs: Columns, targets: Columns) -> None:
    check_same_rows(inputs, targets)
    if len(inputs) < 2:
        raise InputError(f"Leaving one row out takes two rows of {inputs.role}; give more.")
