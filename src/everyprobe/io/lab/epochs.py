"""Epochs, which are separated as one recording that runs through them all."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import Floats

Epochs = Any  # mne.BaseEpochs


def is_epochs(given: object) -> bool:
    return "mne" in sys.modules and isinstance(given, sys.modules["mne"].BaseEpochs)


def read_epochs(path: Path) -> Epochs | None:
    """None if the file holds no epochs that can be read."""
    import mne

    try:
        if path.suffix.lower() == ".set":
            return mne.read_epochs_eeglab(path, verbose="error")
        epochs = mne.read_epochs(path, proj=False, preload=False, verbose="error")
        check_unpacked_size(path, 8 * len(epochs) * len(epochs.times) * len(epochs.ch_names))
        with mne.use_log_level("error"):
            return epochs.load_data()
    except (InputError, MemoryError):
        raise
    except Exception:  # the caller says why it is no continuous recording either
        return None


def loaded(epochs: Epochs) -> Epochs:
    """A copy, since loading drops the epochs that fail their limits."""
    import mne

    with mne.use_log_level("error"):
        epochs = epochs.copy().load_data()
    if not len(epochs):
        raise InputError("Every epoch was dropped; loosen the limits that rejected them.")
    return epochs


def end_to_end(epochs: Epochs) -> Any:
    """A `Raw` of loaded epochs, with each one's event as an annotation."""
    import mne

    raw = mne.io.RawArray(np.hstack(epochs.get_data()), epochs.info.copy(), verbose="error")
    rows = len(epochs.times) * np.arange(len(epochs)) + np.abs(epochs.times).argmin()
    names = {code: name for name, code in epochs.event_id.items()}
    texts = [names.get(code, str(code)) for code in epochs.events[:, 2]]
    return raw.set_annotations(mne.Annotations(raw.times[rows], 0, texts), verbose="error")


def with_values(epochs: Epochs, raw: Any) -> Epochs:
    """A copy of the epochs, with the values of a `Raw` that runs through them."""
    copy = epochs.copy()
    copy.get_data(copy=False)[:] = np.split(raw.get_data(), len(epochs), axis=1)
    return copy


def less_baselines(epochs: Epochs, change: Floats) -> Floats:
    """A change of the rows, shifted so that it moves no epoch's baseline."""
    if epochs.baseline is None:
        return change
    start, end = epochs.baseline
    slack = 0.01 / epochs.info["sfreq"]  # a file rounds these times
    is_baseline = (start - slack <= epochs.times) & (epochs.times <= end + slack)
    if not is_baseline.any():  # it was cropped away
        return change
    each = change.reshape(len(epochs), len(epochs.times), -1)
    return np.reshape(each - each[:, is_baseline].mean(axis=1, keepdims=True), change.shape)
