"""The search for a nonlinear unmixing, which has to earn its place beside the linear one."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from everyprobe.core.errors import TrainingError, counted
from everyprobe.core.types import AnyArray, Floats
from everyprobe.learn import invertible
from everyprobe.learn.base import in_chunks
from everyprobe.learn.growth import Growth, SplineGrowth
from everyprobe.learn.likelihood import best_likelihood, log_likelihood
from everyprobe.learn.runs import Weights
from everyprobe.learn.symmetrize import Sides
from everyprobe.learn.training import Recipe, Trainer
from everyprobe.metrics import mcc

_SPLINE_LEAD = 0.02  # nats per component and row
# After two blocks, a mixing that can be undone shows one of two signs: a large gain, in nats per
# component and row, or restarts that agree. Each limit runs from independent rows to rows that
# resemble the last, as in real recordings, where the sources' shapes alone come near both.
_EARLY_DEPTH, _EARLY_GAIN = 2, (0.1, 0.35)
_EARLY_SLACK = (3, 0.1)  # times the disagreement that is allowed at the end
_SETTLED = 0.995  # two restarts that match every component so well leave nothing to look for
_ALIKE = 0.99


@dataclass(frozen=True, eq=False)
class Fit:
    weights: Weights
    log_likelihood: float
    history: Floats
    last_gain: float = 0.0  # of its last stage


@dataclass(frozen=True, eq=False)
class Outcome:
    reason: str
    fits: Sequence[Fit] = field(default_factory=list)  # the likeliest first
    agreement: float = math.nan  # of the first with its closest other
    kept: bool = False
    problem: str | None = None


@dataclass(frozen=True, eq=False)
class Search:
    trainer: Trainer
    pool: Executor
    cycle: Recipe
    n_restarts: int
    max_blocks: int
    min_agreement: float

    def run(self, linear: Fit) -> Outcome:
        start, x = linear.weights["last.matrix"], self.trainer.validation["x"]
        pair, likelihood = self._begun(Growth, start)
        if not invertible.has_corners(pair[0].runs[-1].best):
            with suppress(TrainingError):
                others, rival = self._begun(SplineGrowth, start)
                if rival > likelihood + _SPLINE_LEAD * len(start):
                    pair, likelihood = others, rival
        kind, gain = type(pair[0]), likelihood - linear.log_likelihood
        if self.min_agreement and gain <= 0:
            return Outcome("The nonlinear fit was given up early: its first blocks gain nothing.")
        least_gain, least_agreement = self._early_limits(start)
        if len(pair) == 2 and self.min_agreement and gain < least_gain:
            first, second = (_balanced(outputs_of(each.runs[-1].best, x)) for each in pair)
            alike = mcc(first, second).score
            if alike < least_agreement:
                return Outcome(
                    "The nonlinear fit was given up early: its first blocks gain little, and two "
                    f"restarts differ on them (they match at {alike:.3f})."
                )
        fits = self._finished(pair)
        if len(fits) < 2 or agreement(fits, x)[1].min() < _SETTLED:
            fits = self._finished([self._new(kind, at) for at in range(2, self.n_restarts)], fits)
        return self._judged(fits, linear)

    def _begun(self, kind: type[Growth], start: Floats) -> tuple[list[Growth], float]:
        """The first blocks of two restarts, and the better likelihood. One starts from `start`."""
        pair = [self._new(kind, at, None if at else start) for at in range(min(self.n_restarts, 2))]
        pair = self._stable(pair, lambda each: each.grow(min(_EARLY_DEPTH, self.max_blocks)))
        rows = self.trainer.rows, self.trainer.validation
        return pair, max(best_likelihood(each.runs[-1].best, *rows) for each in pair)

    def _early_limits(self, unmixing: Floats) -> tuple[float, float]:
        """The gain and the agreement, either of which lets the search go on."""
        y = self.trainer.rows["x"] @ unmixing.astype(np.float32)
        memory = np.abs(np.einsum("ij,ij->j", y[1:], y[:-1]) / np.einsum("ij,ij->j", y, y)).max()
        gain, slack = (np.interp(memory, (0.1, 0.7), own) for own in (_EARLY_GAIN, _EARLY_SLACK))
        return float(len(unmixing) * gain), float(1 - (1 - self.min_agreement) * slack)

    def _new(self, kind: type[Growth], at: int, start: Floats | None = None) -> Growth:
        name = f"Restart {at + 1}{'' if kind is Growth else ' with splines'}"
        return kind(self.trainer, name, self.cycle, start)

    def _stable(
        self, growths: Sequence[Growth], work: Callable[[Growth], None], needed: bool = True
    ) -> list[Growth]:
        """Those that do not diverge. If some are `needed` and all do, that is an error."""
        errors = [future.exception() for future in [self.pool.submit(work, own) for own in growths]]
        for error in filter(None, errors):
            if not isinstance(error, TrainingError) or (needed and all(errors)):
                raise error
        return [own for own, error in zip(growths, errors, strict=True) if not error]

    def _finished(self, growths: Sequence[Growth], earlier: Sequence[Fit] = ()) -> list[Fit]:
        fits = [*earlier]
        for each in self._stable(growths, lambda own: own.finish(self.max_blocks), not earlier):
            last = each.runs[-1]
            likelihood = log_likelihood(last.best, self.trainer.validation)
            fits.append(
                Fit(last.best, likelihood, each.history, last.history[0, 2] - last.best_loss)
            )
        return sorted(fits, key=lambda each: -each.log_likelihood)

    def _judged(self, fits: Sequence[Fit], linear: Fit) -> Outcome:
        best, x = fits[0], self.trainer.validation["x"]
        closest = max(agreement(fits, x)[1:].mean(axis=1), default=math.nan)
        gain, depth = best.log_likelihood - linear.log_likelihood, len(best.weights["bias"])
        if not depth or gain <= 0:
            return Outcome("No nonlinear fit was likelier on held-out rows.", fits, closest)
        blocks = counted(depth, "block")
        likelier = (
            f"A fit with {blocks} of {invertible.kind_of(best.weights)}s was likelier by "
            f"{gain:.2f} nats a row"
        )
        if self.min_agreement and len(fits) == 1 < self.n_restarts:
            return Outcome(f"{likelier}, but the restarts that would check it diverged.", fits)
        if closest < self.min_agreement:
            reason = f"no other restart matches it better than {closest:.3f}"
            return Outcome(
                f"{likelier}, but {reason}, under {self.min_agreement:g}.", fits, closest
            )
        if self.min_agreement and _only_reshapes(best, linear, x):
            return Outcome(f"{likelier}, but it only warps each linear component.", fits, closest)
        check = f"another restart matches it at {closest:.3f}" if fits[1:] else "is unchecked"
        return Outcome(f"{likelier}, and {check}.", fits, closest, kept=True)


def outputs_of(weights: Weights, whitened: AnyArray) -> Floats:
    if not len(weights["bias"]):  # nothing to compile
        return np.asarray(whitened @ weights["last.matrix"].astype(float) + weights["last.bias"])
    return in_chunks(lambda rows: invertible.forward(weights, rows)[0], whitened)


def agreement(fits: Sequence[Fit], whitened: AnyArray) -> Floats:
    """How well each fit matches each component of the first: (fits, components)."""
    found = [_balanced(outputs_of(each.weights, whitened)) for each in fits]
    return np.array([[*mcc(each, found[0]).correlations.values()] for each in found])


def _only_reshapes(fit: Fit, linear: Fit, whitened: AnyArray) -> bool:
    """Whether it merely forces the linear components into the shape that the likelihood assumes.

    Making their two sides equal does not count, since `symmetric` asks for that.
    """
    ours, plain = (outputs_of(each.weights, whitened) for each in (fit, linear))
    if mcc(ours, plain, "spearman").score < _ALIKE:
        return False
    ours = _balanced(ours)
    return not mcc(ours, plain).score < _ALIKE <= mcc(ours, _balanced(plain)).score


def _balanced(outputs: Floats) -> Floats:
    return Sides.of(outputs)(outputs)
