"""One restart of the flow: grow it a block at a time, and then fit the segments' scales.

A deep flow trained whole settles on the wrong corners. Grown from the sensors inwards, each new
block undoes the outermost layer that is left.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.learn import invertible
from everyprobe.learn.descent import Optimiser
from everyprobe.learn.likelihood import flow_loss
from everyprobe.learn.networks import orthogonal
from everyprobe.learn.runs import Run, Weights
from everyprobe.learn.training import Recipe, Trainer

_LEAST_GAIN = 0.005  # nats per component and row that a block must add, held out
_SAMPLE_ROWS = 16_384
_ROUNDS = 3  # per block, with idle bends revived between them
_MISSES = 2


@dataclass(frozen=True, eq=False)
class Grown:
    run: Run  # the last stage
    history: Floats  # of all the stages, end to end


@dataclass(frozen=True)
class Growth:
    trainer: Trainer
    name: str
    round: Recipe
    max_blocks: int
    _histories: list[Floats] = field(default_factory=list)

    def run(self) -> Grown:
        rng, x = self.trainer.rng(self.name), self.trainer.rows["x"]
        sample, n = x[rng.permutation(len(x))[:_SAMPLE_ROWS]], x.shape[1]
        first = invertible.affine(orthogonal(rng, n, n)) | {"skew": np.zeros(n)}
        if "past" in self.trainer.rows:
            first["lags"] = np.zeros(self.trainer.rows["past"].shape[1:])
        kept = last = self._descend("no blocks", first, self.round)
        for depth in range(1, self.max_blocks + 1):
            before = last.best_loss
            last = self._rounds(f"block {depth}", invertible.grown(last.best, sample), sample)
            if before - last.best_loss > _LEAST_GAIN * n:
                kept = last
            elif depth - len(kept.best["bias"]) >= _MISSES:
                break
        return Grown(self._with_segments(kept.best, sample), np.vstack(self._histories))

    def _rounds(self, stage: str, weights: Weights, sample: AnyArray) -> Run:
        runs = [self._descend(f"{stage}, round 1", weights, self.round)]
        for count in range(2, _ROUNDS + 1):
            weights = invertible.revived(runs[-1].weights, sample)
            runs.append(self._descend(f"{stage}, round {count}", weights, self.round))
        return min(runs, key=lambda run: run.best_loss)

    def _with_segments(self, weights: Weights, sample: AnyArray) -> Run:
        n, count = sample.shape[1], self.trainer.rows["segment"].max() + 1
        weights = weights | {"log_scale": np.zeros((count, n)), "log_power": np.zeros(n)}
        steps, rate = self.round.max_steps, self.round.learning_rate
        slower = replace(self.round, max_steps=2 * steps, learning_rate=rate / 2)
        run = self._descend("segments", weights, slower)
        if len(weights["bias"]):
            run = self._descend("segments, round 2", invertible.revived(run.best, sample), slower)
        polish = Recipe(4 * steps, rate / 4, Optimiser(4 * self.round.optimiser.batch_size))
        return self._descend("polish", run.best, polish)

    def _descend(self, stage: str, weights: Weights, recipe: Recipe) -> Run:
        run = self.trainer.run(f"{self.name}, {stage}", flow_loss, weights, recipe)
        done = self._histories[-1][-1, 0] if self._histories else 0
        self._histories.append(run.history[bool(done) :] + np.array([done, 0, 0]))
        return run
