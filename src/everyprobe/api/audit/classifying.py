"""Classes and thresholds, from the rows that an audit scored."""

import warnings
from typing import Any, Literal

import numpy as np

from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.rows import Source
from everyprobe.rows.sparse import Sparse
from everyprobe.scores.classification import ClassScores, ThresholdErrors, threshold_errors
from everyprobe.scores.predictions import ScoredRows
from everyprobe.scores.summary import Scores

Classifier = Literal["ridge", "logistic"]

SAMPLED_TASKS = 200
_MOST_STEPS = 1_000


def category_names(scores: Scores) -> list[str]:
    return list(dict.fromkeys(scores._factors.categories.values()))


def class_scores(
    scores: Scores, rows: ScoredRows, factor: str, probe: Classifier, predicted: Floats
) -> ClassScores:
    """The ridge probe takes each row's largest `predicted` level. The other is fitted anew."""
    members = scores._factors.members[factor]
    levels = [scores.factor_names[at][len(factor) + 1 :] for at in members]
    z, (known, weights) = rows.scored.factors.values[:, members], _counted(rows.scored, members)
    guesses, converged = predicted[:, members].argmax(axis=1), True
    if probe == "logistic":
        if not isinstance(matrix := rows.training.features.matrix, Sparse):
            check_unpacked_size("A logistic probe's input", 8 * matrix.size)
        x, classes = _native(rows.training), rows.training.factors.values[:, members].argmax(axis=1)
        (usable, counts), folds = _counted(rows.training, members), rows.scored.layout.folds
        for fold in np.unique(folds) if scores.settings.cross_validated else [None]:
            fitted = usable if fold is None else usable & (folds != fold)
            held = np.flatnonzero((folds == fold) | (fold is None))
            own = x[fitted], classes[fitted], None if counts is None else counts[fitted]
            guesses[held], ended = _logistic(
                *own, _native(rows.scored)[held], scores.settings.standardize
            )
            converged &= ended
    weights = None if weights is None else weights[known]
    return ClassScores.of(levels, z[known].argmax(axis=1), guesses[known], converged, weights)


def thresholds(rows: ScoredRows, predicted: Floats, tasks: Floats) -> ThresholdErrors:
    """On the rows that have every factor."""
    known, weights = _counted(rows.scored, slice(None))
    if not known.any():
        raise InputError("No row has every factor, so no task has a label; audit fewer factors.")
    weights = None if weights is None else weights[known]
    return threshold_errors(rows.scored.factors.values[known], predicted[known], tasks, weights)


def _counted(source: Source, factors: slice | list[int]) -> tuple[Mask, Floats | None]:
    """The rows that have these factors and count for something, and all the rows' weights."""
    if source.controls:
        raise InputError(
            "An accuracy cannot be a share of what the controls leave; classify without controls."
        )
    known = ~np.asarray(np.isnan(source.factors.values[:, factors]).any(axis=1))
    return known if source.weights is None else known & (source.weights > 0), source.weights


def chosen_category(scores: Scores, factor: str | None) -> str:
    names = category_names(scores)
    if not names:
        raise InputError(
            "No factor is a category; give the classes as words, or with a categorical dtype "
            "(--categorical)."
        )
    if factor is None and len(names) == 1:
        return names[0]
    if factor not in names:
        raise InputError(f"{factor!r} is not one of the categories; {suggestion(factor, names)}")
    return str(factor)


def worst_and_sampled(scores: Scores) -> Floats:
    """The worst task, and then tasks drawn evenly from the unit sphere of the scale."""
    basis = scores._spectrum.tasks
    draws = np.random.default_rng(scores.settings.random_state).normal(
        size=(SAMPLED_TASKS, basis.shape[1])
    )
    return np.vstack([basis[:, 0], draws / np.linalg.norm(draws, axis=1, keepdims=True) @ basis.T])


def _native(source: Source) -> Any:
    """The features as scikit-learn takes them."""
    matrix = source.features.matrix
    return matrix.array if isinstance(matrix, Sparse) else source.features.values


def _logistic(
    x: AnyArray, classes: Ints, weights: Floats | None, scored: AnyArray, standardize: bool
) -> tuple[Ints, bool]:
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if not np.ptp(classes):
        return np.full(scored.shape[0], classes[0]), True
    # Centring would fill in the zeros of a sparse matrix.
    scaler = StandardScaler(with_mean=isinstance(x, np.ndarray), with_std=standardize)
    model = make_pipeline(scaler, LogisticRegression(max_iter=_MOST_STEPS))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the result carries it
        weighted = {f"{step}__sample_weight": weights for step, _ in model.steps}
        model.fit(x.astype(np.float64), classes, **weighted)
    return model.predict(scored.astype(np.float64)), bool(model[-1].n_iter_.max() < _MOST_STEPS)
