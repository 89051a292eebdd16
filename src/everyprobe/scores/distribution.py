"""The distribution of the loss over tasks drawn uniformly from the scale's unit sphere."""

import math
from typing import Literal, get_args

import numpy as np

from everyprobe.core.arguments import check_choice
from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats

IntervalMethod = Literal["exact", "gaussian", "subgaussian"]

_NEGLIGIBLE = 32  # the integrand is cut where it falls below exp(-32)


def variance(spectrum: Floats) -> float:
    return float(2 * spectrum.var() / (len(spectrum) + 2))


def cdf(spectrum: Floats, loss: float) -> float:
    """P(sum_i (l_i - loss) g_i² <= 0) for standard normal g, by Imhof's integral.

    In the logarithm s of Imhof's variable the integrand is analytic and decays exponentially at
    both ends, so the trapezoid rule converges exponentially too.
    """
    if math.isnan(loss):
        raise InputError("The loss is NaN; give a number.")
    if loss >= spectrum.max():
        return 1.0
    if loss <= spectrum.min():
        return 0.0
    gaps = (spectrum - loss) / np.abs(spectrum - loss).max()
    coarse = np.arange(0.0, 2 * _NEGLIGIBLE + 2)
    end = coarse[np.argmax(_decay(np.outer(np.exp(coarse), gaps)) > _NEGLIGIBLE)]
    step = min(0.2, 0.5 / math.sqrt(len(gaps)))
    scaled = np.outer(np.exp(np.arange(-_NEGLIGIBLE - math.log(len(gaps)), end + step, step)), gaps)
    integrand = np.sin(np.arctan(scaled).sum(axis=1) / 2) * np.exp(-_decay(scaled))
    return float(np.clip(0.5 - step * integrand.sum() / math.pi, 0, 1))


def quantile(spectrum: Floats, share: float) -> float:
    from scipy.optimize import brentq  # slow to import, and most audits never need it

    if not 0 <= share <= 1:
        raise InputError(f"The probability is {share}; give a number from 0 to 1.")
    best, worst = float(spectrum.min()), float(spectrum.max())
    if share == 1 or best == worst:
        return worst
    # Searching on [0, 1] makes the tolerance relative to the spectrum's width.
    unit = (spectrum - best) / (worst - best)
    place = brentq(lambda loss: cdf(unit, loss) - share, 0, 1, xtol=1e-14)
    return best + float(place) * (worst - best)


def interval(spectrum: Floats, level: float, method: str) -> tuple[float, float]:
    """The central range that holds this share of tasks. The thesis's two are as printed."""
    from scipy.special import ndtri

    check_choice("method", method, get_args(IntervalMethod))
    if not 0 < level < 1:
        raise InputError(f"The level is {level}; give a number between 0 and 1, such as 0.99.")
    alpha = 1 - level
    if method == "exact":
        return quantile(spectrum, alpha / 2), quantile(spectrum, 1 - alpha / 2)
    if method == "gaussian":
        reach = -ndtri(alpha / 2) * math.sqrt(variance(spectrum))
    else:
        reach = spectrum.max() / 2 * math.sqrt(2 * math.log(2 / alpha))
    return float(spectrum.mean() - reach), float(spectrum.mean() + reach)


def _decay(scaled: Floats) -> Floats:
    return np.asarray(np.log1p(scaled**2).sum(axis=1) / 4)
