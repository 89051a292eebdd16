"""Which subgroup is served worse than the others, beyond what chance does among so many."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import stdtr

from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.scores.classes import LabelScores
from everyprobe.scores.outcome import Outcome, Slice
from everyprobe.scores.spectrum import spectrum_of
from everyprobe.scores.uncertainty import CROSS_FIT_ALLOWANCE, Estimate, factor_losses, mean_of

Cause = Literal["offset", "narrow labels"]

_LEVEL = 0.05
_LEAST_GAP = 0.01  # in R² or accuracy. With many rows, a smaller one is clear but of no interest
_WIDENING = 0.5  # of the margin, for heavy tails. It was chosen on benchmarks/subgroups.py
_MIX_PENALTY = 2  # a factor is plainer to read, so a mix is named only for a gap this much wider
_EXPLAINED = 0.7  # the share of a gap that a cause must account for


@dataclass(frozen=True, eq=False)
class Weakness:
    """One subgroup against the others of its column, each about its own mean."""

    place: int  # among the slices
    score: float  # the R² or the accuracy
    others: float
    factor: str | None = None
    task: Floats | None = None  # a mix of factors. With neither, it is their mean
    cause: Cause | None = None  # what alone accounts for most of the gap
    without_cause: float = math.nan  # the R² that the subgroup would then have

    @property
    def gap(self) -> float:
        return self.others - self.score


def weaknesses(outcome: Outcome, by_accuracy: bool) -> list[Weakness]:
    """One for each subgroup in which some task is clearly weaker, the widest gap first."""
    by_column: dict[str, dict[int, Slice]] = {}
    for place, part in enumerate(outcome.slices):
        if part.classes if by_accuracy else part.residuals:
            by_column.setdefault(part.column, {})[place] = part
    compared = [parts for parts in by_column.values() if len(parts) > 1]
    level = _LEVEL / max(sum(map(len, compared)), 1)
    found = [
        weakness
        for parts in compared
        for weakness in (
            _in_accuracy(parts, level) if by_accuracy else _in_r2(outcome, parts, level)
        )
    ]
    return sorted(found, key=lambda weakness: -weakness.gap)


def _in_accuracy(parts: dict[int, Slice], level: float) -> Iterator[Weakness]:
    errors = [LabelScores(part.classes)._loss("accuracy") for part in parts.values()]
    masses = np.array(
        [next(iter(part.classes.values())).confusion.sum() for part in parts.values()]
    )
    shares = masses / masses.sum()
    overall = shares @ [error.value for error in errors]
    usual = _Scatter.of(errors, shares, relative=False)
    for place, error, share in zip(parts, errors, shares, strict=True):
        others = float(overall - share * error.value) / (1 - share)
        weakness = Weakness(place, score=1 - error.value, others=1 - others)
        if weakness.gap >= _LEAST_GAP and usual.chance(error, others, share) < level:
            yield weakness


def _in_r2(outcome: Outcome, parts: dict[int, Slice], level: float) -> Iterator[Weakness]:
    """The factors get half the level. Their offsets, mean and worst mix share the rest."""
    members, names = outcome.factors.members, [*outcome.factors.members]
    scored = [part.residuals for part in parts.values() if part.residuals]
    totals = _Totals.summed([*map(_Totals.of, scored)])
    shares = np.array([residuals.masses.sum() for residuals in scored]) / totals.mass
    losses = [factor_losses(residuals, members.values()) for residuals in scored]
    by_factor = [_Scatter.of(of_factor, shares) for of_factor in zip(*losses, strict=True)]
    of_mean = _Scatter.of([*map(mean_of, losses)], shares)
    several = len(outcome.whitened.losses) > 1
    of_factors, level = level / 2, level / (6 if several else 2)
    for place, residuals, share, own in zip(parts, scored, shares, losses, strict=True):
        others = totals.without(_Totals.of(residuals))
        theirs = [others.loss(columns) for columns in members.values()]
        both = [at for at in range(len(own)) if not math.isnan(own[at].value + theirs[at])]
        clear = [
            Weakness(place, 1 - own[at].value, 1 - theirs[at], factor=names[at])
            for at in both
            if by_factor[at].chance(own[at], theirs[at], share) < of_factors / len(both)
        ]
        for at in both:
            name, columns = names[at], members[names[at]]
            if len(columns) == 1 and _offset_chance(residuals, columns[0], others) < level / len(
                both
            ):
                offset = Weakness(place, 1 - own[at].value, 1 - theirs[at], factor=name)
                if _with_cause(offset, residuals, others, members).cause == "offset":
                    clear.append(offset)
        if len(both) > 1:
            ours, mean = (
                mean_of(own[at] for at in both),
                float(np.mean([theirs[at] for at in both])),
            )
            if of_mean.chance(ours, mean, share) < level:
                clear.append(Weakness(place, 1 - ours.value, 1 - mean))
        if several and (mix := _failing_mix(residuals, others)):
            task, confirmed, expected = mix
            usual = max(by_factor, key=lambda scatter: scatter.deviation)
            if usual.chance(confirmed, expected, share, CROSS_FIT_ALLOWANCE) < level:
                score = 1 - float(task @ residuals.matrix @ task)
                clear.append(Weakness(place, score, 1 - others.task_loss(task), task=task))
        if clear := [weakness for weakness in clear if weakness.gap >= _LEAST_GAP]:
            named = max(clear, key=lambda one: one.gap / (1 if one.task is None else _MIX_PENALTY))
            yield _with_cause(named, residuals, others, members)


def _offset_chance(residuals: Residuals, column: int, others: "_Totals") -> float:
    """The p-value of a mean error so far from 0. It is far steadier than an R²."""
    assert residuals.first_order is not None
    masses = residuals.by_factor.masses[column]
    mean = Estimate.ratio(residuals.first_order[:, 0, column], masses)
    n_rows = residuals.effective_rows * masses.sum() / residuals.masses.sum()
    least = math.sqrt(max(others.by_factor[0, column], 0) / others.mass / n_rows)
    error = max(mean.standard_error, least)
    return 2 * float(stdtr(len(masses) - 1, -abs(mean.value) / error)) if error > 0 else 1.0


def _failing_mix(residuals: Residuals, others: "_Totals") -> tuple[Floats, Estimate, float] | None:
    """The task whose errors most exceed the others', its confirmed loss, and the others' loss.

    For the two losses, half the blocks choose the task and the rest score it, both ways round.
    """
    if residuals.observed is not None or len(residuals.counts) < 4:
        return None
    usual = residuals.masses[:, None, None] * others.errors / others.mass
    excess = replace(residuals, errors=residuals.errors - usual)
    errors, expected, sizes = np.zeros((3, len(residuals.counts)))
    even = np.arange(len(errors)) % 2 == 0
    for scoring in (even, ~even):
        half = excess.select(~scoring)
        if not (half.varying.any() and (tasks := spectrum_of(half, "whitened").tasks).size):
            return None
        task = tasks[:, 0]
        errors[scoring] = residuals.errors[scoring] @ task @ task
        sizes[scoring] = residuals.spreads[scoring] @ task @ task
        expected[scoring] = others.task_loss(task) * sizes[scoring]
    gap, theirs = Estimate.ratio(errors - expected, sizes), Estimate.ratio(expected, sizes).value
    task = spectrum_of(excess, "whitened").tasks[:, 0]
    return task, Estimate(gap.value + theirs, gap.influence), theirs


@dataclass(frozen=True)
class _Scatter:
    """How far a loss scatters within the subgroups, as if one of them held all the rows.

    A subgroup that happens to lack the rare far rows looks steady, so it is taken to scatter at
    least as much as they all do.
    """

    deviation: float
    unevenness: float
    relative: bool  # whether the deviation is a share of the loss

    @classmethod
    def of(cls, losses: Sequence[Estimate], shares: Floats, relative: bool = True) -> "_Scatter":
        known = [
            (loss.standard_error / (loss.value if relative else 1), loss.unevenness, share)
            for loss, share in zip(losses, shares, strict=True)
            if loss.standard_error >= 0 and (loss.value > 0 or not relative)
        ]
        if not known:
            return cls(0.0, 0.0, relative)
        errors, unevenness, shares = np.array(known).T
        deviation = np.sqrt(np.average(errors**2 * shares, weights=shares))
        return cls(float(deviation), float(np.average(unevenness, weights=shares)), relative)

    def chance(self, loss: Estimate, others: float, share: float, allowance: float = 1) -> float:
        """The one-sided p-value of a loss so far above that of the other subgroups."""
        least = self.deviation * (others if self.relative else 1) / math.sqrt(share)
        error = float(np.maximum(loss.standard_error, least)) / math.sqrt(1 - share)
        if not (error > 0 and loss.value > others):
            return 1.0
        widening = allowance * (1 + _WIDENING * max(loss.unevenness, self.unevenness))
        return float(stdtr(len(loss.influence) - 1, (others - loss.value) / (widening * error)))


@dataclass(frozen=True)
class _Totals:
    """Sums over some subgroups' rows."""

    mass: float
    errors: Floats  # (n, n)
    spreads: Floats  # (n, n)
    by_factor: Floats  # (2, n): their diagonals, of the labels that were given

    @classmethod
    def of(cls, residuals: Residuals) -> "_Totals":
        sums, varying = residuals.by_factor, residuals.varying
        return cls(
            mass=float(residuals.masses.sum()),
            errors=residuals.errors.sum(axis=0),
            spreads=residuals.spreads.sum(axis=0),
            by_factor=np.array([sums.errors.sum(axis=1), sums.spreads.sum(axis=1)]) * varying,
        )

    @classmethod
    def summed(cls, parts: Sequence["_Totals"]) -> "_Totals":
        sums: dict[str, Any] = {
            name: sum(getattr(part, name) for part in parts) for name in vars(parts[0])
        }
        return cls(**sums)

    def without(self, part: "_Totals") -> "_Totals":
        return _Totals(**{name: sums - getattr(part, name) for name, sums in vars(self).items()})

    def loss(self, columns: list[int]) -> float:
        errors, spreads = self.by_factor[:, columns].sum(axis=1)
        return float(errors / spreads) if spreads > 1e-12 * errors else math.nan

    def task_loss(self, task: Floats) -> float:
        errors, spreads = task @ self.errors @ task, task @ self.spreads @ task
        return float(errors / spreads) if spreads > 1e-12 * errors else math.nan


