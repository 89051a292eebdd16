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
from everyprobe.io import audio, lab_files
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
    raw: lab_files.Raw = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def channels(self) -> Columns:
        return self._decoded(self.positions)

    def unmarked(self) -> Mask:
        """The rows that no annotation rejects."""
        if self.raw is None:
            return np.ones(self.table.n_rows, bool)
        first = self.raw.get_data(self.positions[:1], reject_by_annotation="NaN", verbose="error")
        if (kept := ~np.isnan(first[0])).sum() < _LEAST_UNMARKED <= len(kept):
            raise InputError("Annotations mark nearly all of the recording as bad; remove some.")
        return np.asarray(kept)

    def column(self, name: str) -> Floats:
        column = self._decoded([self.table.require(name)])
        column.check_finite()
        return np.asarray(column.values[:, 0], np.float64)

    def _decoded(self, positions: list[int]) -> Columns:
        return decode(self.table, positions, _decoding()).in_memory()


def is_recording(x: Any) -> bool:
    """As against an array or a frame, all of whose columns a learner takes for channels."""
    return is_path(x) or isinstance(x, Recording) or lab_files.is_raw(x)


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
        positions = _signals(table, opened.positions or table.select(None))
    if len(positions) < 2 and len(Recording(table, positions or [0]).channels.schema.names) < 2:
        raise InputError(
            f"{table.source} gives {counted(len(positions), 'channel')}, and separating needs 2 or "
            f"more; give one column per sensor, or choose them with {_option()}."
        )
    others = [at for at in table.offered if at not in positions]
    rate = sample_rate or opened.sample_rate or _clock_rate(table, others)
    return replace(opened, positions=positions, sample_rate=rate, notes=opened.notes + table.notes)


def _opened(given: Any, reading: Reading) -> Recording:
    source = "the recording"
    notes: list[str] = []
    files = Files.of(given) if is_path(given) else None
    if files:
        source = str(files.path)
        if source.lower().endswith(audio.SUFFIXES):
            samples, rate = audio.read_audio(files.path)
            return Recording(in_memory(source, samples), [], sample_rate=rate)
        if not source.lower().endswith(lab_files.SUFFIXES):
            return Recording(files.read(reading), [])
        given, notes = lab_files.read_raw(files.path)
    if not lab_files.is_raw(given):
        return Recording(as_table(given, source), [])
    lab_files.note_files(given, files.path if files else None)
    table = LoadedTable(source, given.ch_names, [*map(pa.array, given.get_data())])
    positions = lab_files.signal_channels(given)
    return Recording(table, positions, sample_rate=given.info["sfreq"], raw=given, notes=notes)


def _signals(table: Table, positions: list[int]) -> list[int]:
    """The columns that are not labels, markers or clocks."""
    stored = table.matrix(positions) is not None
    numeric = [at for at in positions if stored or is_mostly_numbers(table, at)]
    left_out = {at: "not numeric" for at in positions if at not in numeric}
    values = decode(table, numeric, _decoding()).values if numeric else None
    if values is not None and values.shape[1] == len(numeric):
        reasons = {at: _why_no_signal(column) for at, column in zip(numeric, values.T, strict=True)}
        left_out |= {at: reason for at, reason in reasons.items() if reason}
    for reason in dict.fromkeys(left_out.values()):
        names = listing(table.names[at] for at in left_out if left_out[at] == reason)
        table.notes.append(f"Left out column {names} ({reason}); {_option()} chooses the channels.")
    return [at for at in positions if at not in left_out]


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


def _why_no_signal(column: AnyArray) -> str | None:
    if not np.isfinite(column).all():
        return None  # the learner names the cell
    if np.isin(column, (column.min(), column.max())).all():
        return "one or two values only"
    return "never falls, like a clock" if (column[1:] >= column[:-1]).all() else None
