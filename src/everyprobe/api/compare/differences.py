"""Paired differences between two audits of the same rows and folds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from everyprobe.api.audit.result import Audit
from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.scores.outcome import Outcome
from everyprobe.scores.scaled import Scores
from everyprobe.scores.spectrum import spectrum_of, standardized
from everyprobe.scores.uncertainty import (
    CROSS_FIT_ALLOWANCE,
    Interval,
    confirmed_losses,
    loss_of,
)

_TIE = 1e-9  # in R²: smaller differences are rounding
_BLIND_R2 = 0.02  # which a factor of pure noise stays under
_SAME_FACTORS = 1e-3  # of their variance: a copy in half precision still passes


@dataclass(frozen=True)
class Advantage:
    """The task on which one representation most beats another."""

    task: dict[str, float]  # in the factors' own units, with a label of variance 1
    task_standardized: dict[str, float]
    r2_gain: float
    r2_gain_confirmed: float  # on rows that did not choose the task
    r2_gain_ci: Interval  # 95%, around the confirmed gain


@dataclass(frozen=True, eq=False)
class Difference:
    """`first` minus `second`. A negative difference of losses favours `first`."""

    first: str
    second: str
    worst_loss: float
    worst_loss_ci: Interval
    expected_loss: float
    expected_loss_ci: Interval
    spectrum: Floats  # whitened differences of loss, from second's best task to first's
    advantages: dict[str, Advantage]  # by name; one that wins no task is absent

    @property
    def winner(self) -> str | None:
        """The one with the lower worst loss, where the 95% interval settles it."""
        low, high = self.worst_loss_ci
        return self.first if high < 0 else self.second if low > 0 else None

    @property
    def dominant(self) -> str | None:
        """The one that is at least as good on every linear task on these rows, if either is."""
        return next(iter(self.advantages)) if len(self.advantages) == 1 else None

    @property
    def directions_won(self) -> dict[str, int]:
        return {
            self.first: int((self.spectrum < 0).sum()),
            self.second: int((self.spectrum > 0).sum()),
        }


def check_paired(names: tuple[str, str], first: Audit, second: Audit) -> None:
    """A paired interval subtracts block from block, so each must hold the same rows in both."""
    if first.n_rows != second.n_rows:
        cause = f"scored {first.n_rows:,} and {second.n_rows:,} rows"
    elif first.scale != second.scale:
        cause = f"are in the {first.scale} and the {second.scale} scale"
    elif not _same_folds(first._outcome, second._outcome):
        cause = "do not have the same folds"
    elif not _same_factors(first._residuals, second._residuals):
        cause = "do not have the same factors, row by row, with the same controls and weights"
    else:
        return
    raise InputError(
        f"The audits {names[0]!r} and {names[1]!r} {cause}, so they cannot be paired; audit the "
        "same rows in the same order with the same settings, as ep.compare does."
    )


def _same_folds(ours: Outcome, theirs: Outcome) -> bool:
    return (
        ours.plan.scored_on == theirs.plan.scored_on
        and (
            not ours.plan.cross_validated or ours.diagnostics.n_folds == theirs.diagnostics.n_folds
        )
        and np.array_equal(ours.residuals.counts, theirs.residuals.counts)
        and len({ours.fingerprint, theirs.fingerprint} - {None}) <= 1
    )


def _same_factors(ours: Residuals, theirs: Residuals) -> bool:
    if ours.spreads.shape != theirs.spreads.shape:
        return False
    sizes = ours.masses.mean() * np.outer(ours.deviation, ours.deviation)
    if ours.observed is None or theirs.observed is None:
        return bool(np.all(np.abs(ours.spreads - theirs.spreads) <= _SAME_FACTORS * sizes))
    # Each fills the gaps in its own way, so only the labels that were given can agree.
    gaps = np.abs(ours.by_factor.spreads - theirs.by_factor.spreads).T
    return bool(np.all(gaps <= _SAME_FACTORS * sizes.diagonal()))


def all_blind(audits: Iterable[Audit]) -> bool:
    """Whether none shows skill on its worst task, which then cannot tell them apart."""
    return all(audit.worst_task_r2 < _BLIND_R2 and not audit.worst_r2_ci[0] > 0 for audit in audits)


def difference(names: tuple[str, str], first: Audit, second: Audit) -> Difference:
    paired = first._residuals.minus(second._residuals)
    rare = first._outcome.rare
    whitened = spectrum_of(paired, "whitened", rare)
    gaps = np.where(np.abs(whitened.losses) > _TIE, whitened.losses, 0.0)
    advantages = {}
    for name, place, sign in ((names[0], -1, -1), (names[1], 0, 1)):
        if sign * gaps[place] > 0:
            task = whitened.tasks[:, place]
            confirmed = confirmed_losses(paired, "whitened", rare)[place]
            gain = confirmed if sign > 0 else -confirmed
            advantages[name] = Advantage(
                task=first._by_name(task),
                task_standardized=first._by_name(standardized(task, paired)),
                r2_gain=float(sign * gaps[place]),
                r2_gain_confirmed=gain.value,
                r2_gain_ci=gain.interval(CROSS_FIT_ALLOWANCE),
            )
    if not advantages:
        return Difference(
            *names,
            worst_loss=0.0,
            worst_loss_ci=(0.0, 0.0),
            expected_loss=0.0,
            expected_loss_ci=(0.0, 0.0),
            spectrum=gaps,
            advantages={},
        )
    ours, theirs = first._outcome.scores, second._outcome.scores
    expected = loss_of(paired, first.scale, ours.tasks)
    return Difference(
        *names,
        worst_loss=first.worst_loss - second.worst_loss,
        worst_loss_ci=(-_most_excess(theirs, ours), _most_excess(ours, theirs)),
        expected_loss=expected.value,
        expected_loss_ci=expected.interval(),
        spectrum=gaps,
        advantages=advantages,
    )


def _most_excess(one: Scores, other: Scores) -> float:
    """An upper 97.5% bound on one's worst loss minus the other's.

    One's plain figure errs upward and the other's confirmed figure downward, so their difference
    bounds it. So does the largest excess on any single task, which is tighter for close rivals.
    """
    plain = one.estimate(0) - other.estimate(0)
    cautious = one.estimate(0) - other.confirmed
    paired = one.residuals.minus(other.residuals)
    largest = loss_of(paired, one.scale, spectrum_of(paired, one.scale, one.rare).tasks[:, :1])
    bound = np.fmin(cautious.interval()[1], largest.interval()[1])
    return float(np.maximum(bound, plain.value))
