"""The one training loop: schedule, validation, early stopping, progress and checkpoints."""

import hashlib
import logging
import math
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import jax
import numpy as np
from rich.console import Console
from rich.progress import Progress

from everyprobe.core.errors import TrainingError
from everyprobe.core.types import AnyArray, Floats, Mask
from everyprobe.learn.descent import Arrays, Loss, Optimiser, State, descend, mean_loss, take
from everyprobe.learn.runs import VALIDATION_LOSS, Checkpoint, Run, Weights

_MOST_STEPS_BETWEEN_CHECKS = 500
_MOST_VALIDATION_ROWS = 32_768
_WARM_UP = 0.05  # of max_steps
_PATIENCE = 0.3  # of max_steps: how long a run may go without a better validation loss
_COOL_DOWN = 0.1  # of max_steps
# A loss is level once the last quarter of the steps brings under this share of its whole fall.
# It can rest for thousands of steps and then fall again, so the quarter has a least length.
_LEVEL, _LAST_STEPS, _LEAST_LAST_STEPS = 0.01, 0.25, 20_000
_FINAL_RATE = 0.01  # of the peak
_BLOW_UP = 1_000  # times the first loss

_log = logging.getLogger("everyprobe.progress")


@dataclass(frozen=True)
class Recipe:
    """How one descent goes: its length, its schedule, and when it stops."""

    max_steps: int
    learning_rate: float
    optimiser: Optimiser
    annealed: bool = True
    stops_early: bool = True
    until_level: bool = False  # max_steps is only a cap, and sets no schedule

    def rates(self, steps: AnyArray, stop_at: int) -> Floats:
        """Warm-up and cosine decay. A run that stops early first cools down, to shed its noise."""
        if not self.annealed:
            return np.full(len(steps), self.learning_rate)
        done = np.minimum((steps + 1) / self.max_steps, 1)
        shares = np.minimum(done / _WARM_UP, 1) * (1 + np.cos(np.pi * done)) / 2
        if stop_at < self.max_steps:
            shares *= np.clip((stop_at - steps) / (_COOL_DOWN * self.max_steps), 0, 1)
        return np.asarray(self.learning_rate * (shares + _FINAL_RATE * (1 - shares)))

    def has_settled(self, run: Run) -> bool:
        patience = _PATIENCE * self.max_steps
        if not self.until_level:
            return run.step - run.best_step >= patience
        window = max(_LAST_STEPS * run.step, min(_LEAST_LAST_STEPS, patience))
        late_fall = run.best_loss_by(run.step - window) - run.best_loss
        return late_fall <= _LEVEL * (run.first_loss - run.best_loss)


class Steps(Protocol):
    """A way to descend."""

    CHECKS: ClassVar[int]  # of the validation loss in a run, at least

    def validation_loss(self, weights: Weights) -> float: ...

    def advance(self, run: Run, seed: int, rates: Floats) -> tuple[State, float]:
        """The state after one step at each of these rates, and the training loss."""


@dataclass(frozen=True, eq=False)
class _LossSteps:
    CHECKS: ClassVar[int] = 20

    loss: Loss
    optimiser: Optimiser
    rows: Arrays
    validation_batches: Arrays

    def validation_loss(self, weights: Weights) -> float:
        return float(mean_loss(self.loss, weights, self.validation_batches))

    def advance(self, run: Run, seed: int, rates: Floats) -> tuple[State, float]:
        # Always as many rates, so that `descend` is compiled once.
        filled = np.resize(rates, _MOST_STEPS_BETWEEN_CHECKS).astype(np.float32)
        state = run.weights, run.momentum, run.second_moment
        state, loss = jax.device_get(
            descend(self.loss, self.optimiser, state, self.rows, seed, run.step, len(rates), filled)
        )
        return state, float(loss)


