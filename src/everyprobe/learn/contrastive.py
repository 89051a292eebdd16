"""What the contrastive learners share: one extractor, one descent, and FastICA after it."""

import copy
import warnings
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from everyprobe.core.errors import Settled
from everyprobe.core.types import AnyArray, Floats, Mask
from everyprobe.learn.base import Ending, Learner
from everyprobe.learn.descent import Loss
from everyprobe.learn.networks import Extractor
from everyprobe.learn.preparing import Whitening
from everyprobe.learn.runs import Run, Weights
from everyprobe.learn.training import Recipe

_ICA_ROWS = 100_000
_LEAST_GAIN = 0.01  # share of the loss at chance
_LEAST_WIDTH = 16
# Cosine decay spends 18% of its movement in the second half of a run. A loss that gets two thirds
# of that share of its fall there is still on its way down.
_LATE_SHARE = 0.12


class _AtChance(ConvergenceWarning, Settled):  # type: ignore[misc]
    """The loss has stopped falling, and is no better than a guess's."""


@dataclass(eq=False, repr=False, kw_only=True)
class Contrastive(Learner):
    """A learner with a maxout network. None leaves a setting to the learner."""

    _RECIPE: ClassVar[Recipe]
    _WIDTH_PER_CHANNEL: ClassVar[int] = 4

    n_components: int | None = field(default=None, kw_only=False)
    n_layers: int = 3
    width: int | None = None
    max_steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None

    _earlier_weights: Weights | None = field(default=None, init=False)

    def _extractor(self) -> Extractor:
        return Extractor(self.n_layers, "linear")

    def _default_recipe(self) -> Recipe:
        return self._RECIPE

    def _default_width(self) -> int:
        return max(self._WIDTH_PER_CHANNEL * self.n_components_, self._whitening.rank, _LEAST_WIDTH)

    def _network(self, weights: Weights, x: jax.Array) -> jax.Array:
        return self._extractor()(weights, x)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.random_state, 1])

    def _recipe(self) -> Recipe:
        default = self._default_recipe()
        batch_size = self.batch_size or default.optimiser.batch_size
        return replace(
            default,
            max_steps=self.max_steps or default.max_steps,
            learning_rate=self.learning_rate or default.learning_rate,
            optimiser=replace(default.optimiser, batch_size=batch_size),
        )

    def _train(
        self, loss: Loss, head: Weights, rows: dict[str, AnyArray], held: Mask, chance: float
    ) -> Ending:
        """Fit the extractor and its head. `chance` is the loss of a guess."""
        recipe = self._recipe()
        extractor = self._extractor()
        first_weights = extractor.new(
            np.random.default_rng([self.random_state, 2]),
            inputs=self._whitening.rank,
            width=self.width or self._default_width(),
            outputs=self.n_components_,
        )
        with self._training(rows, held) as trainer:
            run = trainer.run(type(self).__name__, loss, first_weights | head, recipe)
        self._weights = extractor.frozen(run.best, trainer.rows["x"])
        self._earlier_weights = None if recipe.has_settled(run) else trainer.earlier
        return _ending(run, recipe, chance, self._if_nothing_is_learned())

    def _if_nothing_is_learned(self) -> str:
        return "check that the inputs line up and suit this learner, or raise max_steps"

    def _earlier(self) -> Self | None:
        """As it was before the last quarter of its steps, if its loss never levelled off."""
        if self._earlier_weights is None:
            return None
        earlier = copy.copy(self)
        earlier._weights = self._weights | self._earlier_weights
        return earlier

    def _fit_ica(self, whitened: AnyArray) -> None:
        """Resolve the linear mix that the objective leaves open. Dead outputs come last, as 0."""
        outputs = self._outputs(whitened[self._rng().permutation(len(whitened))[:_ICA_ROWS]])
        unmixing = np.zeros((outputs.shape[1],) * 2)
        if np.ptp(outputs, axis=0).any():
            white = Whitening.of(outputs)
            ica = FastICA(whiten=False, max_iter=1000, random_state=self.random_state)
            with warnings.catch_warnings():
                # Near-Gaussian outputs have no preferred rotation, so any that it reaches serves.
                warnings.simplefilter("ignore", ConvergenceWarning)
                sources = ica.fit_transform(white(outputs).astype(np.float64))
            signs = np.where((sources**3).sum(axis=0) < 0, -1, 1)  # a size has a long upper tail
            unmixing[:, : white.rank] = white.forward @ ica.components_.T * signs
        self._weights |= {"ica.centre": outputs.mean(axis=0), "ica.matrix": unmixing}

    def _after_ica(self, outputs: Floats) -> Floats:
        return np.asarray((outputs - self._weights["ica.centre"]) @ self._weights["ica.matrix"])


def _ending(run: Run, recipe: Recipe, chance: float, remedy: str) -> Ending:
    settled = recipe.has_settled(run)
    if run.best_loss > (1 - _LEAST_GAIN) * chance:
        problem = (
            f"has learned nothing: its validation loss is {run.best_loss:.3g}, and chance is "
            f"{chance:.3g}; {remedy}."
        )
        return Ending(run.history, problem, _AtChance if settled else ConvergenceWarning)
    if recipe.until_level and not settled:
        problem = (
            f"has not converged: after {run.step:,} steps its validation loss is "
            f"{run.best_loss:.4g} and has not levelled off; raise max_steps."
        )
        return Ending(run.history, problem)
    late_fall = run.best_loss_by(recipe.max_steps / 2) - run.best_loss
    if run.step >= recipe.max_steps and late_fall > _LATE_SHARE * (chance - run.best_loss):
        problem = (
            f"has not converged: its validation loss fell by {late_fall:.3g} in the second half of "
            f"{recipe.max_steps:,} steps, to {run.best_loss:.4g}; raise max_steps."
        )
        return Ending(run.history, problem)
    return Ending(run.history)


def shifted_copies(rows: jax.Array, most: int) -> jax.Array:
    """The batch rolled by 1, 2, ... rows, to pair each row with strangers: (copies, rows, ...)."""
    shifts = range(1, min(most + 1, len(rows)))
    return jnp.stack([jnp.roll(rows, shift, axis=0) for shift in shifts])


def logistic_loss(real: jax.Array, shuffled: jax.Array) -> jax.Array:
    """Of telling real pairs from shuffled ones by their scores. It is log 2 at chance."""
    return (jax.nn.softplus(-real).mean() + jax.nn.softplus(shuffled).mean()) / 2
