"""A folder of recordings, one subfolder per instrument, as mono sound at one rate."""

from pathlib import Path

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats
from everyprobe.io.audio import SUFFIXES, read_audio
from everyprobe.rows.natural_sort import natural_key

_FRAME_SECONDS = 0.02
_SEARCHED_SECONDS = 300
_SILENCE = 0.05  # of the loudest frame's size: 26 dB down


def read_instruments(folder: Path, rate: int, n_samples: int) -> dict[str, Floats]:
    """The first samples of each instrument: its files end to end, each without leading silence."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give one that holds a folder per instrument.")
    folders = [path for path in _visible(folder) if path.is_dir()]
    if len(folders) < 2:
        raise InputError(
            f"{folder} needs a folder for each of two or more instruments, such as "
            f"{folder / 'piano'}; move the recordings into those."
        )
    return {path.name: _instrument(path, rate, n_samples) for path in folders}


def _visible(folder: Path) -> list[Path]:
    shown = (path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    return sorted(shown, key=lambda path: natural_key(path.name))


def _instrument(folder: Path, rate: int, n_samples: int) -> Floats:
    files = [path for path in _visible(folder) if path.suffix.lower() in SUFFIXES]
    if not files:
        raise InputError(
            f"{folder} holds no sound file; add one ({', '.join(SUFFIXES)}), or move the folder."
        )
    sound = np.empty(0)
    for path in files:
        sound = np.concatenate([sound, _audible(path, rate, n_samples)])
        if len(sound) >= n_samples:
            return sound[:n_samples]
    raise InputError(
        f"{folder} holds {len(sound) / rate:.2f} s of sound after its leading silence, and the "
        f"study needs {n_samples / rate:g} s; add a longer recording."
    )


def _audible(path: Path, rate: int, n_samples: int) -> Floats:
    from scipy.signal import resample_poly  # slow to import

    samples, file_rate = read_audio(path, _SEARCHED_SECONDS)
    if not np.isfinite(samples).all():
        raise InputError(f"{path} holds samples that are not numbers; save it again as WAV.")
    mono = samples.mean(axis=1)
    frame = max(round(_FRAME_SECONDS * file_rate), 2)
    levels = mono[: len(mono) - len(mono) % frame].reshape(-1, frame).std(axis=1)
    if not levels.any():
        return np.empty(0)
    first = frame * int(np.argmax(levels >= _SILENCE * levels.max()))
    kept = mono[first : first + file_rate * (n_samples // rate + 2)]
    return np.asarray(resample_poly(kept - kept.mean(), rate, file_rate))
