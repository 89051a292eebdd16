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
from everyprobe.learn.curves import kind_of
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
_EARLY_DEPTH = 2
_EARLY_MEMORY = (0.1, 0.7)  # the highest correlation of a component with its last value
_EARLY_GAIN = (0.1, 0.35)
_EARLY_SLACK = (3, 0.1)  # times the disagreement that is allowed at the end
_SETTLED = 0.995  # two restarts that match every component so well leave nothing to look for
_ALIKE = 0.99  # the MCC at which two sets of components count as the same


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
        """Begin two restarts, give up if they promise nothing, and else finish and judge them."""
        start = linear.weights["last.matrix"]
        pair, likelihood = self._begun(Growth, start)
        if not invertible.has_corners(pair[0].network):
            with suppress(TrainingError):
                spline_pair, spline_likelihood = self._begun(SplineGrowth, start)
                if spline_likelihood > likelihood + _SPLINE_LEAD * len(start):
                    pair, likelihood = spline_pair, spline_likelihood
        if reason := self._hopeless(pair, likelihood - linear.log_likelihood, start):
            return Outcome(f"The nonlinear fit was given up early: {reason}.")
        fits = self._finished(pair)
        if len(fits) < 2 or agreement(fits, self.trainer.validation["x"])[1].min() < _SETTLED:
            more = [self._new(type(pair[0]), at) for at in range(2, self.n_restarts)]
            fits = self._finished(more, fits)
        return self._judged(fits, linear)

    def _begun(self, kind: type[Growth], start: Floats) -> tuple[list[Growth], float]:
        """The first blocks of two restarts, and the better likelihood. One starts from `start`."""
        pair = [self._new(kind, 0, start)]
        if self.n_restarts > 1:
            pair.append(self._new(kind, 1))
        pair = self._stable(pair, lambda growth: growth.grow(min(_EARLY_DEPTH, self.max_blocks)))
        training, held_out = self.trainer.rows, self.trainer.validation
        return pair, max(best_likelihood(growth.network, training, held_out) for growth in pair)

    def _hopeless(self, pair: Sequence[Growth], gain: float, unmixing: Floats) -> str | None:
        """Why to stop after the first blocks. A large gain or restarts that agree let it go on."""
        if not self.min_agreement:
            return None
        if gain <= 0:
            return "its first blocks gain nothing"
        y = self.trainer.rows["x"] @ unmixing.astype(np.float32)
        memory = np.abs(np.einsum("ij,ij->j", y[1:], y[:-1]) / np.einsum("ij,ij->j", y, y)).max()
        gains_little = gain < len(unmixing) * np.interp(memory, _EARLY_MEMORY, _EARLY_GAIN)
        if len(pair) < 2 or not gains_little:
            return None
        x = self.trainer.validation["x"]
        first, second = (_balanced(outputs_of(growth.network, x)) for growth in pair)
        match = mcc(first, second).score
        if match >= 1 - (1 - self.min_agreement) * np.interp(memory, _EARLY_MEMORY, _EARLY_SLACK):
            return None
        return (
            "its first blocks gain little, and two restarts differ on them (they match at "
            f"{match:.3f})"
        )

    def _new(self, kind: type[Growth], at: int, start: Floats | None = None) -> Growth:
        name = f"Restart {at + 1}" if kind is Growth else f"Restart {at + 1} with splines"
        return kind(self.trainer, name, self.cycle, start)

    def _stable(
        self, growths: Sequence[Growth], work: Callable[[Growth], None], needed: bool = True
    ) -> list[Growth]:
        """Those that do not diverge. If some are `needed` and all do, that is an error."""
        futures = [self.pool.submit(work, growth) for growth in growths]
        errors = [future.exception() for future in futures]
        for error in filter(None, errors):
            if not isinstance(error, TrainingError) or (needed and all(errors)):
                raise error
        return [growth for growth, error in zip(growths, errors, strict=True) if not error]

    def _finished(self, growths: Sequence[Growth], earlier: Sequence[Fit] = ()) -> list[Fit]:
        """Finish these restarts, and rank them among the earlier ones."""
        fits = list(earlier)
        stable = self._stable(growths, lambda growth: growth.finish(self.max_blocks), not earlier)
        for growth in stable:
            last = growth.final
            likelihood = log_likelihood(last.best, self.trainer.validation)
            last_gain = last.first_loss - last.best_loss
            fits.append(Fit(last.best, likelihood, growth.history, last_gain))
        return sorted(fits, key=lambda fit: -fit.log_likelihood)

    def _judged(self, fits: Sequence[Fit], linear: Fit) -> Outcome:
        """Keep the best fit if it is likelier, another restart matches it, and it is no warp."""
        best = fits[0]
        x = self.trainer.validation["x"]
        closest = max(agreement(fits, x)[1:].mean(axis=1), default=math.nan)
        gain = best.log_likelihood - linear.log_likelihood
        depth = invertible.depth_of(best.weights)
        if not depth or gain <= 0:
            return Outcome("No nonlinear fit was likelier on held-out rows.", fits, closest)
        likelier = (
            f"A fit with {counted(depth, 'block')} of {kind_of(best.weights)}s was "
            f"likelier by {gain:.2f} nats a row"
        )
        if self.min_agreement and len(fits) == 1 and self.n_restarts > 1:
            return Outcome(f"{likelier}, but the restarts that would check it diverged.", fits)
        if closest < self.min_agreement:
            reason = (
                f"{likelier}, but no other restart matches it better than {closest:.3f}, under "
                f"{self.min_agreement:g}."
            )
            return Outcome(reason, fits, closest)
        if self.min_agreement and _only_reshapes(best, linear, x):
            return Outcome(f"{likelier}, but it only warps each linear component.", fits, closest)
        check = f"another restart matches it at {closest:.3f}" if fits[1:] else "is unchecked"
        return Outcome(f"{likelier}, and {check}.", fits, closest, kept=True)


def outputs_of(weights: Weights, whitened: AnyArray) -> Floats:
    return invertible.forward(weights, whitened.astype(float))[0]


def agreement(fits: Sequence[Fit], whitened: AnyArray) -> Floats:
    """How well each fit matches each component of the first: (fits, components)."""
    outputs = [_balanced(outputs_of(fit.weights, whitened)) for fit in fits]
    return np.array([list(mcc(other, outputs[0]).correlations.values()) for other in outputs])


def _only_reshapes(fit: Fit, linear: Fit, whitened: AnyArray) -> bool:
    """Whether it merely forces the linear components into the shape that the likelihood assumes.

    Making their two sides equal does not count, since `symmetric` asks for that.
    """
    bent = outputs_of(fit.weights, whitened)
    plain = outputs_of(linear.weights, whitened)
    if mcc(bent, plain, "spearman").score < _ALIKE:
        return False
    bent = _balanced(bent)
    evens_the_sides = mcc(bent, plain).score < _ALIKE <= mcc(bent, _balanced(plain)).score
    return not evens_the_sides


def _balanced(outputs: Floats) -> Floats:
    return Sides.of(outputs)(outputs)
