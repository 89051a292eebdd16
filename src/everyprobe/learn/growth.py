"""One restart of the flow: grow it a block at a time, and then fit the segments' scales.

A deep flow trained whole settles on the wrong corners. Grown from the sensors inwards, each new
block undoes the outermost layer that is left.
"""

from dataclasses import replace

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.learn import invertible, polishing
from everyprobe.learn.curves import Kind
from everyprobe.learn.flow_steps import FlowSteps
from everyprobe.learn.invertible import depth_of
from everyprobe.learn.judging import Fit
from everyprobe.learn.networks import orthogonal
from everyprobe.learn.reviving import revived
from everyprobe.learn.runs import STEP, Run, Weights
from everyprobe.learn.training import Recipe, Steps, Trainer

# Gains are in nats per component and row, held out.
_BLOCK_GAIN = 0.005  # that a block must add
_ROUND_GAIN = 0.003  # a round that adds less is a miss
_SAMPLE_ROWS = 16_384
_MOST_ROUNDS = 10  # for a block of bends
_MISSES, _MISSES_AGAIN = 2, 4  # in a row, which end those rounds
# Sharp corners make the gradient noisy, so they stay this wide while blocks grow. Both are shares
# of a unit's deviation.
_GROWING_WIDTH, _FINAL_WIDTH = 0.02, 1e-4
_POLISH_GAIN = 0.0005  # a round of second-order steps that adds less is the last
_POLISH_ROUNDS, _POLISH_STEPS = 20, 50
_SCAFFOLD = 4  # the most blocks of splines beyond those that are trusted


class Growth:
    """A restart whose blocks are bends. `start` is its first unmixing, or else that is random."""

    _KIND: Kind = "bend"

    def __init__(self, trainer: Trainer, name: str, cycle: Recipe, start: Floats | None) -> None:
        self._trainer = trainer
        self._name = name
        self._cycle = cycle
        self._rng = trainer.rng(name)
        x = trainer.rows["x"]
        self._sample = x[self._rng.permutation(len(x))[:_SAMPLE_ROWS]]
        self._n = x.shape[1]
        self._start = orthogonal(self._rng, self._n, self._n) if start is None else start
        self._histories: list[Floats] = []
        self._misses = _MISSES
        self._grown: Run | None = None  # up to the last block that gained enough
        self._stopped = False  # whether a block has gained too little
        self._final: Run | None = None

    @property
    def fit(self) -> Fit:
        """The finished fit, with the history of all the stages, end to end."""
        assert self._final
        run = self._final
        late_gain = run.best_loss_by(3 * run.step / 4) - run.best_loss
        return Fit(run.best, -run.best_loss, np.vstack(self._histories), late_gain)

    @property
    def network(self) -> Weights:
        """The weights so far, before the segments' scales are fitted."""
        assert self._grown
        return self._grown.best

    def grow(self, most: int) -> None:
        """Add blocks while they gain, until there are `most`."""
        if self._grown is None:
            self._grown = self._descend("no blocks", self._first_weights(), 1 / 2, 2)
        if not self._stopped:
            self._grown = self._deepened(self._grown, most)
            self._stopped = depth_of(self.network) < most

    def finish(self, most: int) -> None:
        self.grow(most)
        self._fit_segments()

    def try_again(self, most: int) -> None:
        """Drop the blocks that may only make up for a missed corner, and look for it longer."""
        self._misses = _MISSES_AGAIN
        before = self._grown
        if depth := depth_of(self.network):
            self._regrown(max(depth - 2, 1), most)
        if self._grown is not before:
            self._fit_segments()

    def _first_weights(self) -> Weights:
        weights = invertible.affine(self._start, self._KIND) | {"skew": np.zeros(self._n)}
        if "past" in self._trainer.rows:
            weights["lags"] = np.zeros(self._trainer.rows["past"].shape[1:])
        return weights

    def _deepened(self, run: Run, most: int) -> Run:
        while depth_of(run.best) < most:
            deeper = self._fit_block(invertible.grown(run.best, self._sample))
            if run.best_loss - deeper.best_loss <= _BLOCK_GAIN * self._n:
                break
            run = deeper
        return run

    def _regrown(self, n_kept: int, most: int) -> bool:
        """Grow again from the first blocks, and keep the better. Says if it gained much."""
        assert self._grown
        stump = self._fit_block(invertible.cut(self.network, n_kept, self._sample))
        new = self._settled(self._deepened(stump, most))
        gain = (self._grown.best_loss - new.best_loss) / self._n
        if gain + _BLOCK_GAIN * (depth_of(self.network) - depth_of(new.best)) > 0:
            self._grown = new
        return bool(gain > _BLOCK_GAIN)

    def _settled(self, run: Run) -> Run:
        return run

    def _fit_block(self, weights: Weights) -> Run:
        stage = f"block {depth_of(weights)}"
        best, misses = self._descend(stage, weights, 1, 2), 0
        for count in range(2, _MOST_ROUNDS + 1):
            weights = revived(best.best, self._sample, self._rng, turn=count % 2 == 1)
            run = self._descend(f"{stage}, round {count}", weights, 1, 2)
            misses = 0 if best.best_loss - run.best_loss > _ROUND_GAIN * self._n else misses + 1
            best = min(best, run, key=lambda each: each.best_loss)
            if misses == self._misses:
                break
        return best

    def _fit_segments(self) -> None:
        # The sources' shape is set free only now. The curves would trade it for a warp of each.
        weights = self._with_scales(self.network) | {"log_power": np.zeros(self._n)}
        run = self._polished(self._descend("segments", weights, 4, 1, _FINAL_WIDTH))
        if self._final is None or run.best_loss < self._final.best_loss:
            self._final = run

    def _polished(self, run: Run) -> Run:
        return self._descend("polish", run.best, 6, 1 / 8, _FINAL_WIDTH)

    def _with_scales(self, weights: Weights) -> Weights:
        count = self._trainer.rows["segment"].max() + 1
        return {"log_scale": np.zeros((count, self._n))} | weights

    def _descend(
        self,
        stage: str,
        weights: Weights,
        length: float,
        pace: float,
        width: float = _GROWING_WIDTH,
    ) -> Run:
        """`length` and `pace` multiply the steps and the learning rate of a cycle."""
        recipe = replace(
            self._cycle,
            max_steps=max(int(length * self._cycle.max_steps), 1),
            learning_rate=pace * self._cycle.learning_rate,
        )
        steps = FlowSteps(self._trainer, recipe.optimiser.batch_size, width)
        return self._run(stage, steps, weights, recipe)

    def _run(self, stage: str, steps: Steps, weights: Weights, recipe: Recipe) -> Run:
        # The count tells apart the stages that come twice.
        name = f"{self._name}, stage {len(self._histories) + 1} ({stage})"
        run = self._trainer.run_with(name, steps, weights, recipe)
        history = run.history
        if self._histories:  # its steps count on from the last stage, whose end is its start
            history = history[1:].copy()
            history[:, STEP] += self._histories[-1][-1, STEP]
        self._histories.append(history)
        return run


