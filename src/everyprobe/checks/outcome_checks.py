"""What a reader should know before trusting an audit. docs/warnings.md lists the codes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from everyprobe.checks.noise import on_noise
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.limits import MAX_OWN_PENALTIES
from everyprobe.probes.ridge.directions import FACTOR_CUTOFF, whitening
from everyprobe.rows import Schema
from everyprobe.rows.levels import level_of
from everyprobe.scores.uncertainty import confirmed_loss, factor_losses

if TYPE_CHECKING:
    from everyprobe.scores.summary import Scores

_CLEAR_ERRORS = 3  # standard errors that make a difference clear
_LEAST_SKILL = 0.005  # in R²
_LARGE_SELECTION_GAP = 0.05  # in R²
NEGLIGIBLE_LOSS = 1e-6  # in R²
_FEW_BLOCKS = 5
_ROWS_PER_FEATURE = 2
_ROWS_PER_FACTOR = 20
GOOD_R2 = 0.9
_HIGHER = "more rows might score higher still"

# Those that make the figures better than new rows would.
LEAKS = ("copied_factor", "duplicate_rows", "dependent_rows", "rows_carry_score", "faint_features")


def examine(scores: "Scores") -> Iterator[Finding]:
    whitened = scores.rescale("whitened")
    directions = len(whitened.spectrum)
    if not scores.settings.leak:  # which asks nothing of the worst task, and hopes for no skill
        yield from _on_evidence(scores, whitened)
    yield from _on_sample(scores)
    yield from _on_row_count(scores, directions)
    yield from _on_features(scores, directions)
    yield from on_noise(scores)
    if scores._residuals.noise is None:
        yield from _on_factors(scores, directions)
    if scores._solution.limit.erased:
        yield Finding("erased_in_sample", str(scores._solution.limit.reason))


def respelled_labels(factors: Schema) -> Iterator[Finding]:
    found = (level_of(counts).items() for counts in factors.spellings.values())
    pairs = [(label, level) for each in found for label, level in each if label != level]
    if pairs:
        yield Finding(
            "respelled_labels",
            f"Took {counted(len(pairs), 'label')} for another in a different letter case or "
            f"spacing, such as {pairs[0][0]!r} for {pairs[0][1]!r}; to keep them apart, declare "
            "the column categorical.",
        )


def _on_evidence(scores: "Scores", whitened: "Scores") -> Iterator[Finding]:
    if not has_skill(scores):
        beyond = " beyond the controls" if scores._controls.names else ""
        yield Finding(
            "no_skill",
            f"On held-out rows the features show no skill{beyond} on any task; check that both "
            "inputs list the same samples in the same order, and that there are enough rows.",
        )
        return
    if whitened.worst_loss - whitened.worst_loss_confirmed > _LARGE_SELECTION_GAP:
        yield Finding(
            "worst_loss_inflated",
            f"The worst task reads R² {whitened.worst_r2:.2f}, but "
            f"{1 - whitened.worst_loss_confirmed:.2f} on rows that did not choose it; part of "
            "its loss is chance, so add rows or audit fewer factors.",
        )
    if len(scores.spectrum) > 1 and whitened.worst_loss > NEGLIGIBLE_LOSS:
        lead = scores._estimate(0) - scores._estimate(1)
        if lead.value <= _CLEAR_ERRORS * lead.standard_error + 1e-9 * scores.worst_loss:
            message = "Another task is about as weak as the worst, so its weights may change."
            yield Finding("unstable_worst_task", message, "note")


def has_skill(scores: "Scores") -> bool:
    """Whether any factor, or the best mix of them, clearly beats predicting the mean."""
    residuals = scores._solution.held_out or scores._residuals
    losses = [*factor_losses(residuals), confirmed_loss(residuals, "whitened", place=-1)]
    return any(
        1 - loss.value - _CLEAR_ERRORS * np.nan_to_num(loss.standard_error) > _LEAST_SKILL
        for loss in losses
    )


def _on_sample(scores: "Scores") -> Iterator[Finding]:
    if scores.settings.in_sample:
        held_out, contrast = scores._solution.held_out, ""
        if held_out:
            losses = factor_losses(held_out, scores._factors.members.values())
            mean_r2 = 1 - np.nanmean([loss.value for loss in losses])
            contrast = f" (mean R² {scores.mean_r2:.2f} here, {mean_r2:.2f} held out)"
        yield Finding(
            "in_sample",
            "The probes were scored on the rows that fitted them, so figures and intervals are "
            f"optimistic{contrast}; leave cv at its default to hold rows out.",
        )
        if _live_features(scores) >= scores.n_rows - scores.settings.intercept:
            yield Finding(
                "interpolation",
                f"With {counted(scores.n_features, 'feature')} for {scores.n_rows:,} rows a probe "
                "can interpolate any label, so an in-sample fit proves nothing; hold rows out.",
            )
    blocks = len(scores._residuals.counts)
    if blocks < _FEW_BLOCKS:
        yield Finding(
            "few_blocks",
            f"The intervals rest on {counted(blocks, 'block')} of rows, so they are wide or "
            f"undefined; use more {'groups' if scores.settings.grouped else 'folds'}.",
        )


def _on_row_count(scores: "Scores", directions: int) -> Iterator[Finding]:
    diagnostics = scores._solution.diagnostics
    if scores.n_dropped:
        given = scores.n_dropped + diagnostics.n_train + scores.settings.test_set * scores.n_rows
        kept = "the rest" if scores.settings.missing == "available" else "complete rows"
        yield Finding(
            "rows_dropped",
            f"Left out {scores.n_dropped:,} of {given:,} rows for a missing value; the figures "
            f"hold for {kept}, so check that the others are not of a different kind.",
        )
    fitted = diagnostics.n_train
    if scores.settings.cross_validated:
        fitted -= fitted // diagnostics.n_folds
    # Where every task is served well, too few rows can only have held the scores down.
    served = scores.worst_r2 >= GOOD_R2
    rank: Literal["note", "warning"] = "note" if served else "warning"
    if fitted < _ROWS_PER_FEATURE * _live_features(scores):
        cause = f"Each probe fits {counted(_live_features(scores), 'feature')} to {fitted:,} rows"
        effect = "a poor score may show the lack of rows and not of information; add rows"
        yield Finding(
            "few_rows_for_features", f"{cause}, so {_HIGHER if served else effect}.", rank
        )
    if directions > 1 and scores.n_rows < _ROWS_PER_FACTOR * directions:
        cause = f"There are {scores.n_rows:,} rows for {directions:,} independent factors"
        effect = (
            "some task scores badly by chance alone; read worst_loss_confirmed, add rows, or audit "
            "fewer factors"
        )
        yield Finding("few_rows_for_factors", f"{cause}, so {_HIGHER if served else effect}.", rank)


def _on_features(scores: "Scores", directions: int) -> Iterator[Finding]:
    diagnostics = scores._solution.diagnostics
    if diagnostics.copies:
        features = listing(scores._features.names[at] for at, _ in diagnostics.copies)
        factors = listing(scores.factor_names[at] for _, at in diagnostics.copies)
        yield Finding(
            "copied_factor",
            f"Factor {factors} is also among the features, up to its units, as {features}; "
            "unless the representation really learned it, take that column out.",
        )
    if constant := [scores._features.names[at] for at in diagnostics.dead_features]:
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
    linear = scores.settings.probe == "linear" and not scores.settings.leak
    if linear and _live_features(scores) < directions:
        yield Finding(
            "fewer_features_than_factors",
            f"With {counted(_live_features(scores), 'usable feature')} for {directions} "
            "independent factors, some task must score an R² near 0; use more features, or "
            "audit fewer factors.",
        )


def _on_factors(scores: "Scores", directions: int) -> Iterator[Finding]:
    varying = scores._residuals.varying
    if constant := [name for name, ok in zip(scores.factor_names, varying, strict=True) if not ok]:
        yield Finding(
            "constant_factors",
            f"Found {counted(len(constant), 'constant factor')} ({listing(constant)}), left out "
            "of the spectrum and without an R²; check that the right columns were chosen.",
        )
    # The levels of a category add up to 1, which is no news.
    free = varying.sum() - len(set(scores._factors.categories.values()))
    if (exact := whitening(scores._residuals.covariance).shape[1]) > directions:
        yield Finding(
            "rounded_direction",
            f"Left out {counted(exact - directions, 'direction')} in which the factors vary "
            "only by their rounding, as the sum of rounded shares does.",
            "note",
        )
    if scores.settings.ridge == "auto" and len(varying) > MAX_OWN_PENALTIES:
        yield Finding(
            "shared_penalty",
            f"With over {MAX_OWN_PENALTIES:,} factors all share one penalty, so those that cannot "
            "be predicted lower the scores of the rest; audit fewer factors at a time.",
        )
    if exact < free and _one_hot(scores):
        message = f"The factors are one-hot, so they hold {counted(exact, 'independent task')}."
        yield Finding("collinear_factors", message, "note")
    elif exact < free:
        yield Finding(
            "collinear_factors",
            f"The {varying.sum()} varying factors span only {counted(exact, 'direction')}, "
            "and the scores are of tasks within those; look for a repeated factor, or add rows.",
        )


def _one_hot(scores: "Scores") -> bool:
    """Whether the only constant tasks are sums of columns that hold 0 and 1."""
    covariance, varying = scores._residuals.covariance, scores._residuals.varying
    means = scores._solution.probe.centre[-len(covariance) :][varying]
    variances, tasks = np.linalg.eigh(covariance := covariance[np.ix_(varying, varying)])
    constant = tasks[:, variances < FACTOR_CUTOFF * variances[-1]]
    together = constant @ constant.T
    slack = 0.25 if scores.settings.test_set else 1e-6  # the means are those of the training rows
    binary = np.isclose(covariance.diagonal(), means * (1 - means), rtol=slack, atol=0)
    return bool(
        constant.size and together.min() > -1e-6 and binary[together.diagonal() > 1e-6].all()
    )


def _live_features(scores: "Scores") -> int:
    return scores.n_features - len(scores._solution.diagnostics.dead_features)
