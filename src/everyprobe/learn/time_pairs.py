"""Pairs of rows that lie a fixed time apart, and the stretches of time that are held out."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from everyprobe.core.errors import InputError, counted
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.learn.preparing import Whitening, hold_out

_LEAST_OFFSETS = 40  # in a series
_LEAST_PAIRS = 8  # to train on, and to hold out
_NOISY = 0.5  # a correlation between neighbouring rows
_MOST_STRETCHES = 8
_STRETCH_REACHES = 8  # a held-out stretch is this many times as long as a pair, if it can be


def check_length(n_rows: int, offset: int) -> None:
    if n_rows < _LEAST_OFFSETS * offset:
        raise InputError(
            f"x has {counted(n_rows, 'row')} and a time_offset of {offset:,} needs "
            f"{_LEAST_OFFSETS * offset:,}; give a smaller offset, counted in rows."
        )


def averaged(series: AnyArray, window: int) -> AnyArray:
    """The mean of the `window` rows around each row."""
    if window == 1:
        return series
    floats = series.astype(np.result_type(series, np.float32), copy=False)
    return np.asarray(uniform_filter1d(floats, window, axis=0, mode="reflect"))


def best_window(series: AnyArray, offset: int) -> int:
    """`offset` if the rows are mostly noise that means over so many rows shed, and else 1."""

    def likeness(window: int, lag: int) -> float:
        """The mean correlation of a direction with itself, `lag` rows later."""
        means = averaged(series, window)
        white = Whitening.of(means)(means)
        return float(np.einsum("ij,ij->", white[lag:], white[:-lag], dtype=float)) / white.size

    is_noisy = likeness(1, lag=1) < _NOISY
    return offset if is_noisy and likeness(offset, offset) > likeness(1, offset) else 1


def pairs(kept: Mask, offset: int, window: int, fraction: float, seed: int) -> tuple[Ints, Mask]:
    """The first row of each pair, and which pairs are held out. No row serves both sides.

    One held-out stretch could miss what the rest of the series does, so there are several.
    """
    n_rows = len(kept)
    room = int(fraction * n_rows / (_STRETCH_REACHES * (offset + window)))
    n_stretches = min(max(room, 1), _MOST_STRETCHES)
    held = hold_out(np.arange(n_rows) * n_stretches // n_rows, fraction, seed)

    def pairs_within(rows: Mask) -> Mask:
        is_whole = ~maximum_filter1d(~rows, window)
        return np.asarray(is_whole[:-offset] & is_whole[offset:])

    training, held_out = pairs_within(kept & ~held), pairs_within(kept & held)
    if min(training.sum(), held_out.sum()) < _LEAST_PAIRS:
        raise InputError(
            f"These rows give {counted(training.sum(), 'pair')} to train on and {held_out.sum():,} "
            f"to hold out, and each needs {_LEAST_PAIRS}; give a longer series, a smaller "
            "time_offset, or another validation_fraction."
        )
    starts = np.flatnonzero(training | held_out)
    return starts, held_out[starts]
