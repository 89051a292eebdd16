"""The probe as a scikit-learn regressor, and the worst task as a score of any model."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from everyprobe.api.audit.call import audit
from everyprobe.core.errors import InputError
from everyprobe.core.options import DEFAULT_FOLDS, Split
from everyprobe.core.types import Floats
from everyprobe.io.sources.arrays import as_columns
from everyprobe.probes.residual_sums import ResidualSums
from everyprobe.rows import check_same_rows
from everyprobe.scores.scaled import Scores


class RidgeProbe(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An audit's linear probe as a scikit-learn regressor. Fitting it audits the rows too.

    Args:
        ridge: The penalty, as for `audit`.
        cv: The folds, as for `audit`.
        split: How rows are dealt into folds, as for `audit`.
        intercept: Whether to fit a constant term.
        standardize: Whether each feature is scaled to a variance of 1.
        random_state: The seed of the folds.

    Attributes:
        audit_: The `Audit` of the rows that it was fitted on.
        coef_: The weights, of (targets, features). For a vector of targets, they are a vector.
        intercept_: The constant term of each target.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> probe = ep.RidgeProbe().fit(data.x, data.sources)
        >>> round(probe.audit_.worst_r2, 2), probe.predict(data.x[:2]).shape
        (0.55, (2, 3))
    """

    def __init__(
        self,
        ridge: float | Literal["auto", "shared"] = "auto",
        *,
        cv: Any = DEFAULT_FOLDS,
        split: Split = "auto",
        intercept: bool = True,
        standardize: bool = True,
        random_state: int = 0,
    ) -> None:
        self.ridge = ridge
        self.cv = cv
        self.split = split
        self.intercept = intercept
        self.standardize = standardize
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Audit the rows, and keep the probe of them all. Every column is taken as it is.

        Args:
            X: The features.
            y: One target, or a column for each.
            sample_weight: How much each row counts.
            groups: A label for each row. Equal ones share a fold.

        Returns:
            Itself.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.RidgeProbe().fit(data.x, data.sources[:, 0]).coef_.shape
            (3,)
        """
        names = getattr(y, "columns", None)
        X, y = validate_data(
            self, X, y, accept_sparse="csr", multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        factors = y if names is None else dict(zip(map(str, names), y.T, strict=True))
        options = self.get_params(deep=False)
        if isinstance(self.cv, int) and groups is None:
            options["cv"] = min(self.cv, len(y))
        weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
        result = audit(X, factors, sample_weight=weights, groups=groups, as_is="*", **options)
        self.audit_ = result.without_rows()
        outputs = 0 if y.ndim == 1 else slice(None)
        self.coef_, self.intercept_ = result.coef[outputs], result.intercept[outputs]
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the targets of new rows.

        Args:
            X: Features with the columns that it was fitted on.

        Returns:
            An array in the shape of the targets.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.RidgeProbe().fit(data.x, data.sources[:, 0]).predict(data.x[:2]).shape
            (2,)
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return np.asarray(X @ self.coef_.T + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def worst_r2_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The lowest R² of any weighted sum of the targets. `make_scorer` makes a scorer of it.

    Args:
        y_true: The targets, with a column for each.
        y_pred: What any model predicts for them.
        sample_weight: How much each row counts.

    Returns:
        An R² that is at most that of the worst single target. Constant targets take no part.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> round(ep.worst_r2_score(data.sources, 0.5 * data.sources), 1)
        0.7
    """
    true, predicted = as_columns(y_true, "y_true"), as_columns(y_pred, "y_pred")
    check_same_rows(true, predicted)
    predicted = predicted.aligned_to(true.schema)
    weights = None
    if sample_weight is not None:
        given = as_columns(sample_weight, "sample_weight")
        check_same_rows(true, given)
        weights = given.values[:, 0].astype(np.float64)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError("sample_weight has a negative or a missing value; give 0 or more.")
    true.check_finite()
    predicted.check_finite()
    sums = ResidualSums(n_blocks=1, weighted=weights is not None, has_controls=False)
    values = (np.asarray(columns.values, np.float64) for columns in (true, predicted))
    sums.add(np.zeros(len(true), np.int64), next(values), next(values), None, weights)
    residuals = sums.residuals().get(0)
    if residuals is None or not residuals.varying.any():
        raise InputError("Every target is constant, so there is no R²; give rows that differ.")
    return 1 - Scores(residuals, "whitened").worst_loss
