"""Taking drift, or all but one band, out of rows in time order."""

import math
from functools import lru_cache

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Mask

# Drift lies below 1 Hz, the usual high-pass before an ICA of EEG or ECG. It is never faster than
# a cycle in 100 rows, which also serves where the rate is not known.
_DRIFT_HERTZ = 1.0
_FASTEST_DRIFT = 0.01  # cycles a row
_MOST_HARMONICS = 20
_SWELL_DEGREE = 2  # of the curves that each harmonic's size and phase may follow within a window


def drift_cut(sample_rate: float | None) -> float:
    """The cycles a row below which all is drift."""
    return min(_DRIFT_HERTZ / (sample_rate or 1), _FASTEST_DRIFT)


def bridged(x: AnyArray, kept: Mask) -> Floats:
    """With a straight line across the rows that are not kept."""
    x = np.array(x, float)
    known, lost = np.flatnonzero(kept), np.flatnonzero(~kept)
    if len(lost):
        for channel in x.T:
            channel[lost] = np.interp(lost, known, channel[known])
    return x


def band_passed(x: AnyArray, kept: Mask, low: float, high: float = math.inf) -> Floats:
    """What lies between two frequencies, in cycles a row, by a Butterworth filter run both ways.

    Rows that are not kept are bridged first, or their spikes would ring.
    """
    from scipy.signal import butter, sosfiltfilt  # slow to import

    if high < 0.5:
        sections = butter(2, [low, high], "bandpass", output="sos", fs=1)
    else:
        # Steeper, since drift can be hundreds of times larger than the signal.
        sections = butter(4, low, "highpass", output="sos", fs=1)
    x = bridged(x, kept)
    x -= x[kept].mean(axis=0)
    # A mirror of one cycle lets the filter settle, and makes no step out of a loud first row.
    padding = min(len(x) - 1, math.ceil(1 / low))
    return np.asarray(sosfiltfilt(sections, x, axis=0, padtype="even", padlen=padding))


def harmonics(trace: Floats, frequency: float, window: int) -> Floats:
    """The part of a trace at a frequency and its multiples, give or take a cycle in `window` rows.

    It fits waves in overlapping windows, since a narrow filter would ring at both ends.
    """
    window = min(window, len(trace))
    weights, waves, to_sizes = _waves(frequency, window)
    total, cover = np.zeros((2, len(trace)))
    last = len(trace) - window
    for start in [*range(0, last, max(window // 2, 1)), last]:
        rows = slice(start, start + window)
        total[rows] += weights * (waves @ (to_sizes @ trace[rows]))
        cover[rows] += weights
    return np.asarray(total / cover)


@lru_cache(maxsize=1)  # each epoch needs the same
def _waves(frequency: float, window: int) -> tuple[Floats, Floats, Floats]:
    """The weights of a window's rows, its waves, and the map from the rows to the waves' sizes."""
    rows = np.arange(window)
    weights = np.sin(np.pi * (rows + 0.5) / window)
    count = int(np.clip(0.5 / frequency + 1e-9, 1, _MOST_HARMONICS))
    phases = 2 * np.pi * frequency * np.outer(rows, np.arange(1, count + 1))
    swells = np.polynomial.legendre.legvander(np.linspace(-1, 1, window), _SWELL_DEGREE)
    waves = (np.c_[np.cos(phases), np.sin(phases)][:, None] * swells[..., None]).reshape(window, -1)
    roots = np.sqrt(weights)
    return weights, waves, np.linalg.pinv(waves * roots[:, None], 1e-6) * roots
