"""Faults that show in the blocks' moments, beside the probe that was fitted to them."""

from collections.abc import Iterable, Iterator

import numpy as np

from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.types import Floats
from everyprobe.moments import BlockMoments, Moments
from everyprobe.moments.comoments import by_fold
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.scores.outcome import Outcome

_FAINT, _FAINTEST = 1e-6, 1e-12  # of the median feature's size, and of the largest
_LARGE_PART = 0.02  # in R²
_HELD_OUT = 0.9  # of a class's rows
_MANY_ROWS = 0.05  # of all the rows


def faint_features(outcome: Outcome, moments: BlockMoments) -> list[int]:
    """Those far smaller than the rest, if part of the skill rests on them. The weightiest is first.

    Standardizing turns the rounding error that an eraser leaves in dead units into signal.
    """
    blocks, n_features = list(moments.values()), len(outcome.features.names)
    squares = np.sum([block.squares for block in blocks], axis=0)
    sizes, factor_squares = np.sqrt(np.abs(squares[:n_features])), squares[blocks[0].factors]
    if not sizes.any():
        return []
    usual = np.quantile(sizes[sizes > 0], 0.5, method="higher")
    faint = np.flatnonzero((sizes > 0) & (sizes < max(_FAINT * usual, _FAINTEST * sizes.max())))
    if not len(faint):
        return []
    cross = np.sum([block.cross()[faint] for block in blocks], axis=0)
    weights = LinearModel.of(outcome.probe.fitted.model).weights[faint]
    r2_parts = cross * weights / np.where(factor_squares > 0, factor_squares, np.inf)
    by_chance = 3 * len(faint) / sum(block.effective_count for block in blocks)
    if r2_parts.sum(axis=0).max() <= _LARGE_PART + by_chance:
        return []
    return [int(at) for at in faint[np.argsort(-r2_parts.max(axis=1), kind="stable")]]


def absent_classes(
    outcome: Outcome, train: BlockMoments, test: BlockMoments | None
) -> Iterator[Finding]:
    """A class is any factor of zeros and ones."""
    residuals = outcome.residuals
    if test:
        scored = _class_masses(test.values())
        absent = scored * (_class_masses(train.values()) == 0)
        least_share = 0.5 / residuals.n_rows
        remedy = "add them to the training rows, or leave their test rows out"
    else:
        masses = np.array([_class_masses(blocks) for blocks in by_fold(train).values()])
        scored, in_one_fold = masses.sum(axis=0), masses.max(axis=0)
        absent = in_one_fold * (in_one_fold > _HELD_OUT * scored)
        least_share, remedy = _MANY_ROWS, "use shuffled or stratified folds"
    mass = residuals.masses.sum()
    is_class = np.abs(residuals.variances - scored / mass * (1 - scored / mass)) < 1e-9
    absent = absent * is_class
    if absent.sum() / mass > least_share:
        names = [outcome.factors.names[at] for at in np.flatnonzero(absent)]
        yield Finding(
            "absent_classes",
            f"The probes had few or no training rows of {counted(len(names), 'level')} "
            f"({listing(names)}), so those classes count as errors; {remedy}.",
        )


def _class_masses(blocks: Iterable[Moments]) -> Floats:
    return np.asarray(np.sum([block.mass * block.mean[block.factors] for block in blocks], axis=0))
