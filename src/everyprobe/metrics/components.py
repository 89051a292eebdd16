"""What a person needs to tell one component of a recording from another."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Mask

_BANDS = 128
# A spike lies ten times further from its channel's median than all but 0.5% of the rows.
_SPIKE_QUANTILE, _SPIKE_FACTOR = 0.995, 10


@dataclass(frozen=True, eq=False)
class Profiles:
    patterns: Floats  # (components, channels): how far one deviation of each moves each channel
    shares: Floats  # of the channels' variance
    frequencies: Floats  # in cycles a row
    spectra: Floats  # (bands, components), in decibels below each one's peak

    @classmethod
    def of(cls, components: Floats, channels: AnyArray, kinds: list[str]) -> "Profiles":
        """Each kind of sensor counts alike, whatever its unit."""
        from scipy.signal import welch  # slow to import

        x = channels - channels.mean(axis=0, dtype=float)
        for kind in set(kinds):
            of_kind = np.array(kinds) == kind
            x[:, of_kind] /= np.sqrt(np.mean(x[:, of_kind] ** 2)) or 1
        y = components - components.mean(axis=0)
        deviations = y.std(axis=0)
        y /= np.where(deviations > 0, deviations, 1)
        patterns = np.linalg.lstsq(y.T @ y, y.T @ x, rcond=None)[0]
        # Components overlap a little. Sharing out the overlap makes the shares add up.
        shares = (patterns * (y.T @ x)).sum(axis=1) / (np.vdot(x, x) or 1)
        frequencies, powers = welch(y, nperseg=min(4 * _BANDS, len(y)), axis=0)
        powers = np.maximum(powers[1:], 1e-30)
        decibels = 10 * np.log10(powers / powers.max(axis=0))
        return cls(
            patterns=patterns,
            shares=np.maximum(shares, 0),
            frequencies=frequencies[1:],
            spectra=decibels,
        )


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
