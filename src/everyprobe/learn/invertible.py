"""An invertible network: blocks of an affine map and a curve per unit, then one more affine map.

A network's curves are all bends or all splines. A bend has slope `low` far to the left and `high`
far to the right, and a rounded corner at 0:

    bend(y) = ((high + low) y + (high - low) sqrt(y² + rounding)) / 2
"""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.learn import splines
from everyprobe.learn.descent import Arrays
from everyprobe.learn.runs import Weights

Kind = Literal["bend", "spline"]

_BEND_PARTS = ("log_high", "log_low", "log_round")
_PARTS = ("matrix", "bias", *_BEND_PARTS, *splines.PARTS)  # each stacked over the blocks
_FIRST_LOG_ROUND = -3.0
_IDLE = 0.3  # a bend whose log slopes differ by less does next to nothing
_SHARP = 0.15  # of a unit's deviation
_TAIL = 0.03  # the share of the rows beyond a revived corner
_TAIL_ROUND = 0.2  # the width of that corner, as a share of its unit's deviation


def affine(matrix: Floats, kind: Kind = "bend") -> Weights:
    """The network with no blocks."""
    n = len(matrix)
    block = {"matrix": matrix, "bias": np.zeros(n)} | _straight(kind, n)
    blocks = {name: np.zeros((0, *array.shape)) for name, array in block.items()}
    return blocks | {"last.matrix": matrix, "last.bias": np.zeros(n)}


def depth_of(weights: Arrays) -> int:
    """How many blocks the network has."""
    return len(weights["bias"])


def kind_of(weights: Arrays) -> Kind:
    return "spline" if "log_slopes" in weights else "bend"


def has_corners(weights: Weights) -> bool:
    """Whether the first block's bends came out sharp, which leaves splines nothing to add."""
    spread = np.sum(weights["matrix"][0] ** 2, axis=0)  # of its units, since the rows are white
    return bool(np.median(np.exp(weights["log_round"][0]) / spread) < _SHARP**2)


@jax.jit
def forward(weights: Arrays, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The outputs, and each row's log-determinant."""

    def through_block(x: jax.Array, block: Arrays) -> tuple[jax.Array, jax.Array]:
        y = x @ block["matrix"] + block["bias"]
        if kind_of(block) == "spline":
            x, slope = splines.spline(block, y, jnp)
            return x, jnp.log(slope).sum(axis=1)
        high, low = jnp.exp(block["log_high"]), jnp.exp(block["log_low"])
        root = jnp.sqrt(y * y + jnp.exp(block["log_round"]))
        mean, half_gap = (high + low) / 2, (high - low) / 2
        return mean * y + half_gap * root, jnp.log(mean + half_gap * y / root).sum(axis=1)

    x, log_slopes = jax.lax.scan(through_block, x, _blocks(weights))
    matrices = jnp.concatenate([weights["matrix"], weights["last.matrix"][None]])
    log_determinant = log_slopes.sum(axis=0) + jnp.linalg.slogdet(matrices)[1].sum()
    return x @ weights["last.matrix"] + weights["last.bias"], log_determinant


def inverse(weights: Weights, outputs: Floats) -> Floats:
    x = (outputs - weights["last.bias"]) @ np.linalg.inv(weights["last.matrix"].astype(float))
    for at in reversed(range(depth_of(weights))):
        block = {name: stack[at].astype(float) for name, stack in _blocks(weights).items()}
        if kind_of(block) == "spline":
            y = splines.undo(block, x)
        else:
            high, low, rounding = (np.exp(block[name]) for name in _BEND_PARTS)
            root = np.sqrt(x * x + high * low * rounding)
            y = ((high + low) * x - (high - low) * root) / (2 * high * low)
        x = (y - block["bias"]) @ np.linalg.inv(block["matrix"])
    return np.asarray(x)


def grown(weights: Weights, sample: AnyArray) -> Weights:
    """One more block, still straight, on the outputs scaled to unit deviation."""
    deviation = np.asarray(forward(weights, jnp.asarray(sample))[0]).std(axis=0)
    block = {name: weights[f"last.{name}"] / deviation for name in ("matrix", "bias")}
    n = len(deviation)
    block |= _straight(kind_of(weights), n)
    stacks = {name: np.concatenate([weights[name], [new]]) for name, new in block.items()}
    return weights | stacks | {"last.matrix": np.diag(deviation), "last.bias": np.zeros(n)}


def revived(weights: Weights, sample: AnyArray) -> Weights:
    """Nearly the same map, with each idle bend moved out to the short tail of its input.

    A corner that few rows reach has no gradient towards it, so descent alone does not find it.
    """
    new = {name: np.array(array) for name, array in weights.items()}
    # Views into `new`, with the last affine map after those of the blocks.
    matrices = [*new["matrix"], new["last.matrix"]]
    biases = [*new["bias"], new["last.bias"]]
    x = sample
    for at in range(depth_of(weights)):
        y = x @ weights["matrix"][at] + weights["bias"][at]
        high, low, rounding = np.exp([weights[name][at] for name in _BEND_PARTS])
        x = ((high + low) * y + (high - low) * np.sqrt(y * y + rounding)) / 2
        is_idle = np.abs(weights["log_high"][at] - weights["log_low"][at]) < _IDLE
        for unit in np.flatnonzero(is_idle):
            inputs = y[:, unit].astype(np.float64)
            slope, intercept = np.polyfit(inputs, x[:, unit], 1)
            long_upper_tail = np.mean((inputs - inputs.mean()) ** 3) > 0
            corner = np.quantile(inputs, _TAIL if long_upper_tail else 1 - _TAIL)
            # The bend becomes that line, and the next bias makes up for the moved corner.
            biases[at][unit] -= corner
            biases[at + 1] += (slope * corner + intercept) * matrices[at + 1][unit]
            new["log_high"][at, unit] = new["log_low"][at, unit] = np.log(slope)
            new["log_round"][at, unit] = 2 * np.log(_TAIL_ROUND * inputs.std())
    return new


def _straight(kind: Kind, n: int) -> Weights:
    if kind == "spline":
        return splines.straight(n)
    rounding = np.full(n, _FIRST_LOG_ROUND)
    return {"log_high": np.zeros(n), "log_low": np.zeros(n), "log_round": rounding}


def _blocks(weights: Arrays) -> Arrays:
    return {name: weights[name] for name in _PARTS if name in weights}
