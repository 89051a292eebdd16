"""The checks that need no rows, and so also reach a result that was saved."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from everyprobe.checks.copied_factors import on_copied_factors
from everyprobe.checks.noise import on_noise
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.limits import MAX_OWN_PENALTIES
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.probes.whitening import FACTOR_CUTOFF, whitening
from everyprobe.rows import Schema
from everyprobe.rows.levels import level_of
from everyprobe.scores.outcome import Outcome
from everyprobe.scores.uncertainty import confirmed_loss, factor_losses

GOOD_R2 = 0.9
NEGLIGIBLE_LOSS = 1e-6  # in R²
_CLEAR_ERRORS = 3  # standard errors that make a difference clear
_LEAST_SKILL = 0.005  # in R²
_LARGE_SELECTION_GAP = 0.05  # in R²
_FEW_BLOCKS = 5
_ROWS_PER_FEATURE = 2
_ROWS_PER_FACTOR = 20


def examine(outcome: Outcome) -> Iterator[Finding]:
    if not outcome.settings.leak:  # which asks nothing of the worst task, and hopes for no skill
        yield from _on_evidence(outcome)
    yield from on_rows(outcome)
    yield from _on_row_count(outcome)
    yield from on_features(outcome)
    yield from _on_feature_count(outcome)
    yield from on_noise(outcome)
    if outcome.residuals.noise is None:
        yield from _on_factors(outcome)
    if outcome.limit.erased:
        yield Finding("erased_in_sample", str(outcome.limit.reason))


def respelled_labels(factors: Schema) -> Iterator[Finding]:
    levels = (level_of(counts) for counts in factors.spellings.values())
    pairs = [
        (label, level) for column in levels for label, level in column.items() if label != level
    ]
    if pairs:
        yield Finding(
            "respelled_labels",
            f"Took {counted(len(pairs), 'label')} for another in a different letter case or "
            f"spacing, such as {pairs[0][0]!r} for {pairs[0][1]!r}; to keep them apart, declare "
            "the column categorical.",
        )


def has_skill(outcome: Outcome) -> bool:
    """Whether any factor, or the best mix of them, clearly beats predicting the mean."""
    residuals = outcome.probe.held_out or outcome.residuals
    losses = [*factor_losses(residuals), confirmed_loss(residuals, "whitened", place=-1)]
    return any(
        1 - loss.value - _CLEAR_ERRORS * np.nan_to_num(loss.standard_error) > _LEAST_SKILL
        for loss in losses
    )


def _on_evidence(outcome: Outcome) -> Iterator[Finding]:
    if not has_skill(outcome):
        beyond = " beyond the controls" if outcome.controls.names else ""
        yield Finding(
            "no_skill",
            f"On held-out rows the features show no skill{beyond} on any task; check that both "
            "inputs list the same samples in the same order, and that there are enough rows.",
        )
        return
    scores, worst = outcome.scores, outcome.whitened.worst_loss
    confirmed = float(np.maximum(outcome.whitened.confirmed.value, 0))
    if worst - confirmed > _LARGE_SELECTION_GAP:
        yield Finding(
            "worst_loss_inflated",
            f"The worst task reads R² {1 - worst:.2f}, but {1 - confirmed:.2f} on rows that did "
            "not choose it; part of its loss is chance, so add rows or audit fewer factors.",
        )
    if len(scores.losses) > 1 and worst > NEGLIGIBLE_LOSS:
        lead = scores.estimate(0) - scores.estimate(1)
        if lead.value <= _CLEAR_ERRORS * lead.standard_error + 1e-9 * scores.worst_loss:
            message = "Another task is about as weak as the worst, so its weights may change."
            yield Finding("unstable_worst_task", message, "note")


def on_rows(outcome: Outcome) -> Iterator[Finding]:
    plan, n_rows = outcome.plan, outcome.residuals.n_rows
    if plan.in_sample:
        yield from _on_scoring_in_sample(outcome)
    n_blocks = len(outcome.residuals.counts)
    if n_blocks < _FEW_BLOCKS:
        yield Finding(
            "few_blocks",
            f"The intervals rest on {counted(n_blocks, 'block')} of rows, so they are wide or "
            f"undefined; use more {'groups' if plan.grouped else 'folds'}.",
        )
    if outcome.n_dropped:
        n_given = outcome.n_dropped + outcome.diagnostics.n_train
        if plan.on_test_set:
            n_given += n_rows
        kept = "the rest" if outcome.settings.missing == "available" else "complete rows"
        yield Finding(
            "rows_dropped",
            f"Left out {outcome.n_dropped:,} of {n_given:,} rows for a missing value; the figures "
            f"hold for {kept}, so check that the others are not of a different kind.",
        )


def _on_scoring_in_sample(outcome: Outcome) -> Iterator[Finding]:
    contrast, n_rows = "", outcome.residuals.n_rows
    if outcome.probe.held_out:
        losses = factor_losses(outcome.probe.held_out, outcome.factors.members.values())
        mean_r2 = 1 - np.nanmean([loss.value for loss in losses])
        contrast = f" (mean R² {outcome.mean_r2:.2f} here, {mean_r2:.2f} held out)"
    yield Finding(
        "in_sample",
        "The probes were scored on the rows that fitted them, so figures and intervals are "
        f"optimistic{contrast}; leave cv at its default to hold rows out.",
    )
    if outcome.n_live_features >= n_rows - outcome.settings.intercept:
        yield Finding(
            "interpolation",
            f"With {counted(len(outcome.features.names), 'feature')} for {n_rows:,} rows a probe "
            "can interpolate any label, so an in-sample fit proves nothing; hold rows out.",
        )


def _on_row_count(outcome: Outcome) -> Iterator[Finding]:
    n_rows, n_directions = outcome.residuals.n_rows, len(outcome.whitened.losses)
    n_fitted = outcome.diagnostics.n_train
    if outcome.plan.cross_validated:
        n_fitted -= n_fitted // outcome.diagnostics.n_folds
    # Where every task is served well, too few rows can only have held the scores down.
    served = 1 - outcome.whitened.worst_loss >= GOOD_R2
    rank: Literal["note", "warning"] = "note" if served else "warning"
    higher = "more rows might score higher still"
    if n_fitted < _ROWS_PER_FEATURE * outcome.n_live_features:
        cause = (
            f"Each probe fits {counted(outcome.n_live_features, 'feature')} to {n_fitted:,} rows"
        )
        effect = "a poor score may show the lack of rows and not of information; add rows"
        yield Finding("few_rows_for_features", f"{cause}, so {higher if served else effect}.", rank)
    if n_directions > 1 and n_rows < _ROWS_PER_FACTOR * n_directions:
        cause = f"There are {n_rows:,} rows for {n_directions:,} independent factors"
        effect = (
            "some task scores badly by chance alone; read worst_loss_confirmed, add rows, or audit "
            "fewer factors"
        )
        yield Finding("few_rows_for_factors", f"{cause}, so {higher if served else effect}.", rank)


def on_features(outcome: Outcome) -> Iterator[Finding]:
    diagnostics, names = outcome.diagnostics, outcome.features.names
    yield from on_copied_factors(outcome)
    if constant := [names[at] for at in diagnostics.dead_features]:
        message = f"Left out {counted(len(constant), 'constant feature')} ({listing(constant)})."
        yield Finding("constant_features", message, "note")
    lost = diagnostics.dropped_directions or diagnostics.unsearched_directions
    if lost and diagnostics.resolved:
        message = f"The features repeat each other in {counted(lost, 'direction')}."
        yield Finding("collinear_features", message, "note")
    elif lost:
        yield Finding(
            "collinear_features",
            f"The probes leave out {counted(lost, 'direction')} in which "
            "the features are collinear to within rounding; that loses nothing if columns repeat "
            "each other, and otherwise decorrelate them, or give an Accumulator qr=True.",
        )
    if not diagnostics.well_conditioned:
        yield Finding(
            "ill_conditioned",
            "The features are so nearly collinear that rounding can change the losses; use a "
            "larger ridge, decorrelate the features, or give an Accumulator qr=True.",
        )


def _on_feature_count(outcome: Outcome) -> Iterator[Finding]:
    n_directions, settings = len(outcome.whitened.losses), outcome.settings
    if settings.probe == "linear" and not settings.leak and outcome.n_live_features < n_directions:
        yield Finding(
            "fewer_features_than_factors",
            f"With {counted(outcome.n_live_features, 'usable feature')} for {n_directions} "
            "independent factors, some task must score an R² near 0; use more features, or "
            "audit fewer factors.",
        )


def _on_factors(outcome: Outcome) -> Iterator[Finding]:
    varying = outcome.residuals.varying
    if constant := [outcome.factors.names[at] for at in np.flatnonzero(~varying)]:
        yield Finding(
            "constant_factors",
            f"Found {counted(len(constant), 'constant factor')} ({listing(constant)}), left out "
            "of the spectrum and without an R²; check that the right columns were chosen.",
        )
    rank = whitening(outcome.residuals.covariance).shape[1]
    n_rounded = rank - len(outcome.whitened.losses)
    if n_rounded > 0:
        yield Finding(
            "rounded_direction",
            f"Left out {counted(n_rounded, 'direction')} in which the factors vary "
            "only by their rounding, as the sum of rounded shares does.",
            "note",
        )
    if outcome.settings.ridge == "auto" and len(varying) > MAX_OWN_PENALTIES:
        yield Finding(
            "shared_penalty",
            f"With over {MAX_OWN_PENALTIES:,} factors all share one penalty, so those that cannot "
            "be predicted lower the scores of the rest; audit fewer factors at a time.",
        )
    # The levels of a category add up to 1, which is no news.
    expected_rank = varying.sum() - len(set(outcome.factors.categories.values()))
    if rank < expected_rank and _one_hot(outcome):
        message = f"The factors are one-hot, so they hold {counted(rank, 'independent task')}."
        yield Finding("collinear_factors", message, "note")
    elif rank < expected_rank:
        yield Finding(
            "collinear_factors",
            f"The {varying.sum()} varying factors span only {counted(rank, 'direction')}, "
            "and the scores are of tasks within those; look for a repeated factor, or add rows.",
        )


def _one_hot(outcome: Outcome) -> bool:
    """Whether the only constant tasks are sums of columns that hold 0 and 1."""
    varying = outcome.residuals.varying
    covariance = outcome.residuals.covariance[np.ix_(varying, varying)]
    model = LinearModel.of((outcome.linear or outcome.probe).fitted.model)
    means = model.centre[-len(varying) :][varying]
    variances, tasks = np.linalg.eigh(covariance)
    constant = tasks[:, variances < FACTOR_CUTOFF * variances[-1]]
    together = constant @ constant.T
    slack = 0.25 if outcome.plan.on_test_set else 1e-6  # the means are those of the training rows
    binary = np.isclose(covariance.diagonal(), means * (1 - means), rtol=slack, atol=0)
    return bool(
        constant.size and together.min() > -1e-6 and binary[together.diagonal() > 1e-6].all()
    )
