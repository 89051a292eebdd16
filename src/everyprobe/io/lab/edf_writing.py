"""EDF and BDF: the original file with new values in some signals, or else a new file.

MNE's own export would pad to whole seconds, round the rate and the triggers, and flatten MEG.
"""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, listing
from everyprobe.core.types import Floats
from everyprobe.io.lab.edf_reading import Edf, step_of
from everyprobe.io.lab.reading import Lab, Raw
from everyprobe.io.lab.units import Unit, readable

PADDING_MARK = "BAD_ACQ_SKIP"  # MNE's name for samples that were not recorded

# The characters that the header has for a channel's name, and for a number or a unit.
_LABEL, _NUMBER = 16, 8
_YEARS = range(1985, 2085)
_BITS = {".edf": 16, ".bdf": 24}
_COARSE = 0.01  # of a channel's usual size: no sample may be rounded by more
_TIME_BYTES = 30  # of a record's time, or of an event's onset and duration
_RECORDS_TRIED = 10
_MOST_RECORD_BYTES = 8 * 2**20  # EDFbrowser opens records of up to 10 MB


def is_copied(lab: Lab, suffix: str) -> bool:
    """Whether the recording is a file of this very format."""
    return type(lab.original).__name__.lower() == suffix[1:]


def changed_copy(lab: Lab, changes: Mapping[int, Floats]) -> Edf:
    """The original, with a change added to some signals. All else stays bit for bit."""
    from scipy.signal import resample  # slow to import

    assert lab.original is not None
    file = lab.original.copy()
    signals = file.signals
    for at, change in changes.items():
        signal, unit = signals[at], lab.units[at]
        if len(change) != len(signal.digital):  # MNE raised its rate to that of a faster signal
            change = np.asarray(resample(change, len(signal.digital)))
        if not change.any():
            continue
        steps = np.round(change / unit.size / step_of(signal))
        digital = signal.digital + steps
        moved = digital[steps != 0]
        if ((signal.digital_min <= moved) & (moved <= signal.digital_max)).all():
            signal.digital[:] = digital
            continue
        values = signal.data * unit.size + change  # these need a wider range than the header's
        if unit.name == "V":  # eight characters cannot state so small a range
            unit = readable(unit, np.abs(values).max())
            signal.physical_dimension = _ascii(unit)
        signal.update_data(values / unit.size)
    return file


def new_file(lab: Lab, raw: Raw, fitted: Sequence[int], suffix: str) -> Edf:
    """`raw` is the lab's, with new values. What the format cannot hold rightly is refused."""
    _check_names(raw.ch_names, suffix)
    if lab.original is None:
        records = _records(raw, suffix)
    else:
        seconds = lab.original.data_record_duration
        records = [(round(seconds * raw.info["sfreq"]), seconds)]
    # edfio rejects a few long recordings for its own rounding, and takes them with another record.
    for length, seconds in records[:_RECORDS_TRIED]:
        try:
            return _in_records(lab, raw, fitted, suffix, length, seconds)
        except InputError:
            raise
        except ValueError as error:
            cause = error
    raise _refusal(suffix, f"this recording ({cause})", "a .fif or a .csv") from cause


def _in_records(
    lab: Lab, raw: Raw, fitted: Sequence[int], suffix: str, length: int, seconds: float
) -> Edf:
    import edfio

    rate, events = raw.info["sfreq"], _events(raw)
    if padding := -raw.n_times % length:
        events.append(edfio.EdfAnnotation(raw.n_times / rate, padding / rate, PADDING_MARK))
    start = raw.info["meas_date"] + timedelta(seconds=raw.first_time) if has_start(raw) else None
    signals = []
    for at, name in enumerate(raw.ch_names):
        if lab.original is not None and lab.rates[at] < rate and at not in fitted:
            values = lab.original.signals[at].data * lab.units[at].size
            own_rate = lab.rates[at]
        else:
            values = np.pad(raw.get_data([at])[0], (0, padding), "edge")
            own_rate = length / seconds
        is_code = lab.kinds[at] == "stim"
        signals.append(_signal(name, values, own_rate, lab.units[at], is_code, suffix))
    return (edfio.Edf if suffix == ".edf" else edfio.Bdf)(
        signals,
        recording=edfio.Recording(startdate=start.date() if start else None),
        starttime=start.time() if start else None,
        data_record_duration=seconds,
        annotations=events,
    )


