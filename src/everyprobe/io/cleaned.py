"""A recording with new values in its channels, as an object or as a file.

A file holds what the input held. What its format has no room for is said, or else refused.
"""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.errors import InputError, counted, listing, require_extra
from everyprobe.core.options import spelled
from everyprobe.core.types import Floats
from everyprobe.io.audio import write_audio
from everyprobe.io.lab import edf_writing, epochs
from everyprobe.io.lab.edf_reading import SUFFIXES as EDF_SUFFIXES
from everyprobe.io.lab.edf_reading import Edf
from everyprobe.io.lab.fif_writing import write_fif
from everyprobe.io.lab.reading import Lab, Raw
from everyprobe.io.lab.units import NO_UNIT
from everyprobe.io.paths import replacing, write_array
from everyprobe.io.safe_csv import write_columns
from everyprobe.io.sources.recordings import Recording

_LAB_FORMATS = (*EDF_SUFFIXES, ".fif")
_FORMATS = (".csv", ".npy", ".wav", *_LAB_FORMATS)
_NUMBER = r"^\s*[-+\x{2212}]?[\d.,]*([eE][-+]?\d+)?\s*$"
_IDENTIFIER = r"^\s*(0\d|[-+]?\d{16,}\s*$)"  # as a number it would lose zeros or digits

_log = logging.getLogger("everyprobe.recordings")


def check_format(path: Path, recording: Recording) -> None:
    """Refuse, before the fit, what could not be written."""
    _check_suffix(path, recording)
    if path.suffix.lower() in EDF_SUFFIXES:
        _edf(path.suffix.lower(), recording, np.zeros(recording.channels.values.shape))


def as_object(recording: Recording, change: Floats) -> Any:
    """A lab's recording as a new `Raw` or `Epochs`, and any other as an array."""
    return _array(recording, change) if recording.lab is None else _mne(recording, change)


def write(path: Path, recording: Recording, change: Floats) -> None:
    """Write the recording, with `change` added to the channels of the fit."""
    _check_suffix(path, recording)
    suffix = path.suffix.lower()
    if suffix in EDF_SUFFIXES:
        _write_edf(path, recording, change)
    elif suffix == ".fif":
        write_fif(path, _mne(recording, change))
    elif suffix == ".csv":
        _write_csv(path, recording, change)
    elif suffix == ".npy":
        write_array(path, _array(recording, change))
    else:
        _write_wav(path, recording, change)
    if recording.lab and suffix not in _LAB_FORMATS:
        units = dict.fromkeys(unit.name for unit in recording.lab.units if unit.name)
        if units:
            _log.warning(f"{path} is in the recording's own units ({listing(units, show=str)}).")
    if lost := _lost(suffix, recording):
        _log.warning(f"{path} does not hold {'; '.join(lost)}.")


def _check_suffix(path: Path, recording: Recording) -> None:
    suffix, rate = path.suffix.lower(), recording.sample_rate
    if suffix not in _FORMATS:
        raise InputError(f"Cannot write channels to {path}; end the name in {', '.join(_FORMATS)}.")
    if suffix in (".wav", *_LAB_FORMATS) and not rate:
        raise InputError(
            f"{path} needs a sample rate, and the recording states none; give "
            f"{spelled('sample_rate')} in hertz."
        )
    if suffix == ".wav" and rate and rate != round(rate):
        raise InputError(f"WAV cannot hold a rate of {rate:g} Hz; write a .fif or a .csv.")
    if suffix in _LAB_FORMATS:
        require_extra("recordings", "mne", "edfio")


def _changed(recording: Recording, change: Floats) -> Floats:
    """The channels of the fit, in the units that the input stated."""
    sizes = np.array([unit.size for unit in recording.units])
    return np.asarray((recording.stored.values + change) / sizes)


def _array(recording: Recording, change: Floats) -> Floats:
    if recording.matrix is None:
        return _changed(recording, change)
    whole = np.array(recording.matrix, float)
    whole[:, [recording.table.offered.index(at) for at in recording.positions]] += change
    return whole


def _raw(recording: Recording, change: Floats) -> Raw:
    """It keeps its other channels, its events and its sensors' places."""
    lab, fitted = _as_lab(recording)
    raw = lab.raw.copy().load_data(verbose="error")
    raw[fitted, :] = (recording.stored.values + change).T
    return raw


def _mne(recording: Recording, change: Floats) -> Raw | epochs.Epochs:
    raw, lab = _raw(recording, change), recording.lab
    return raw if lab is None or lab.epochs is None else epochs.with_values(lab.epochs, raw)


