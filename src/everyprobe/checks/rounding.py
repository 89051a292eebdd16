"""How much of each factor's variance comes from its being rounded."""

import numpy as np

from everyprobe.core.types import Floats, Mask


def rounding_variances(factors: Floats) -> Floats:
    """Rounding to a step adds step² / 12. A coarse step is a rating or a flag, and is exact."""
    some, steps = factors[:256], np.zeros(factors.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        half = some.astype(np.float16)
        in_half = (half == some).all(axis=0)
        spacings = np.spacing(np.abs(half[:, in_half])).astype(float)
        steps[in_half] = np.sqrt(np.mean(spacings**2, axis=0))
    for decimals in range(6, -1, -1):
        steps[_are_whole(some * 10**decimals)] = 10.0**-decimals
    return np.where(steps < factors.std(axis=0) / 3, steps**2 / 12, 0)


def _are_whole(values: Floats) -> Mask:
    """Up to the rounding of float32, where that can tell."""
    slack = np.minimum(2e-7 * np.abs(values), 0.05)
    return np.asarray((np.abs(values - values.round()) <= slack).all(axis=0))
