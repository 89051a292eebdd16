"""The compiled steps: Adam on random batches, and the validation loss."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

Arrays = dict[str, Any]
State = tuple[Arrays, Arrays, Arrays]  # the weights, and Adam's two moments
# Weights, a batch, and a key for dropout that is None in validation. Must be hashable.
Loss = Callable[[Arrays, Arrays, jax.Array | None], jax.Array]

_BLOCK_ROWS, _LEAST_BLOCKS = 256, 4


def take(rows: Arrays, chosen: Any) -> Arrays:
    """The same rows of every array."""
    return {name: array[chosen] for name, array in rows.items()}


@dataclass(frozen=True)
class Optimiser:
    batch_size: int
    betas: tuple[float, float] = (0.9, 0.999)
    clip: float | None = 10.0
    l2: float = 0.0  # added to the gradient, as PyTorch's Adam does
    decay: float = 0.0  # applied to the weights, as AdamW does

    def direction(
        self, weights: Arrays, gradient: Arrays, adam: optax.ScaleByAdamState
    ) -> tuple[Arrays, optax.ScaleByAdamState]:
        """The step for a learning rate of 1, to subtract from the weights, and the new state."""
        if self.clip:
            gradient, _ = optax.clip_by_global_norm(self.clip).update(gradient, optax.EmptyState())
        gradient = {name: slope + self.l2 * weights[name] for name, slope in gradient.items()}
        steps, adam = optax.scale_by_adam(*self.betas).update(gradient, adam)
        return {name: step + self.decay * weights[name] for name, step in steps.items()}, adam


@partial(jax.jit, static_argnames=("loss", "optimiser"))
def descend(
    loss: Loss,
    optimiser: Optimiser,
    state: State,
    rows: Arrays,
    seed: int,
    first: int,
    count: int,
    rates: jax.Array,
) -> tuple[State, jax.Array]:
    """`count` steps from step `first`, and their mean loss. A batch depends only on its step."""
    n_rows = len(next(iter(rows.values())))

    def step(at: jax.Array, carry: Any) -> Any:
        weights, adam, total = carry
        batch_key, dropout_key = jax.random.split(
            jax.random.fold_in(jax.random.key(seed), first + at)
        )
        chosen = jax.random.bits(batch_key, (optimiser.batch_size,)) % n_rows
        batch = take(rows, chosen)
        value, gradient = _value_and_gradient(loss, weights, batch, dropout_key)
        steps, adam = optimiser.direction(weights, gradient, adam)
        weights = {name: array - rates[at] * steps[name] for name, array in weights.items()}
        return weights, adam, total + value

    weights, momentum, second_moment = state
    adam = optax.ScaleByAdamState(count=jnp.int32(first), mu=momentum, nu=second_moment)
    weights, adam, total = jax.lax.fori_loop(0, count, step, (weights, adam, jnp.float32(0)))
    return (weights, adam.mu, adam.nu), total / count


def _value_and_gradient(loss: Loss, weights: Arrays, batch: Arrays, key: jax.Array) -> Any:
    """A loss that is a plain mean over rows takes a large batch in blocks that fit the cache."""
    count, left_over = divmod(len(next(iter(batch.values()))), _BLOCK_ROWS)
    suited = getattr(loss, "row_by_row", False) and jax.default_backend() == "cpu"
    if left_over or count < _LEAST_BLOCKS or not suited:
        return jax.value_and_grad(loss)(weights, batch, key)

    def add(total: Any, block: Arrays) -> Any:
        return jax.tree.map(jnp.add, total, jax.value_and_grad(loss)(weights, block, key)), None

    blocks = {name: array.reshape(count, -1, *array.shape[1:]) for name, array in batch.items()}
    total, _ = jax.lax.scan(add, (0.0, jax.tree.map(jnp.zeros_like, weights)), blocks)
    return jax.tree.map(lambda summed: summed / count, total)


@partial(jax.jit, static_argnames="loss")
def mean_loss(loss: Loss, weights: Arrays, batches: Arrays) -> jax.Array:
    return jnp.mean(jax.lax.map(lambda batch: loss(weights, batch, None), batches))
