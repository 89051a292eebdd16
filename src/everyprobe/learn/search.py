"""The search for a nonlinear unmixing, which has to earn its place beside the linear one."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from everyprobe.core.errors import TrainingError
from everyprobe.core.types import Floats
from everyprobe.learn import invertible
from everyprobe.learn.growth import Growth, SplineGrowth
from everyprobe.learn.judging import Fit, Outcome, agreement, balanced, judged, outputs_of
from everyprobe.learn.likelihood import best_likelihood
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
_SETTLED = 0.99  # two restarts that match every component so well leave nothing to look for
_SAME_OPTIMUM = 0.005  # nats per component and row
_SECOND_TRIES = 2  # for each of the two likeliest restarts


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
        runners_up: list[Growth] = []
        if not invertible.has_corners(pair[0].network):
            with suppress(TrainingError):
                spline_pair, spline_likelihood = self._begun(SplineGrowth, start)
                if spline_likelihood > likelihood + _SPLINE_LEAD * len(start):
                    pair, likelihood = spline_pair, spline_likelihood
                else:
                    runners_up = spline_pair
        if reason := self._hopeless(pair, likelihood - linear.log_likelihood, start):
            return Outcome(f"The nonlinear fit was given up early: {reason}.")
        growths = self._finished(pair)
        # Bends can lead at first on a smooth mixing, and then pile up without ever undoing it.
        if runners_up and not self._have_settled(growths) and self._worth_more(growths, linear):
            growths = self._finished(runners_up, growths)
        if not self._have_settled(growths):
            more = [self._new(type(growths[0]), at) for at in range(2, self.n_restarts)]
            growths = self._finished(more, growths)
        for _ in range(_SECOND_TRIES if len(growths) > 1 else 0):
            if self._have_settled(growths) or not self._worth_more(growths, linear):
                break
            # A restart that diverges now keeps the fit that it had.
            self._stable(growths[:2], lambda growth: growth.try_again(self.max_blocks), False)
            growths = _ranked(growths)
        return self._judged(growths, linear)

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
        first, second = (balanced(outputs_of(growth.network, x)) for growth in pair)
        match = mcc(first, second).score
        if match >= 1 - (1 - self.min_agreement) * np.interp(memory, _EARLY_MEMORY, _EARLY_SLACK):
            return None
        return f"its first blocks gain little, and two restarts match on them at only {match:.3f}"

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

    def _finished(self, growths: Sequence[Growth], earlier: Sequence[Growth] = ()) -> list[Growth]:
        """Finish these restarts, and rank them among the earlier ones."""
        stable = self._stable(growths, lambda growth: growth.finish(self.max_blocks), not earlier)
        return _ranked([*earlier, *stable])

    def _have_settled(self, ranked: Sequence[Growth]) -> bool:
        """Restarts that both missed a corner match well too, but are seldom just as likely."""
        fits, x = [growth.fit for growth in ranked], self.trainer.validation["x"]
        least = fits[0].log_likelihood - _SAME_OPTIMUM * x.shape[1]
        as_likely = [fit for fit in fits if fit.log_likelihood >= least]
        return bool((agreement(as_likely, x)[1:].min(axis=1) >= _SETTLED).any())

    def _worth_more(self, ranked: Sequence[Growth], linear: Fit) -> bool:
        outcome = self._judged(ranked, linear)
        return outcome.kept or outcome.mixed

    def _judged(self, ranked: Sequence[Growth], linear: Fit) -> Outcome:
        fits = [growth.fit for growth in ranked]
        return judged(fits, linear, self.trainer.validation, self.min_agreement)


def _ranked(growths: Sequence[Growth]) -> list[Growth]:
    return sorted(growths, key=lambda growth: -growth.fit.log_likelihood)
