"""An encoder for windows: strided convolutions, and then a mean over time."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.learn.descent import Arrays
from everyprobe.learn.networks import Extractor, dense, maxout, new_dense
from everyprobe.learn.runs import Weights

_STRIDE = 4  # and the size of the kernel, which makes a convolution one matrix product


@dataclass(frozen=True)
class WindowEncoder(Extractor):
    """The first layer sees single rows, so that it can undo a mixing before any are merged."""

    length: int = 1

    def new(self, rng: np.random.Generator, inputs: int, width: int, outputs: int) -> Weights:
        weights = new_dense(rng, "pooled", width, outputs)
        for layer, stride in enumerate(self._strides()):
            channels = width if layer else inputs
            weights |= new_dense(rng, f"layer{layer}", stride * channels, 2 * width)
        return weights

    def __call__(self, weights: Arrays, x: jax.Array, key: jax.Array | None = None) -> jax.Array:
        for layer, stride in enumerate(self._strides()):
            steps = x.shape[1] // stride
            patches = x[:, : steps * stride].reshape(len(x), steps, -1)
            x = maxout(dense(weights, f"layer{layer}", patches), axis=-1)
        return dense(weights, "pooled", jnp.mean(x, axis=1))

    def _strides(self) -> list[int]:
        layers = range(self.hidden_layers)
        return [_STRIDE if layer and _STRIDE**layer <= self.length else 1 for layer in layers]
