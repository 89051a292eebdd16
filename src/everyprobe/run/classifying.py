"""The accuracy of the factors that are classes, on an audit's own folds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from everyprobe.core.types import Ints, Mask
from everyprobe.moments import BlockMoments
from everyprobe.moments.comoments import in_order
from everyprobe.probes.choice import nonlinear_probe
from everyprobe.probes.classifiers.gaussian import fit_gaussian
from everyprobe.probes.classifiers.logistic import fit_logistic
from everyprobe.probes.classifiers.softmax import COMPONENTS, fit_softmax
from everyprobe.probes.classifiers.targets import Target, targets_among
from everyprobe.probes.interface import Fitted
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.sharing import in_common_units
from everyprobe.rows import Batch, Lazy, Rows, Schema
from everyprobe.rows.lazy import gathered
from everyprobe.rows.sample import spread
from everyprobe.rows.sparse import Sparse
from everyprobe.rows.subgroups import Cells
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner
from everyprobe.scores.class_tally import Counter, merged
from everyprobe.scores.classes import ClassScores
from everyprobe.scores.outcome import Outcome

Classifier = Literal["softmax", "ridge", "logistic", "knn"]

_FEW_ROWS = 1_000
_LEAST_SKILL = 1e-6  # in R²
_MOST_TUNED, _MOST_SOFTMAXES = 4, 100  # targets
_CHEAP_STEP, _PER_SCORE = 1e8, 30  # multiplications, and as many as one probability costs
# A softmax, and a logistic regression that nobody asked for, are fitted on a sample of this size.
MOST_FITTED_ROWS, _MOST_SCORES, _MOST_FEATURES = 50_000, 2**24, 2**26


ByFactor = dict[str, ClassScores]


@dataclass(frozen=True, eq=False)
class Trained:
    """One classifier of some targets."""

    targets: Sequence[Target]
    classifier: Classifier
    fitted: Fitted
    converged: bool

    @property
    def gives_logits(self) -> bool:
        return self.classifier in ("softmax", "logistic")

    def scores(
        self, rows: Rows, cuts: Sequence[Cells], runner: Runner
    ) -> list[dict[int, ByFactor]]:
        """For each way to cut the rows, those of each subgroup."""
        counter = Counter(self.targets, self.fitted, self.gives_logits, cuts)
        tallies, weights = reduce(merged, runner.in_parts(rows, counter)), rows.columns.weights
        used = [cut.used(weights) for cut in cuts]
        by_cut: list[dict[int, ByFactor]] = [{} for _ in cuts]
        for target, of_target in zip(self.targets, tallies, strict=True):
            for (place, code), tally in of_target.items():
                by_cut[place].setdefault(code, {})[target.name] = tally.scores(
                    target, self.classifier, self.converged, weights is not None, used[place][code]
                )
        return by_cut


def targets_of(prepared: Prepared, factors: Schema, varying: Mask) -> list[Target]:
    """Every factor of classes that varies."""
    if not prepared.samples or prepared.train.columns.controls is not None:
        return []
    numbers = [] if prepared.stated.factors_are_quantities else prepared.stated.free(factors)
    values = np.vstack([sample.factors for sample in prepared.samples])
    return [t for t in targets_among(factors, values, numbers) if varying[list(t.columns)].any()]


def classified(
    prepared: Prepared, outcome: Outcome, runner: Runner, cuts: Sequence[Cells] = ()
) -> tuple[ByFactor, list[dict[int, ByFactor]]]:
    """By the usual classifier, in all the rows and in each cut's subgroups.

    It takes the runner of the audit.
    """
    whole, by_cut = ByFactor(), [defaultdict[int, ByFactor](dict) for _ in cuts]
    if targets := targets_of(prepared, outcome.factors, outcome.residuals.varying):
        train, scored = prepared.samples[0].source, prepared.samples[-1].source
        moments = None if train.has_gaps else runner.state(prepared.train).moments
        classifier = usual_classifier(targets, outcome, train)
        for one in trained(targets, classifier, outcome, train, runner, moments, on_all_rows=False):
            of_all, *of_cuts = one.scores(scored, [Cells.whole(scored.layout), *cuts], runner)
            whole |= of_all.get(0, {})
            for so_far, by_code in zip(by_cut, of_cuts, strict=True):
                for code, scores in by_code.items():
                    so_far[code] |= scores
    return whole, [*map(dict, by_cut)]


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
    cheap = min(n_rows, MOST_FITTED_ROWS) * (width + _PER_SCORE) * n_levels <= _CHEAP_STEP
    suits = n_rows < _FEW_ROWS or (width < n_levels and cheap)
    enough = not _is_thin(targets, rows, n_rows)
    return "logistic" if suits and enough and len(targets) <= _MOST_TUNED else "softmax"


def scores_of(
    targets: Sequence[Target],
    classifier: Classifier,
    outcome: Outcome,
    sets: Sequence[Rows],
    runner: Runner,
    on_all_rows: bool = True,
) -> ByFactor:
    """`sets` are the training rows and any test set."""
    by_factor, cuts = ByFactor(), [Cells.whole(sets[-1].layout)]
    for one in trained(targets, classifier, outcome, sets[0], runner, on_all_rows=on_all_rows):
        by_factor |= one.scores(sets[-1], cuts, runner)[0].get(0, {})
    return by_factor


def trained(
    targets: Sequence[Target],
    classifier: Classifier,
    outcome: Outcome,
    train: Rows,
    runner: Runner,
    moments: BlockMoments | None = None,
    on_all_rows: bool = True,
) -> Iterator[Trained]:
    """One for all the targets or, where gaps give each its own rows, one for each.

    `moments` are those of the training rows. A logistic regression is fitted `on_all_rows`, or else
    on a sample of them.
    """
    plan, settings = outcome.plan, outcome.settings
    if train.has_gaps and len(targets) > 1 and classifier != "ridge":
        for one in targets:
            yield from trained([one], classifier, outcome, train, runner, None, on_all_rows)
        return
    if train.has_gaps and classifier != "ridge":
        train = _labelled(train, targets[0])
    converged, fitted = True, outcome.probe.fitted
    if classifier == "softmax":
        moments = moments or runner.fresh().moments(train, "smallest")
        objective = in_common_units(Objective.of(settings), in_order(moments))
        objective = replace(objective, ridge=_penalty(outcome))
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
    fitted = fitted if plan.cross_validated else fitted.without_folds()
    yield Trained(targets, classifier, fitted, converged)


def _penalty(outcome: Outcome) -> float:
    """One for all the classes: the median of the directions, each counted by its skill.

    A direction without skill is shrunk to about 0, and a softmax would gain nothing from that.
    """
    linear = outcome.linear or outcome.probe
    tuning = linear.fitted.tuning
    assert tuning is not None
    # The directions with the most skill have the least penalties.
    skills = np.maximum(1 - linear.scores["whitened"].losses[::-1], _LEAST_SKILL)
    finite = tuning.by_direction[np.isfinite(tuning.by_direction)][: len(skills)]
    if len(finite):
        return float(np.quantile(finite, 0.5, weights=skills[: len(finite)], method="inverted_cdf"))
    return tuning.ridge if np.isfinite(tuning.ridge) else float(outcome.residuals.masses.sum())


def _sample_size(targets: Sequence[Target], rows: Rows) -> int:
    n_levels, width = sum(len(t.levels) for t in targets), rows.representation.matrix.shape[1]
    return min(len(rows), MOST_FITTED_ROWS, _MOST_SCORES // n_levels, _MOST_FEATURES // width)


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