def has_start(raw: Raw) -> bool:
    """Whether it has a date that the header can state."""
    return bool(raw.info["meas_date"]) and raw.info["meas_date"].year in _YEARS


def _signal(name: str, values: Floats, rate: float, unit: Unit, is_code: bool, suffix: str) -> Any:
    """It gets all the bits for its own range. Whole numbers stay exact if they can."""
    import edfio

    unit = readable(unit, np.abs(values).max())
    values = values / unit.size
    n_levels = 2 ** _BITS[suffix]
    wider = "a .bdf or a .fif" if suffix == ".edf" else "a .fif"
    exact_range = None
    if np.allclose(values, values.round(), rtol=1e-12, atol=0):
        values = values.round()
        if -n_levels / 2 <= values.min() and values.max() < n_levels / 2:
            exact_range = (-n_levels // 2, n_levels // 2 - 1)
        elif np.ptp(values) < n_levels:
            exact_range = (int(values.min()), int(values.min()) + n_levels - 1)
        elif is_code:
            raise _refusal(suffix, f"the codes of {name!r} in {_BITS[suffix]} bits", wider)
    signal = (edfio.EdfSignal if suffix == ".edf" else edfio.BdfSignal)(
        values, rate, label=name, physical_dimension=_ascii(unit), physical_range=exact_range
    )
    usual_size = np.median(np.abs(values - np.median(values))) or np.ptp(values)
    if np.abs(signal.data - values).max() > _COARSE * usual_size > 0:
        problem = f"{name!r}, for which spikes or tiny values leave its steps too coarse"
        raise _refusal(suffix, problem, wider)
    return signal


def _ascii(unit: Unit) -> str:
    name = unit.name.replace("µ", "u").replace("°", "deg")
    return name.encode("ascii", "replace").decode()[:_NUMBER]


def _refusal(suffix: str, problem: str, instead: str) -> InputError:
    return InputError(f"{suffix[1:].upper()} cannot hold {problem}; write {instead}.")


def _check_names(names: Sequence[str], suffix: str) -> None:
    def fits(name: str) -> bool:
        return len(name) <= _LABEL and name.isascii() and name.isprintable()

    if unfit := [name for name in names if not fits(name)]:
        problem = f"{listing(unfit)}, since its names have up to {_LABEL} ASCII characters"
        raise _refusal(suffix, problem, "a .fif or a .csv")


def _events(raw: Raw) -> list[Any]:
    """An event of some channels is written once for each, in the form that MNE reads back."""
    import edfio

    marks = raw.annotations
    fields = zip(marks.onset, marks.duration, marks.description, marks.ch_names, strict=True)
    return [
        edfio.EdfAnnotation(float(onset - raw.first_time), float(duration), str(text) + channel)
        for onset, duration, text, channels in fields
        for channel in [f"@@{name}" for name in channels] or [""]
    ]


def _records(raw: Raw, suffix: str) -> list[tuple[int, float]]:
    """The rows and seconds that a record might have, the best first.

    A file is whole records, and its header has 8 characters for their seconds.
    """
    n_rows, rate = raw.n_times, raw.info["sfreq"]
    row_bytes = len(raw.ch_names) * _BITS[suffix] // 8
    # Every record has room for the longest note, so short ones would be mostly empty.
    note_bytes = 2 * _TIME_BYTES + max((len(event.text) for event in _events(raw)), default=0)
    divisors = [count for count in range(1, math.isqrt(n_rows) + 1) if not n_rows % count]
    lengths = {*range(1, 4 * math.ceil(rate) + 1), *(n_rows // count for count in divisors)}
    lengths |= set(divisors)
    seconds = {length: float(f"{length / rate:.7f}"[:_NUMBER]) for length in lengths}

    def flaws(length: int) -> tuple[float, bool, int, bool, float]:
        """Gravest first."""
        rate_error = round(abs(seconds[length] * rate / length - 1), 9)
        is_wasteful = length < n_rows and length * row_bytes < 2 * note_bytes
        padding = -n_rows % length
        # edfio multiplies the seconds in binary, and strict readers mind a start of 0.3000…04.
        is_inexact = length < n_rows and not (64 * seconds[length]).is_integer()
        return rate_error, is_wasteful, padding, is_inexact, abs(length - rate)

    usable = (
        length
        for length in sorted(lengths)
        if seconds[length] >= 1e-4 and length * row_bytes <= _MOST_RECORD_BYTES
    )
    return [(length, seconds[length]) for length in sorted(usable, key=flaws)]
