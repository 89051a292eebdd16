"""Classes and thresholds, from the rows that an audit scored."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from everyprobe.api.audit.classes import (
    Classification,
    ClassScores,
    ThresholdErrors,
    threshold_errors,
)
from everyprobe.api.audit.predictions import HeldRows
from everyprobe.checks.whole_numbers import whole_columns
from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.types import AnyArray, Floats, Mask
from everyprobe.probes.interface import Fitted
from everyprobe.probes.logistic import LogisticModel, LogisticProbe
from everyprobe.rows import Rows, Schema
from everyprobe.rows.recoding import column_of, with_classes
from everyprobe.run.finish import fitted
from everyprobe.run.preparation import with_same_columns
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner
from everyprobe.scores.outcome import Outcome

Classifier = Literal["ridge", "logistic"]

SAMPLED_TASKS = 200


def classification(outcome: Outcome, rows: HeldRows, predicted: Floats) -> Classification:
    """Every category by every classifier, and the thresholds of the worst and of sampled tasks."""
    classes = {
        category: {
            probe: class_scores(outcome, rows, category, probe, predicted)
            for probe in get_args(Classifier)
        }
        for category in _categories(outcome)
    }
    return Classification(classes, thresholds(rows.scored, predicted, worst_and_sampled(outcome)))


def class_scores(
    outcome: Outcome, rows: HeldRows, category: str, probe: Classifier, predicted: Floats
) -> ClassScores:
    """The ridge probe takes each row's largest `predicted` level. The other is fitted anew."""
    levels, scored = outcome.factors.members[category], rows.scored
    known = _known(scored, levels)
    scores, converged = predicted[:, levels], True
    if probe == "logistic":
        scores, converged = _logistic(outcome, rows, levels)
    return ClassScores.of(
        levels=[outcome.factors.names[at][len(category) + 1 :] for at in levels],
        true=scored.factors.values[:, levels][known].argmax(axis=1),
        predicted=scores[known].argmax(axis=1),
        converged=converged,
        weights=None if scored.columns.weights is None else scored.columns.weights[known],
    )


def thresholds(rows: Rows, predicted: Floats, tasks: Floats) -> ThresholdErrors:
    """On the rows that have every factor."""
    known = _known(rows, slice(None))
    if not known.any():
        raise InputError("No row has every factor, so no task has a label; audit fewer factors.")
    weights = None if rows.columns.weights is None else rows.columns.weights[known]
    return threshold_errors(rows.factors.values[known], predicted[known], tasks, weights)


def with_numbers_as_classes(
    outcome: Outcome, rows: HeldRows, factor: str | None
) -> tuple[Outcome, HeldRows] | None:
    """The audit of one factor as a category on the same folds, if it holds whole numbers."""
    schema = outcome.factors
    if factor is None and len(schema.names) == 1:
        factor = schema.names[0]
    if factor is None or factor not in [schema.names[at] for at in schema.plain]:
        return None
    at = schema.names.index(factor)
    sets = [rows.training, rows.scored] if outcome.plan.on_test_set else [rows.training]
    numbers = [column_of(one.factors.matrix, at)[:, None] for one in sets]
    if not all(whole_columns(column, [0]) for column in numbers):
        return None

    def recoded(one: Rows, column: AnyArray) -> Rows:
        alone = replace(one.factors, matrix=column, schema=Schema((factor,), True))
        columns = replace(one.columns, noise=None)
        one = replace(one, factors=with_classes(alone, [factor]), columns=columns, has_gaps=False)
        lacking = np.isnan(column[:, 0])
        return one.take(np.flatnonzero(~lacking)) if lacking.any() else one

    sets = with_same_columns([*map(recoded, sets, numbers)])
    again = fitted(Prepared(outcome.settings, outcome.plan, sets, samples=[]), Runner())
    return again, replace(rows, training=sets[0], scored=sets[-1])


def chosen_category(outcome: Outcome, factor: str | None) -> str:
    names = _categories(outcome)
    if not names:
        raise InputError(
            "No factor is a category; name one of whole numbers, or give the classes as words."
        )
    if factor is None and len(names) == 1:
        return names[0]
    if factor not in names:
        raise InputError(f"{factor!r} is not one of the categories; {suggestion(factor, names)}")
    return str(factor)


def worst_and_sampled(outcome: Outcome) -> Floats:
    """The worst task, and then tasks drawn evenly from the unit sphere of the scale."""
    basis, rng = outcome.scores.tasks, np.random.default_rng(outcome.settings.random_state)
    draws = rng.normal(size=(SAMPLED_TASKS, basis.shape[1]))
    return np.vstack([basis[:, 0], draws / np.linalg.norm(draws, axis=1, keepdims=True) @ basis.T])


def _categories(outcome: Outcome) -> list[str]:
    return list(dict.fromkeys(outcome.factors.categories.values()))


def _known(rows: Rows, factors: slice | list[int]) -> Mask:
    """The rows that have these factors, and count for something."""
    if rows.columns.controls is not None:
        raise InputError(
            "An accuracy cannot be a share of what the controls leave; classify without controls."
        )
    known = ~np.asarray(np.isnan(rows.factors.values[:, factors]).any(axis=1))
    return known if rows.columns.weights is None else known & (rows.columns.weights > 0)


def _logistic(outcome: Outcome, rows: HeldRows, levels: list[int]) -> tuple[Floats, bool]:
    """The probability of each level in each scored row, and whether all the fits converged."""
    training, probe = _of_category(rows.training, levels), LogisticProbe(outcome.settings)
    if outcome.plan.cross_validated:
        models = probe.fit_folds(training)
        fit = Fitted(models[min(models)], models)  # no row needs a model of all the rows
    else:
        fit = probe.fit(training, outcome.plan.for_test_set(), Runner())
    probabilities = np.empty((len(rows.scored), len(levels)))
    for batch, predicted in fit.predictions(_of_category(rows.scored, levels)):
        probabilities[batch.position_array] = predicted
    used = (fit.model, *fit.fold_models.values())
    return probabilities, all(isinstance(m, LogisticModel) and m.converged for m in used)


def _of_category(rows: Rows, levels: list[int]) -> Rows:
    """With one category's levels as the factors, and a weight of 0 where it is not known."""
    factors, known, weights = rows.factors, _known(rows, levels), rows.columns.weights
    if not known.all():
        weights = np.where(known, 1.0 if weights is None else weights, 0)
    return replace(
        rows,
        factors=replace(
            factors, matrix=factors.values[:, levels], schema=factors.schema.select(levels)
        ),
        columns=replace(rows.columns, weights=weights),
    )
