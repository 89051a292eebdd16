"""Instruments behind a mixing, as in section 4.2.1 of the thesis, and stand-ins for them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import circulant

from everyprobe.core.types import Floats, Ints
from everyprobe.simulate import mixings
from everyprobe.simulate.mixings import MixingKind

RATE = 8_000  # hertz
MOST_MICROPHONES = 4
SceneMixing = Literal["microphones", MixingKind]

_GAIN_STREAM = 0
_PENTATONIC = (0, 2, 4, 7, 9, 12)  # semitones
_NEAREST, _NEXT, _FARTHEST = 1.0, 0.5, 0.3


@dataclass(frozen=True, eq=False)
class Scene:
    x: Floats
    sources: Floats
    segments: Ints


def scene(sound: Floats, n_segments: int, kind: SceneMixing, n_layers: int, seed: int) -> Scene:
    """Repeat `sound`, (samples, instruments), once per segment, with gains drawn from U(0, 1).

    The gains and the mixing depend only on the seed, so other sound can go through the same ones.
    """
    n = sound.shape[1]
    segments = np.repeat(np.arange(n_segments), len(sound))
    gains = np.random.default_rng([seed, _GAIN_STREAM]).uniform(size=(n_segments, n))
    sources = np.tile(sound, (n_segments, 1)) * gains[segments]
    if kind == "microphones":
        x = sources @ microphones(n)
    else:
        x = mixings.mixing(kind, n, n_layers=n_layers, random_state=seed)(sources)
    return Scene(x=x, sources=sources, segments=segments)


def microphones(n: int) -> Floats:
    """Column j is microphone j: its own instrument in full, the next at 0.5, the third at 0.3."""
    return np.asarray(circulant([_NEAREST, _NEXT, _FARTHEST, _NEXT][:n]))


def synthesised(n_samples: int) -> dict[str, Floats]:
    """Four crude instruments, for when there are no recordings. They are always the same."""
    rng = np.random.default_rng(0)
    time = np.arange(n_samples) / RATE

    def notes(length: float, lowest: float, decay: float, tilt: float, vibrato: float) -> Floats:
        """Random notes of `length` seconds, from `lowest` hertz up, with four partials each."""
        index, since = np.divmod(time, length)
        count = int(index[-1]) + 1
        pitch = lowest * 2 ** (rng.choice(_PENTATONIC, count) / 12)[index.astype(int)]
        phase = 2 * np.pi * pitch * since + vibrato * np.sin(2 * np.pi * 5.5 * time)
        partials = sum(np.sin(k * phase + rng.uniform(0, 6)) / k**tilt for k in range(1, 5))
        edges = np.minimum(np.minimum(since, length - since) / 0.01, 1)
        return np.asarray(partials * edges * np.exp(-decay * since))

    beat = time % 0.25
    thump = np.sin(2 * np.pi * 70 * beat) * np.exp(-18 * beat)
    return {
        "drums": thump + 0.6 * rng.normal(size=n_samples) * np.exp(-25 * beat),
        "guitar": notes(0.4, 123.5, decay=4, tilt=1, vibrato=0),
        "piano": notes(0.3, 261.6, decay=7, tilt=2, vibrato=0),
        "violin": notes(0.45, 415.3, decay=0.5, tilt=1, vibrato=0.8),
    }
