"""Faults that show in the blocks' moments, beside the probe that was fitted to them."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

import numpy as np

from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.types import Floats
from everyprobe.moments import Moments
from everyprobe.rows import Block
from everyprobe.scores.summary import Scores

_FAINT, _FAINTEST = 1e-6, 1e-12  # of the median feature's size, and of the largest
_LARGE_PART = 0.02  # in R²
_HELD_OUT = 0.9  # of a class's rows
_MANY_ROWS = 0.05


def faint_features(scores: Scores, blocks: Mapping[Block, Moments]) -> Iterator[Finding]:
    """Standardizing turns the rounding error that an eraser leaves in dead units into signal."""
    parts, weights = list(blocks.values()), scores._solution.probe.weights
    squares = np.sum([each.squares for each in parts], axis=0)
    sizes, labels = np.sqrt(np.abs(squares[: scores.n_features])), squares[parts[0].factors]
    if not sizes.any():
        return
    usual = np.quantile(sizes[sizes > 0], 0.5, method="higher")
    faint = np.flatnonzero((sizes > 0) & (sizes < max(_FAINT * usual, _FAINTEST * sizes.max())))
    if not len(faint):
        return
    cross = np.sum([each.cross()[faint] for each in parts], axis=0)
    shares = cross * weights[faint] / np.where(labels > 0, labels, np.inf)
    if shares.sum(axis=0).max() > _LARGE_PART + 3 * len(faint) / sum(
        m.effective_count for m in parts
    ):
        worst = faint[np.argsort(-shares.max(axis=1), kind="stable")[:3]]
        yield Finding(
            "faint_features",
            "Part of the skill rests on features that are over a million times smaller than the "
            f"rest ({listing(scores._features.names[at] for at in worst)}); if those hold only "
            "rounding error, and not small units, pass standardize=False (--no-standardize).",
        )


def absent_classes(
    scores: Scores, train: Mapping[Block, Moments], test: Mapping[Block, Moments] | None
) -> Iterator[Finding]:
    """A class is any factor of zeros and ones."""
    if test:
        fitted, held = _counts(train.values()), _counts(test.values())
        absent = held * (fitted == 0)
    else:
        folds = groupby(sorted(train), key=lambda block: block[0])
        by_fold = np.array([_counts([train[block] for block in own]) for _, own in folds])
        held = by_fold.sum(axis=0)
        absent = by_fold.max(axis=0) * (by_fold.max(axis=0) > _HELD_OUT * held)
    mass, variance = scores._residuals.masses.sum(), scores._residuals.variances
    absent = absent * (np.abs(variance - held / mass * (1 - held / mass)) < 1e-9)
    if absent.sum() / mass > (0.5 / scores.n_rows if test else _MANY_ROWS):
        names = [scores.factor_names[at] for at in np.flatnonzero(absent)]
        remedy = "add them to the training rows, or leave their test rows out"
        yield Finding(
            "absent_classes",
            f"The probes had few or no training rows of {counted(len(names), 'level')} "
            f"({listing(names)}), so those classes count as errors; "
            f"{remedy if test else 'use shuffled or stratified folds'}.",
        )


def _counts(parts: Iterable[Moments]) -> Floats:
    return np.asarray(np.sum([each.mass * each.mean[each.factors] for each in parts], axis=0))
