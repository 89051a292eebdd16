"""What a person needs to tell one component of a recording from another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.metrics.filtering import band_passed, bridged
from everyprobe.metrics.rhythms import beat_rate, wave_rate

_LEAST_WINDOW, _LONGEST_WINDOW = 512, 8_192  # rows
_WINDOW_CYCLES = 4  # of the drift's cut, so that a window resolves all that is faster
# A spike lies ten times further from its channel's median than all but 0.5% of the rows.
_SPIKE_QUANTILE, _SPIKE_FACTOR = 0.995, 10


@dataclass(frozen=True, eq=False)
class Profiles:
    patterns: Floats  # (components, channels): how far one deviation of each moves each channel
    shares: Floats  # of the channels' variance
    frequencies: Floats  # in cycles a row, as are the next three
    spectra: Floats  # (bands, components), in decibels below each one's peak
    beats: Floats  # of regular pulses, and NaN for a component that has none
    waves: Floats  # of a peak that stands out of the spectrum, or NaN
    peaks: Floats  # the highest band, or NaN where that is only drift

    @classmethod
    def of(
        cls,
        components: Floats,
        channels: AnyArray,
        kinds: list[str],
        kept: Mask,
        cut: float,
        fit_cut: float,
        beats: Sequence[Ints],
    ) -> "Profiles":
        """Each kind of sensor counts alike, whatever its unit. What lies below `cut` is drift.

        Patterns and shares leave out the same drift as the fit, in which components cancel out.
        """
        from scipy.signal import welch  # slow to import

        x, y = (
            band_passed(values, kept, fit_cut)[kept] if fit_cut else values[kept]
            for values in (channels, components)
        )
        x, y = x - x.mean(axis=0, dtype=float), y - y.mean(axis=0)
        for kind in set(kinds):
            of_kind = np.array(kinds) == kind
            x[:, of_kind] /= np.sqrt(np.mean(x[:, of_kind] ** 2)) or 1
        deviations = y.std(axis=0)
        y /= np.where(deviations > 0, deviations, 1)
        patterns = np.linalg.lstsq(y.T @ y, y.T @ x, rcond=None)[0]
        # Components overlap a little. Sharing out the overlap makes the shares add up.
        shares = (patterns * (y.T @ x)).sum(axis=1) / (np.vdot(x, x) or 1)
        positive = np.maximum(shares, 0)
        window = int(min(np.clip(_WINDOW_CYCLES / cut, _LEAST_WINDOW, _LONGEST_WINDOW), len(kept)))
        frequencies, powers = welch(bridged(components, kept), nperseg=window, axis=0)
        frequencies, powers = frequencies[1:], np.maximum(powers[1:], 1e-30)
        decibels = 10 * np.log10(powers / powers.max(axis=0))
        is_fast = frequencies >= cut
        fast, n_windows = frequencies[is_fast], 2 * len(kept) // window - 1
        highest = fast[decibels[is_fast].argmax(axis=0)]
        return cls(
            patterns=patterns,
            shares=positive * (shares.sum() / (positive.sum() or 1)),
            frequencies=frequencies,
            spectra=decibels,
            beats=np.array([beat_rate(rows) for rows in beats]),
            waves=np.array([wave_rate(fast, bands, n_windows) for bands in decibels[is_fast].T]),
            peaks=np.where(highest >= 2 * cut, highest, np.nan),
        )

    @property
    def rates(self) -> Floats:
        """Of each rhythmic component, and NaN for the others."""
        return np.where(np.isnan(self.beats), self.waves, self.beats)


def correlations(components: Floats, signal: Floats) -> Floats:
    """The absolute correlation of each component with the signal."""
    components = components - components.mean(axis=0)
    signal = signal - signal.mean()
    sizes = np.linalg.norm(components, axis=0) * np.linalg.norm(signal)
    return np.asarray(np.abs(signal @ components) / np.where(sizes > 0, sizes, 1))


def spike_rows(x: AnyArray) -> Mask:
    spiked = np.zeros(len(x), dtype=bool)
    for channel in x.T:
        distance = np.abs(channel - np.median(channel.astype(np.float64)))
        usual = np.quantile(distance, _SPIKE_QUANTILE, method="lower")
        if usual > 0:
            spiked |= distance > _SPIKE_FACTOR * usual
    return spiked
