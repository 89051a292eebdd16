"""The flow's relative gradient, in a form that compiles once for every depth.

An affine map is changed through its own outputs y, to y + E (y, 1). The gradient for E needs no
inverse of the map, and a step along it does not depend on how the map's inputs are scaled.

The stacks of weights are padded, and the loops stop at the true depth. Rows run along the last
axis, which a CPU works through several times faster.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.types import AnyArray
from everyprobe.learn.curves import PARTS, Curve, curve_of, kind_of
from everyprobe.learn.descent import Arrays
from everyprobe.learn.invertible import depth_of
from everyprobe.learn.likelihood import output_losses
from everyprobe.learn.runs import Weights

_ROOM = 12  # the stacks have room for a multiple of this many blocks
_AFFINE = ("matrix", "bias", "last.matrix", "last.bias")


class Trace(NamedTuple):
    """What a batch met on its way."""

    loss: Any  # its mean, but for the maps' own log-determinants
    outputs: Any  # of each affine map, as (maps, units, rows)
    pulls: Any  # the gradient of each row's loss for those outputs


def padded(weights: Weights) -> Weights:
    """With every affine map in "maps", as (maps, outputs, inputs + 1), the last after the rest."""
    room = _ROOM * math.ceil(max(depth_of(weights), 1) / _ROOM)
    matrices = np.array([*weights["matrix"], weights["last.matrix"]])
    biases = np.array([*weights["bias"], weights["last.bias"]])
    maps = np.concatenate([matrices.swapaxes(1, 2), biases[:, :, None]], axis=2)
    stacks = {name: _filled(weights[name], room) for name in PARTS[kind_of(weights)]}
    others = {name: array for name, array in weights.items() if name not in _AFFINE}
    return others | stacks | {"maps": _filled(maps, room + 1)}


def unpadded(weights: Weights, depth: int) -> Weights:
    matrices, biases = weights["maps"][:, :, :-1].swapaxes(1, 2), weights["maps"][:, :, -1]
    affine = matrices[:depth], biases[:depth], matrices[depth], biases[depth]
    stacks = {name: weights[name][:depth] for name in PARTS[kind_of(weights)]}
    others = {name: array for name, array in weights.items() if name != "maps"}
    every = others | stacks | dict(zip(_AFFINE, affine, strict=True))
    return {name: np.array(array, order="C") for name, array in every.items()}


def moved(weights: Arrays, steps: Arrays) -> Arrays:
    """Padded weights, less some steps. Those of "maps" are relative."""
    new = {name: array - steps[name] for name, array in weights.items()}
    maps, change = weights["maps"], steps["maps"]
    is_bias = np.arange(maps.shape[2]) == maps.shape[1]
    return new | {"maps": maps - change[:, :, :-1] @ maps - change * is_bias}


def gradient(weights: Arrays, depth: Any, batch: Arrays) -> tuple[Arrays, Trace]:
    """Of the batch's mean loss, for padded weights. That of "maps" is relative."""
    n_rows, n = batch["x"].shape
    x = batch["x"].T
    if "past" in batch:  # it goes through the network as further rows
        x = jnp.concatenate([x, batch["past"].transpose(2, 1, 0).reshape(n, -1)], axis=1)
    maps = weights["maps"]
    parts = {name: weights[name] for name in PARTS[kind_of(weights)]}
    density = {name: weights[name] for name in weights.keys() - parts.keys() - {"maps"}}
    curves, to_parts = jax.vjp(jax.vmap(lambda block: curve_of(block, jnp)), parts)

    def density_loss(density: Arrays, outputs: Any) -> Any:
        series = outputs.reshape(n, -1, n_rows).swapaxes(0, 1)
        return output_losses(density, series, batch["segment"], jnp).sum()

    outputs = _forward(maps, curves, depth, x)
    loss, (of_density, pull) = jax.value_and_grad(density_loss, (0, 1))(density, outputs[depth])
    of_maps, of_curves, pulls, volume = _backward(maps, curves, depth, outputs, pull, n_rows)
    summed = of_density | to_parts(of_curves)[0] | {"maps": of_maps}
    trace = Trace((loss - volume) / n_rows, outputs, pulls)
    return {name: total / n_rows for name, total in summed.items()}, trace


def _forward(maps: Any, curves: Curve, depth: Any, x: Any) -> Any:
    """The outputs of every map."""

    def mapped(at: Any, values: Any) -> Any:
        return maps[at, :, :-1] @ values + maps[at, :, -1:]

    def through_block(at: Any, carry: Any) -> Any:
        values, outputs = carry
        y = mapped(at, values)
        return _for_each_row(curves, at, y)(y, jnp)[0], outputs.at[at].set(y)

    x, outputs = jax.lax.fori_loop(0, depth, through_block, (x, jnp.zeros((len(maps), *x.shape))))
    return outputs.at[depth].set(mapped(depth, x))


def _backward(maps: Any, curves: Curve, depth: Any, outputs: Any, pull: Any, n_rows: int) -> Any:
    """The summed gradients of the maps and the curves, the pulls, and the summed log slopes."""
    ones = jnp.ones(pull.shape[1])  # a product with these is the quickest sum over the rows
    # The slopes count in the log-determinants of the rows, and not of their past.
    is_present = (jnp.arange(pull.shape[1]) < n_rows) * jnp.ones_like(pull)

    def values_and_log_slopes(curve: Curve, y: Any) -> Any:
        values, slopes = curve(y, jnp)
        return values, jnp.log(slopes)

    def of_map(at: Any, pull: Any) -> Any:
        of_volume = n_rows * jnp.eye(len(pull))
        return jnp.c_[pull @ outputs[at].T - of_volume, pull @ ones]

    def through_block(done: Any, carry: Any) -> Any:
        pull, of_maps, of_curves, pulls, volume = carry
        at = depth - 1 - done
        curve = _for_each_row(curves, at, pull)
        (_, log_slopes), pulled = jax.vjp(values_and_log_slopes, curve, outputs[at])
        by_row, pull = pulled((maps[at + 1, :, :-1].T @ pull, -is_present))
        of_curves = jax.tree.map(lambda sums, each: sums.at[at].set(each @ ones), of_curves, by_row)
        of_maps = of_maps.at[at].set(of_map(at, pull))
        volume += (log_slopes @ is_present[0]).sum()
        return pull, of_maps, of_curves, pulls.at[at].set(pull), volume

    start = (
        pull,
        jnp.zeros_like(maps).at[depth].set(of_map(depth, pull)),
        jax.tree.map(jnp.zeros_like, curves),
        jnp.zeros_like(outputs).at[depth].set(pull),
        0.0,
    )
    return jax.lax.fori_loop(0, depth, through_block, start)[1:]


def _for_each_row(curves: Curve, at: Any, like: Any) -> Any:
    return jax.tree.map(lambda stack: jnp.broadcast_to(stack[at][:, None], like.shape), curves)


def _filled(stack: AnyArray, length: int) -> AnyArray:
    return np.concatenate([stack, np.zeros((length - len(stack), *stack.shape[1:]), stack.dtype)])
