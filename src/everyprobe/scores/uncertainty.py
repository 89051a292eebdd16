"""Sampling uncertainty, from the way a loss varies between blocks of rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr, stdtr, stdtrit

from everyprobe.core.options import Scale
from everyprobe.core.types import Floats
from everyprobe.probes.residuals import PairedResiduals, Residuals
from everyprobe.probes.whitening import FACTOR_CUTOFF
from everyprobe.scores.rare_classes import RareClasses
from everyprobe.scores.spectrum import end_tasks

Interval = tuple[float, float]
_BlockSums = tuple[Floats, Floats]

# Two halves that choose each other's task, and folds that train on each other, are correlated:
# at worst, that doubles the variance which the blocks show.
CROSS_FIT_ALLOWANCE = math.sqrt(2)

# With few groups or heavy tails, the blocks' sums of squares scatter far more than those of
# Gaussian rows, and the blocks then understate the uncertainty. These three were chosen on the
# cases of benchmarks/hard_intervals.py, with the seed 1.
_BY_CHANCE = 2  # times the variance of Gaussian rows, which 20 blocks pass under once in 100
_UNEVEN = 0.08  # the relative standard error, beyond that, at which the widening is full
_WIDENING = 0.9  # of the margin
_SIGN_LEVEL = 1e-4  # which 19 blocks of 20 reach
_JUST_BELOW_1 = 1 - 2e-6


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure with each block's first-order pull on it. Subtracting two pairs their blocks."""

    value: float
    influence: Floats  # (B,), sums to 0
    unevenness: float = 0.0  # from 0 for Gaussian rows to 1; it widens the interval
    # The share of that widening which moves from the low end to the high one. For 1 - R² it is
    # the R², since the rare rows that a sample lacks are seldom predicted as well as the rest.
    lean: float = 0.0
    below_1: bool = False  # whether a sign test shows that, however far the blocks scatter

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
        unevenness = max(self.unevenness, other.unevenness)
        return Estimate(self.value - other.value, self.influence - other.influence, unevenness)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.value, -self.influence, self.unevenness, -self.lean)

    @property
    def standard_error(self) -> float:
        n_blocks = len(self.influence)
        if n_blocks < 2:
            return math.nan
        return math.hypot(*self.influence) * math.sqrt(n_blocks / (n_blocks - 1))

    def interval(self, allowance: float = 1.0, level: float = 0.95) -> Interval:
        reach = allowance * float(stdtrit(len(self.influence) - 1, (1 + level) / 2))
        low, high = self.value - reach * self._error(-1), self.value + reach * self._error(1)
        return low, min(high, _JUST_BELOW_1) if self.below_1 else high

    def chance_of(self, higher: float, allowance: float = 1.0) -> float:
        """The p-value of a `higher` true value: under 0.05 just where `interval` ends below it."""
        if not self.value < higher:
            return 1.0
        error = allowance * self._error(1)
        if not error > 0:  # with one block, the figure is all that there is to go by
            return 0.0
        chance = 2 * float(stdtr(len(self.influence) - 1, (self.value - higher) / error))
        return min(chance, _SIGN_LEVEL) if self.below_1 and higher > _JUST_BELOW_1 else chance

    def with_sign_test(self, errors: Floats, spreads: Floats) -> "Estimate":
        """For 1 - R². One far row widens the interval, but cannot make a probe win every block."""
        n_losses = int(np.count_nonzero(errors >= spreads))
        clear = self.value < _JUST_BELOW_1 and bdtr(n_losses, len(errors), 0.5) < _SIGN_LEVEL
        return Estimate(self.value, self.influence, self.unevenness, self.lean, bool(clear))

    def _error(self, side: int) -> float:
        """The widened standard error, towards the low end (-1) or the high one (1)."""
        return self.standard_error * (1 + _WIDENING * self.unevenness * (1 + side * self.lean))


def mean_of(estimates: Iterable[Estimate]) -> Estimate:
    """Without those that are undefined."""
    defined = [estimate for estimate in estimates if not math.isnan(estimate.value)]
    return Estimate(
        value=float(np.mean([estimate.value for estimate in defined])),
        influence=np.mean([estimate.influence for estimate in defined], axis=0),
        unevenness=float(np.mean([estimate.unevenness for estimate in defined])),
        lean=float(np.mean([estimate.lean for estimate in defined])),
    )


def loss_of(residuals: Residuals, scale: Scale, tasks: Floats) -> Estimate:
    """The pooled loss of the tasks in the columns of `tasks`, per unit of their size."""
    sums = _block_sums(residuals, scale, tasks)
    loss = _widened(Estimate.ratio(*sums, residuals.inflation), residuals, scale, [(tasks, sums)])
    return loss.with_sign_test(*sums) if scale == "whitened" else loss


