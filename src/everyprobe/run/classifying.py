"""The accuracy of the factors that are classes, on an audit's own folds."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Literal

import numpy as np

from everyprobe.core.types import Ints
from everyprobe.moments import BlockMoments
from everyprobe.probes.choice import nonlinear_probe
from everyprobe.probes.classifiers.gaussian import fit_gaussian
from everyprobe.probes.classifiers.logistic import fit_logistic
from everyprobe.probes.classifiers.softmax import COMPONENTS, fit_softmax
from everyprobe.probes.classifiers.targets import Target, targets_among
from everyprobe.probes.interface import Fitted
from everyprobe.probes.ridge.equations import Objective
from everyprobe.rows import Batch, Lazy, Rows
from everyprobe.rows.lazy import gathered
from everyprobe.rows.sample import spread
from everyprobe.rows.sparse import Sparse
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner
from everyprobe.scores.class_tally import Counter
from everyprobe.scores.classes import ClassScores
from everyprobe.scores.outcome import Outcome

Classifier = Literal["softmax", "ridge", "logistic", "knn"]

_FEW_ROWS = 1_000
_MOST_TUNED, _MOST_SOFTMAXES = 4, 100  # targets
_CHEAP_STEP, _PER_SCORE = 1e8, 30  # multiplications, and as many as one probability costs
# A softmax, and a logistic regression that nobody asked for, are fitted on a sample of this size.
_MOST_ROWS, _MOST_SCORES, _MOST_FEATURES = 50_000, 2**24, 2**26


def classified(prepared: Prepared, outcome: Outcome, runner: Runner) -> dict[str, ClassScores]:
    """Every factor of classes, by the usual classifier. It takes the runner of the audit."""
    if not prepared.samples or outcome.controls.names:
        return {}
    stated, sample, schema = prepared.stated, prepared.samples[0], outcome.factors
    numbers = [] if stated.factors_are_quantities else stated.free(schema)
    values = np.vstack([sample.factors for sample in prepared.samples])
    varying = outcome.residuals.varying
    targets = [t for t in targets_among(schema, values, numbers) if varying[list(t.columns)].any()]
    if not targets:
        return {}
    sets = [sample.source for sample in prepared.samples]
    moments = None if sample.source.has_gaps else runner.state(prepared.train).moments
    classifier = usual_classifier(targets, outcome, sets[0])
    return scores_of(targets, classifier, outcome, sets, runner, moments, on_all_rows=False)


def usual_classifier(targets: Sequence[Target], outcome: Outcome, rows: Rows) -> Classifier:
    """The best one that is cheap.

    | The audit                                                | Classifier |
    |----------------------------------------------------------|------------|
    | It has a nonlinear probe                                 | Its own    |
    | It has over 100 targets                                  | ridge      |
    | A few targets, and under 1,000 rows                      | logistic   |
    | A few targets, and a small job with more classes than d  | logistic   |
    | Otherwise                                                | softmax    |
    """
    if outcome.settings.probe != "linear":
        return "knn" if outcome.settings.probe == "knn" else "ridge"
    if len(targets) > _MOST_SOFTMAXES:
        return "ridge"
    n_rows, width = outcome.diagnostics.n_train, outcome.n_live_features
    n_levels = max(len(target.levels) for target in targets)
    cheap = min(n_rows, _MOST_ROWS) * (width + _PER_SCORE) * n_levels <= _CHEAP_STEP
    suits = n_rows < _FEW_ROWS or (width < n_levels and cheap)
    enough = not _is_thin(targets, rows, n_rows)
    return "logistic" if suits and enough and len(targets) <= _MOST_TUNED else "softmax"


def scores_of(
    targets: Sequence[Target],
    classifier: Classifier,
    outcome: Outcome,
    sets: Sequence[Rows],
    runner: Runner,
    moments: BlockMoments | None = None,
    on_all_rows: bool = True,
) -> dict[str, ClassScores]:
    """`sets` are the training rows and any test set, and `moments` those of the training rows.

    A logistic regression is fitted `on_all_rows`, or else on a sample of them.
    """
    train, plan, settings = sets[0], outcome.plan, outcome.settings
    if train.has_gaps and len(targets) > 1 and classifier != "ridge":  # each has rows of its own
        by_target = (
            scores_of([one], classifier, outcome, sets, runner, None, on_all_rows)
            for one in targets
        )
        return reduce(operator.or_, by_target)
    if train.has_gaps and classifier != "ridge":
        train = _labelled(train, targets[0])
    converged, fitted = True, outcome.probe.fitted
    if classifier == "softmax":
        objective = replace(Objective.of(settings), ridge=_penalty(outcome))
        moments = moments or runner.fresh().moments(train, "smallest")
        if _is_thin(targets, train, outcome.diagnostics.n_train):
            fitted, converged = fit_gaussian(targets, moments, plan, objective)
        else:
            sample = _some(train, _sample_size(targets, train))
            fitted, converged = fit_softmax(targets, moments, sample, plan, objective)
    elif classifier == "logistic":
        sample = _some(train, len(train) if on_all_rows else _sample_size(targets, train))
        fitted, converged = fit_logistic(targets, sample, plan, settings.standardize)
    elif classifier == "knn" and settings.probe != "knn":
        fitted = _neighbours(train, outcome, runner)
    scored = sets[-1]
    counter = Counter(
        targets,
        fitted if plan.cross_validated else fitted.without_folds(),
        gives_logits=classifier in ("softmax", "logistic"),
        blocks=_used_blocks(scored),
        n_rows=len(scored),
    )
    tallies = reduce(lambda a, b: [*map(operator.add, a, b)], runner.in_parts(scored, counter))
    weighted = scored.columns.weights is not None
    return {
        target.name: tally.scores(target, classifier, converged, weighted)
        for target, tally in zip(targets, tallies, strict=True)
        if tally.n_rows
    }


def _penalty(outcome: Outcome) -> float:
    """One for all the classes. A softmax gains nothing from a direction that is shrunk to 0."""
    tuning = (outcome.linear or outcome.probe).fitted.tuning
    assert tuning is not None
    finite = tuning.by_direction[np.isfinite(tuning.by_direction)]
    if len(finite):
        return float(np.quantile(finite, 0.5, method="lower"))
    return tuning.ridge if np.isfinite(tuning.ridge) else float(outcome.residuals.masses.sum())


def _sample_size(targets: Sequence[Target], rows: Rows) -> int:
    n_levels, width = sum(len(t.levels) for t in targets), rows.representation.matrix.shape[1]
    return min(len(rows), _MOST_ROWS, _MOST_SCORES // n_levels, _MOST_FEATURES // width)


def _is_thin(targets: Sequence[Target], rows: Rows, n_rows: int) -> bool:
    """Whether a sample would lack most of the rows, and hold fewer than a softmax has weights."""
    size, n_levels = _sample_size(targets, rows), max(len(target.levels) for target in targets)
    return size < min(n_rows / 2, (COMPONENTS + n_levels) * n_levels)


def _some(rows: Rows, count: int) -> Batch:
    """So many of the rows that count, in their own order and in memory."""
    weights = rows.columns.weights
    counted: Ints = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
    places = counted if count >= len(counted) else counted[spread(len(counted), count)]
    features = rows.representation.matrix
    if isinstance(features, Lazy) or len(places) < len(rows):
        features = (
            features.take(places) if isinstance(features, Sparse) else gathered(features, places)
        )
    return Batch(
        features=features,
        factors=gathered(rows.factors.matrix, places),
        layout=rows.layout.take(places),
        positions=places,
        weights=None if weights is None else weights[places],
    )


def _labelled(rows: Rows, target: Target) -> Rows:
    """With a weight of 0 where the target's label is missing, and no gap in the others."""
    known, weights = target.codes(rows.factors.values) >= 0, rows.columns.weights
    columns = replace(rows.columns, weights=np.where(known, 1.0 if weights is None else weights, 0))
    return replace(rows.filled, columns=columns)


def _neighbours(rows: Rows, outcome: Outcome, runner: Runner) -> Fitted:
    probe = nonlinear_probe(replace(outcome.settings.as_linear(), probe="knn", missing="error"))
    assert probe is not None
    return probe.fit(rows, outcome.plan, runner)


def _used_blocks(rows: Rows) -> list[tuple[int, int]]:
    layout, weights = rows.layout, rows.columns.weights
    masses = np.bincount(layout.index, weights, len(layout.blocks))
    return sorted(block for block, mass in zip(layout.blocks, masses, strict=True) if mass)
