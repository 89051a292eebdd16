"""Moving idle bends to where a corner may have been missed.

A corner that few rows reach has no gradient towards it, so descent alone does not find it. Such a
corner mostly squeezes a tail, so it is looked for where a tail is short.
"""

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.learn.curves import curve_of
from everyprobe.learn.invertible import blocks_of
from everyprobe.learn.runs import Weights

_IDLE = 0.3  # a bend whose log slopes differ by less does next to nothing
_TAILS = (0.015, 0.06)  # the share of the rows beyond a revived corner lies between these
_WIDTH = 0.1  # of that corner, as a share of its unit's deviation
_LONG_TAIL = 0.2  # the chance that it goes to the longer tail
_RARELY_CROSSED = 0.1  # a share of the rows
_STARTS, _STEPS, _STEP_SIZE = 12, 40, 0.15  # of the search for short tails
_STEEPNESS = 4.0  # a tail's length is the mean of exp(-this times the standardised values)
_SAME_DIRECTION = 0.9
_LEAST_VOLUME = 0.3  # new directions must still span those of the idle units


def revived(weights: Weights, sample: AnyArray, rng: np.random.Generator, turn: bool) -> Weights:
    """Nearly the same map, with idle bends moved out to a tail. They may first `turn` to one."""
    new = {name: np.array(array) for name, array in weights.items()}
    # Views into `new`, with the last affine map after those of the blocks.
    matrices = [*new["matrix"], new["last.matrix"]]
    biases = [*new["bias"], new["last.bias"]]
    x = sample.astype(float)
    for at, block in enumerate(blocks_of(weights)):
        y = x @ block["matrix"] + block["bias"]
        x = curve_of(block)(y)[0]
        gaps = np.abs(block["log_high"] - block["log_low"])
        idle = np.flatnonzero(gaps < max(_IDLE, np.median(gaps) / 2))
        if not len(idle):
            continue
        directions = _own_directions(y, idle, rng)
        if turn and 3 * len(idle) <= len(gaps) + 2:  # with more, the block has no work left
            directions = _turned(directions, y, x, idle, rng)
        inputs = y @ directions
        corners = np.quantile(inputs, np.exp(rng.uniform(*np.log(_TAILS))), axis=0)
        matrices[at][:, idle] = matrices[at] @ directions
        biases[at][idle] = biases[at] @ directions - corners
        new["log_high"][at, idle] = new["log_low"][at, idle] = 0
        new["log_round"][at, idle] = 2 * np.log(_WIDTH)
        # The next map makes up for the change, as far as a line can.
        outputs = np.c_[x, np.ones(len(x))]
        outputs[:, idle] = inputs - corners
        mix = _regression(outputs, x[:, idle]) @ matrices[at + 1][idle]
        matrices[at + 1][idle] = 0
        matrices[at + 1] += mix[:-1]
        biases[at + 1] += mix[-1]
    return new


def _own_directions(y: Floats, idle: Ints, rng: np.random.Generator) -> Floats:
    """The idle units at unit deviation, mostly with their shorter tail below: (units, idle)."""
    centred = y[:, idle] - y[:, idle].mean(axis=0)
    long_above = (centred * centred * centred).mean(axis=0) > 0
    signs = np.where(long_above ^ (rng.random(len(idle)) < _LONG_TAIL), 1, -1)
    return np.asarray(np.eye(y.shape[1])[:, idle] * signs / centred.std(axis=0))


def _turned(
    directions: Floats, y: Floats, x: Floats, idle: Ints, rng: np.random.Generator
) -> Floats:
    """Turn some directions to the shortest tails among the units that are nearly linear.

    The later blocks cannot tell those units from mixes of them. Tails are measured on the block's
    outputs `x`, where the corners that it has found squeeze them no more.
    """
    share_above = (y > 0).mean(axis=0)
    is_straight = np.minimum(share_above, 1 - share_above) < _RARELY_CROSSED
    units = np.union1d(idle, np.flatnonzero(is_straight))
    centred = y[:, units] - y[:, units].mean(axis=0)
    deviations = y[:, idle].std(axis=0)[:, None]
    free = list(range(len(idle)))
    for values in _short_tailed(x[:, units], rng):
        direction = np.zeros(y.shape[1])
        direction[units] = _regression(centred, values)
        trials = np.repeat(directions[None], len(free), axis=0)
        trials[np.arange(len(free)), :, free] = direction
        volumes = np.abs(np.linalg.det(trials[:, idle] * deviations))
        if volumes.max() >= _LEAST_VOLUME:
            directions = trials[volumes.argmax()]
            free.pop(volumes.argmax())
        if not free:
            break
    return directions


def _short_tailed(x: Floats, rng: np.random.Generator) -> list[Floats]:
    """Distinct standardised mixes of the columns, those with the shortest lower tail first."""
    white = (np.linalg.qr(x - x.mean(axis=0))[0].T * np.sqrt(len(x))).astype(np.float32)
    mixes = rng.standard_normal((_STARTS, len(white)), np.float32)
    for _ in range(_STEPS):
        mixes /= np.linalg.norm(mixes, axis=1, keepdims=True)
        values = mixes @ white
        lowest = values.min(axis=1, keepdims=True)
        shares = np.exp(np.maximum(_STEEPNESS * (lowest - values), -50))
        totals = shares.sum(axis=1, keepdims=True)
        tails = shares @ white.T / totals
        mixes += _STEP_SIZE * (tails - mixes * (mixes * tails).sum(axis=1, keepdims=True))
    found: list[Floats] = []
    for mix in values[np.argsort((np.log(totals) - _STEEPNESS * lowest).ravel())]:
        if all(abs(mix @ other) < _SAME_DIRECTION * len(x) for other in found):
            found.append(mix)
    return found


def _regression(inputs: Floats, targets: Floats) -> Floats:
    return np.asarray(np.linalg.lstsq(inputs.T @ inputs, inputs.T @ targets, rcond=None)[0])