def within_r2(outcome: Outcome, column: str) -> float:
    """The mean R² of the factors, with each row measured from its own subgroup's mean."""
    parts = [part.residuals for part in outcome.slices if part.column == column]
    totals = _Totals.summed([_Totals.of(part) for part in parts if part is not None])
    losses = np.array([totals.loss(columns) for columns in outcome.factors.members.values()])
    return math.nan if np.isnan(losses).all() else 1 - float(np.nanmean(losses))


def _with_cause(
    weakness: Weakness, residuals: Residuals, others: _Totals, members: Mapping[str, list[int]]
) -> Weakness:
    assert residuals.first_order is not None
    sums = residuals.by_factor
    masses = sums.masses.sum(axis=1)
    offsets = residuals.first_order[:, 0].sum(axis=0) / masses
    errors, spreads = sums.errors.sum(axis=1) / masses, sums.spreads.sum(axis=1) / masses
    if (task := weakness.task) is not None:
        errors, spreads = task @ residuals.matrix @ task, task @ residuals.covariance @ task
        figures = np.array([[errors, (task @ offsets) ** 2, spreads, task @ others.spreads @ task]])
    else:
        by_column = np.array([errors, offsets**2, spreads, others.by_factor[1]]) * residuals.varying
        chosen = [members[weakness.factor]] if weakness.factor else members.values()
        figures = np.array([by_column[:, columns].sum(axis=1) for columns in chosen])
    errors, squared_offsets, spreads, theirs = figures[(figures[:, 2:] > 0).all(axis=1)].T
    without: dict[Cause, float] = {
        "offset": 1 - float(np.mean((errors - squared_offsets) / spreads)),
        "narrow labels": 1 - float(np.mean(errors / (theirs / others.mass))),
    }
    for cause, score in without.items():
        if score - weakness.score >= _EXPLAINED * weakness.gap:
            return replace(weakness, cause=cause, without_cause=score)
    return weakness
