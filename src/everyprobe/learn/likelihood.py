"""The flow's objective: the negative log-likelihood of a row, in nats."""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

from everyprobe.learn import invertible
from everyprobe.learn.descent import Arrays

_SOFTEST = 1e-6  # keeps the power's gradient finite at 0


def row_losses(weights: Arrays, batch: Arrays) -> jax.Array:
    """Outputs are skewed Laplace. With "log_scale" they get a scale per segment, and a shape.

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
        log_scale, power = weights["log_scale"][batch["segment"]], jnp.exp(weights["log_power"])
        size = jnp.exp(power * jnp.log(size * jnp.exp(-log_scale) + _SOFTEST)) + log_scale
        normaliser += gammaln(1 + 1 / power)
    return jnp.asarray(size.sum(axis=1) + normaliser.sum() - volume)


def flow_loss(weights: Arrays, batch: Arrays, key: jax.Array | None) -> jax.Array:
    return row_losses(weights, batch).mean()
