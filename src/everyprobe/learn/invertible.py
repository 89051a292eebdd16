"""An invertible network: blocks of an affine map and a bend per unit, then one more affine map.

A bend has slope `low` far to the left and `high` far to the right, and a rounded corner at 0.
"""

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.learn.descent import Arrays
from everyprobe.learn.runs import Weights

_PARTS = ("matrix", "bias", "log_high", "log_low", "log_round")  # each stacked over the blocks
_FIRST_LOG_ROUND = -3.0
_IDLE = 0.3  # a bend whose log slopes differ by less does next to nothing
_TAIL, _TAIL_ROUND = 0.03, 0.2


def affine(matrix: Floats) -> Weights:
    """The network with no blocks."""
    n = len(matrix)
    blocks = {name: np.zeros((0, n, n) if name == "matrix" else (0, n)) for name in _PARTS}
    return blocks | {"last.matrix": matrix, "last.bias": np.zeros(n)}


@jax.jit
def forward(weights: Arrays, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The outputs, and each row's log-determinant."""

    def block(x: jax.Array, own: Arrays) -> tuple[jax.Array, jax.Array]:
        y = x @ own["matrix"] + own["bias"]
        high, low = jnp.exp(own["log_high"]), jnp.exp(own["log_low"])
        root = jnp.sqrt(y * y + jnp.exp(own["log_round"]))
        mean, half_gap = (high + low) / 2, (high - low) / 2
        return mean * y + half_gap * root, jnp.log(mean + half_gap * y / root).sum(axis=1)

    x, log_slopes = jax.lax.scan(block, x, {name: weights[name] for name in _PARTS})
    matrices = jnp.concatenate([weights["matrix"], weights["last.matrix"][None]])
    volume = log_slopes.sum(axis=0) + jnp.linalg.slogdet(matrices)[1].sum()
    return x @ weights["last.matrix"] + weights["last.bias"], volume


def inverse(weights: Weights, outputs: Floats) -> Floats:
    own = {name: np.asarray(each, np.float64) for name, each in weights.items()}
    x = (outputs - own["last.bias"]) @ np.linalg.inv(own["last.matrix"])
    for matrix, bias, *logs in zip(*(own[name][::-1] for name in _PARTS), strict=True):
        high, low, rounding = np.exp(logs)
        root = np.sqrt(x * x + high * low * rounding)
        x = (((high + low) * x - (high - low) * root) / (2 * high * low) - bias) @ np.linalg.inv(
            matrix
        )
    return np.asarray(x)


def grown(weights: Weights, sample: AnyArray) -> Weights:
    """One more block, still straight, on the outputs scaled to unit deviation."""
    deviation = np.asarray(forward(weights, jnp.asarray(sample))[0]).std(axis=0)
    n = len(deviation)
    block = (
        weights["last.matrix"] / deviation,
        weights["last.bias"] / deviation,
        np.zeros(n),
        np.zeros(n),
        np.full(n, _FIRST_LOG_ROUND),
    )
    stacks = {
        name: np.concatenate([weights[name], [new]])
        for name, new in zip(_PARTS, block, strict=True)
    }
    return weights | stacks | {"last.matrix": np.diag(deviation), "last.bias": np.zeros(n)}


def revived(weights: Weights, sample: AnyArray) -> Weights:
    """Nearly the same map, with each idle bend moved out to the short tail of its input.

    A corner that few rows reach has no gradient towards it, so descent alone does not find it.
    """
    new = {name: np.array(each) for name, each in weights.items()}
    matrices, biases = [*new["matrix"], new["last.matrix"]], [*new["bias"], new["last.bias"]]
    x = sample
    for at, (matrix, bias, *logs) in enumerate(zip(*(weights[n] for n in _PARTS), strict=True)):
        y = x @ matrix + bias
        high, low, rounding = np.exp(logs)
        x = ((high + low) * y + (high - low) * np.sqrt(y * y + rounding)) / 2
        for unit in np.flatnonzero(np.abs(logs[0] - logs[1]) < _IDLE):
            own = y[:, unit].astype(np.float64)
            slope, intercept = np.polyfit(own, x[:, unit], 1)
            corner = np.quantile(own, _TAIL if np.mean((own - own.mean()) ** 3) > 0 else 1 - _TAIL)
            biases[at][unit] -= corner
            biases[at + 1] += (slope * corner + intercept) * matrices[at + 1][unit]
            new["log_high"][at, unit] = new["log_low"][at, unit] = np.log(slope)
            new["log_round"][at, unit] = 2 * np.log(_TAIL_ROUND * own.std())
    return new
