"""The match gap: the share of the predictable label that a probe on the predicted target misses."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from everyprobe.core.types import Floats
from everyprobe.pretext.ridge import Fitted, Ridge, total

Ruling = Literal["no mismatch", "partial", "mismatch", "undetermined"]

MATCH_BELOW, MISMATCH_FROM = 0.1, 0.3
LEAST_LABEL_R2 = 0.1
_LEAST_SIGHT = 0.5  # of the predictable label, that the smoother must find without the target
_ALLOWANCE = 0.05  # of the gap: the direct fit wins this much even at a match, as psi is estimated
_USUAL_BIAS = 0.1  # of the plain gap
_MARGIN = 0.02  # for what the waves cannot fit at any penalty
_RESAMPLES = 400


@dataclass(frozen=True)
class Gap:
    value: float
    interval: tuple[float, float]
    probe_r2: float  # of the label, from the predicted target
    smoother_r2: float  # of the label, from the input directly
    best_r2: float  # of the label, from both

    @property
    def blind(self) -> bool:
        """Whether the smoother could overlook what the probe misses."""
        return self.smoother_r2 < max(LEAST_LABEL_R2, _LEAST_SIGHT * self.best_r2)

    @property
    def ruling(self) -> Ruling:
        low, high = self.interval
        if self.best_r2 < LEAST_LABEL_R2 or (low <= MATCH_BELOW and high >= MISMATCH_FROM):
            return "undetermined"
        if self.value >= MISMATCH_FROM:
            return "mismatch"
        if self.blind:
            return "undetermined"
        return "no mismatch" if self.value <= MATCH_BELOW else "partial"


class _Losses(NamedTuple):
    mean: Floats  # of predicting the label's mean
    probe: Floats  # on the predicted target
    refit: Floats  # once the smoother has predicted the probe's errors
    direct: Floats  # of the smoother on the label
    # The next three are `mean`, `probe` and `direct` as they would be with unlimited rows.
    variance: Floats
    ideal: Floats
    noise: Floats


def match_gap(
    labelled: Ridge, pairs: Ridge, target: Floats, pretext: Fitted, label: Floats, rng: Generator
) -> Gap:
    """The first of the pairs are the labelled ones. `target` may have no columns.

    Every loss is a leave-one-out one. So it holds the bias and the scatter of the fits behind it,
    and those pull the plain gap towards 0. The corrected gap refits with a penalty low enough to
    leave little bias, and takes out the scatter, which is known for a linear smoother.
    """
    n = len(label)
    prober = Ridge((target - pretext.residuals)[:n])
    probe, direct = prober.fit(label), labelled.fit(label)
    loose, noise = pairs.loosened(target, pretext), labelled.loosened(label, direct)
    ideal = probe.residuals + (loose.residuals - pretext.residuals)[:n] @ probe.weights
    scatter = _squares(pairs.scatter(loose)[:n] @ probe.weights) + _squares(prober.scatter(probe))
    guessing = _squares(_about_the_mean(label))
    losses = _Losses(
        mean=guessing,
        probe=_squares(probe.residuals),
        refit=_squares(labelled.residuals(probe.residuals)),
        direct=_squares(direct.residuals),
        variance=guessing * (n - 1) / n,
        ideal=_squares(ideal) - scatter,
        noise=_squares(noise.residuals) - _squares(labelled.scatter(noise)),
    )
    pulls = -2 * ((ideal - noise.residuals) * (loose.residuals[:n] @ probe.weights)).sum(axis=1)
    totals = _totals(losses, pulls, n / len(target), rng)
    fits = totals.probe[0], totals.direct[0], totals.refit[0]
    r2 = 1 - np.array([*fits[:2], min(fits)]) / totals.mean[0]
    return Gap(*_estimate(totals), *map(float, r2))


def left_out_r2(features: Floats, label: Floats) -> float:
    return 1 - total(Ridge(features).residuals(label)) / total(_about_the_mean(label))


def _about_the_mean(label: Floats) -> Floats:
    return np.asarray((label - label.mean(axis=0)) * len(label) / (len(label) - 1))


def _squares(residuals: Floats) -> Floats:
    return np.asarray((residuals**2).sum(axis=1))


def _totals(losses: _Losses, pulls: Floats, labelled_share: float, rng: Generator) -> _Losses:
    """Of the rows as they are, and then of each resample.

    A pair's noise moves psi at the other rows too, and `pulls` is what that does to the ideal loss.
    """
    every, pulls, n = np.array(losses), pulls - pulls.mean(), len(pulls)
    weights = np.array([labelled_share, math.sqrt(labelled_share * (1 - labelled_share))])
    totals, moves = [every.sum(axis=1)], [0.0]
    for _ in range(_RESAMPLES):
        rows = rng.integers(n, size=(2, n))  # the second draw stands for the unlabelled pairs
        totals.append(every[:, rows[0]].sum(axis=1))
        moves.append(weights @ pulls[rows].sum(axis=1))
    found = _Losses(*np.transpose(totals))
    return found._replace(ideal=found.ideal + moves)


def _estimate(totals: _Losses) -> tuple[float, tuple[float, float]]:
    """The plain gap, corrected as far as the correction stands out from its own noise.

    The interval is that of the whole correction, so with few rows it is wide and lopsided.
    """
    refit = np.minimum(totals.probe, totals.refit)
    # Refitting what the probe missed can find too little, so the direct fit counts as well.
    plain = np.fmax(
        _gap(totals.mean, totals.probe, refit),
        _gap(totals.mean, totals.probe, totals.direct) - _ALLOWANCE,
    )
    if math.isnan(plain[0]):
        return math.nan, (0.0, 1.0)
    corrected = _gap(totals.variance, totals.ideal, np.minimum(refit, totals.noise))
    steps = np.nan_to_num(corrected - plain)
    value = plain[0] + steps[0] * _USUAL_BIAS**2 / (_USUAL_BIAS**2 + steps.var())
    # A resample in which nothing is predictable supports any gap.
    low = min(np.quantile(np.nan_to_num(corrected, nan=0), 0.025), value) - _MARGIN
    high = max(np.quantile(np.nan_to_num(corrected, nan=1), 0.975), value) + _MARGIN
    value, low, high = map(float, np.clip([value, low, high], 0, 1))
    return value, (low, high)


def _gap(top: Floats, loss: Floats, floor: Floats) -> Floats:
    return np.asarray(np.clip((loss - floor) / np.where(top > floor, top - floor, np.nan), -1, 1))
