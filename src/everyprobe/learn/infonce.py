"""InfoNCE (van den Oord, Li and Vinyals, 2018): pick a row's partner out of a batch."""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.io.sources.arrays import as_columns
from everyprobe.learn.contrastive import Contrastive
from everyprobe.learn.descent import Arrays, Optimiser
from everyprobe.learn.networks import Extractor
from everyprobe.learn.runs import Weights
from everyprobe.learn.training import Recipe, validation_batch_size
from everyprobe.rows import check_same_rows

# A learned one falls until the loss is near 0, and then nothing straightens the features.
_TEMPERATURE = 0.1


def info_nce(positive: jax.Array, negatives: jax.Array) -> jax.Array:
    """The loss of picking each positive score, (B,), from among it and its negatives, (B, K)."""
    return jnp.mean(jnp.logaddexp(positive, jax.nn.logsumexp(negatives, axis=1)) - positive)


def _on_sphere(features: jax.Array) -> jax.Array:
    return features * jax.lax.rsqrt((features**2).sum(axis=1, keepdims=True) + 1e-12)


@dataclass(frozen=True)
class PartnerLoss:
    extractor: Extractor

    def __call__(self, weights: Arrays, batch: Arrays, key: jax.Array | None) -> jax.Array:
        anchors = _on_sphere(self.extractor(weights, batch["x"], key))
        partners = _on_sphere(self.extractor(weights, batch["paired"], key))
        anchors /= _TEMPERATURE
        # Batches are drawn with replacement, and a row's second copy is no negative.
        same = batch["row"][:, None] == batch["row"]
        positive = (anchors * partners).sum(axis=1)
        return info_nce(positive, jnp.where(same, -1e9, anchors @ partners.T))


class InfoNCE(Contrastive):
    """Recovers latents on a sphere, up to a rotation, from pairs that you supply.

    The temperature is 0.1, and the features have length 1.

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
        >>> ep.learn.InfoNCE(2, n_layers=1).get_params()["n_layers"]
        1
    """

    _RECIPE = Recipe(20_000, 1e-2, Optimiser(256, decay=0.015))

    def fit(self, x: Any, x_paired: Any) -> Self:
        """Learn to pick each row's partner out of a batch.

        Args:
            x: The first view, (rows, channels).
            x_paired: The second view. Its row i is the partner of row i of `x`.

        Returns:
            This learner, fitted.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.InfoNCE(n_layers=1, max_steps=100, batch_size=32)
            >>> learner.fit(data.x, data.x + 0.01).transform(data.x).shape
            (800, 2)
        """
        first = self._begin(x)
        second = as_columns(x_paired, "x_paired").aligned_to(first.schema)
        check_same_rows(first, second)
        second.check_finite()
        kept = self._without_spikes(first.values, second.values)
        held = self._hold_out(np.zeros(kept.sum(), int))
        self._whiten(first.values[kept][~held])
        rows = {
            "x": self._whitening(first.values[kept]),
            "paired": self._whitening(second.values[kept]),
            "row": np.arange(len(held), dtype=np.int32),
        }
        n_candidates = validation_batch_size(int(held.sum()), self._recipe().optimiser.batch_size)
        loss = PartnerLoss(self._extractor())
        return self._conclude(self._train(loss, {}, rows, held, math.log(n_candidates)))

    def _network(self, weights: Weights, x: jax.Array) -> jax.Array:
        return _on_sphere(super()._network(weights, x))
