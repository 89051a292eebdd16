"""InfoNCE (van den Oord, Li and Vinyals, 2018): pick a row's partner out of a batch."""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.data import check_same_rows
from everyprobe.io.sources.arrays import as_columns
from everyprobe.learn.contrastive import Contrastive
from everyprobe.learn.descent import Arrays, Optimiser
from everyprobe.learn.networks import Extractor
from everyprobe.learn.runs import Weights
from everyprobe.learn.training import Recipe, validation_batch_size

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
        own, partners = (
            _on_sphere(self.extractor(weights, batch[n], key)) for n in ("x", "paired")
        )
        own /= _TEMPERATURE
        # Batches are drawn with replacement, and a row's second copy is no negative.
        same = batch["row"][:, None] == batch["row"]
        return info_nce((own * partners).sum(axis=1), jnp.where(same, -1e9, own @ partners.T))


class InfoNCE(Contrastive):
    """Recovers latents on a sphere, up to a rotation, from pairs that you supply.

    The settings are those of every contrastive learner. The temperature is 0.1, and the
    features have length 1.
    """

    _RECIPE = Recipe(20_000, 1e-2, Optimiser(256, decay=0.015))

    def fit(self, x: Any, x_paired: Any) -> Self:
        """Learn from two views: row i of `x_paired` is the partner of row i of `x`."""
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
        batch = validation_batch_size(
            int(held.sum()), self.batch_size or self._RECIPE.optimiser.batch_size
        )
        loss = PartnerLoss(self._extractor())
        return self._conclude(*self._train(loss, {}, rows, held, math.log(batch)))

    def _network(self, weights: Weights, x: jax.Array) -> jax.Array:
        return _on_sphere(super()._network(weights, x))