def _as_lab(recording: Recording) -> tuple[Lab, list[int]]:
    """A table becomes channels of no known unit. It also gives the places of the fitted ones."""
    import mne

    if recording.lab:
        return recording.lab, recording.positions
    if recording.holds_vectors:
        names, values = list(recording.stored.schema.names), recording.stored.values.T
        fitted = list(range(len(names)))
    else:
        kept = sorted([*recording.positions, *recording.companions])
        names = [recording.table.names[at] for at in kept]
        values = np.array([recording.column(at) for at in kept])
        fitted = [kept.index(at) for at in recording.positions]
    kinds = [
        "stim" if at not in fitted and (channel == channel.round()).all() else "misc"
        for at, channel in enumerate(values)
    ]
    info = mne.create_info(names, recording.sample_rate, kinds, verbose="error")
    return Lab(mne.io.RawArray(values, info, verbose="error"), [NO_UNIT] * len(names)), fitted


def _edf(suffix: str, recording: Recording, change: Floats) -> Edf:
    lab, fitted = _as_lab(recording)
    if edf_writing.is_copied(lab, suffix):
        return edf_writing.changed_copy(lab, dict(zip(fitted, change.T, strict=True)))
    return edf_writing.new_file(lab, _raw(recording, change), fitted, suffix)


def _write_edf(path: Path, recording: Recording, change: Floats) -> None:
    suffix, lab = path.suffix.lower(), recording.lab
    file = _edf(suffix, recording, change)
    content = bytearray(file.to_bytes())
    if lab and edf_writing.is_copied(lab, suffix):
        content[: len(lab.header)] = lab.header
        if lab.n_pauses:
            _log.warning(f"{path} keeps the pauses, after which MNE misplaces events; try a .fif.")
    with replacing(path) as draft:
        draft.write_bytes(content)
    if (padding := max(len(signal.digital) for signal in file.signals) - len(recording.stored)) > 0:
        _log.warning(
            f"{path} needs whole records, so it ends in {counted(padding, 'more row')}, marked "
            f"{edf_writing.PADDING_MARK}."
        )


def _write_wav(path: Path, recording: Recording, change: Floats) -> None:
    before = _array(recording, np.zeros_like(change))
    # Single precision plays everywhere, so it serves wherever it holds the input.
    is_single = np.allclose(before, before.astype(np.float32), rtol=1e-12, atol=0, equal_nan=True)
    rate = round(recording.sample_rate or 0)
    write_audio(path, _array(recording, change), rate, "FLOAT" if is_single else "DOUBLE")


def _write_csv(path: Path, recording: Recording, change: Floats) -> None:
    fitted = [pa.array(channel) for channel in _changed(recording, change).T]
    if recording.holds_vectors:
        write_columns(path, recording.stored.schema.names, fitted)
        return
    by_position = dict(zip(recording.positions, fitted, strict=True))
    table = recording.table
    order = list(dict.fromkeys([*table.offered, *by_position]))
    columns = [by_position[at] if at in by_position else _unfitted(recording, at) for at in order]
    write_columns(path, [table.names[at] for at in order], columns)


def _unfitted(recording: Recording, position: int) -> Any:
    """Text that spells numbers is written as the channels are, whatever its decimal mark was."""
    column = recording.table.column(position)
    if recording.lab:
        return pa.array(np.asarray(column) / recording.lab.units[position].size)
    if column.type not in (pa.string(), pa.large_string()):
        return column
    spells_numbers = pc.all(pc.match_substring_regex(column, _NUMBER)).as_py()
    if not spells_numbers or pc.any(pc.match_substring_regex(column, _IDENTIFIER)).as_py():
        return column
    try:
        return pa.array(recording.column(position), from_pandas=True)
    except InputError:  # such as dates with points in them
        return column


def _lost(suffix: str, recording: Recording) -> list[str]:
    """What the input holds, and a file of this format does not."""
    lab, table = recording.lab, recording.table
    lost = []
    held = recording.positions
    if suffix in _LAB_FORMATS and not recording.holds_vectors:
        held = table.offered if lab else [*held, *recording.companions]
    elif recording.matrix is not None or (suffix == ".csv" and not recording.holds_vectors):
        held = table.offered
    if missing := [table.names[at] for at in table.offered if at not in held]:
        lost.append(f"the {'channels' if lab else 'columns'} {listing(missing)}")
    if lab is None or edf_writing.is_copied(lab, suffix):
        return lost
    info = lab.raw.info
    is_plain = suffix not in _LAB_FORMATS
    slower = [table.names[at] for at in held if lab.rates[at] < info["sfreq"]]
    holds_start = suffix == ".fif" or (not is_plain and edf_writing.has_start(lab.raw))
    phrases = {
        f"the lower rates of {listing(slower)}": slower and suffix not in EDF_SUFFIXES,
        "the lengths of the pauses": lab.n_pauses,
        "the division into epochs": lab.joins and suffix != ".fif",
        "the events": len(lab.raw.annotations) and is_plain,
        "the start time": info["meas_date"] and not holds_start,
        f"the marks that {listing(info['bads'])} are bad": info["bads"] and suffix != ".fif",
        "the sensors' places": info["dig"] and suffix != ".fif",
        "the projectors": info["projs"] and suffix != ".fif",
    }
    return lost + [phrase for phrase, applies in phrases.items() if applies]
