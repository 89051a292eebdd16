"""Whether a nonlinear fit has earned its place beside the linear one.

On real recordings, blocks raise the likelihood just by modelling the sources' shapes, and they blur
the sources. So three signs are weighed. Each counts from -1, against the fit, to 1, for it, and
none decides at a cliff.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.stats import rankdata

from everyprobe.core.errors import counted
from everyprobe.core.types import AnyArray, Floats
from everyprobe.learn import invertible
from everyprobe.learn.curves import kind_of
from everyprobe.learn.runs import Weights
from everyprobe.learn.symmetrize import Sides
from everyprobe.metrics import mcc

# Each pair is where a sign counts fully against the fit, and where fully for it.
_GAIN = (0.0, 0.5)  # nats per component and row
_EVENING_GAIN = (0.05, 0.15)  # the same, for a fit that only evens the components' sides
_DEPENDENCE_LEFT = (0.6, 0.1)  # as a share of the linear components'
_MISMATCH = (10, 1)  # times what `min_agreement` allows
# A restart's mismatch counts as its gain goes from the first to the second share of the best one's.
_AS_LIKELY = (0.8, 0.98)
_KEPT, _CLEAR = 0.5, 1.0  # the sum that keeps a fit, and the distance from it that leaves no doubt
_SEEN = 2  # times chance's deviation. No fit can be seen to remove half of a smaller dependence
_DEGREE = 3  # of the curves whose correlations measure dependence
_SYMMETRIC = 0.3  # a difference of two quantile skews. Chance gives 0.15, and an exponential 0.45
_ALIKE = 0.99  # the MCC at which two sets of components count as the same


@dataclass(frozen=True, eq=False)
class Fit:
    weights: Weights
    log_likelihood: float
    history: Floats
    late_gain: float = 0.0  # in the last quarter of its last stage


@dataclass(frozen=True, eq=False)
class Outcome:
    reason: str
    fits: Sequence[Fit] = field(default_factory=list)  # the likeliest first
    agreement: float = math.nan  # of the first with its closest other
    kept: bool = False
    mixed: bool = False
    problem: str | None = None


@dataclass(frozen=True)
class Signs:
    gain: float  # per component and row, held out
    dependence_left: float
    # For each other restart: its MCC with the best, and its gain as a share of the best one's.
    others: Sequence[tuple[float, float]]

    def weight(self, min_agreement: float) -> float:
        """A restart that ends in a worse optimum is no evidence against the better one."""
        total = _count(self.gain, _GAIN) + _count(self.dependence_left, _DEPENDENCE_LEFT)
        by_restart = []
        for match, share in self.others:
            mismatch = max((1 - match) / max(1 - min_agreement, 1e-12), 1e-12)
            by_restart.append((_count(math.log(mismatch), np.log(_MISMATCH)), share))
        closest = max((count for count, _ in by_restart), default=0.0)
        if closest >= 0:
            return total + closest
        as_likely = max(np.interp(share, _AS_LIKELY, (0, 1)) for _, share in by_restart)
        return total + closest * float(as_likely)


def judged(
    fits: Sequence[Fit], linear: Fit, held_out: dict[str, AnyArray], min_agreement: float
) -> Outcome:
    """`fits` are the nonlinear ones, the likeliest first."""
    best, x = fits[0], held_out["x"]
    matches = agreement(fits, x)[1:].mean(axis=1)
    closest = max(matches, default=math.nan)
    gain = best.log_likelihood - linear.log_likelihood
    depth = invertible.depth_of(best.weights)
    if not depth or gain <= 0:
        return Outcome("No nonlinear fit was likelier on held-out rows.", fits, closest)
    likelier = (
        f"A fit with {counted(depth, 'block')} of {kind_of(best.weights)}s was likelier by "
        f"{gain:.2f} nats a row"
    )
    check = f"another restart matches it at {closest:.3f}" if fits[1:] else "no restart checks it"
    if not min_agreement:
        return Outcome(f"{likelier}, and {check}.", fits, closest, kept=True)
    reshaping = _reshaping(best, linear, x)
    if reshaping == "warps":
        return Outcome(f"{likelier}, but it only warps each linear component.", fits, closest)
    if reshaping:  # it changes no dependence, so the gain must show that a side was stretched
        left = float(np.interp(gain / x.shape[1], _EVENING_GAIN, _DEPENDENCE_LEFT))
        does = "only evens the two sides of each linear component"
    elif (before := dependence(linear.weights, held_out)) < _SEEN * _by_chance(*x.shape):
        left = float(np.mean(_DEPENDENCE_LEFT))  # which counts neither way
        does = "finds too little dependence among the linear components to judge by"
    else:
        left = dependence(best.weights, held_out) / before
        does = f"leaves {left:.0%} of the linear components' dependence"
    shares = [(fit.log_likelihood - linear.log_likelihood) / gain for fit in fits[1:]]
    signs = Signs(gain / x.shape[1], left, list(zip(matches, shares, strict=True)))
    weight = signs.weight(min_agreement)
    kept, mixed = weight >= _KEPT, abs(weight - _KEPT) < _CLEAR
    reason = f"{likelier}. It {does}, and {check}."
    if mixed:
        choice, other = ("nonlinear", "linear") if kept else ("linear", "nonlinear")
        reason += (
            f" The evidence is mixed: the {choice} fit was kept, and the flow's {other}_transform "
            "gives the other."
        )
    elif not kept:
        reason += " That is too little, so the linear fit was kept."
    return Outcome(reason, fits, closest, kept, mixed)


def agreement(fits: Sequence[Fit], whitened: AnyArray) -> Floats:
    """How well each fit matches each component of the first: (fits, components)."""
    outputs = [balanced(outputs_of(fit.weights, whitened)) for fit in fits]
    return np.array([list(mcc(other, outputs[0]).correlations.values()) for other in outputs])


def dependence(weights: Weights, rows: dict[str, AnyArray]) -> float:
    """The squared correlations between curves of different components, summed, less chance's.

    The components are first freed of their segments' scales. It is at least chance's deviation.
    """
    outputs = outputs_of(weights, rows["x"]) / np.exp(weights["log_scale"])[rows["segment"]]
    n_rows, n = outputs.shape
    ranks = (2 * rankdata(outputs, axis=0) - 1) / n_rows - 1
    # Legendre polynomials are orthogonal on ranks.
    curves = np.polynomial.legendre.legvander(ranks, _DEGREE)[:, :, 1:]
    curves = (curves * np.sqrt(2 * np.arange(1, _DEGREE + 1) + 1)).reshape(n_rows, -1)
    component = np.arange(n).repeat(_DEGREE)
    between = (curves.T @ curves / n_rows)[component[:, None] < component]
    excess = float(between @ between) - len(between) / n_rows
    return max(excess, _by_chance(n_rows, n))


def _by_chance(n_rows: int, n: int) -> float:
    """The deviation of that sum among n independent components."""
    return math.sqrt(n * (n - 1) * _DEGREE**2 + 1) / n_rows


def outputs_of(weights: Weights, whitened: AnyArray) -> Floats:
    return invertible.forward(weights, whitened.astype(float))[0]


def balanced(outputs: Floats) -> Floats:
    return Sides.of(outputs)(outputs)


def _count(value: float, limits: Sequence[float] | Floats) -> float:
    against, in_favour = limits
    return float(np.clip(2 * (value - against) / (in_favour - against) - 1, -1, 1))


def _reshaping(fit: Fit, linear: Fit, whitened: AnyArray) -> Literal["warps", "evens"] | None:
    """What the fit does, if it merely gives each linear component another shape."""
    bent = outputs_of(fit.weights, whitened)
    plain = outputs_of(linear.weights, whitened)
    if mcc(bent, plain, "spearman").score < _ALIKE:
        return None
    bent = balanced(bent)
    evens_the_sides = mcc(bent, plain).score < _ALIKE <= mcc(bent, balanced(plain)).score
    # A stretched side is as much longer near the median as in the tail. A source that is skewed by
    # nature is not, and is best left alone.
    low, high = np.quantile(balanced(plain), [[0.025, 0.35], [0.975, 0.65]], axis=0)
    in_tail, near_median = (high + low) / (high - low)
    sides = Sides.of(plain)
    stretch = np.abs(np.log(sides.above / sides.below))
    uneven = stretch >= stretch.max() / 3  # the others have no side to even
    is_symmetric = np.median(np.abs(in_tail - near_median)[uneven]) < _SYMMETRIC
    return "evens" if evens_the_sides and is_symmetric else "warps"
