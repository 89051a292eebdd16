"""An invertible network: blocks of an affine map and a curve per unit, then one more affine map.

A network's curves are all bends or all splines. The weights of its blocks are stacked.
"""

import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.learn.curves import PARTS, Kind, curve_of, kind_of, straight
from everyprobe.learn.descent import Arrays
from everyprobe.learn.runs import Weights

_CHUNK_ROWS = 2_048  # few enough for the cache
_SHARP = 0.15  # of a unit's deviation


def affine(matrix: Floats, kind: Kind = "bend") -> Weights:
    """The network with no blocks."""
    n = len(matrix)
    block = {"matrix": matrix, "bias": np.zeros(n)} | straight(kind, n)
    blocks = {name: np.zeros((0, *array.shape)) for name, array in block.items()}
    return blocks | {"last.matrix": matrix, "last.bias": np.zeros(n)}


def depth_of(weights: Arrays) -> int:
    """How many blocks the network has."""
    return len(weights["bias"])


def has_corners(weights: Weights) -> bool:
    """Whether the first block's bends came out sharp, which leaves splines nothing to add."""
    spread = np.sum(weights["matrix"][0] ** 2, axis=0)  # of its units, since the rows are white
    return bool(np.median(np.exp(weights["log_round"][0]) / spread) < _SHARP**2)


def forward(weights: Weights, x: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The outputs, and each row's log-determinant, in the precision of `x`."""
    weights = {name: array.astype(x.dtype) for name, array in weights.items()}
    blocks = [(block, curve_of(block)) for block in blocks_of(weights)]
    matrices = np.array([*weights["matrix"], weights["last.matrix"]])
    outputs = np.empty_like(x)
    log_determinants = np.full(len(x), np.linalg.slogdet(matrices)[1].sum(), x.dtype)
    for start in range(0, len(x), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        values = x[rows]
        for block, curve in blocks:
            values, slopes = curve(values @ block["matrix"] + block["bias"])
            log_determinants[rows] += np.log(slopes).sum(axis=1)
        outputs[rows] = values @ weights["last.matrix"] + weights["last.bias"]
    return outputs, log_determinants


def inverse(weights: Weights, outputs: Floats) -> Floats:
    weights = {name: array.astype(float) for name, array in weights.items()}
    x = (outputs - weights["last.bias"]) @ np.linalg.inv(weights["last.matrix"])
    for block in reversed(blocks_of(weights)):
        x = (curve_of(block).undo(x) - block["bias"]) @ np.linalg.inv(block["matrix"])
    return np.asarray(x)


def grown(weights: Weights, sample: AnyArray) -> Weights:
    """One more block, still straight, on the outputs scaled to unit deviation."""
    deviation = forward(weights, sample)[0].std(axis=0)
    block = {name: weights[f"last.{name}"] / deviation for name in ("matrix", "bias")}
    n = len(deviation)
    block |= straight(kind_of(weights), n)
    stacks = {name: np.concatenate([weights[name], [new]]) for name, new in block.items()}
    return weights | stacks | {"last.matrix": np.diag(deviation), "last.bias": np.zeros(n)}


def cut(weights: Weights, depth: int, sample: AnyArray) -> Weights:
    """The first blocks alone, with the last affine map that comes nearest to the whole."""
    n = sample.shape[1]
    stump = weights | {name: weights[name][:depth] for name in _stacked(weights)}
    x = forward(stump | {"last.matrix": np.eye(n), "last.bias": np.zeros(n)}, sample)[0]
    fit = np.linalg.lstsq(np.c_[x, np.ones(len(x))], forward(weights, sample)[0], rcond=None)[0]
    return stump | {"last.matrix": fit[:-1], "last.bias": fit[-1]}


def blocks_of(weights: Weights) -> list[Weights]:
    names = _stacked(weights)
    return [{name: weights[name][at] for name in names} for at in range(depth_of(weights))]


def _stacked(weights: Weights) -> tuple[str, ...]:
    return ("matrix", "bias", *PARTS[kind_of(weights)])
