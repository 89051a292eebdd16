"""Sampling uncertainty, from the way a loss varies between blocks of rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from everyprobe.core.options import Scale
from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.scores.spectrum import spectrum_of

Interval = tuple[float, float]

# Two halves that choose each other's task, and folds that train on each other, are correlated:
# at worst, that doubles the variance which the blocks show.
CROSS_FIT_ALLOWANCE = math.sqrt(2)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure with each block's first-order pull on it. Subtracting two pairs their blocks."""

    value: float
    influence: Floats  # (B,), sums to 0

    @classmethod
    def ratio(
        cls, numerators: Floats, denominators: Floats, inflation: Floats | None = None
    ) -> "Estimate":
        """The ratio of two sums over the blocks, with its influences by the delta method."""
        total = denominators.sum()
        if not total > 0:
            return cls(math.nan, np.full(len(numerators), math.nan))
        value = numerators.sum() / total
        influence = (numerators - value * denominators) / total
        return cls(float(value), influence if inflation is None else inflation * influence)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)

    @property
    def standard_error(self) -> float:
        n_blocks = len(self.influence)
        if n_blocks < 2:
            return math.nan
        return math.hypot(*self.influence) * math.sqrt(n_blocks / (n_blocks - 1))

    @property
    def margin(self) -> float:
        """Half the width of a 95% interval."""
        from scipy.special import stdtrit

        return float(stdtrit(len(self.influence) - 1, 0.975)) * self.standard_error

    def interval(self, allowance: float = 1.0) -> Interval:
        reach = allowance * self.margin
        return self.value - reach, self.value + reach


def loss_of(residuals: Residuals, scale: Scale, tasks: Floats) -> Estimate:
    """The pooled loss of the tasks in the columns of `tasks`, per unit of their size."""
    return Estimate.ratio(*_block_sums(residuals, scale, tasks), residuals.inflation)


def factor_losses(
    residuals: Residuals, members: Iterable[list[int]] | None = None
) -> list[Estimate]:
    """1 - R² of each column, or of each set of columns together."""
    sums, varying = residuals.by_factor, residuals.varying[:, None]
    errors, spreads = sums.errors * varying, sums.spreads * varying
    losses = []
    for columns in ([at] for at in range(len(errors))) if members is None else members:
        loss = Estimate.ratio(errors[columns].sum(axis=0), spreads[columns].sum(axis=0))
        losses.append(Estimate(float(np.maximum(loss.value, 0)), loss.influence))
    return losses


def confirmed_loss(residuals: Residuals, scale: Scale, place: int = 0) -> Estimate:
    """Choose a task on alternate blocks and score it on the rest, both ways round.

    `place` is the task's place in the spectrum: 0 for the worst and -1 for the best.
    """
    errors, sizes = np.zeros((2, len(residuals.counts)))
    even = np.arange(len(errors)) % 2 == 0
    for choosing in (even, ~even) if len(errors) > 1 else ():
        half = residuals.select(choosing)
        if half.varying.any() and (tasks := spectrum_of(half, scale).tasks).size:
            task = tasks[:, [place]]
            task_errors, task_sizes = _block_sums(residuals, scale, task)
            errors[~choosing] = task_errors[~choosing] / task_sizes.sum()
            sizes[~choosing] = task_sizes[~choosing] / task_sizes.sum()
    return Estimate.ratio(errors, sizes, residuals.inflation)


def worst_loss_bracket(
    residuals: Residuals, scale: Scale, worst: Estimate, confirmed: Estimate
) -> Interval:
    """A 95% interval for the true worst loss.

    The largest eigenvalue errs upward, so it gives the upper end. Tasks that were not chosen on
    the rows that score them err downward, so they give the lower end: the confirmed task is the
    tighter where one task stands out, and the mean single factor where all tie.
    """
    weights = residuals.varying * 1.0 if scale == "raw" else residuals.unit_weights
    typical = loss_of(residuals, scale, np.diag(weights))
    low = np.fmax.reduce([loss.interval(CROSS_FIT_ALLOWANCE)[0] for loss in (confirmed, typical)])
    plain_low, high = worst.interval()
    return float(np.maximum(np.minimum(low, plain_low), 0)), float(np.maximum(high, 0))


def _block_sums(residuals: Residuals, scale: Scale, tasks: Floats) -> tuple[Floats, Floats]:
    """Per block, the tasks' squared error and their squared size in the scale."""
    moment = tasks @ tasks.T
    errors = np.einsum("bij,ij->b", residuals.errors, moment)
    if scale == "whitened":
        return errors, np.einsum("bij,ij->b", residuals.spreads, moment)
    if scale == "standardized":
        return errors, np.einsum("bii,ii->b", residuals.spreads, moment)
    return errors, residuals.masses * np.trace(moment)
