"""What a candidate keeps of a reference's principal components, and so of tasks on it.

R is the candidate's held-out residual matrix and C the reference's covariance, in its own units.
The component with the axis v has the R² f = 1 - v'Rv / v'Cv. A task that puts the share w(j) of its
predictable variance on the j-th component keeps the sum of w(j) f(j). The weights depend on the
rank alone, since a direction can be loud and still matter to no task.

Where even a copy of the reference has held-out errors, only what is lost beyond those counts, as a
share of what the copy keeps.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from everyprobe.api.retention.figures import LEAST_DROP
from everyprobe.core.types import Floats, Mask
from everyprobe.io.number_types import rounding_step
from everyprobe.moments import Moments
from everyprobe.moments.comoments import dense, inverse_lengths
from everyprobe.probes.residuals import Residuals
from everyprobe.scores.uncertainty import CROSS_FIT_ALLOWANCE, Estimate, Interval


class Profile(NamedTuple):
    """A kind of task. It weighs the component of rank j, from 0, by (j + offset)^-power."""

    offset: float
    power: float

    def weights(self, counted: Mask) -> Floats:
        """They add up to 1. Components that are not counted have no weight, and take no rank."""
        weights = np.zeros(len(counted))
        weights[counted] = (np.arange(counted.sum(), dtype=np.float64) + self.offset) ** -self.power
        return weights / float(weights.sum())


# Of twenty profiles, these came nearest to what real ratings, intents and tags keep: on average,
# from below and from above. benchmarks/retention.py checks them.
TYPICAL = Profile(offset=16, power=1.5)
BROAD = Profile(offset=64, power=1.5)
NARROW = Profile(offset=4, power=2)
_TUNED_WIDTH = 384  # the columns of the narrowest embedding on which they were chosen

_ARITHMETIC = 1e-12  # of the columns' variance: less is lost in their products, or in float32
_LOUD = 1_000  # times the median column's variance, which is some 30 times its size
_FLAT_SLACK = (
    1.15  # with finitely many rows, the ends of a flat spectrum pass their limits a little
)
_LEAST_GAP = 2  # between the last component above a floor of noise and the first within it
_LEAST_TAIL = 4  # components. Fewer can be alike by chance
_SAME_TASK = 0.9  # the correlation of two tasks' labels, from which they have the same ends


def _narrow(n_components: int) -> Profile:
    """Among fewer components, a narrow task rests on fewer.

    Five small tables of measurements, of 4 to 30 columns, called for the square root.
    """
    return NARROW._replace(offset=NARROW.offset * min(n_components / _TUNED_WIDTH, 1) ** 0.5)


class Kept(NamedTuple):
    share: float
    interval: Interval  # of sampling
    by_task: Interval  # from the kind of task that keeps least to the one that keeps most


class _Losses(NamedTuple):
    """Each has a value for each component."""

    spreads: Floats  # v'Cv
    ceiling: Floats  # the R² that a copy of the reference has
    lost: Floats  # how much of that R² the candidate lacks
    counted: Floats  # the share of its errors beyond the copy's that clipping leaves in that

    @classmethod
    def along(cls, axes: Floats, residuals: Residuals, of_copy: Residuals | None) -> "_Losses":
        spreads = _along(axes, residuals.covariance)
        unavoidable = np.zeros_like(spreads)
        if of_copy is not None:
            unavoidable = _along(axes, of_copy.matrix) / spreads
        ceiling = np.clip(1 - unavoidable, 0, 1)
        excess = _along(axes, residuals.matrix) / spreads - unavoidable
        lost = np.clip(excess, 0, ceiling)
        counted = np.divide(lost, excess, out=np.zeros_like(lost), where=excess > 0)
        return cls(spreads=spreads, ceiling=ceiling, lost=lost, counted=counted)

    def at_stake(self, weights: Floats) -> float:
        """The R² of a task with these weights, on a copy."""
        return max(float(weights @ self.ceiling), _ARITHMETIC)

    def share_kept(self, weights: Floats) -> float:
        return float(weights @ (self.ceiling - self.lost)) / self.at_stake(weights)


@dataclass(frozen=True, eq=False)
class Components:
    """An embedding's principal components, the largest first, without those of mere rounding."""

    axes: Floats  # (columns, components)
    variances: Floats
    loud: Mask  # those that lie in a few columns of a much larger size
    noise: Mask  # those of a flat floor under the others

    @classmethod
    def of(cls, rows: Moments, dtype: np.dtype[Any]) -> "Components":
        covariance = rows.scatter / rows.mass
        by_column = covariance.diagonal()
        axes = np.linalg.eigh(covariance)[1]
        # Beside a loud column, an eigenvalue is far less accurate than the variance along its axis.
        variances = _along(axes, covariance)
        step = rounding_step(dtype)
        # Rounding adds a variance of at most (step x)² / 12. Four times that leaves a margin.
        rounding = step**2 / 3 * (by_column + rows.mean**2) * (by_column > 0)
        is_real = variances > (rounding + _ARITHMETIC * by_column) @ axes**2
        is_real &= (by_column > 0) @ axes**2 > 0.5
        is_real[variances.argmax()] = True
        order = np.argsort(-variances, kind="stable")
        order = order[is_real[order]]
        axes, variances = axes[:, order], variances[order]

        loud_columns = by_column > _LOUD * np.median(by_column[by_column > 0])
        loud = loud_columns @ axes**2 > 0.5
        if loud.all():
            loud[:] = False
        noise = np.zeros_like(loud)
        noise[~loud] = _flat_tail(variances[~loud], rows.effective_count)
        return cls(axes=axes, variances=variances, loud=loud, noise=noise)

    @classmethod
    def standardized(cls, rows: Moments, dtype: np.dtype[Any]) -> "Components":
        """Those of the standardized columns, whose order no choice of units can change."""
        units = inverse_lengths(rows)
        scatter = rows.scatter * units * units[:, None]
        components = cls.of(replace(dense(rows), mean=rows.mean * units, scatter=scatter), dtype)
        return replace(components, axes=components.axes * units[:, None])

    def narrow_share(self, residuals: Residuals, of_copy: Residuals | None) -> float:
        """What a narrow task on these components keeps."""
        profile = _narrow(len(self.variances))
        losses = _Losses.along(self.axes, residuals, of_copy)
        return losses.share_kept(profile.weights(np.ones_like(self.loud)))

    def kept(self, residuals: Residuals, of_copy: Residuals | None) -> Kept:
        """The figure for typical tasks, and the range over all kinds.

        Whether loud columns matter is unknown, so they may lower the figure but never raise it.
        A floor of noise is left out of it. The range counts both in.
        """
        losses = _Losses.along(self.axes, residuals, of_copy)
        readings = [TYPICAL.weights(~self.noise), TYPICAL.weights(~self.noise & ~self.loud)]
        weights = min(readings, key=losses.share_kept)
        profiles = BROAD, TYPICAL, _narrow(len(self.variances))
        for counted in (np.ones_like(self.loud), ~self.loud):
            readings += [profile.weights(counted) for profile in profiles]
        shares = [*map(losses.share_kept, readings)]

        # Each block's pull on the sum of the ratios, by the delta method.
        share = losses.share_kept(weights)
        per_error = weights / losses.spreads / losses.at_stake(weights)
        on_errors = (self.axes * (per_error * losses.counted)) @ self.axes.T
        on_spreads = (self.axes * (per_error * losses.lost)) @ self.axes.T
        pulls = np.tensordot(residuals.errors, on_errors)
        if of_copy is not None:
            pulls -= np.tensordot(of_copy.errors, on_errors)
        pulls -= np.tensordot(residuals.spreads, on_spreads)
        pulls -= pulls.sum() * residuals.masses / residuals.masses.sum()  # what clipping left over
        loss = Estimate(1 - share, pulls / residuals.masses.sum())
        least_loss, most_loss = np.clip(loss.interval(CROSS_FIT_ALLOWANCE), 0, 1).tolist()
        return Kept(
            share=share,
            interval=(1 - most_loss, 1 - least_loss),
            by_task=(min(shares), max(shares)),
        )

    def worst_drop(
        self, residuals: Residuals, of_copy: Residuals | None
    ) -> tuple[float, Floats | None]:
        """The largest eigenvalue of R against C + mI, where m is the median component's variance.

        Its task comes too, if it loses something and each half of the blocks finds the same one.
        """
        if of_copy is not None:
            residuals = replace(residuals, errors=residuals.errors - of_copy.errors)
        floor = float(np.median(self.variances[~self.loud]))
        drop, task = _largest_loss(residuals, floor)
        even = np.arange(len(residuals.counts)) % 2 == 0
        if drop < LEAST_DROP or even.all():
            return drop, None
        halves = [_largest_loss(residuals.select(half), floor)[1] for half in (even, ~even)]
        products = np.array(halves) @ residuals.covariance @ np.array(halves).T
        holds = products[0, 1] ** 2 > _SAME_TASK**2 * products[0, 0] * products[1, 1]
        return drop, task if holds else None


