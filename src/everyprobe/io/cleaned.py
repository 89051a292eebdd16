"""A recording with new values in its channels, as an object or as a file."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa

from everyprobe.core.errors import InputError, listing, require_extra
from everyprobe.core.options import spelled
from everyprobe.core.types import Floats
from everyprobe.io import lab_files
from everyprobe.io.audio import write_audio
from everyprobe.io.paths import write_array
from everyprobe.io.safe_csv import write_columns
from everyprobe.io.sources.recordings import Recording

_FORMATS = (".csv", ".npy", ".wav", ".edf", ".fif")

_log = logging.getLogger("everyprobe.recordings")


def check_format(path: Path, recording: Recording) -> None:
    """Refuse, before the fit, what could not be written."""
    if (suffix := path.suffix.lower()) not in _FORMATS:
        raise InputError(f"Cannot write channels to {path}; end the name in {', '.join(_FORMATS)}.")
    if suffix in (".wav", ".edf", ".fif") and not recording.sample_rate:
        raise InputError(
            f"{path} needs a sample rate, and the recording states none; give "
            f"{spelled('sample_rate')} in hertz."
        )
    if suffix in (".edf", ".fif"):
        require_extra("recordings", "mne", "edfio")
    if suffix == ".edf":
        raw = recording.raw
        lab_files.check_edf_names(recording.channels.schema.names if raw is None else raw.ch_names)


def as_raw(recording: Recording, values: Floats) -> lab_files.Raw:
    """A lab's recording keeps its other channels, its events and its sensors' places."""
    if recording.raw is None:
        return lab_files.as_raw(values, recording.channels.schema.names, recording.sample_rate or 1)
    raw = recording.raw.copy().load_data(verbose="error")
    raw[recording.positions, :] = values.T
    return raw


def write(path: Path, recording: Recording, values: Floats) -> None:
    check_format(path, recording)
    suffix = path.suffix.lower()
    if suffix == ".fif":
        lab_files.write_fif(path, as_raw(recording, values))
    elif suffix == ".edf":
        lab_files.write_edf(path, as_raw(recording, values), _units(recording))
    else:
        _write_plain(path, recording, values)


def _units(recording: Recording) -> list[str]:
    if recording.raw is None:
        return [""] * len(recording.channels.schema.names)
    return lab_files.units_of(recording.raw)


def _write_plain(path: Path, recording: Recording, values: Floats) -> None:
    """These formats state no unit, so a lab's recording is written in those that it came in."""
    suffix = path.suffix.lower()
    names = recording.channels.schema.names
    units = _units(recording)
    scales = [lab_files.PER_VOLT.get(unit, 1) for unit in units]
    if any(units):
        shown = listing(dict.fromkeys(filter(None, units)), show=str)
        _log.warning(f"{path} is in the recording's own units ({shown}).")
    if suffix == ".csv" and len(names) == len(recording.positions):  # no column holds vectors
        table = recording.table
        columns = dict(zip(table.offered, table.columns(table.offered), strict=True))
        columns |= dict(zip(recording.positions, map(pa.array, values.T), strict=True))
        if recording.raw is not None:
            for at, volts in columns.items():
                columns[at] = pa.array(np.asarray(volts) * scales[at])
        write_columns(path, [table.names[at] for at in columns], list(columns.values()))
        return
    if recording.raw is not None:
        values = values * np.take(scales, recording.positions)
    if suffix == ".csv":
        write_columns(path, names, list(map(pa.array, values.T)))
    elif suffix == ".npy":
        write_array(path, values)
    else:
        write_audio(path, values, round(recording.sample_rate or 0), exact=True)
