"""The flow's objective: the negative log-likelihood of a row, in nats."""

from typing import Any, NamedTuple

import numpy as np
from jax.scipy.special import gammaln
from scipy import sparse, special

from everyprobe.core.types import AnyArray, Mask
from everyprobe.learn import invertible
from everyprobe.learn.descent import Arrays, take
from everyprobe.learn.linear import PRIOR_ROWS
from everyprobe.learn.runs import Weights

_SOFTEST = 1e-6  # keeps the power's gradient finite at 0
_SAMPLE_ROWS = _CHUNK_ROWS = 4_096
_POWERS = (0.5, 1, 1.5, 2, 4)  # 1 is Laplace, and 2 is Gaussian


class Density(NamedTuple):
    weights: Weights  # the network's, with the scales and shapes of its outputs
    training_loss: float
    held_out_loss: float


def output_losses(weights: Arrays, outputs: Any, segments: Any, xp: Any = np) -> Any:
    """The loss of each row, for outputs that are skewed Laplace.

    An output e has the size u = e exp(-skew) above 0, and -e exp(skew) below. Its density is
    exp(-u), over 2 cosh(skew). With "log_scale" and "log_power" in the weights it is
    exp(-(u / s)^p), over 2 cosh(skew) s Γ(1 + 1/p), where each segment has its own s.

    `outputs` is (1 + lags, outputs, rows): those of the rows, and then those of each row's past.
    With lags, e is what an output's own past leaves unexplained. `xp` is NumPy or JAX's.
    """
    errors = outputs[0]
    if "lags" in weights:
        errors = errors - (outputs[1:] * weights["lags"][:, :, None]).sum(axis=0)
    skew = weights["skew"][:, None]
    size = errors * xp.where(errors > 0, xp.exp(-skew), -xp.exp(skew))
    normaliser = xp.logaddexp(skew, -skew).sum()
    if "log_scale" in weights:
        log_scale = weights["log_scale"][segments].T
        size = size * xp.exp(-log_scale)
        if "log_power" in weights:
            power = xp.exp(weights["log_power"])[:, None]
            size = xp.exp(power * xp.log(size + _SOFTEST))
            normaliser += (special.gammaln if xp is np else gammaln)(1 + 1 / power).sum()
        size = size + log_scale
    return size.sum(axis=0) + normaliser


def row_losses(weights: Weights, rows: dict[str, AnyArray]) -> AnyArray:
    """Of "x" in its "segment". For lags the rows have a "past", (rows, lags, channels)."""
    outputs, log_determinants = invertible.forward(weights, rows["x"])
    earlier = rows["past"].swapaxes(0, 1) if "past" in rows else ()
    series = np.array([outputs, *(invertible.forward(weights, x)[0] for x in earlier)])
    losses = output_losses(weights, series.swapaxes(1, 2), rows["segment"])
    return np.asarray(losses - log_determinants)


def log_likelihood(weights: Weights, rows: dict[str, AnyArray]) -> float:
    starts = range(0, len(rows["x"]), _CHUNK_ROWS)
    chunks = (take(rows, slice(start, start + _CHUNK_ROWS)) for start in starts)
    return -float(sum(row_losses(weights, chunk).sum(dtype=float) for chunk in chunks)) / len(
        rows["x"]
    )


def with_density(network: Weights, rows: dict[str, AnyArray], held: Mask) -> Density:
    """Give a network the likeliest scales and shapes for its outputs on the training rows.

    For a power p, a segment's likeliest scale s has s^p = p mean(u^p), where u is the size of
    `output_losses`. So each of a few powers is tried, and each output keeps its best.
    """
    weights = dict(network)
    segments = rows["segment"]
    n_rows, n = rows["x"].shape
    outputs, log_determinants = invertible.forward(weights, rows["x"])
    if "past" in rows:
        skew = weights.get("skew", np.zeros(n))
        past, _ = invertible.forward(weights, rows["past"].reshape(-1, n))
        outputs = outputs - (past.reshape(rows["past"].shape) * weights["lags"]).sum(axis=1)
    else:
        mode, skew = _mode_and_skew(outputs[~held][:: n_rows // _SAMPLE_ROWS + 1])
        weights["last.bias"] = weights["last.bias"] - mode
        outputs = outputs - mode
    outputs = outputs * np.where(outputs > 0, np.exp(-skew), np.exp(skew)).astype(np.float32)
    log_sizes = np.log(np.abs(outputs) + _SOFTEST)

    # Sums and counts are (2, segments, outputs): first of the training rows, then the held-out.
    n_segments = segments.max() + 1
    groups = segments + n_segments * held
    summing = sparse.csr_array(
        (np.ones(n_rows, np.float32), (groups, np.arange(n_rows))), (2 * n_segments, n_rows)
    )
    counts = np.bincount(groups, minlength=2 * n_segments).reshape(2, n_segments, 1)
    log_scales, losses = [], []
    for power in _POWERS:
        sums = (summing @ np.exp(power * log_sizes)).reshape(2, n_segments, n).astype(float)
        prior = PRIOR_ROWS * sums[0].sum(axis=0) / counts[0].sum()
        scale_to_power = power * (sums[0] + prior) / (counts[0] + PRIOR_ROWS)
        log_scale = np.log(scale_to_power) / power
        loss = (sums / scale_to_power + counts * log_scale).sum(axis=1) / counts.sum(axis=1)
        log_scales.append(log_scale)
        losses.append(loss + np.logaddexp(skew, -skew) + special.gammaln(1 + 1 / power))

    best = np.array(losses)[:, 0].argmin(axis=0)
    weights["skew"] = skew
    weights["log_power"] = np.log(_POWERS)[best]
    weights["log_scale"] = np.array(log_scales)[best, :, np.arange(n)].T
    training, held_out = np.array(losses)[best, :, np.arange(n)].sum(axis=0)
    return Density(
        weights,
        training_loss=float(training - log_determinants[~held].mean()),
        held_out_loss=float(held_out - log_determinants[held].mean()),
    )


def best_likelihood(network: Weights, training: Arrays, held_out: Arrays) -> float:
    """On the held-out rows, so that networks compare whether or not they were given scales."""
    rows = {name: np.concatenate([training[name], held_out[name]]) for name in training}
    held = np.arange(len(rows["x"])) >= len(training["x"])
    return -with_density(network, rows, held).held_out_loss


def _mode_and_skew(outputs: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The mode and the skew of the likeliest skewed Laplace.

    With A and B the summed distances of the rows above and below it, the mode minimises
    sqrt(A) + sqrt(B), and the skew is log(A / B) / 4.
    """
    ordered = np.sort(outputs, axis=0)
    count = len(outputs)
    below = np.arange(1, count + 1)[:, None] * ordered - ordered.cumsum(axis=0, dtype=float)
    above = below + ordered.sum(axis=0, dtype=float) - count * ordered
    inner = slice(count // 10, -count // 10)  # a mode at the edge would leave one side no room
    below, above = (np.sqrt(np.maximum(mass[inner], _SOFTEST)) for mass in (below, above))
    at = (below + above).argmin(axis=0), np.arange(outputs.shape[1])
    return ordered[inner][at], (np.log(above[at] / below[at]) / 2).astype(outputs.dtype)
