"""The flow's objective: the negative log-likelihood of a row, in nats."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from scipy import sparse, special

from everyprobe.core.types import AnyArray, Ints
from everyprobe.learn import invertible
from everyprobe.learn.base import in_chunks
from everyprobe.learn.descent import Arrays
from everyprobe.learn.linear import PRIOR_ROWS
from everyprobe.learn.runs import Weights

_SOFTEST = 1e-6  # keeps the power's gradient finite at 0
_SAMPLE_ROWS = 4_096
_POWERS = (0.5, 1, 1.5, 2, 4)


def row_losses(weights: Arrays, batch: Arrays) -> jax.Array:
    """Outputs are skewed Laplace. "log_scale" gives a scale per segment, "log_power" a shape.

    With "past", (rows, lags, channels), that holds of what an output's own past leaves unexplained.
    """
    outputs, volume = invertible.forward(weights, batch["x"])
    if "past" in batch:
        before = invertible.forward(weights, batch["past"].reshape(-1, outputs.shape[1]))[0]
        outputs -= (before.reshape(batch["past"].shape) * weights["lags"]).sum(axis=1)
    skew = weights["skew"]
    size = outputs * jnp.where(outputs > 0, jnp.exp(-skew), -jnp.exp(skew))
    normaliser = jnp.logaddexp(skew, -skew)
    if "log_scale" in weights:
        log_scale = weights["log_scale"][batch["segment"]]
        power = jnp.exp(weights.get("log_power", 0.0))
        size = jnp.exp(power * jnp.log(size * jnp.exp(-log_scale) + _SOFTEST)) + log_scale
        normaliser += gammaln(1 + 1 / power)
    return jnp.asarray(size.sum(axis=1) + normaliser.sum() - volume)


def flow_loss(weights: Arrays, batch: Arrays, key: jax.Array | None) -> jax.Array:
    return row_losses(weights, batch).mean()


def log_likelihood(weights: Weights, rows: dict[str, AnyArray]) -> float:
    def losses(chosen: Ints) -> jax.Array:
        return row_losses(weights, {name: each[chosen] for name, each in rows.items()})

    return -float(in_chunks(losses, np.arange(len(rows["x"]))).mean())


def with_density(
    network: Weights, rows: dict[str, AnyArray], held: AnyArray
) -> tuple[Weights, tuple[float, float]]:
    """A network with the likeliest scales and shapes for its outputs on the training rows.

    They have a closed form. Also returns the mean loss on the training and on the held-out rows.
    """
    weights, index, n = dict(network), rows["segment"], rows["x"].shape[1]
    outputs, volume = _applied(weights, rows["x"])
    skew = weights.get("skew", np.zeros(n))
    if "past" in rows:
        before = _applied(weights, rows["past"].reshape(-1, n))[0]
        outputs = outputs - (before.reshape(rows["past"].shape) * weights["lags"]).sum(axis=1)
    else:
        mode, skew = _mode_and_skew(outputs[~held][:: len(index) // _SAMPLE_ROWS + 1])
        weights["last.bias"], outputs = weights["last.bias"] - mode, outputs - mode
    outputs = outputs * np.where(outputs > 0, np.exp(-skew), np.exp(skew)).astype(np.float32)
    # The first half of the groups are the segments' training rows.
    count, places = index.max() + 1, np.arange(len(index))
    groups = sparse.csr_array(
        (np.ones(len(index), np.float32), (index + count * held, places)), (2 * count, len(index))
    )
    sizes = np.bincount(index + count * held, minlength=2 * count).reshape(2, count, 1)
    logs = np.log(np.abs(outputs) + _SOFTEST)
    log_scales, losses = [], []
    for p in _POWERS:
        sums = (groups @ np.exp(p * logs)).reshape(2, count, n).astype(float)
        prior = PRIOR_ROWS * sums[0].sum(axis=0) / sizes[0].sum()
        spread = p * (sums[0] + prior) / (sizes[0] + PRIOR_ROWS)
        log_scales.append(np.log(spread) / p)
        total = (sums / spread + sizes * log_scales[-1]).sum(axis=1) / sizes.sum(axis=1)
        losses.append(total + np.logaddexp(skew, -skew) + special.gammaln(1 + 1 / p))
    best, own = np.array(losses)[:, 0].argmin(axis=0), np.arange(n)
    weights |= {"skew": skew, "log_power": np.log(_POWERS)[best]}
    weights["log_scale"] = np.array(log_scales)[best, :, own].T
    training, held_out = np.array(losses)[best, :, own].sum(axis=0)
    return weights, (float(training - volume[~held].mean()), float(held_out - volume[held].mean()))


def best_likelihood(network: Weights, training: Arrays, held_out: Arrays) -> float:
    """On the held-out rows, so that networks compare whether or not they were given scales."""
    rows = {name: np.concatenate([each, held_out[name]]) for name, each in training.items()}
    return -with_density(network, rows, np.arange(len(rows["x"])) >= len(training["x"]))[1][1]


def _applied(weights: Weights, x: AnyArray) -> tuple[AnyArray, AnyArray]:
    if len(weights["bias"]):
        outputs, volume = invertible.forward(weights, x)
        return np.asarray(outputs), np.asarray(volume)
    matrix, bias = (weights[f"last.{name}"].astype(np.float32) for name in ("matrix", "bias"))
    return x @ matrix + bias, np.full(len(x), np.linalg.slogdet(matrix)[1])  # nothing to compile


def _mode_and_skew(outputs: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Of the likeliest skewed Laplace: it minimises the roots of the mass above and below."""
    ordered, count = np.sort(outputs, axis=0), len(outputs)
    below = np.arange(1, count + 1)[:, None] * ordered - ordered.cumsum(axis=0, dtype=float)
    above = below + ordered.sum(axis=0, dtype=float) - count * ordered
    inner = slice(count // 10, -count // 10)  # a mode at the edge would leave one side no room
    below, above = (np.sqrt(np.maximum(each[inner], _SOFTEST)) for each in (below, above))
    at = (below + above).argmin(axis=0), np.arange(outputs.shape[1])
    return ordered[inner][at], (np.log(above[at] / below[at]) / 2).astype(outputs.dtype)
