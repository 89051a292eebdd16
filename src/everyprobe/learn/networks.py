"""The feature extractor that the contrastive learners share. Weights are a flat mapping."""

from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.types import Floats
from everyprobe.learn.descent import Arrays
from everyprobe.learn.runs import Weights

_NORM_EPSILON = 1e-5  # as in PyTorch's batch normalisation
_PRELU_SLOPE = 0.25  # as PyTorch's PReLU starts
_FIRST_BEND = 0.1  # how far the two halves of a maxout differ at the start


def orthogonal(rng: np.random.Generator, inputs: int, outputs: int) -> Floats:
    tall = np.linalg.qr(rng.normal(size=(max(inputs, outputs), min(inputs, outputs))))[0]
    return np.asarray(tall if inputs >= outputs else tall.T)


def new_dense(rng: np.random.Generator, name: str, inputs: int, outputs: int) -> Weights:
    matrix = rng.normal(0, inputs**-0.5, (inputs, outputs))
    return {f"{name}.matrix": matrix, f"{name}.bias": np.zeros(outputs)}


def dense(weights: Arrays, name: str, x: jax.Array) -> jax.Array:
    return jnp.asarray(x @ weights[f"{name}.matrix"] + weights[f"{name}.bias"])


def maxout(x: jax.Array, axis: int) -> jax.Array:
    first, second = jnp.split(x, 2, axis)
    return jnp.where(first > second, first, second)  # its gradient is cheaper than maximum's


@dataclass(frozen=True)
class Extractor:
    """Maxout layers, and then an output layer with an activation of its own."""

    hidden_layers: int
    output: Literal["linear", "abs", "maxout", "prelu"]
    dropout: float = 0.0
    batch_norm: bool = False
    # With both halves of each maxout nearly equal, the network bends only where the data asks.
    starts_linear: bool = True

    def new(self, rng: np.random.Generator, inputs: int, width: int, outputs: int) -> Weights:
        weights: Weights = {}
        for layer in range(self.hidden_layers + 1):
            units = 2 * width
            if layer == self.hidden_layers:
                units = 2 * outputs if self.output == "maxout" else outputs
            name = f"layer{layer}"
            fan_in = width if layer else inputs
            weights |= new_dense(rng, name, fan_in, units)
            if self.starts_linear and layer < self.hidden_layers:
                shared = np.tile(orthogonal(rng, fan_in, width), 2)
                weights[f"{name}.matrix"] = shared + _FIRST_BEND * weights[f"{name}.matrix"]
            if self.batch_norm:
                weights |= {f"{name}.gain": np.ones(units), f"{name}.shift": np.zeros(units)}
        if self.output == "prelu":
            weights["prelu.slope"] = np.array([_PRELU_SLOPE])
        return weights

    def __call__(self, weights: Arrays, x: jax.Array, key: jax.Array | None = None) -> jax.Array:
        return self._forward(weights, x, key)[0]

    def frozen(self, weights: Weights, x: Any) -> Weights:
        """With batch normalisation's statistics fixed at those of the rows `x`."""
        if not self.batch_norm:
            return weights
        _, statistics = self._forward(weights, x, None)
        return {**weights, **jax.device_get(statistics)}

    def _forward(
        self, weights: Arrays, x: jax.Array, key: jax.Array | None
    ) -> tuple[jax.Array, Arrays]:
        statistics: Arrays = {}
        # A column to each row: a batch fills the processor's vectors, and a narrow layer does not.
        x = transposed(x)
        for layer in range(self.hidden_layers + 1):
            name = f"layer{layer}"
            x = transposed(weights[f"{name}.matrix"]) @ x + weights[f"{name}.bias"][:, None]
            if self.batch_norm:
                mean = weights.get(f"{name}.mean", x.mean(axis=1))
                variance = weights.get(f"{name}.variance", x.var(axis=1))
                statistics |= {f"{name}.mean": mean, f"{name}.variance": variance}
                x = (x - mean[:, None]) * jax.lax.rsqrt(variance + _NORM_EPSILON)[:, None]
                x = x * weights[f"{name}.gain"][:, None] + weights[f"{name}.shift"][:, None]
            if layer < self.hidden_layers or self.output == "maxout":
                x = maxout(x, axis=0)
            elif self.output == "abs":
                x = jnp.abs(x)
            elif self.output == "prelu":
                x = jnp.where(x > 0, x, weights["prelu.slope"] * x)
            if self.dropout and key is not None:
                layer_key = jax.random.fold_in(key, layer)
                kept = jax.random.bernoulli(layer_key, 1 - self.dropout, x.T.shape)
                x = jnp.where(kept.T, x / (1 - self.dropout), 0)
        return x.T, statistics


def transposed(x: jax.Array) -> jax.Array:
    """In memory too, since the compiler would fold it into a slower kind of product."""
    return jnp.asarray(jax.lax.optimization_barrier(x.T))  # type: ignore[no-untyped-call]