class SplineGrowth(Growth):
    """A restart whose blocks are splines, which learn beside the segments' scales.

    A smooth layer has no corner to lock on to, and its units end up strewn over several blocks.
    A long descent with large steps shakes them into place, the first block first. The rest are
    then dropped and grown again on it, which leaves no tangle.
    """

    _KIND = "spline"
    _n_trusted = 0  # how many blocks the latest regrowth kept

    def finish(self, most: int) -> None:
        self.grow(min(most, 1 + _SCAFFOLD))
        assert self._grown
        self._grown = self._settled(self._grown)
        self.try_again(most)

    def try_again(self, most: int) -> None:
        """Grow again on one more block each time, while that gains."""
        before = self._grown
        while self._n_trusted < depth_of(self.network) - 1:
            self._n_trusted += 1
            if not self._regrown(self._n_trusted, min(most, self._n_trusted + _SCAFFOLD)):
                break
        if self._final is None or self._grown is not before:
            self._fit_segments()

    def _first_weights(self) -> Weights:
        return self._with_scales(super()._first_weights())

    def _fit_block(self, weights: Weights) -> Run:
        return self._descend(f"block {depth_of(weights)}", weights, 2, 2)

    def _settled(self, run: Run) -> Run:
        if depth_of(run.best) < 2:
            return run
        return self._descend("all blocks", run.best, 12 if self._n_trusted else 24, 3)

    def _polished(self, run: Run) -> Run:
        if polishing.n_weights(run.best) > polishing.MOST_WEIGHTS:
            return super()._polished(run)
        steps = polishing.Polish(self._trainer)
        recipe = replace(self._cycle, max_steps=min(_POLISH_STEPS, self._cycle.max_steps))
        for count in range(1, _POLISH_ROUNDS + 1):
            run = self._run(f"polish, round {count}", steps, run.best, recipe)
            if run.first_loss - run.best_loss < _POLISH_GAIN * self._n:
                break
        return run