def factor_losses(
    residuals: Residuals, members: Iterable[list[int]] | None = None
) -> list[Estimate]:
    """1 - R² of each column, or of each set of columns together."""
    sums, varying = residuals.by_factor, residuals.varying[:, None]
    errors, spreads = sums.errors * varying, sums.spreads * varying
    noise = 0 if residuals.noise is None else residuals.noise.diagonal()[:, None] * sums.masses
    squares = np.stack([errors + noise, spreads + noise])
    rows_per_mass = residuals.effective_rows / residuals.masses.sum()
    rows = sums.masses * rows_per_mass
    if members is not None:
        members = list(members)
        order = [at for columns in members for at in columns]
        starts = np.cumsum([0, *map(len, members)])[:-1]
        errors, spreads, squares = (
            np.add.reduceat(by_column[..., order, :], starts, axis=-2)
            for by_column in (errors, spreads, squares)
        )
        rows = rows[order][starts]
    losses = []
    for own_errors, own_spreads, uneven in zip(
        errors, spreads, _unevenness(squares, rows), strict=True
    ):
        loss = Estimate.ratio(own_errors, own_spreads)
        value = max(loss.value, 0.0)  # NaN stays
        loss = Estimate(value, loss.influence, float(uneven), _lean(value))
        losses.append(loss.with_sign_test(own_errors, own_spreads))
    return losses


def confirmed_losses(
    residuals: Residuals, scale: Scale, rare: RareClasses | None = None
) -> tuple[Estimate, Estimate]:
    """Choose the worst task on alternate blocks and score it on the rest, both ways round.

    The second estimate is the same for the best task.
    """
    even = np.arange(len(residuals.counts)) % 2 == 0
    chosen = []
    for choosing in (even, ~even) if len(even) > 1 else ():
        half = residuals.pooled(choosing)
        if half.varying.any() and (tasks := end_tasks(half, scale, rare)).size:
            chosen.append((~choosing, tasks))

    def confirmed(end: int) -> Estimate:
        errors, sizes = np.zeros((2, len(even)))
        scored = []
        for scoring, tasks in chosen:
            task_errors, task_sizes = _block_sums(residuals, scale, tasks[:, [end]])
            scored.append((tasks[:, [end]], (task_errors, task_sizes)))
            errors[scoring] = task_errors[scoring] / task_sizes.sum()
            sizes[scoring] = task_sizes[scoring] / task_sizes.sum()
        loss = Estimate.ratio(errors, sizes, residuals.inflation)
        return _widened(loss, residuals, scale, scored)

    return confirmed(0), confirmed(1)


def worst_loss_bracket(
    residuals: Residuals,
    scale: Scale,
    worst: Estimate,
    confirmed: Estimate,
    rare: RareClasses | None,
) -> Interval:
    """A 95% interval for the true worst loss.

    The largest eigenvalue errs upward, so it gives the upper end. Tasks that were not chosen on
    the rows that score them err downward, so they give the lower end: the confirmed task is the
    tighter where one task stands out, and the mean single factor where all tie.
    """
    weights = residuals.varying * 1.0 if scale == "raw" else residuals.unit_weights
    singles: Floats = np.diag(weights.astype(np.float64))
    if rare is not None:
        singles = rare.contrasts * weights if scale == "whitened" else singles * ~rare.columns
    typical = loss_of(residuals, scale, singles)
    low = np.fmax.reduce([loss.interval(CROSS_FIT_ALLOWANCE)[0] for loss in (confirmed, typical)])
    plain_low, high = worst.interval()
    return float(np.maximum(np.minimum(low, plain_low), 0)), float(np.maximum(high, 0))


def _widened(
    loss: Estimate, residuals: Residuals, scale: Scale, scored: list[tuple[Floats, _BlockSums]]
) -> Estimate:
    """The loss, with the unevenness of the most uneven of the sets of tasks behind it."""
    rows = residuals.masses * residuals.effective_rows / residuals.masses.sum()
    sources = residuals.compared if isinstance(residuals, PairedResiduals) else (residuals,)
    unevenness = 0.0
    for some, sums in scored:
        for one in sources:
            squares = np.array(sums if one is residuals else _block_sums(one, scale, some))
            if one.noise is not None:
                squares += one.masses * np.vdot(some, one.noise @ some)
            unevenness = max(unevenness, float(_unevenness(squares, rows)))
    is_share = scale != "raw" and len(sources) == 1
    return replace(loss, unevenness=unevenness, lean=_lean(loss.value) if is_share else 0.0)


def _unevenness(squares: Floats, rows: Floats) -> Floats:
    """How far sums of squares, (kinds, ..., B), are from what so many Gaussian rows give."""
    n_blocks, totals = rows.shape[-1], squares.sum(axis=-1, keepdims=True)
    n_rows = np.maximum(rows.sum(axis=-1, keepdims=True), 1)
    # Errors that are only the rounding of the arithmetic say nothing of the rows.
    counted = totals > FACTOR_CUTOFF * totals.max(axis=0)
    departures = (squares / np.where(counted, totals, 1) - rows / n_rows) * counted
    variance = np.sum(departures**2, axis=-1).max(axis=0) * n_blocks / max(n_blocks - 1, 1)
    return np.asarray(np.clip((variance - _BY_CHANCE * 2 / n_rows[..., 0]) / _UNEVEN**2, 0, 1))


def _lean(loss: float) -> float:
    return min(1 - loss, 1.0) if loss < 1 else 0.0


def _block_sums(residuals: Residuals, scale: Scale, tasks: Floats) -> _BlockSums:
    """Per block, the tasks' squared error and their squared size in the scale."""
    moment = tasks @ tasks.T
    errors = np.tensordot(residuals.errors, moment)
    if scale == "whitened":
        return errors, np.tensordot(residuals.spreads, moment)
    if scale == "standardized":
        return errors, np.einsum("bii,ii->b", residuals.spreads, moment)
    return errors, residuals.masses * np.trace(moment)
