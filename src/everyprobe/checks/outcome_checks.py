"""The checks that need no rows, and so also reach a result that was saved."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from everyprobe.checks.copied_factors import on_copied_factors
from everyprobe.checks.noise import on_noise
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.limits import MAX_OWN_PENALTIES
from everyprobe.probes.whitening import whitening
from everyprobe.rows import Schema
from everyprobe.rows.levels import level_of
from everyprobe.scores.outcome import Outcome
from everyprobe.scores.uncertainty import factor_losses

GOOD_R2 = 0.9
NEGLIGIBLE_LOSS = 1e-6  # in R²
_CLEAR_ERRORS = 3  # standard errors that make a difference clear
_SOME_SKILL = 0.1  # in R²
_FEW_BLOCKS = 5
_ROWS_PER_FEATURE = 2
_ROWS_PER_FACTOR = 20


def examine(outcome: Outcome) -> Iterator[Finding]:
    if not outcome.settings.leak:  # which asks nothing of the worst task, and hopes for no skill
        yield from _on_evidence(outcome)
    yield from _on_scoring(outcome)
    yield from _few_rows([*_few_blocks(outcome), *_few_for_the_columns(outcome)])
    yield from on_features(outcome)
    yield from _on_rare_classes(outcome)
    yield from on_noise(outcome)
    if outcome.residuals.noise is None:
        yield from _on_factors(outcome)
    if outcome.limit.erased:
        yield Finding("erased_in_sample", str(outcome.limit.settled().reason))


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
            "note",
        )


def _on_evidence(outcome: Outcome) -> Iterator[Finding]:
    if not outcome.evidence.shows_skill():
        if outcome.shows_skill and not outcome.has_quantities:
            return
        if outcome.carryover and outcome.carryover.fate in ("inverted", "shifted", "transfers"):
            return  # the rows are in step, and the verdict says what has changed
        beyond = " beyond the controls" if outcome.controls.names else ""
        remedy = (
            "both inputs list the same samples in the same order, and that there are enough rows"
        )
        if outcome.carryover and outcome.carryover.fate:
            remedy = "the scored rows have their labels in step, as the probe has skill on its own"
        elif outcome.part:
            remedy = "there are enough rows"
        elif outcome.plan.related or outcome.plan.grouped:
            remedy = "there are enough independent groups or stretches, as those are what counts"
        elif outcome.mean_r2 > _SOME_SKILL:
            remedy = "there are enough rows"
        yield Finding(
            "no_skill",
            f"On held-out rows the features show no clear skill{beyond} on any task; check that "
            f"{remedy}.",
        )
        return
    scores, worst = outcome.scores, outcome.whitened.worst_loss
    if len(scores.losses) > 1 and worst > NEGLIGIBLE_LOSS:
        lead = scores.estimate(0) - scores.estimate(1)
        if lead.value <= _CLEAR_ERRORS * lead.standard_error + 1e-9 * scores.worst_loss:
            message = "Another task is about as weak as the worst, so its weights may change."
            yield Finding("unstable_worst_task", message, "note")


def on_rows(outcome: Outcome) -> Iterator[Finding]:
    """Those that hold whatever the columns are."""
    yield from _on_scoring(outcome)
    yield from _few_rows(list(_few_blocks(outcome)))


def _on_scoring(outcome: Outcome) -> Iterator[Finding]:
    plan, n_rows = outcome.plan, outcome.residuals.n_rows
    if plan.in_sample:
        yield _in_sample(outcome)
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


def _in_sample(outcome: Outcome) -> Finding:
    contrast, n_rows = "", outcome.residuals.n_rows
    if outcome.probe.held_out:
        losses = factor_losses(outcome.probe.held_out, outcome.factors.members.values())
        mean_r2 = 1 - np.nanmean([loss.value for loss in losses])
        contrast = f" (mean R² {outcome.mean_r2:.2f} here, {mean_r2:.2f} held out)"
    if outcome.n_live_features >= n_rows - outcome.settings.intercept:
        features = counted(len(outcome.features.names), "feature")
        contrast += f", and with {features} for {n_rows:,} rows a probe can interpolate any label"
    return Finding(
        "in_sample",
        "The probes were scored on the rows that fitted them, so figures and intervals are "
        f"optimistic{contrast}; leave cv at its default to hold rows out.",
    )


class _Shortage(NamedTuple):
    sentence: str
    harmless: bool = False


def _few_rows(shortages: list[_Shortage]) -> Iterator[Finding]:
    if shortages:
        message = " ".join(shortage.sentence for shortage in shortages)
        harmless = all(shortage.harmless for shortage in shortages)
        yield Finding("few_rows", message, "note" if harmless else "warning")


def _few_blocks(outcome: Outcome) -> Iterator[_Shortage]:
    n_blocks = len(outcome.residuals.counts)
    if n_blocks < _FEW_BLOCKS:
        yield _Shortage(
            f"The intervals rest on {counted(n_blocks, 'block')} of rows, so they are wide or "
            f"undefined; use more {'groups' if outcome.plan.grouped else 'folds'}."
        )


def _few_for_the_columns(outcome: Outcome) -> Iterator[_Shortage]:
    residuals, n_directions = outcome.residuals, len(outcome.whitened.losses)
    n_rows, n_fitted = round(residuals.effective_rows), outcome.diagnostics.n_train
    if outcome.plan.cross_validated:
        n_fitted -= n_fitted // outcome.diagnostics.n_folds
    if not outcome.plan.on_test_set:  # whose weights say nothing of the training rows'
        n_fitted = round(n_fitted * n_rows / residuals.n_rows)
    rows = "rows" if n_rows == residuals.n_rows else "rows' worth of uneven weights"
    # Where every task is served well, too few rows can only have held the scores down.
    served = 1 - outcome.whitened.worst_loss >= GOOD_R2
    higher = "more rows might score higher still"
    if n_fitted < _ROWS_PER_FEATURE * outcome.n_live_features:
        features = counted(outcome.n_live_features, "feature")
        cause = f"Each probe fits {features} to {n_fitted:,} {rows}"
        effect = "a poor score may show the lack of rows and not of information; add rows"
        yield _Shortage(f"{cause}, so {higher if served else effect}.", served)
    if n_directions > 1 and n_rows < _ROWS_PER_FACTOR * n_directions:
        cause = f"There are {n_rows:,} {rows} for {n_directions:,} independent factors"
        effect = (
            "some task scores badly by chance alone; read the worst task's interval, add rows, or "
            "audit fewer factors"
        )
        yield _Shortage(f"{cause}, so {higher if served else effect}.", served)


def on_features(outcome: Outcome) -> Iterator[Finding]:
    diagnostics, names = outcome.diagnostics, outcome.features.names
    yield from on_copied_factors(outcome)
    if constant := [names[at] for at in diagnostics.dead_features]:
        message = f"Left out {counted(len(constant), 'constant feature')} ({listing(constant)})."
        yield Finding("constant_features", message, "note")
    lost = diagnostics.dropped_directions or diagnostics.unsearched_directions
    if not diagnostics.well_conditioned:
        yield Finding(
            "collinear_features",
            "The features are so nearly collinear that rounding can change the losses; use a "
            "larger ridge, decorrelate the features, or give an Accumulator qr=True.",
        )
    elif lost and diagnostics.resolved:
        message = f"The features repeat each other in {counted(lost, 'direction')}."
        yield Finding("collinear_features", message, "note")
    elif lost:
        yield Finding(
            "collinear_features",
            f"The probes leave out {counted(lost, 'direction')} in which "
            "the features are collinear to within rounding; that loses nothing if columns repeat "
            "each other, and otherwise decorrelate them, or give an Accumulator qr=True.",
        )


def _on_rare_classes(outcome: Outcome) -> Iterator[Finding]:
    if (rare := outcome.rare) is None or outcome.settings.leak:
        return
    classes = [
        f"{outcome.factors.names[at]!r} ({counted(max(round(rare.rows[at]), 1), 'row')})"
        for at in np.flatnonzero(rare.columns)
    ]
    yield Finding(
        "rare_classes",
        f"Too rare to be learned, and so no part of the worst task: {listing(classes, show=str)}.",
        "note",
    )


def _on_factors(outcome: Outcome) -> Iterator[Finding]:
    varying = outcome.residuals.varying
    if constant := [outcome.factors.names[at] for at in np.flatnonzero(~varying)]:
        yield Finding(
            "constant_factors",
            f"Left out {counted(len(constant), 'constant factor')} ({listing(constant)}), with "
            "no R² and no part in the spectrum.",
            "note",
        )
    if outcome.settings.ridge == "auto" and len(varying) > MAX_OWN_PENALTIES:
        yield Finding(
            "shared_penalty",
            f"With over {MAX_OWN_PENALTIES:,} factors all share one penalty, so a factor may score "
            "higher with a probe of its own; audit fewer factors at a time.",
        )
    if message := " ".join(_lost_directions(outcome)):
        yield Finding("collinear_factors", message, "note")


def _lost_directions(outcome: Outcome) -> Iterator[str]:
    n_varying = outcome.residuals.varying.sum()
    rank = whitening(outcome.residuals.covariance).shape[1]
    # The levels of a category add up to 1, which is no news.
    if rank < n_varying - len(set(outcome.factors.categories.values())):
        yield (
            f"The {n_varying} varying factors hold {counted(rank, 'independent task')}, since "
            "some follow from the others, as one-hot or repeated columns do."
        )
    if (n_rounded := rank - len(outcome.every_task.losses)) > 0:
        yield (
            f"Left out {counted(n_rounded, 'direction')} in which the factors vary only by their "
            "rounding, as the sum of rounded shares does."
        )
