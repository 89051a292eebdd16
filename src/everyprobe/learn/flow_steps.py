"""The flow's steps: Adam on the relative gradient, in coordinates that even out the curvature.

A map's Fisher information is near the Kronecker product of two covariances: of its outputs, and
of the pulls on them (Martens and Grosse, 2015). Adam runs where both are white.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.learn import relative
from everyprobe.learn.descent import Arrays, State, take
from everyprobe.learn.invertible import depth_of
from everyprobe.learn.likelihood import log_likelihood
from everyprobe.learn.runs import Run, Weights
from everyprobe.learn.training import Trainer

_BETAS = 0.9, 0.99
_STRETCH = 125  # steps, after which the covariances are measured again
_MEASURED_BATCHES = 8
_DAMPING = 0.01  # added to the eigenvalues of a correlation matrix
# At the edge of a bounded source, the likelihood would part two slopes until float32 lost one.
_LOG_SLOPES, _MOST_LOG_SLOPE = ("log_high", "log_low", "log_slopes"), 4.0
_MOST_CHANGE = 0.15  # the share of its size by which one output may move another in a step
_LOSS_ROWS = 2_048


class _Frame(NamedTuple):
    """The coordinates of a stretch of steps. Each is a stack over the maps."""

    of_outputs: Any  # these two whiten
    of_pulls: Any
    sizes: Any  # the root mean square of each output, and a 1 for the bias
    least_log_round: Any


@dataclass(frozen=True)
class FlowSteps:
    """Steps that keep every corner as wide as `least_width` of its unit's deviation."""

    CHECKS: ClassVar[int] = 2

    trainer: Trainer
    batch_size: int
    least_width: float

    def validation_loss(self, weights: Weights) -> float:
        return loss_of(weights, self.trainer.validation)

    def advance(self, run: Run, seed: int, rates: Floats) -> tuple[State, float]:
        depth, rows = depth_of(run.weights), self.trainer.rows
        rng = np.random.default_rng([seed, run.step])
        state = tuple(map(relative.padded, (run.weights, run.momentum, run.second_moment)))
        for done in range(0, len(rates), _STRETCH):
            chosen = rng.integers(len(rows["x"]), size=(_STRETCH, self.batch_size), dtype=np.int32)
            stretch = rates[done : done + _STRETCH]
            state = self._stretch(state, depth, chosen, run.step + done, stretch)
        weights, momentum, second_moment = (
            relative.unpadded(each, depth) for each in jax.device_get(state)
        )
        sample = take(rows, rng.integers(len(rows["x"]), size=_LOSS_ROWS))
        return (weights, momentum, second_moment), loss_of(weights, sample)

    def _stretch(self, state: Any, depth: int, chosen: AnyArray, first: int, rates: Floats) -> Any:
        """Measure with the compiled steps themselves, at a rate of 0, and then take the steps."""
        room, n, _ = state[0]["maps"].shape
        frame = _Frame(
            of_outputs=np.zeros((room, n + 1, n + 1), np.float32),
            of_pulls=np.zeros((room, n, n), np.float32),
            sizes=np.ones((room, n + 1), np.float32),
            least_log_round=np.full((room - 1, n), -np.inf, np.float32),
        )
        every_rate = np.zeros(_STRETCH, np.float32)
        shared = state, depth, self.trainer.on_device, chosen, first
        _, moments = _steps(*shared, _MEASURED_BATCHES, every_rate, frame, True)
        of_outputs, of_pulls = (np.asarray(each, float)[: depth + 1] for each in moments)
        if not (np.isfinite(of_outputs).all() and np.isfinite(of_pulls).all()):
            return state  # it has diverged, which the next check reports
        frame.of_outputs[: depth + 1] = _whitening(of_outputs)
        frame.of_pulls[: depth + 1] = _whitening(of_pulls)
        frame.sizes[: depth + 1] = np.sqrt(of_outputs.diagonal(axis1=1, axis2=2)) + 1e-15
        squares = of_outputs.diagonal(axis1=1, axis2=2)[:depth, :-1]
        variances = np.maximum(squares - of_outputs[:depth, -1, :-1] ** 2, 1e-6 * squares)
        frame.least_log_round[:depth] = np.log(self.least_width**2 * variances + 1e-30)
        every_rate[: len(rates)] = rates
        return _steps(*shared, len(rates), every_rate, frame, False)[0]


