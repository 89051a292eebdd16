"""The match gap: the share of the predictable label that a probe on the predicted target misses."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.pretext.ridge import Ridge, total

Ruling = Literal["no mismatch", "partial", "mismatch", "undetermined"]

MATCH_BELOW, MISMATCH_FROM = 0.1, 0.3
LEAST_LABEL_R2 = 0.1
_LEAST_SIGHT = 0.5  # of the predictable label, that the smoother must find without the target
_ALLOWANCE = 0.05  # of the gap: the direct fit wins this much even at a match, as psi is estimated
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


def match_gap(smoother: Ridge, psi: Floats, label: Floats, rng: np.random.Generator) -> Gap:
    """Every loss is a leave-one-out one. `psi` may have no columns."""
    missed, n = Ridge(psi).residuals(label), len(label)
    rests = _about_the_mean(label), missed, smoother.residuals(missed), smoother.residuals(label)
    losses = np.array([(each**2).sum(axis=1) for each in rests])
    totals = losses.sum(axis=1)
    drawn = np.array([losses[:, rng.integers(n, size=n)].sum(axis=1) for _ in range(_RESAMPLES)])
    value = float(_estimates(totals[None])[0])
    # The upper end allows nothing. A resample in which nothing is predictable supports any gap.
    low = np.quantile(np.nan_to_num(_estimates(drawn), nan=0), 0.025)
    high = np.quantile(np.nan_to_num(_gaps(drawn), nan=1), 0.975)
    interval = (0, 1) if math.isnan(value) else (min(low, value), max(high, value))
    probe, direct, best = 1 - np.array([totals[1], totals[3], totals[1:].min()]) / totals[0]
    return Gap(value, (float(interval[0]), float(interval[1])), *map(float, (probe, direct, best)))


def left_out_r2(features: Floats, label: Floats) -> float:
    return 1 - total(Ridge(features).residuals(label)) / total(_about_the_mean(label))


def _about_the_mean(label: Floats) -> Floats:
    return np.asarray((label - label.mean(axis=0)) * len(label) / (len(label) - 1))


def _estimates(totals: Floats) -> Floats:
    """Refitting what the probe missed can find too little, so the direct fit counts as well."""
    return np.asarray(np.fmax(_gaps(totals[:, :3]), _gaps(totals) - _ALLOWANCE))


def _gaps(totals: Floats) -> Floats:
    """From rows of losses: the mean's, the probe's, and those of one or more better fits."""
    floor = totals[:, 1:].min(axis=1)
    room = totals[:, 0] - floor
    return np.asarray(np.minimum((totals[:, 1] - floor) / np.where(room > 0, room, np.nan), 1))
