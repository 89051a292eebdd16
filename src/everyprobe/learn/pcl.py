"""Permutation-contrastive learning (Hyvärinen and Morioka, 2017): which rows are neighbours?"""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.learn.contrastive import Contrastive, logistic_loss, shifted_copies
from everyprobe.learn.descent import Arrays, Optimiser
from everyprobe.learn.networks import Extractor
from everyprobe.learn.training import Recipe

_SHUFFLES = 4  # of each batch; they share one pass through the extractor
# Each component has its own offset, which starts where its score is about 0. One shared offset
# learns too slowly, and the network then gives up a source to supply the constant.
_FIRST_HEAD = {"now": 0.5, "past": -0.25, "drift": 0, "spread": 0.25, "centre": 0, "offset": 0.35}


@dataclass(frozen=True)
class NeighbourLoss:
    extractor: Extractor

    def __call__(self, weights: Arrays, batch: Arrays, key: jax.Array | None) -> jax.Array:
        now, before = (self.extractor(weights, batch[name], key) for name in ("x", "before"))

        def score(past: jax.Array) -> jax.Array:
            """Per component, the log ratio of a Laplace innovation to a Gaussian marginal."""
            innovation = weights["now"] * now + weights["past"] * past + weights["drift"]
            marginal = weights["spread"] * now + weights["centre"]
            return jnp.asarray((marginal**2 - jnp.abs(innovation) + weights["offset"]).sum(-1))

        strangers = shifted_copies(before, _SHUFFLES)
        return logistic_loss(score(before), score(strangers))


class PCL(Contrastive):
    """Recovers autocorrelated, non-Gaussian sources, each up to a monotone warp.

    Args:
        n_components: How many sources to look for. By default, as many as `x` has directions.
        n_layers: How many maxout layers the network has.
        width: The units in each layer. None leaves this and the next three to the learner.
        max_steps: The most steps of training. It stops sooner if the validation loss stops falling.
        batch_size: The rows in each step.
        learning_rate: The size of the first steps.
        validation_fraction: The share of the rows that is held out.
        random_state: The seed of every random choice.
        checkpoint: A file that keeps the progress, so that the same call resumes after a kill.
        progress: Whether to show a progress bar, in a terminal or a notebook.

    Example:
        >>> import everyprobe as ep
        >>> ep.learn.PCL(2, n_layers=1).get_params()["n_layers"]
        1
    """

    _RECIPE = Recipe(30_000, 5e-3, Optimiser(256, decay=0.015))

    def fit(self, x: Any, y: None = None) -> Self:
        """Learn to tell each row's predecessor from other rows.

        Args:
            x: The rows in time order, (rows, channels).
            y: It is ignored.

        Returns:
            This learner, fitted.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.PCL(n_layers=1, max_steps=100, batch_size=32).fit(data.x)
            >>> learner.n_components_
            2
        """
        values = self._begin(x).values
        kept = self._without_spikes(values)
        later = np.flatnonzero(kept[1:] & kept[:-1]) + 1
        held = self._hold_out(np.zeros(len(later), int))
        self._whiten(values[later[~held]])
        rows = {"x": self._whitening(values[later]), "before": self._whitening(values[later - 1])}
        head = {name: np.full(self.n_components_, value) for name, value in _FIRST_HEAD.items()}
        loss = NeighbourLoss(self._extractor())
        return self._conclude(self._train(loss, head, rows, held, math.log(2)))
