"""One restart of the flow: grow it a block at a time, and then fit the segments' scales.

A deep flow trained whole settles on the wrong corners. Grown from the sensors inwards, each new
block undoes the outermost layer that is left.
"""

from dataclasses import replace

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.learn import invertible, natural
from everyprobe.learn.descent import Optimiser
from everyprobe.learn.invertible import depth_of
from everyprobe.learn.likelihood import flow_loss
from everyprobe.learn.networks import orthogonal
from everyprobe.learn.runs import STEP, Run, Weights
from everyprobe.learn.training import Recipe, Trainer

_LEAST_GAIN = 0.005  # nats per component and row that a block must add, held out
_SAMPLE_ROWS = 16_384
_ROUNDS = 3  # per block, with idle bends revived between them
_MISSES = 2  # blocks in a row that gain too little, before growth ends


class Growth:
    """A restart whose blocks are bends. `start` is its first unmixing, or else that is random."""

    _KIND: invertible.Kind = "bend"
    _FIRST_DEPTH = 1  # each depth costs a compilation

    def __init__(self, trainer: Trainer, name: str, cycle: Recipe, start: Floats | None) -> None:
        self._trainer = trainer
        self._name = name
        self._cycle = cycle
        rng = trainer.rng(name)
        x = trainer.rows["x"]
        self._sample = x[rng.permutation(len(x))[:_SAMPLE_ROWS]]
        self._n = x.shape[1]
        self._start = orthogonal(rng, self._n, self._n) if start is None else start
        self._histories: list[Floats] = []
        self.runs: list[Run] = []  # by depth, and at last with the segments
        self._kept = 0  # the place among the runs of the last block that gained enough

    @property
    def history(self) -> Floats:
        """Of all the stages, end to end."""
        return np.vstack(self._histories)

    @property
    def network(self) -> Weights:
        """The best weights of the latest stage."""
        return self.runs[-1].best

    def grow(self, most: int) -> None:
        """Add blocks while they gain, until there are `most`."""
        if not self.runs:
            first = invertible.affine(self._start, self._KIND) | {"skew": np.zeros(self._n)}
            if "past" in self._trainer.rows:
                first["lags"] = np.zeros(self._trainer.rows["past"].shape[1:])
            self.runs.append(self._descend("no blocks", first, self._cycle))
        while len(self.runs) - 1 - self._kept < _MISSES and depth_of(self.network) < most:
            last = self.runs[-1]
            weights = invertible.grown(last.best, self._sample)
            while depth_of(weights) < min(self._FIRST_DEPTH, most):
                weights = invertible.grown(weights, self._sample)
            self.runs.append(self._fit_block(f"block {depth_of(weights)}", weights))
            if last.best_loss - self.runs[-1].best_loss > _LEAST_GAIN * self._n:
                self._kept = len(self.runs) - 1

    def finish(self, most: int) -> None:
        self.grow(most)
        weights = self._with_scales(self.runs[self._kept].best)
        self.runs.append(self._fit_segments(weights | {"log_power": np.zeros(self._n)}))

    def _fit_block(self, stage: str, weights: Weights) -> Run:
        runs = [self._descend(f"{stage}, round 1", weights, self._cycle)]
        for count in range(2, _ROUNDS + 1):
            weights = invertible.revived(runs[-1].weights, self._sample)
            runs.append(self._descend(f"{stage}, round {count}", weights, self._cycle))
        return min(runs, key=lambda run: run.best_loss)

    def _fit_segments(self, weights: Weights) -> Run:
        steps, rate = self._cycle.max_steps, self._cycle.learning_rate
        slower = replace(self._cycle, max_steps=2 * steps, learning_rate=rate / 2)
        run = self._descend("segments", weights, slower)
        if depth_of(weights):
            weights = invertible.revived(run.best, self._sample)
            run = self._descend("segments, round 2", weights, slower)
        polish = Recipe(4 * steps, rate / 4, Optimiser(4 * self._cycle.optimiser.batch_size))
        return self._descend("polish", run.best, polish)

    def _with_scales(self, weights: Weights) -> Weights:
        count = self._trainer.rows["segment"].max() + 1
        return {"log_scale": np.zeros((count, self._n))} | weights

    def _descend(self, stage: str, weights: Weights, recipe: Recipe) -> Run:
        run = self._trainer.run(f"{self._name}, {stage}", flow_loss, weights, recipe)
        history = run.history
        if self._histories:  # its steps count on from the last stage, whose end is its start
            history = history[1:].copy()
            history[:, STEP] += self._histories[-1][-1, STEP]
        self._histories.append(history)
        return run


class SplineGrowth(Growth):
    """A restart whose blocks are splines, which learn beside the segments' scales.

    The sources' shape is set free only at the end. Splines would trade it for a warp of each.
    """

    _KIND = "spline"
    _FIRST_DEPTH = 2

    def _fit_block(self, stage: str, weights: Weights) -> Run:
        return self._descend(stage, self._with_scales(weights), self._natural(weights, 2 / 3))

    def _fit_segments(self, weights: Weights) -> Run:
        run = self._descend("segments", weights, self._natural(weights, 1))
        return self._descend("polish", run.best, self._natural(weights, 2 / 3, slower=4))

    def _natural(self, weights: Weights, share: float, slower: int = 1) -> Recipe:
        """Natural-gradient steps for a share of a cycle, or Adam if there are too many weights."""
        steps, rate = self._cycle.max_steps, self._cycle.learning_rate
        if natural.n_weights(weights) > natural.MOST_WEIGHTS:
            return replace(self._cycle, max_steps=_ROUNDS * steps, learning_rate=rate / slower)
        optimiser = natural.Natural(2 * self._cycle.optimiser.batch_size)
        return Recipe(max(int(share * steps), 1), 5 * rate / slower, optimiser, stops_early=False)
