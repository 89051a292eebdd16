"""The files of EEG and MEG labs, through MNE and edfio."""

import logging
import math
import shutil
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, listing, require_extra
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import Floats
from everyprobe.io.paths import check_readable, replacing

Raw = Any  # mne.io.BaseRaw

SUFFIXES = (".edf", ".bdf", ".set", ".vhdr", ".fif", ".fif.gz")
PER_VOLT = {"µV": 1e6, "mV": 1e3}
_EDF_LABEL, _EDF_NUMBER = 16, 8  # characters
_COARSE = 0.02  # of a channel's usual size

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
    return raw, [str(each.message) for each in caught if each.category is RuntimeWarning]


def signal_channels(raw: Raw) -> list[int]:
    """The brain's channels that are not marked bad. Failing two of those, all but the triggers."""
    import mne

    kinds = dict.fromkeys(("meg", "eeg", "seeg", "ecog", "dbs", "fnirs"), True)
    picked = mne.pick_types(raw.info, ref_meg=False, **kinds).tolist()
    named = enumerate(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    others = [at for at, (name, kind) in named if kind != "stim" and name not in raw.info["bads"]]
    return list(picked) if len(picked) > 1 else others


def units_of(raw: Raw) -> list[str]:
    """Those in which the file stated its values. MNE holds volts, whatever they were."""
    from mne.io.constants import FIFF

    stated = getattr(raw, "_orig_units", None) or {}
    held = {FIFF.FIFF_UNIT_V: "V", FIFF.FIFF_UNIT_T: "T", FIFF.FIFF_UNIT_T_M: "T/m"}
    units = [stated.get(each["ch_name"], held.get(each["unit"], "")) for each in raw.info["chs"]]
    kinds = zip(units, raw.get_channel_types(), strict=True)
    return ["" if unit == "n/a" or kind == "stim" else unit for unit, kind in kinds]


def as_raw(values: Floats, names: Sequence[str], rate: float) -> Raw:
    """Channels of no known kind or unit."""
    import mne

    return mne.io.RawArray(values.T, mne.create_info(list(names), rate), verbose="error")


def write_fif(path: Path, raw: Raw) -> None:
    with TemporaryDirectory() as folder:  # MNE insists on the name's ending
        (own, *more) = raw.save(Path(folder, "clean_raw.fif"), fmt="double", verbose="error")
        if more:
            raise InputError(f"{path} would pass the 2 GB that a FIF file holds; write a .npy.")
        with replacing(path) as draft:
            shutil.copyfile(own, draft)


def check_edf_names(names: Sequence[str]) -> None:
    if unfit := [n for n in names if len(n) > _EDF_LABEL or not (n.isascii() and n.isprintable())]:
        raise InputError(
            f"EDF takes names of up to {_EDF_LABEL} ASCII characters, which rules out "
            f"{listing(unfit)}; write a .fif or a .csv."
        )


def write_edf(path: Path, raw: Raw, units: Sequence[str]) -> None:
    """Each channel gets the 16 bits for its own range. Events and the start time are kept."""
    import edfio

    rate, start = raw.info["sfreq"], raw.info["meas_date"]
    length, seconds = _record(raw.n_times, rate)
    if padding := -raw.n_times % length:
        _log.warning(f"EDF needs whole records, so {path} repeats its last sample {padding} times.")
    signals, coarse = [], []
    for name, unit, values in zip(raw.ch_names, units, raw.get_data(), strict=True):
        unit = "µV" if unit == "V" and np.abs(values).max() < 1 else unit
        own = np.pad(values * PER_VOLT.get(unit, 1), (0, padding), "edge")
        usual = np.median(np.abs(own - np.median(own)))
        coarse += [name] * bool(np.ptp(own) / 2**16 > _COARSE * usual > 0)
        whole = np.abs(own).max() < 2**15 and (own == own.round()).all()  # a trigger stays exact
        labels = {"label": name, "physical_dimension": unit.replace("µ", "u")}
        signals.append((own, labels | ({"physical_range": (-32768, 32767)} if whole else {})))
    events = (
        edfio.EdfAnnotation(each["onset"] - raw.first_time, each["duration"], each["description"])
        for each in raw.annotations
    )
    dated = start and 1985 <= start.year <= 2084  # the years that EDF can write
    try:
        file = edfio.Edf(
            [edfio.EdfSignal(own, length / seconds, **labels) for own, labels in signals],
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
    seconds = {n: float(f"{n / rate:.7f}"[:_EDF_NUMBER]) for n in lengths}
    fit = [n for n in lengths if seconds[n] >= 1e-4]
    best = min(
        fit, key=lambda n: (round(abs(seconds[n] * rate / n - 1), 9), -n_rows % n, abs(n - rate))
    )
    return best, seconds[best]
