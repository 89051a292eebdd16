"""Pulses and waves in one trace, and how fast they come. All rates are in cycles a row."""

import math
from typing import Any

import numpy as np

from everyprobe.core.types import Floats, Ints

_PULSE_KURTOSIS = 4  # a Gaussian has 3, and a sine 1.5
_LEAST_BEATS = 7
# Beats are regular if this share of their intervals differ from the last by no more than this.
_REGULAR_SHARE, _JITTER = 0.75, 0.15
_LEAST_COVER = 0.6  # of the rows. The waves of a loud note are regular too, but soon end
_HEART_HERTZ = (0.6, 3.7)  # from a sleeping athlete to an unborn child
_HEART_ROWS = (30, 1_500)  # between beats, at any usual rate of an ECG
_BEAT_SHARE = 0.2  # of a trace's variance
_LEAST_PROMINENCE = 5  # decibels
_NOISE_PROMINENCE = 35  # decibels in one window: eight deviations of a band of noise
_FAINTEST_WAVE = 20  # decibels below the highest band


def upright(trace: Floats) -> Floats:
    """Centred, with its pulses pointing up."""
    centred = trace - np.median(trace)
    return np.asarray(centred if np.dot(centred, centred * centred) >= 0 else -centred)


def pulses(trace: Floats, distance: float) -> Ints:
    """The rows at which an upright trace peaks at half the height of its tall pulses, or more."""
    from scipy.signal import find_peaks  # slow to import

    peaks = find_peaks(trace, height=0, distance=max(distance, 1))[0]
    if not len(peaks):
        return np.asarray(peaks)
    # The median by the cubes of their heights, which neither noise nor one giant moves much.
    heights = np.sort(trace[peaks])
    cubes = np.cumsum(heights**3)
    tall = heights[min(np.searchsorted(cubes, cubes[-1] / 2), max(len(heights) - 3, 0))]
    return np.asarray(peaks[trace[peaks] >= tall / 2])


def width_of(trace: Floats, peaks: Ints) -> float:
    """The rows for which the usual pulse of an upright trace stays above half its height."""
    from scipy.signal import peak_widths  # slow to import

    whole: Any = (trace[peaks], np.zeros_like(peaks), np.full_like(peaks, len(trace) - 1))
    return float(np.median(peak_widths(trace, peaks, prominence_data=whole)[0]))


def beats(trace: Floats) -> Ints:
    """The rows of its pulses if they come regularly, and otherwise none."""
    trace = upright(trace)
    squares = trace * trace
    if np.mean(squares * squares) > _PULSE_KURTOSIS * np.mean(squares) ** 2:
        # One beat may have several peaks, so ever longer stretches count as one.
        distance = 4.0
        while len(peaks := pulses(trace, distance)) >= _LEAST_BEATS:
            intervals = np.diff(peaks)
            usual = np.median(intervals)
            is_regular = np.abs(np.diff(intervals)) <= _JITTER * usual
            goes_on = len(peaks) * usual >= _LEAST_COVER * len(trace)
            # Under twice the distance, the distance itself would make them regular.
            if usual >= 2 * distance and goes_on and is_regular.mean() >= _REGULAR_SHARE:
                return peaks
            distance *= 1.6
    return np.empty(0, np.int64)


def beat_rate(rows: Ints) -> float:
    """From the rows of the beats, or NaN if there are none."""
    intervals = np.diff(rows)
    if not len(intervals):
        return math.nan
    is_usual = np.abs(np.log(intervals / np.median(intervals))) < 0.4  # no beat missed or split
    return float(1 / intervals[is_usual].mean())


def is_heart_rate(rows: Ints, sample_rate: float | None) -> bool:
    """Whether beats at these rows could be a heart's."""
    if sample_rate:
        return _HEART_HERTZ[0] <= beat_rate(rows) * sample_rate <= _HEART_HERTZ[1]
    return _HEART_ROWS[0] <= 1 / beat_rate(rows) <= _HEART_ROWS[1]


def keeps_time(trace: Floats, rows: Ints) -> bool:
    """Whether the mean beat holds a fair part of its variance."""
    return beat_share(trace, rows) >= _BEAT_SHARE


def beat_share(trace: Floats, rows: Ints) -> float:
    """The share of its variance in the mean beat, beyond what so few would hold by chance."""
    length = int(np.median(np.diff(rows)))
    starts = rows - length // 3
    starts = starts[(starts >= 0) & (starts + length <= len(trace))]
    windows = trace[starts[:, None] + np.arange(length)]
    return float(windows.mean(axis=0).var() / windows.var() - 1 / len(starts))


def wave_rate(frequencies: Floats, decibels: Floats, n_windows: int) -> float:
    """The highest peak of a spectrum that rises above its surroundings by more than chance."""
    from scipy.signal import find_peaks  # slow to import

    prominence = max(_LEAST_PROMINENCE, _NOISE_PROMINENCE / math.sqrt(n_windows))
    peaks = find_peaks(decibels, decibels.max() - _FAINTEST_WAVE, prominence=prominence)[0]
    return float(frequencies[peaks[decibels[peaks].argmax()]]) if len(peaks) else math.nan
