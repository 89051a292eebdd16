"""Classifiers that the audit has not run itself, on the rows that it still holds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everyprobe.api.audit.predictions import HeldRows
from everyprobe.api.audit.thresholds import ThresholdErrors
from everyprobe.checks.whole_numbers import whole_columns
from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.types import AnyArray
from everyprobe.probes.classifiers.targets import ONE_HOT, Target, targets_among
from everyprobe.rows import Rows, Schema
from everyprobe.rows.coded import occurring
from everyprobe.rows.recoding import column_of, with_classes
from everyprobe.rows.sample import Sample
from everyprobe.run.classifying import Classifier, scores_of, usual_classifier
from everyprobe.run.finish import fitted
from everyprobe.run.preparation import with_same_columns
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner
from everyprobe.scores.classes import ClassScores
from everyprobe.scores.outcome import Outcome

_MOST_LEVELS_IN_JSON = 100  # of a confusion matrix that nobody asked for
_IN_JSON = (
    "accuracy",
    "accuracy_ci",
    "commonest_share",
    "balanced_accuracy",
    "auroc",
    "average_precision",
    "recall",
    "hardest_pair",
    "hardest_pair_error",
    "levels",
    "n_rows",
    "converged",
)


@dataclass(frozen=True, eq=False)
class Classification:
    """All that `classification=True` adds to a report."""

    classes: Mapping[str, Mapping[str, ClassScores]]  # by factor and probe
    thresholds: ThresholdErrors  # the worst task, and then sampled ones

    def fields(self) -> dict[str, Any]:
        errors = {
            name: getattr(self.thresholds, name) for name in ("correlation", "gaussian", "measured")
        }
        return {
            "classes": {
                factor: {probe: as_json(scores, True) for probe, scores in by_probe.items()}
                for factor, by_probe in self.classes.items()
            },
            "threshold_errors": {
                "worst_task": {name: by_task[0] for name, by_task in errors.items()},
                "sampled_mean": {name: np.mean(by_task[1:]) for name, by_task in errors.items()},
            },
        }


def as_json(scores: ClassScores, asked_for: bool = False) -> dict[str, Any]:
    small = asked_for or len(scores.levels) <= _MOST_LEVELS_IN_JSON
    return {name: getattr(scores, name) for name in _IN_JSON} | {
        "confused_pairs": [pair._asdict() for pair in scores.confused_pairs],
        "confusion": scores.confusion if small else None,
    }


def chosen_factors(outcome: Outcome, factor: str | None) -> list[str]:
    """By default, those that the audit classified, or else the only one."""
    if outcome.controls.names:
        raise InputError(
            "An accuracy cannot be a share of what the controls leave; classify without controls."
        )
    names = [*dict.fromkeys([*outcome.classes, *outcome.factors.members])]
    if factor is not None and factor not in names:
        raise InputError(f"There is no factor {factor!r}; {suggestion(factor, names)}")
    if factor is not None:
        return [factor]
    categories = [*dict.fromkeys(outcome.factors.categories.values())]
    if not (outcome.classes or categories or len(names) == 1):
        raise InputError("No factor is a category; name one that holds whole numbers.")
    return [*outcome.classes] or categories or names


def classify(
    outcome: Outcome, held: HeldRows, factors: list[str], classifier: Classifier | None
) -> dict[str, ClassScores]:
    sets = held.sets(outcome)
    targets = targets_named(outcome, sets, factors)
    found = _scores(targets, classifier, outcome, sets) if targets else {}
    for factor in factors:
        if factor not in found:
            found |= _of_whole_numbers(outcome, sets, factor, classifier)
    return {factor: found[factor] for factor in factors}


def targets_named(outcome: Outcome, sets: list[Rows], factors: list[str]) -> list[Target]:
    """Those of these factors that are categories, or that the audit took for classes."""
    schema = outcome.factors
    one_hot = outcome.classes[ONE_HOT].levels if ONE_HOT in outcome.classes else ()
    numbers = [at for at in schema.plain if schema.names[at] in {*outcome.classes, *one_hot}]
    values = np.vstack([Sample.of(rows).factors for rows in sets])
    return [one for one in targets_among(schema, values, numbers) if one.name in factors]


def _scores(
    targets: list[Target], classifier: Classifier | None, outcome: Outcome, sets: list[Rows]
) -> dict[str, ClassScores]:
    chosen = classifier or usual_classifier(targets, outcome, sets[0])
    return scores_of(targets, chosen, outcome, sets, Runner(), on_all_rows=classifier is not None)


def _of_whole_numbers(
    outcome: Outcome, sets: list[Rows], factor: str, classifier: Classifier | None
) -> dict[str, ClassScores]:
    """The factor is audited again as a category, on the same folds."""
    numbers = [column_of(rows.factors.matrix, outcome.factors.members[factor][0]) for rows in sets]
    if not all(whole_columns(column[:, None], [0]) for column in numbers):
        raise InputError(
            f"Factor {factor!r} holds fractions, so it has no classes; cut it into classes first, "
            "or read its R²."
        )

    def recoded(rows: Rows, column: AnyArray) -> Rows:
        alone = replace(rows.factors, matrix=column[:, None], schema=Schema((factor,), True))
        columns = replace(rows.columns, noise=None)
        rows = replace(rows, factors=with_classes(alone, [factor]), columns=columns, has_gaps=False)
        lacking = np.isnan(column)
        return rows.take(np.flatnonzero(~lacking)) if lacking.any() else rows

    sets = with_same_columns([*map(recoded, sets, numbers)])
    if occurring(sets[0].factors.matrix).sum() < 2:
        raise InputError(
            f"Factor {factor!r} has only one class, so there is nothing to tell apart; add rows of "
            "another."
        )
    again = fitted(Prepared(outcome.settings, outcome.plan, sets, samples=[]), Runner())
    targets = targets_among(again.factors, np.empty((0, len(again.factors.names))), [])
    return _scores(targets, classifier, again, sets)
