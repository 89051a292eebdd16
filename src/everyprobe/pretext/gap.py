"""The match gap: the share of the predictable label that a probe on the predicted target misses."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from everyprobe.core.types import Floats
from everyprobe.pretext.ridge import Ridge, RidgeFit, sum_of_squares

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
    """Squared leave-one-out errors on the label: of each row, or summed for each resample."""

    mean: Floats  # of predicting the label's mean
    probe: Floats  # on the predicted target
    refit: Floats  # once the smoother has predicted the probe's errors
    direct: Floats  # of the smoother on the label
    # The next three are `mean`, `probe` and `direct` as they would be with unlimited rows.
    variance: Floats
    ideal: Floats
    noise: Floats


def match_gap(
    label_smoother: Ridge,
    pair_smoother: Ridge,
    target: Floats,
    pretext: RidgeFit,
    label: Floats,
    rng: Generator,
) -> Gap:
    """Estimate (probe's loss - least loss) / (loss of the mean - least loss).

    The first of the pairs are the labelled ones. `pretext` is the pair smoother's fit to `target`,
    which may have no columns.

    Every loss is a leave-one-out one. So it holds the bias and the scatter of the fits behind it,
    and those pull the plain gap towards 0. The corrected gap refits with a penalty low enough to
    leave little bias, and takes out the scatter, which is known for a linear smoother.
    """
    n = len(label)
    prober = Ridge((target - pretext.residuals)[:n])
    probe = prober.fit(label)
    direct = label_smoother.fit(label)
    loose_pretext = pair_smoother.loosened(target, pretext)
    loose_direct = label_smoother.loosened(label, direct)

    # The probe's errors, had it been given the loosened fit of the target.
    ideal = probe.residuals + (loose_pretext.residuals - pretext.residuals)[:n] @ probe.coefficients
    pretext_scatter = _squares(pair_smoother.scatter(loose_pretext)[:n] @ probe.coefficients)
    scatter = pretext_scatter + _squares(prober.scatter(probe))
    guessing = _squares(_about_the_mean(label))
    losses = _Losses(
        mean=guessing,
        probe=_squares(probe.residuals),
        refit=_squares(label_smoother.residuals(probe.residuals)),
        direct=_squares(direct.residuals),
        variance=guessing * (n - 1) / n,
        ideal=_squares(ideal) - scatter,
        noise=_squares(loose_direct.residuals) - _squares(label_smoother.scatter(loose_direct)),
    )
    target_noise = loose_pretext.residuals[:n] @ probe.coefficients
    pulls = -2 * ((ideal - loose_direct.residuals) * target_noise).sum(axis=1)
    totals = _resampled(losses, pulls, n / len(target), rng)

    value, interval = _estimate(totals)
    least_loss = min(totals.probe[0], totals.direct[0], totals.refit[0])
    return Gap(
        value=value,
        interval=interval,
        probe_r2=float(1 - totals.probe[0] / totals.mean[0]),
        smoother_r2=float(1 - totals.direct[0] / totals.mean[0]),
        best_r2=float(1 - least_loss / totals.mean[0]),
    )


def left_out_r2(features: Floats, label: Floats) -> float:
    return 1 - sum_of_squares(Ridge(features).residuals(label)) / sum_of_squares(
        _about_the_mean(label)
    )


def _about_the_mean(label: Floats) -> Floats:
    """Each row's distance from the mean of the other rows."""
    return np.asarray((label - label.mean(axis=0)) * len(label) / (len(label) - 1))


def _squares(residuals: Floats) -> Floats:
    return np.asarray((residuals**2).sum(axis=1))


def _resampled(losses: _Losses, pulls: Floats, labelled_share: float, rng: Generator) -> _Losses:
    """Sum the losses over the rows as they are, and then over each bootstrap resample.

    A pair's noise moves psi at the other rows too, and `pulls` is what that does to the ideal loss.
    """
    by_row = np.array(losses)
    n = len(pulls)
    pulls = pulls - pulls.mean()
    draw_weights = np.array([labelled_share, math.sqrt(labelled_share * (1 - labelled_share))])
    sums = [by_row.sum(axis=1)]
    moves = [0.0]
    for _ in range(_RESAMPLES):
        rows = rng.integers(n, size=(2, n))  # the second draw stands for the unlabelled pairs
        sums.append(by_row[:, rows[0]].sum(axis=1))
        moves.append(draw_weights @ pulls[rows].sum(axis=1))
    totals = _Losses._make(np.transpose(sums))
    return totals._replace(ideal=totals.ideal + moves)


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
    corrections = np.nan_to_num(corrected - plain)
    value = plain[0] + corrections[0] * _USUAL_BIAS**2 / (_USUAL_BIAS**2 + corrections.var())
    # A resample in which nothing is predictable supports any gap.
    low = min(np.quantile(np.nan_to_num(corrected, nan=0), 0.025), value) - _MARGIN
    high = max(np.quantile(np.nan_to_num(corrected, nan=1), 0.975), value) + _MARGIN
    value, low, high = map(float, np.clip([value, low, high], 0, 1))
    return value, (low, high)


def _gap(top: Floats, loss: Floats, floor: Floats) -> Floats:
    """Where `loss` lies from `floor` to `top`. It is NaN where nothing is predictable."""
    predictable = np.where(top > floor, top - floor, np.nan)
    return np.asarray(np.clip((loss - floor) / predictable, -1, 1))