def _along(axes: Floats, matrix: Floats) -> Floats:
    """v'Mv for each axis v."""
    return np.asarray(np.einsum("ij,ij->j", axes, matrix @ axes))


def _flat_tail(variances: Floats, n_rows: float) -> Mask:
    """The last components, where they are most of all and as alike as equal noise leaves them.

    By the law of Marchenko and Pastur, m columns of noise of variance 1 give eigenvalues between
    (1 - sqrt(m / rows))² and (1 + sqrt(m / rows))².
    """
    ranks = np.arange(len(variances))
    for start in (np.flatnonzero(variances[:-1] > _LEAST_GAP * variances[1:]) + 1).tolist():
        tail = variances[start:]
        reach = (len(tail) / n_rows) ** 0.5
        if len(tail) < max(start, _LEAST_TAIL) or reach >= 1:
            break
        low, high = tail.mean() * (1 - reach) ** 2, tail.mean() * (1 + reach) ** 2
        if low / _FLAT_SLACK <= tail[-1] and tail[0] <= high * _FLAT_SLACK:
            return np.asarray(ranks >= start)
    return np.zeros(len(variances), bool)


def _largest_loss(residuals: Residuals, floor: float) -> tuple[float, Floats]:
    from scipy.linalg import eigh

    covariance, last = residuals.covariance, len(residuals.covariance) - 1
    # The second term keeps the sum positive where a loud column has swamped the floor.
    reference = covariance + np.diag(floor + _ARITHMETIC * covariance.diagonal())
    losses, tasks = eigh(residuals.matrix, reference, subset_by_index=(last, last))
    task = tasks[:, 0]
    # A map that overfits can do worse than the mean, but a probe loses no more than it had.
    return float(np.clip(losses[0], 0, 1)), task * np.sign(task[np.abs(task).argmax()])
