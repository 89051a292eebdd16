"""MNE's detectors of eyes, heart and muscle, run on our components."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from everyprobe.core.types import Floats

_WITNESS = "witness"
_PHASE_LOCKED = 0.3  # MNE's own limit for the cross-trial phase statistic
_HEART_SECONDS = 120  # hold enough beats, and MNE looks for them row by row


def like_the_eyes(components: Floats, channel: Floats, rate: float) -> tuple[list[int], Floats]:
    """The components that stand out for following a channel, and each one's correlation."""
    with _as_mne(components, channel, "eog", rate) as (ica, raw):
        found, scores = ica.find_bads_eog(raw, _WITNESS)
    return [*map(int, found)], np.abs(scores)


def locked_to_the_heart(components: Floats, channel: Floats, rate: float) -> list[int]:
    """The components whose phase is the same at each of a channel's beats."""
    rows = slice(round(_HEART_SECONDS * rate))
    with _as_mne(components[rows], channel[rows], "ecg", rate) as (ica, raw):
        return [*map(int, ica.find_bads_ecg(raw, _WITNESS, threshold=_PHASE_LOCKED)[0])]


def muscle_scores(components: Floats, rate: float) -> Floats:
    """By the slope of the log spectrum from 7 to 45 Hz: 0.5 at -0.5, 0.88 if flat, 0.98 at 0.5."""
    with _as_mne(components, components[:, 0], "bio", rate) as (ica, raw):
        return np.asarray(ica.find_bads_muscle(raw)[1])


@contextmanager
def _as_mne(components: Floats, channel: Floats, kind: str, rate: float) -> Iterator[Any]:
    """An `ICA` that leaves its input as it is, and a `Raw` of the components and one channel."""
    import mne
    from mne.preprocessing import ICA

    count = components.shape[1]
    names = [str(at) for at in range(count)]
    with mne.use_log_level("error"):
        info = mne.create_info([*names, _WITNESS], rate, ["eeg"] * count + [kind])
        raw = mne.io.RawArray(np.c_[components, channel].T, info)
        ica = ICA(count, method="imported_eeglab")  # the one method that brings its own matrices
        ica.info, ica.ch_names = mne.pick_info(info, range(count)), names
        ica.current_fit, ica.n_components_, ica.reject_ = "raw", count, None
        ica.pre_whitener_, ica.pca_mean_ = np.ones((count, 1)), np.zeros(count)
        ica.pca_components_ = ica.unmixing_matrix_ = ica.mixing_matrix_ = np.eye(count)
        ica._update_ica_names()
        yield ica, raw
