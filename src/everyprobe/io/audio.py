"""Sound files, through libsndfile."""

import io
from pathlib import Path

import numpy as np

from everyprobe.core.errors import InputError, require_extra
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import AnyArray
from everyprobe.io.paths import check_readable, replacing

SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")


def read_audio(path: Path, most_seconds: int | None = None) -> tuple[AnyArray, int]:
    """The samples, (frames, channels), and their rate."""
    require_extra("learn", "soundfile")
    import soundfile

    check_readable(path)
    try:
        with soundfile.SoundFile(path) as file:
            frames = file.frames
            if most_seconds:
                frames = min(frames, most_seconds * file.samplerate)
            check_unpacked_size(path, 8 * frames * file.channels)
            return file.read(frames, always_2d=True), file.samplerate
    except soundfile.SoundFileError as error:
        raise InputError(f"{path} is not a whole sound file; save it again as WAV.") from error


def seconds(path: Path) -> float:
    """0 for a file that holds no sound."""
    if path.suffix.lower() not in SUFFIXES:
        return 0
    import soundfile

    try:
        return float(soundfile.info(path).duration)
    except soundfile.SoundFileError:
        return 0


def resampled(samples: AnyArray, rate: int, wanted: int) -> AnyArray:
    from scipy.signal import resample_poly  # slow to import

    return samples if rate == wanted else np.asarray(resample_poly(samples, wanted, rate))


def write_audio(path: Path, samples: AnyArray, rate: int, subtype: str = "PCM_16") -> None:
    """A WAV file of 16 bits, clipped at -1 and 1. "FLOAT" and "DOUBLE" hold values of any size."""
    require_extra("learn", "soundfile")
    import soundfile

    if subtype == "PCM_16":
        samples = np.clip(samples, -1, 1)
    n_channels = 1 if samples.ndim == 1 else samples.shape[1]
    with replacing(path) as draft:
        try:
            with soundfile.SoundFile(draft, "w", rate, n_channels, subtype, format="WAV") as file:
                file.software = "everyprobe"  # by which `is_ours` knows it
                file.write(samples)
        except soundfile.SoundFileError as error:
            raise OSError(f"Cannot write {path}: {error}") from error


def as_mp3(samples: AnyArray, rate: int) -> bytes:
    """Small, and every browser plays it."""
    import soundfile

    file = io.BytesIO()
    soundfile.write(file, samples.astype(np.float32), rate, format="MP3")
    return file.getvalue()
