"""What MNE leaves out when it reads EDF and BDF: the units, each signal's rate, and the pauses."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import require_extra
from everyprobe.core.types import Floats
from everyprobe.io.lab.units import NO_UNIT, Unit, edf_gains, unit_named

Edf = Any  # edfio.Edf or edfio.Bdf

SUFFIXES = (".edf", ".bdf")
HEADER_BYTES = 256  # before those of the signals


def read_original(path: Path, raw: Any) -> Edf | None:
    """The file as it is stored, or None if it breaks the standard in a way that MNE forgives."""
    require_extra("recordings", "edfio")
    import edfio

    try:
        with warnings.catch_warnings(action="ignore"):  # MNE has said the same
            if path.suffix.lower() == ".bdf":
                original = edfio.read_bdf(path, header_encoding="latin-1")
            else:
                original = edfio.read_edf(path, lazy_load_data=False, header_encoding="latin-1")
        steps = [step_of(signal) for signal in original.signals]
    except (ValueError, ZeroDivisionError):
        return None
    return original if len(steps) == len(raw.ch_names) else None


def step_of(signal: Any) -> float:
    """What one digital step is worth, in the signal's unit."""
    physical = signal.physical_max - signal.physical_min
    return float(physical / (signal.digital_max - signal.digital_min))


def stated_units(original: Edf, raw: Any) -> list[Unit]:
    signals = zip(original.signals, raw.get_channel_types(), strict=True)
    return [
        NO_UNIT if kind == "stim" else unit_named(signal.physical_dimension)
        for signal, kind in signals
    ]


def mend_volts(raw: Any, units: list[Unit]) -> None:
    """MNE takes a voltage that is spelled in a way that it does not know, such as UV, for volts."""
    for at, (unit, applied) in enumerate(zip(units, edf_gains(raw).values(), strict=True)):
        if unit.is_voltage and unit.size != applied:
            raw[at, :] = raw.get_data([at]) * (unit.size / applied)


def close_pauses(original: Edf, raw: Any) -> int:
    """Move the events onto their samples, which MNE has joined across any pauses, and count those.

    Each pause gets the two marks that MNE gives to a joint.
    """
    import mne

    if "+D" not in original.reserved:
        return 0
    starts, seconds = _record_starts(original), original.data_record_duration
    resumed = 1 + np.flatnonzero(np.diff(starts) - seconds > 0.5 / raw.info["sfreq"])
    if not len(resumed):
        return 0

    def joined(time: float) -> float:
        record = max(int(np.searchsorted(starts, time, side="right")) - 1, 0)
        return float(record * seconds + min(time - starts[record], seconds))

    events = mne.Annotations([], [], [])
    for onset, duration, text in original.annotations:
        description, _, channel = text.partition("@@")
        length = joined(onset + (duration or 0)) - joined(onset)
        if channel in raw.ch_names:
            events.append(joined(onset), length, description, [[channel]])
        else:
            events.append(joined(onset), length, text)
    for description in ("BAD boundary", "EDGE boundary"):
        for record in resumed:
            events.append(record * seconds, 0, description)
    raw.set_annotations(events, emit_warning=False)
    return len(resumed)


def _record_starts(original: Edf) -> Floats:
    """In seconds after the first. Each record's notes open with its time, which edfio hides."""
    records = original._timekeeping_signal.digital.reshape(original.num_data_records, -1)
    starts = np.array([float(record.tobytes().partition(b"\x14")[0]) for record in records])
    return np.asarray(starts - starts[0])
