"""The files of EEG and MEG labs, through MNE and edfio."""

import logging
import math
import re
import shutil
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, listing, require_extra
from everyprobe.core.files_read import files_read
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import Floats
from everyprobe.io.paths import check_readable, replacing

Raw = Any  # mne.io.BaseRaw

SUFFIXES = (".edf", ".bdf", ".set", ".vhdr", ".fif", ".fif.gz")
# EEGLAB and BrainVision keep a recording in several files of one stem.
_COMPANIONS = (".set", ".fdt", ".vhdr", ".vmrk", ".eeg")
PER_VOLT = {"µV": 1e6, "mV": 1e3}
# The characters that EDF's header has for a channel's name, and for a number.
_EDF_LABEL = 16
_EDF_NUMBER = 8
_COARSE = 0.02  # of a channel's usual size: a larger step of the 16 bits is warned of

_log = logging.getLogger("everyprobe.recordings")


def is_raw(given: object) -> bool:
    return "mne" in sys.modules and isinstance(given, sys.modules["mne"].io.BaseRaw)


def read_raw(path: Path) -> tuple[Raw, list[str]]:
    """The recording, and what MNE had to say of it."""
    require_extra("recordings", "mne")
    import mne

    check_readable(path)
    with warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("always", RuntimeWarning)
        warnings.filterwarnings("ignore", "This filename .* naming conventions")
        try:
            raw = mne.io.read_raw(path)
            check_unpacked_size(path, 8 * raw.n_times * len(raw.ch_names))
            raw.load_data()
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each of MNE's readers fails in its own way
            raise InputError(
                f"Cannot read {path} ({error}); check that it is one whole, continuous recording, "
                "with any files that belong to it beside it."
            ) from error
    return raw, [str(said.message) for said in caught if said.category is RuntimeWarning]


def note_files(raw: Raw, opened: Path | None) -> None:
    """Every file of the recording is an input. MNE lists only those that hold its samples."""
    paths = [Path(name) for name in (opened, *raw.filenames) if name]
    for path in paths.copy():
        if path.suffix.lower() in _COMPANIONS:
            paths += map(path.with_suffix, _COMPANIONS)
    for header in {path for path in paths if path.suffix.lower() == ".vhdr" and path.is_file()}:
        markers = re.findall(r"(?im)^MarkerFile=(.+)", header.read_text(errors="replace"))
        paths += [header.parent / name.strip() for name in markers]
    for path in filter(Path.is_file, paths):
        files_read().add(path)


def signal_channels(raw: Raw) -> list[int]:
    """The brain's channels that are not marked bad. Failing two of those, all but the triggers."""
    import mne

    kinds = dict.fromkeys(("meg", "eeg", "seeg", "ecog", "dbs", "fnirs"), True)
    picked = mne.pick_types(raw.info, ref_meg=False, **kinds).tolist()
    if len(picked) > 1:
        return list(picked)
    channels = enumerate(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    return [at for at, (name, kind) in channels if kind != "stim" and name not in raw.info["bads"]]


def units_of(raw: Raw) -> list[str]:
    """Those in which the file stated its values. MNE holds volts, whatever they were."""
    from mne.io.constants import FIFF

    stated = getattr(raw, "_orig_units", None) or {}
    held = {FIFF.FIFF_UNIT_V: "V", FIFF.FIFF_UNIT_T: "T", FIFF.FIFF_UNIT_T_M: "T/m"}
    units = []
    for channel, kind in zip(raw.info["chs"], raw.get_channel_types(), strict=True):
        unit = stated.get(channel["ch_name"], held.get(channel["unit"], ""))
        units.append("" if unit == "n/a" or kind == "stim" else unit)
    return units


def as_raw(values: Floats, names: Sequence[str], rate: float) -> Raw:
    """Channels of no known kind or unit."""
    import mne

    return mne.io.RawArray(values.T, mne.create_info(list(names), rate), verbose="error")


def write_fif(path: Path, raw: Raw) -> None:
    with TemporaryDirectory() as folder:  # MNE insists on the name's ending
        files = raw.save(Path(folder, "clean_raw.fif"), fmt="double", verbose="error")
        if len(files) > 1:
            raise InputError(f"{path} would pass the 2 GB that a FIF file holds; write a .npy.")
        with replacing(path) as draft:
            shutil.copyfile(files[0], draft)


def check_edf_names(names: Sequence[str]) -> None:
    def fits(name: str) -> bool:
        return len(name) <= _EDF_LABEL and name.isascii() and name.isprintable()

    if unfit := [name for name in names if not fits(name)]:
        raise InputError(
            f"EDF takes names of up to {_EDF_LABEL} ASCII characters, which rules out "
            f"{listing(unfit)}; write a .fif or a .csv."
        )


def write_edf(path: Path, raw: Raw, units: Sequence[str]) -> None:
    """Each channel gets the 16 bits for its own range. Events and the start time are kept."""
    import edfio

    length, seconds = _record(raw.n_times, raw.info["sfreq"])
    if padding := -raw.n_times % length:
        _log.warning(f"EDF needs whole records, so {path} repeats its last sample {padding} times.")
    signals, coarse = [], []
    for name, unit, values in zip(raw.ch_names, units, raw.get_data(), strict=True):
        if unit == "V" and np.abs(values).max() < 1:
            unit = "µV"
        samples = np.pad(values * PER_VOLT.get(unit, 1), (0, padding), "edge")
        usual_size = np.median(np.abs(samples - np.median(samples)))
        if np.ptp(samples) / 2**16 > _COARSE * usual_size > 0:
            coarse.append(name)
        about = {"label": name, "physical_dimension": unit.replace("µ", "u")}
        if np.abs(samples).max() < 2**15 and (samples == samples.round()).all():
            about["physical_range"] = (-32768, 32767)  # a trigger stays exact
        signals.append((samples, about))
    events = (
        edfio.EdfAnnotation(mark["onset"] - raw.first_time, mark["duration"], mark["description"])
        for mark in raw.annotations
    )
    start = raw.info["meas_date"]
    dated = start and 1985 <= start.year <= 2084  # the years that EDF can write
    try:
        file = edfio.Edf(
            [edfio.EdfSignal(samples, length / seconds, **about) for samples, about in signals],
            recording=edfio.Recording(startdate=start.date() if dated else None),
            starttime=start.time() if dated else None,
            data_record_duration=seconds,
            annotations=events,
        )
    except ValueError as error:
        raise InputError(f"EDF cannot hold this recording ({error}); write a .fif.") from error
    with replacing(path) as draft:
        file.write(draft)
    if coarse:
        warnings.warn(
            f"Spikes leave EDF's 16 bits too coarse for {listing(coarse)}; write a .fif or a .csv.",
            stacklevel=4,
        )


def _record(n_rows: int, rate: float) -> tuple[int, float]:
    """The rows and seconds of a record. The header has eight characters for its seconds."""
    lengths = range(1, 4 * math.ceil(rate) + 1)
    seconds = {length: float(f"{length / rate:.7f}"[:_EDF_NUMBER]) for length in lengths}

    def flaws(length: int) -> tuple[float, int, float]:
        """Gravest first: the error in the rate, the rows of padding, the distance from 1 s."""
        rate_error = round(abs(seconds[length] * rate / length - 1), 9)
        return rate_error, -n_rows % length, abs(length - rate)

    best = min((length for length in lengths if seconds[length] >= 1e-4), key=flaws)
    return best, seconds[best]
