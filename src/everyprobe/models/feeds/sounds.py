"""Sound files, at the model's rate and within its length."""

import math
from collections.abc import Sequence
from typing import Any

from everyprobe.core.errors import InputError, require_extra
from everyprobe.io import audio
from everyprobe.models.feeds.feed import Item
from everyprobe.models.feeds.media import Media
from everyprobe.models.network import Network

_HOP, _FRAME = 0.01, 0.025  # seconds, of the filter banks whose processors count in frames


class Sounds(Media):
    def __init__(self, given: Sequence[Any], network: Network) -> None:
        require_extra("models", "soundfile")
        super().__init__(given, network, "sound")
        self._most_seconds = _most_seconds(self._processor)

    def _reading(self, row: int) -> None:
        self._n_truncated += audio.seconds(self._path(row)) > self._most_seconds

    def _item(self, row: int) -> Item:
        samples, own_rate = audio.read_audio(self._path(row))
        if not len(samples):
            raise InputError(f"{self._path(row)} holds no sound; leave its row out.")
        rate = getattr(self._processor, "sampling_rate", own_rate)
        samples = audio.resampled(samples.mean(axis=1), own_rate, rate).astype("f4")
        if self._most_seconds < math.inf:  # some processors would take parts at random
            samples = samples[: round(self._most_seconds * rate)]
        real_share = len(samples) / getattr(self._processor, "n_samples", len(samples))
        return Item([row], self._processed(samples, sampling_rate=rate), real_share)


def _most_seconds(processor: Any) -> float:
    """Processors state it in samples, or in frames."""
    for name in ("n_samples", "nb_max_samples"):
        if n_samples := getattr(processor, name, None):
            return float(n_samples / processor.sampling_rate)
    n_frames = getattr(processor, "max_length", None)
    return (n_frames - 1) * _HOP + _FRAME if n_frames else math.inf
