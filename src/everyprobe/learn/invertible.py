"""An invertible network: blocks of an affine map and a curve per unit, then one more affine map.

A network's curves are all bends or all splines. A bend has slope `low` far to the left and `high`
far to the right, and a rounded corner at 0.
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

_PARTS = ("matrix", "bias", "log_high", "log_low", "log_round")  # each stacked over the blocks
_FIRST_LOG_ROUND = -3.0
_IDLE = 0.3  # a bend whose log slopes differ by less does next to nothing
_SHARP = 0.15  # of a unit's deviation
_TAIL, _TAIL_ROUND = 0.03, 0.2


def affine(matrix: Floats, kind: Kind = "bend") -> Weights:
    """The network with no blocks."""
    n = len(matrix)
    block = {"matrix": matrix, "bias": np.zeros(n)} | _straight(kind, n)
    blocks = {name: np.zeros((0, *each.shape)) for name, each in block.items()}
    return blocks | {"last.matrix": matrix, "last.bias": np.zeros(n)}


def kind_of(weights: Arrays) -> Kind:
    return "spline" if "log_slopes" in weights else "bend"


def has_corners(weights: Weights) -> bool:
    """Whether the first block's bends came out sharp, which leaves splines nothing to add."""
    spread = np.sum(weights["matrix"][0] ** 2, axis=0)  # of its units, since the rows are white
    return bool(np.median(np.exp(weights["log_round"][0]) / spread) < _SHARP**2)


@jax.jit
def forward(weights: Arrays, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The outputs, and each row's log-determinant."""

    def block(x: jax.Array, own: Arrays) -> tuple[jax.Array, jax.Array]:
        y = x @ own["matrix"] + own["bias"]
        if kind_of(own) == "spline":
            x, slope = splines.spline(own, y, jnp)
            return x, jnp.log(slope).sum(axis=1)
        high, low = jnp.exp(own["log_high"]), jnp.exp(own["log_low"])
        root = jnp.sqrt(y * y + jnp.exp(own["log_round"]))
        mean, half_gap = (high + low) / 2, (high - low) / 2
        return mean * y + half_gap * root, jnp.log(mean + half_gap * y / root).sum(axis=1)

    x, log_slopes = jax.lax.scan(block, x, _blocks(weights))
    matrices = jnp.concatenate([weights["matrix"], weights["last.matrix"][None]])
    volume = log_slopes.sum(axis=0) + jnp.linalg.slogdet(matrices)[1].sum()
    return x @ weights["last.matrix"] + weights["last.bias"], volume


def inverse(weights: Weights, outputs: Floats) -> Floats:
    x = (outputs - weights["last.bias"]) @ np.linalg.inv(weights["last.matrix"].astype(float))
    for at in range(len(weights["bias"]))[::-1]:
        own = {name: each[at].astype(float) for name, each in _blocks(weights).items()}
        if kind_of(own) == "spline":
            y = splines.undo(own, x)
        else:
            high, low, rounding = (np.exp(own[name]) for name in _PARTS[2:])
            root = np.sqrt(x * x + high * low * rounding)
            y = ((high + low) * x - (high - low) * root) / (2 * high * low)
        x = (y - own["bias"]) @ np.linalg.inv(own["matrix"])
    return np.asarray(x)


def grown(weights: Weights, sample: AnyArray) -> Weights:
    """One more block, still straight, on the outputs scaled to unit deviation."""
    deviation = np.asarray(forward(weights, jnp.asarray(sample))[0]).std(axis=0)
    block = {name: weights[f"last.{name}"] / deviation for name in ("matrix", "bias")}
    block |= _straight(kind_of(weights), n := len(deviation))
    stacks = {name: np.concatenate([weights[name], [new]]) for name, new in block.items()}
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


def _straight(kind: Kind, n: int) -> Weights:
    if kind == "spline":
        return dict(zip(splines.PARTS, splines.straight(n), strict=True))
    bend = np.zeros(n), np.zeros(n), np.full(n, _FIRST_LOG_ROUND)
    return dict(zip(_PARTS[2:], bend, strict=True))


def _blocks(weights: Arrays) -> Arrays:
    return {name: weights[name] for name in (*_PARTS, *splines.PARTS) if name in weights}
