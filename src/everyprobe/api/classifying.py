"""Classes and thresholds, from the rows that an audit scored."""

import warnings
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from everyprobe.core.data import Source
from everyprobe.core.data.sparse import Sparse
from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.scores.classification import ClassScores
from everyprobe.core.scores.predictions import ScoredRows
from everyprobe.core.scores.summary import Scores
from everyprobe.core.types import AnyArray, Floats, Ints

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
    true = rows.scored.factors.values[:, members].argmax(axis=1)
    if probe == "ridge":
        return ClassScores.of(levels, true, predicted[:, members].argmax(axis=1), True)
    guesses, converged = np.empty_like(true), True
    if not isinstance(matrix := rows.training.features.matrix, Sparse):
        check_unpacked_size("A logistic probe's input", 8 * matrix.size)
    for x, z, held in _splits(rows, scores.settings.cross_validated):
        classes = z[:, members].argmax(axis=1)
        guesses[held], ended = _logistic(
            x, classes, _native(rows.scored)[held], scores.settings.standardize
        )
        converged &= ended
    return ClassScores.of(levels, true, guesses, converged)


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


def _splits(rows: ScoredRows, cross_validated: bool) -> Iterator[tuple[AnyArray, AnyArray, Ints]]:
    x, z, folds = (
        _native(rows.training),
        rows.training.factors.values,
        rows.scored.layout.folds,
    )
    if not cross_validated:
        yield x, z, np.arange(len(folds))
    for fold in np.unique(folds) if cross_validated else ():
        yield x[folds != fold], z[folds != fold], np.flatnonzero(folds == fold)


def _logistic(x: AnyArray, classes: Ints, scored: AnyArray, standardize: bool) -> tuple[Ints, bool]:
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
        model.fit(x.astype(np.float64), classes)
    return model.predict(scored.astype(np.float64)), bool(model[-1].n_iter_.max() < _MOST_STEPS)