@jax.jit
def _steps(
    state: State,
    depth: int,
    rows: Arrays,
    chosen: jax.Array,
    first: int,
    count: int,
    rates: jax.Array,
    frame: _Frame,
    measuring: bool,
) -> Any:
    """The state after `count` steps. If `measuring`, also the second moments of their traces."""

    def measured(moments: Any, trace: relative.Trace) -> Any:
        with_bias = jnp.concatenate([trace.outputs, jnp.ones_like(trace.outputs[:, :1])], axis=1)
        return tuple(
            total + each @ each.swapaxes(1, 2) / (count * each.shape[2])
            for total, each in zip(moments, (with_bias, trace.pulls), strict=True)
        )

    def step(at: jax.Array, carry: Any) -> Any:
        state, moments = carry
        slopes, trace = relative.gradient(state[0], depth, take(rows, chosen[at]))
        moments = jax.lax.cond(measuring, measured, lambda same, _: same, moments, trace)
        return _adam(state, slopes, frame, first + at + 1, rates[at]), moments

    moments = jnp.zeros_like(frame.of_outputs), jnp.zeros_like(frame.of_pulls)
    return jax.lax.fori_loop(0, count, step, (state, moments))


def _adam(state: State, slopes: Arrays, frame: _Frame, count: jax.Array, rate: jax.Array) -> State:
    weights, momentum, second_moment = state
    fast, slow = _BETAS
    slopes["maps"] = frame.of_pulls.swapaxes(1, 2) @ slopes["maps"] @ frame.of_outputs
    momentum = {name: fast * momentum[name] + (1 - fast) * slopes[name] for name in slopes}
    second_moment = {
        name: slow * second_moment[name] + (1 - slow) * slopes[name] ** 2 for name in slopes
    }
    rate = rate * jnp.sqrt(1 - slow**count) / (1 - fast**count)
    steps = {
        name: rate * momentum[name] / (jnp.sqrt(second_moment[name]) + 1e-8) for name in slopes
    }
    change = frame.of_pulls @ steps["maps"] @ frame.of_outputs.swapaxes(1, 2)
    shares = jnp.abs(change) * frame.sizes[:, None] / frame.sizes[:, :-1, None]
    steps["maps"] = change / jnp.maximum(shares.max((1, 2), keepdims=True) / _MOST_CHANGE, 1)
    weights = relative.moved(weights, steps)
    weights["log_round"] = jnp.maximum(weights["log_round"], frame.least_log_round)
    for name in weights.keys() & _LOG_SLOPES:
        weights[name] = weights[name].clip(-_MOST_LOG_SLOPE, _MOST_LOG_SLOPE)
    return weights, momentum, second_moment


def _whitening(moments: Floats) -> Floats:
    """For each matrix C of a stack, an A with A'CA near the identity."""
    sizes = np.sqrt(moments.diagonal(axis1=1, axis2=2))[:, :, None] + 1e-30
    values, vectors = np.linalg.eigh(moments / sizes / sizes.swapaxes(1, 2))
    root = vectors / np.sqrt(values[:, None] + _DAMPING) @ vectors.swapaxes(1, 2)
    return np.asarray(root / sizes)


def loss_of(weights: Weights, rows: dict[str, AnyArray]) -> float:
    with np.errstate(all="ignore"):  # a fit that diverges is told by its loss
        return -log_likelihood(weights, rows)