class Trainer:
    """Runs descents on one set of rows. Several threads may share it."""

    def __init__(
        self,
        rows: dict[str, AnyArray],
        held_out: Mask,
        seed: int,
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self.rows = take(rows, ~held_out)
        # Shuffled, since a contrastive loss draws its negatives from the same batch.
        order = np.random.default_rng(seed).permutation(np.flatnonzero(held_out))
        self.validation = take(rows, order[:_MOST_VALIDATION_ROWS])
        self.on_device = jax.device_put(self.rows)
        self._seed = seed
        self._checkpoint = checkpoint
        self._progress = progress
        self.cancelled = threading.Event()
        self.earlier: Weights | None = None  # the best, as the last quarter of max_steps began

    def rng(self, name: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that none depends on what ran before."""
        return np.random.default_rng([self._seed, *hashlib.blake2b(name.encode()).digest()[:8]])

    def run(self, name: str, loss: Loss, weights: Weights, recipe: Recipe) -> Run:
        """Descend on a loss by the recipe's optimiser."""
        batches = jax.device_put(_in_batches(self.validation, recipe.optimiser.batch_size))
        steps = _LossSteps(loss, recipe.optimiser, self.on_device, batches)
        return self.run_with(name, steps, weights, recipe)

    def run_with(self, name: str, steps: Steps, weights: Weights, recipe: Recipe) -> Run:
        """Descend from `weights`, or from where the checkpoint's run of that name stopped."""
        weights = {key: np.asarray(array, np.float32) for key, array in weights.items()}
        run = self._checkpoint.runs.get(name) or Run.starting(
            weights, steps.validation_loss(weights), recipe.max_steps
        )
        seed = int(self.rng(f"batches of {name}").integers(2**31))
        earlier = f"earlier {name}"
        if earlier in self._checkpoint.runs:
            self.earlier = self._checkpoint.runs[earlier].best
        task = self._progress.add_task(name, total=run.stop_at, completed=run.step)
        while run.step < run.stop_at:
            if self.cancelled.is_set():
                raise CancelledError
            run = _to_next_check(run, steps, recipe, seed)
            _check_stable(run, recipe)
            if recipe.stops_early:
                run = _stopped_if_stale(run, recipe)
            if recipe.until_level and run.step <= (1 - _LAST_STEPS) * recipe.max_steps:
                self.earlier = run.best
                self._checkpoint.record(earlier, run)
            self._checkpoint.record(name, run)
            label = f"{name}: validation loss {run.history[-1, VALIDATION_LOSS]:.4f}"
            self._progress.update(task, description=label, total=run.stop_at, completed=run.step)
            _log.info(label)
        self._progress.remove_task(task)
        return run


def _to_next_check(run: Run, steps: Steps, recipe: Recipe, seed: int) -> Run:
    stride = min(math.ceil(recipe.max_steps / steps.CHECKS), _MOST_STEPS_BETWEEN_CHECKS)
    end = min(run.step + stride, run.stop_at)
    rates = recipe.rates(np.arange(run.step, end), run.stop_at)
    (weights, momentum, second_moment), training_loss = steps.advance(run, seed, rates)
    validation_loss = steps.validation_loss(weights)
    return Run(
        weights=weights,
        momentum=momentum,
        second_moment=second_moment,
        best=weights if validation_loss < run.best_loss else run.best,
        history=np.vstack([run.history, (end, training_loss, validation_loss)]),
        stop_at=run.stop_at,
    )


@contextmanager
def training(
    rows: dict[str, AnyArray], held_out: Mask, seed: int, checkpoint: Checkpoint, show: bool
) -> Iterator[Trainer]:
    console = Console(stderr=True)
    visible = show and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not visible) as progress:
        try:
            yield Trainer(rows, held_out, seed, checkpoint, progress)
        except TrainingError:
            checkpoint.discard()  # resuming would only diverge again
            raise
        except BaseException:
            checkpoint.write()
            raise
    checkpoint.discard()


def validation_batch_size(n_rows: int, most: int) -> int:
    n_rows = min(n_rows, _MOST_VALIDATION_ROWS)
    return n_rows // math.ceil(n_rows / most)


def _in_batches(rows: dict[str, AnyArray], most: int) -> dict[str, AnyArray]:
    n_rows = len(next(iter(rows.values())))
    size = validation_batch_size(n_rows, most)
    return {
        name: array[: n_rows - n_rows % size].reshape(-1, size, *array.shape[1:])
        for name, array in rows.items()
    }


def _check_stable(run: Run, recipe: Recipe) -> None:
    step, training_loss, validation_loss = run.history[-1]
    ceiling = _BLOW_UP * (abs(run.first_loss) + 1)
    if not (-math.inf < training_loss < ceiling and math.isfinite(validation_loss)):
        raise TrainingError(
            f"Training diverged by step {step:,.0f}, where the loss is {training_loss:.3g}; use a "
            f"learning_rate below {recipe.learning_rate:g}, and look for extreme rows."
        )


def _stopped_if_stale(run: Run, recipe: Recipe) -> Run:
    if run.stop_at < recipe.max_steps or not recipe.has_settled(run):
        return run
    cool_down = math.ceil(_COOL_DOWN * recipe.max_steps) if recipe.annealed else 0
    return replace(run, stop_at=min(run.step + cool_down, recipe.max_steps))
