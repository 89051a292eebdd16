"""The channels of a recording, from a table, an array, a sound file or a lab's file."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.options import Names, Reading, spelled
from everyprobe.core.types import AnyArray, Floats, Mask
from everyprobe.io import audio
from everyprobe.io.lab.names import kind_by_name
from everyprobe.io.lab.reading import SUFFIXES as LAB_SUFFIXES
from everyprobe.io.lab.reading import Lab, given_lab, is_mne, read_lab
from everyprobe.io.lab.units import NO_UNIT, Unit
from everyprobe.io.sources import signal_columns
from everyprobe.io.sources.arrays import as_columns, as_table
from everyprobe.io.sources.files import Files
from everyprobe.io.sources.reader import is_path
from everyprobe.io.tables.array_tables import in_memory
from everyprobe.io.tables.decoding import Decoding, decode, is_mostly_numbers
from everyprobe.io.tables.table import LoadedTable, Table
from everyprobe.rows import Columns, Schema

_PER_SECOND = {
    "s|secs?|seconds?": 1,
    "ms|msecs?|millis|milliseconds?": 1e3,
    "[uµ]s|micros|microseconds?": 1e6,
    "ns|nanoseconds?": 1e9,
    "min|minutes?": 1 / 60,
}
_GAP = 10  # times its mean step: a column that takes a longer one is no clock
_LOST_SAMPLE = 1.75  # times the median step
_LEAST_UNMARKED = 32  # rows


@dataclass(frozen=True, eq=False)
class Recording:
    table: Table  # every column, be it a channel or not
    positions: list[int]  # of the channels
    sample_rate: float | None = None
    lab: Lab | None = None
    notes: list[str] = field(default_factory=list)
    is_sound: bool = False

    @cached_property
    def stored(self) -> Columns:
        """The channels as they were given."""
        return self._decoded(self.positions)

    @cached_property
    def lost_rows(self) -> Mask:
        """Those that lack a sample, within a stretch that is marked as bad."""
        return np.asarray(~np.isfinite(self.stored.values).all(axis=1) & ~self.unmarked())

    @cached_property
    def channels(self) -> Columns:
        """The channels to separate. A lost row holds their medians."""
        if not self.lost_rows.any():
            return self.stored
        values = self.stored.values.copy()
        values[self.lost_rows] = np.nanmedian(values[~self.lost_rows], axis=0)
        return replace(self.stored, matrix=values)

    @property
    def holds_vectors(self) -> bool:
        """Whether some column is several channels."""
        return len(self.stored.schema.names) != len(self.positions)

    @property
    def units(self) -> list[Unit]:
        """Of the channels."""
        if self.lab is None:
            return [NO_UNIT] * len(self.stored.schema.names)
        return [self.lab.units[at] for at in self.positions]

    @cached_property
    def matrix(self) -> AnyArray | None:
        """All the columns, if they are one array in which only their places tell them apart."""
        if self.table.named or self.table.matrix(self.table.offered) is None:
            return None
        return self._decoded(self.table.offered).values

    @cached_property
    def companions(self) -> list[int]:
        """The columns of numbers beside the channels, apart from clocks and any with gaps."""
        others = [at for at in self.table.offered if at not in self.positions]
        columns = _numeric_columns(self.table, others)
        reasons = signal_columns.reasons_to_leave_out(columns)
        return [
            at
            for at, column in columns.items()
            if np.isfinite(column).all() and reasons.get(at) != signal_columns.CLOCK
        ]

    def kind(self, position: int) -> str | None:
        """Such as "eog" or "ecg", for a column that does not record the brain."""
        if self.lab and self.lab.kinds[position] not in ("eeg", "misc"):
            return self.lab.kinds[position]
        return kind_by_name(self.table.names[position])

    def unmarked(self) -> Mask:
        """The rows that no annotation rejects."""
        if self.lab is None:
            return np.ones(self.table.n_rows, bool)
        marked = self.lab.marked_rows
        if (~marked).sum() < _LEAST_UNMARKED <= len(marked):
            raise InputError("Annotations mark nearly all of the recording as bad; remove some.")
        return np.asarray(~marked)

    def column(self, position: int) -> Floats:
        """Any column of numbers. A missing value is NaN."""
        return np.asarray(self._decoded([position]).values[:, 0], np.float64)

    def _decoded(self, positions: list[int]) -> Columns:
        return decode(self.table, positions, _decoding()).in_memory()


def is_recording(x: Any) -> bool:
    """As against an array or a frame, all of whose columns a learner takes for channels."""
    return is_path(x) or isinstance(x, Recording) or is_mne(x)


def channels_of(x: Any, known: Schema | None = None) -> Columns:
    return as_recording(x, known=known).channels if is_recording(x) else as_columns(x, "x")


def as_recording(
    given: Any,
    wanted: Names = None,
    reading: Reading | None = None,
    known: Schema | None = None,
    sample_rate: float | None = None,
) -> Recording:
    """`known` has the channels of an earlier fit, which are then looked for by name."""
    if isinstance(given, Recording):
        return given
    opened = _opened(given, reading or Reading())
    table = opened.table
    if wanted is not None:
        positions = table.select(wanted)
    elif known and known.named and table.named:
        positions = [*map(table.require, known.names)]
    else:
        positions = _signals(table, opened.lab)
    if len(positions) < 2 and len(Recording(table, positions or [0]).stored.schema.names) < 2:
        raise InputError(
            f"{table.source} gives {counted(len(positions), 'channel')}, and separating needs 2 or "
            f"more; give one column per sensor, or choose them with {_option()}."
        )
    others = [at for at in table.offered if at not in positions]
    rate = sample_rate or opened.sample_rate or _clock_rate(table, others)
    return replace(opened, positions=positions, sample_rate=rate, notes=opened.notes + table.notes)


def _opened(given: Any, reading: Reading) -> Recording:
    if is_mne(given):
        return _of_lab("the recording", given_lab(given))
    if not is_path(given):
        return Recording(as_table(given, "the recording"), [])
    files = Files.of(given)
    source = str(files.path)
    if source.lower().endswith(audio.SUFFIXES):
        samples, rate = audio.read_audio(files.path)
        return Recording(in_memory(source, samples), [], sample_rate=rate, is_sound=True)
    if source.lower().endswith(LAB_SUFFIXES):
        return _of_lab(source, read_lab(files.path))
    return Recording(files.read(reading), [])


def _of_lab(source: str, lab: Lab) -> Recording:
    table = LoadedTable(source, lab.raw.ch_names, [*map(pa.array, lab.raw.get_data())])
    return Recording(table, [], sample_rate=lab.raw.info["sfreq"], lab=lab, notes=lab.notes)


def _signals(table: Table, lab: Lab | None) -> list[int]:
    """The columns that are not labels, markers, clocks, or of something other than the brain."""
    if lab is None:
        positions = table.select(None)
        left_out = signal_columns.beside_the_brain({at: table.names[at] for at in positions})
        left_out |= {
            at: signal_columns.NOT_NUMERIC for at in positions if not _is_numeric(table, at)
        }
    else:
        positions, picked = table.offered, set(lab.signal_channels())
        reason = f"{signal_columns.NOT_THE_BRAIN}, marked as bad, or of another rate"
        left_out = {at: reason for at in positions if at not in picked}
    columns = _numeric_columns(table, [at for at in positions if at not in left_out])
    left_out |= signal_columns.reasons_to_leave_out(columns)
    for reason in dict.fromkeys(left_out.values()):
        names = listing(table.names[at] for at in left_out if left_out[at] == reason)
        table.notes.append(f"Left out column {names} ({reason}); {_option()} chooses the channels.")
    return [at for at in positions if at not in left_out]


def _is_numeric(table: Table, position: int) -> bool:
    return table.matrix([position]) is not None or is_mostly_numbers(table, position)


def _numeric_columns(table: Table, positions: list[int]) -> dict[int, AnyArray]:
    """Those that hold one number in each row. Where some hold vectors, there are none."""
    numeric = [at for at in positions if _is_numeric(table, at)]
    if not numeric:
        return {}
    values = decode(table, numeric, _decoding()).values
    return dict(zip(numeric, values.T, strict=True)) if values.shape[1] == len(numeric) else {}


def _clock_rate(table: Table, others: list[int]) -> float | None:
    """From the first column that rises evenly, in a unit that can be told."""
    for at in others:
        times, per_second = _times(table, at)
        steps = np.diff(times)
        if not (steps.any() and (steps >= 0).all() and steps.max() <= _GAP * steps.mean()):
            continue
        if not per_second and steps.mean() >= 1:  # these could be counts or milliseconds
            continue
        usual = steps <= _LOST_SAMPLE * np.median(steps)
        if usual.mean() >= 0.95:  # a few lost samples change no rate
            steps = steps[usual]
        rate = (per_second or 1) / float(steps.mean())
        rate = round(rate) if abs(rate - round(rate)) < 2e-4 * rate else float(f"{rate:.6g}")
        table.notes.append(
            f"Column {table.names[at]!r}{'' if per_second else ', read as seconds,'} gives a "
            f"sample rate of {rate:g} Hz; {spelled('sample_rate')} sets another."
        )
        return rate
    return None


def _times(table: Table, at: int) -> tuple[Floats, float | None]:
    """A column's values, and how many of them make a second if it says so."""
    if not is_mostly_numbers(table, at):
        try:
            stamps = np.array(table.column(at).cast(pa.timestamp("ns")))
        except pa.ArrowException:
            return np.empty(0), None
        return (stamps - stamps[0]) / np.timedelta64(1, "s"), 1
    times = decode(table, [at], _decoding()).values[:, 0].astype(np.float64)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", table.names[at])  # as in timeMs
    words = re.findall(r"[^\W\d_]+", spaced.lower())
    for unit, per_second in _PER_SECOND.items():
        if any(re.fullmatch(unit, word) for word in words):
            return times, per_second
    return times, None


def _option() -> str:
    return spelled("columns")


def _decoding() -> Decoding:
    return Decoding(f"choose the channels with {_option()}")
