"""Which components are the eyes, the heart, muscle or the mains, where the evidence is clear.

MNE's detectors rank the components, and always find something. So a component is named only if it
also has the artefact's own shape or spectrum.
"""

from importlib.util import find_spec

import numpy as np

from everyprobe.api.separation import detectors
from everyprobe.api.separation.traces import Traces
from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.io.lab.names import is_near_the_eyes
from everyprobe.metrics import rhythms
from everyprobe.metrics.components import correlations
from everyprobe.metrics.filtering import band_passed, bridged, harmonics

ARTEFACTS = ("eyes", "heart", "muscle", "mains")

_MAINS_HERTZ = (50, 60)
_MAINS_SHARE = 0.5  # of the power, within 1 Hz of the mains and its harmonics
_LEAST_RATE, _SOUND_RATE = 40, 20_000  # in hertz: slower rows miss the artefacts of a body
_LEAST_SECONDS = 5
_WIDEST_BEAT = 0.07  # seconds at half height. A blink is wider
_HEART_SHARE = 0.5  # of the variance, in the mean beat. The rest goes too, and may be the brain's
_BLINK_SECONDS = (0.07, 0.6)
_BLINK_SKEW = 1.5
_LEAST_BLINKS = 2
_EYE_MATCH = 0.5  # correlation with a channel at the eyes
_FILLS = 0.9  # correlation with a channel that shows little else
_FRONTAL = 2  # times its usual size away from the forehead
_SLOW_HERTZ, _SLOW_SHARE = 7, 0.5  # the eyes have most of their power below the alpha rhythm
_MUSCLE_RATE = 100  # in hertz, for a spectrum up to 45 Hz
# MNE's scores of a spectrum that rises, one that is flat or nearly so, and a brain's.
_RISING, _FLAT, _FALLING = 0.98, 0.8, 0.2


def named(traces: Traces) -> dict[str, list[int]]:
    """The components of each artefact that was found. A component has one name at most."""
    rate = traces.rate
    if not rate or rate < _LEAST_RATE or len(traces.components) < _LEAST_SECONDS * rate:
        return {}
    steady = traces.steady
    frequencies, shares = _power_shares(steady, rate)
    at_mains = [shares[_is_at_mains(frequencies, hertz)].sum(axis=0) for hertz in _MAINS_HERTZ]
    found = {"mains": _numbers(np.max(at_mains, axis=0) >= _MAINS_SHARE)}
    is_body = not traces.recording.is_sound and rate <= _SOUND_RATE
    if is_body and steady.shape[1] > 1 and find_spec("mne"):
        found["heart"] = _heart(traces, rate)
        is_slow = shares[frequencies <= _SLOW_HERTZ].sum(axis=0) >= _SLOW_SHARE
        found["eyes"] = _eyes(traces, is_slow, rate)
        found["muscle"] = _muscle(steady, frequencies, shares, rate)
    taken: set[int] = set()
    for name, components in found.items():
        found[name] = sorted(set(components) - taken)
        taken |= set(components)
    return {name: found[name] for name in ARTEFACTS if found.get(name)}


def mains_of(trace: Floats, channels: Floats, rate: float) -> Floats:
    """The RMS of each channel at the mains that a component holds, with its harmonics."""
    frequencies, shares = _power_shares(np.c_[trace, channels], rate)
    bands = [_is_at_mains(frequencies, hertz) for hertz in _MAINS_HERTZ]
    band = max(bands, key=lambda band: shares[band, 0].sum())
    return np.asarray(np.sqrt(shares[band, 1:].sum(axis=0)) * channels.std(axis=0))


def hum_in(traces: Traces, component: int) -> Floats:
    """The part of a component at the mains and its harmonics.

    A large hum outweighs all else in the fit, so the rest of its component is not independent of
    the others. To take that out too would put signal into channels that never had it.
    """
    rate, lab = traces.rate or 1, traces.recording.lab
    frequencies, shares = _power_shares(traces.steady[:, [component]], rate)
    hertz = max(_MAINS_HERTZ, key=lambda hertz: shares[_is_at_mains(frequencies, hertz)].sum())
    trace = band_passed(traces.components[:, [component]], traces.spikeless_rows, traces.cut)[:, 0]
    stretches = np.split(trace, lab.joins if lab else [])  # the phase jumps at each join
    return np.concatenate([harmonics(part, hertz / rate, round(rate)) for part in stretches])


def _is_at_mains(frequencies: Floats, hertz: int) -> Mask:
    nearest = hertz * np.clip(np.round(frequencies / hertz), 1, 3)
    return np.asarray(np.abs(frequencies - nearest) <= 1)


def _heart(traces: Traces, rate: float) -> list[int]:
    """Those that are mostly beats: their own, an ECG's, or the first such component's."""
    steady = traces.steady

    def is_mostly(at: int, beats: Ints) -> bool:
        return rhythms.beat_share(steady[:, at], beats) >= _HEART_SHARE

    pulsing = enumerate(zip(steady.T, traces.beats, strict=True))
    beating = [at for at, (trace, beats) in pulsing if _beats_like_a_heart(trace, beats, rate)]
    found = [at for at in beating if is_mostly(at, traces.beats[at])]
    ecgs = [traces.filtered(values[:, None])[:, 0] for values in _witnesses(traces, "ecg")]
    for witness in (*ecgs, *steady.T[beating]):
        if len(beats := rhythms.beats(witness)):
            locked = detectors.locked_to_the_heart(steady, witness, rate)
            return found + [at for at in (*beating, *locked) if is_mostly(at, beats)]
    return found


