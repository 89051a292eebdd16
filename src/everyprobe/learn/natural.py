"""Natural-gradient steps for a likelihood: the gradient, times the inverse Fisher information.

In a stack of smooth blocks, most changes of one block can nearly be undone by the next. Adam crawls
along these valleys, and stops far from the mixing.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from everyprobe.core.types import AnyArray
from everyprobe.learn.descent import Arrays, Loss, Optimiser

MOST_WEIGHTS = 4_000  # the information takes their square
SAMPLE_ROWS = 4_096
_BY_SEGMENT = "log_scale"  # its information is diagonal: each segment's share of the rows
_DAMPING = 0.03  # added to the information's diagonal
_RELATIVE_DAMPING = 1e-3  # and so is this share of that diagonal
_MOMENTUM = 0.9
_MOST_SCALE_STEP = 1.0


def n_weights(weights: Arrays) -> int:
    return sum(array.size for array in _shared(weights).values())


def inverse_information(loss: Loss, weights: Arrays, sample: Arrays) -> AnyArray:
    """The inverse of the damped mean of gg', where g is one row's gradient."""
    slopes = np.nan_to_num(_row_gradients(loss, weights, sample), posinf=0, neginf=0)
    information = (slopes.T @ slopes).astype(np.float64) / len(slopes)
    information += np.diag(_DAMPING + _RELATIVE_DAMPING * information.diagonal())
    return np.linalg.inv(information).astype(np.float32)


@dataclass(frozen=True)
class Natural(Optimiser):
    def direction(self, weights: Arrays, gradient: Arrays, state: Any, inverse: Any) -> Any:
        """A step is cut to twice what the batch's noise alone would give."""
        flat, unravel = ravel_pytree(_shared(gradient))
        step = inverse @ flat
        step *= jnp.minimum(1, 2 * jnp.sqrt(len(flat) / self.batch_size / jnp.abs(step @ flat)))
        scale_step = gradient[_BY_SEGMENT] * len(gradient[_BY_SEGMENT])
        steps = unravel(step) | {_BY_SEGMENT: scale_step.clip(-_MOST_SCALE_STEP, _MOST_SCALE_STEP)}
        steps = {name: _MOMENTUM * state.mu[name] + (1 - _MOMENTUM) * steps[name] for name in steps}
        return steps, state._replace(mu=steps)


@partial(jax.jit, static_argnames="loss")
def _row_gradients(loss: Loss, weights: Arrays, sample: Arrays) -> Any:
    def of_row(row: Arrays) -> Any:
        batch = {name: value[None] for name, value in row.items()}
        slope = jax.grad(lambda shared: loss(weights | shared, batch, None))(_shared(weights))
        return ravel_pytree(slope)[0]

    return jax.vmap(of_row)(sample)


def _shared(weights: Arrays) -> Arrays:
    return {name: array for name, array in weights.items() if name != _BY_SEGMENT}