def _beats_like_a_heart(trace: Floats, beats: Ints, rate: float) -> bool:
    if not rhythms.is_heart_rate(beats, rate):
        return False
    return rhythms.width_of(rhythms.upright(trace), beats) <= _WIDEST_BEAT * rate


def _eyes(traces: Traces, is_slow: Mask, rate: float) -> list[int]:
    """Slow components that stand out for following an EOG, or blink at the front, or fill it."""
    if not is_slow.any():
        return []
    steady, blinks = traces.steady, is_slow.copy()
    in_band = traces.filtered(traces.components[:, is_slow], "eyes")
    blinks[is_slow] = [_blinks(trace, rate) for trace in in_band.T]
    is_eyes = np.zeros_like(blinks)
    eye_channels = _witnesses(traces, "eog")
    for channel in eye_channels:
        outliers, likeness = detectors.like_the_eyes(steady, channel, rate)
        stands_out = np.isin(np.arange(len(blinks)), [*outliers, int(likeness.argmax())])
        is_eyes |= is_slow & (stands_out | blinks) & (likeness >= _EYE_MATCH)
    forehead = _witnesses(traces, "forehead") if (blinks & ~is_eyes).any() else []
    for channel in forehead:
        is_eyes |= blinks & (detectors.like_the_eyes(steady, channel, rate)[1] >= _EYE_MATCH)
    if not eye_channels and not forehead:  # nothing tells where the front is
        is_eyes = blinks
    is_eyes[is_slow] |= _fill_the_forehead(traces, in_band)
    return _numbers(is_eyes)


def _fill_the_forehead(traces: Traces, in_band: Floats) -> Mask:
    """Blinks that come thick and fast are no longer lopsided, but then the forehead is all theirs.

    A loose electrode fills only its own channel, and the brain's slow waves reach the whole head.
    """
    channels = traces.recording.channels
    is_front = np.array([is_near_the_eyes(name) for name in channels.schema.names])
    if not is_front.any():
        return np.zeros(in_band.shape[1], bool)
    x = traces.filtered(channels.values, "eyes")[traces.trusted_rows]
    sources = in_band[traces.trusted_rows]
    likeness = np.array([correlations(sources, channel) for channel in x.T[is_front]])
    is_frontal = (likeness >= _EYE_MATCH).sum(axis=0) >= min(2, len(likeness))
    sizes = np.abs(np.linalg.lstsq(sources, x, rcond=None)[0]).T
    if not is_front.all():
        is_frontal &= sizes[is_front].max(axis=0) >= _FRONTAL * np.median(sizes[~is_front], axis=0)
    fills = is_frontal & (likeness.max(axis=0) >= _FILLS)
    # Such busy eyes move in more ways than one, and each way has its component.
    return np.asarray(fills | (fills.any() & is_frontal & is_front[sizes.argmax(axis=0)]))


def _blinks(trace: Floats, rate: float) -> bool:
    """Whether it is mostly pulses to one side, each as long as a blink."""
    trace = rhythms.upright(trace)
    if np.mean(trace**3) <= _BLINK_SKEW * np.mean(trace**2) ** 1.5:
        return False
    peaks = rhythms.pulses(trace, rate / 2)
    if len(peaks) < _LEAST_BLINKS:
        return False
    return _BLINK_SECONDS[0] <= rhythms.width_of(trace, peaks) / rate <= _BLINK_SECONDS[1]


def _muscle(steady: Floats, frequencies: Floats, shares: Floats, rate: float) -> list[int]:
    """A flat spectrum counts only among falling ones, since mere noise has it too."""
    if rate < _MUSCLE_RATE:
        return []
    scores = detectors.muscle_scores(steady, rate)
    if np.median(scores) <= _FALLING:
        return _numbers(scores >= _FLAT)
    # The slope of a short recording can rise by chance, so two wide bands must bear it out.
    low, high = (shares[np.abs(frequencies - middle) <= 7].mean(axis=0) for middle in (10, 37))
    return _numbers((scores >= _RISING) & (high > 1.5 * low))


def _witnesses(traces: Traces, kind: str) -> list[Floats]:
    """The columns of a kind, or on the forehead, that are neither flat nor marked as bad."""
    recording = traces.recording
    bad = recording.lab.raw.info["bads"] if recording.lab else []
    witnesses = []
    for at in recording.table.offered:
        name = recording.table.names[at]
        if name in bad or kind != ("forehead" if is_near_the_eyes(name) else recording.kind(at)):
            continue
        if at in recording.positions or recording.lab or at in recording.companions:
            values, kept = traces.column(at)
            if kept.any() and np.ptp(values[kept]):
                witnesses.append(bridged(values[:, None], kept)[:, 0])
    return witnesses


def _power_shares(steady: Floats, rate: float) -> tuple[Floats, Floats]:
    """Frequencies in hertz, and the share of each component's power at each."""
    from scipy.signal import welch  # slow to import

    frequencies, powers = welch(steady, rate, nperseg=min(round(4 * rate), len(steady)), axis=0)
    return frequencies, powers / np.maximum(powers.sum(axis=0), np.finfo(float).tiny)


def _numbers(chosen: Mask) -> list[int]:
    return [int(at) for at in np.flatnonzero(chosen)]
