"""The channels of a recording, from a table, an array or a sound file."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.data import Columns
from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io import audio
from everyprobe.io.sources.files import Files
from everyprobe.io.tables.array_tables import in_memory
from everyprobe.io.tables.decoding import Decoding, decode, has_numbers
from everyprobe.io.tables.table import Table

_OPTION = "--columns"
_DECODING = Decoding(f"choose the channels with {_OPTION}")


@dataclass(frozen=True, eq=False)
class Recording:
    channels: Columns
    sample_rate: int | None
    notes: list[str]


def read_recording(source: Files, wanted: str | None, options: Reading) -> Recording:
    path, rate = source.path, None
    if path.suffix.lower() in audio.SUFFIXES:
        samples, rate = audio.read_audio(path)
        table = in_memory(str(path), samples)
    else:
        table = source.read(options)
    positions = table.select(wanted)
    if wanted is None:
        positions = _signals(table, positions)
    channels = decode(table, positions, _DECODING) if positions else None
    if channels is None or len(channels.schema.names) < 2:
        raise InputError(
            f"{path} gives {counted(len(positions), 'channel')}, and separating needs 2 or more; "
            f"give one column per sensor, or choose them with {_OPTION}."
        )
    return Recording(channels, rate, table.notes)


def _signals(table: Table, positions: list[int]) -> list[int]:
    """The columns that are not labels, markers or clocks."""
    stored = table.matrix(positions) is not None
    numeric = [at for at in positions if stored or has_numbers(table, at)]
    left_out = {at: "not numeric" for at in positions if at not in numeric}
    values = decode(table, numeric, _DECODING).values if numeric else None
    if values is not None and values.shape[1] == len(numeric):
        reasons = {at: _why_no_signal(column) for at, column in zip(numeric, values.T, strict=True)}
        left_out |= {at: reason for at, reason in reasons.items() if reason}
    for reason in dict.fromkeys(left_out.values()):
        names = listing(table.names[at] for at, own in left_out.items() if own == reason)
        table.notes.append(f"Left out column {names} ({reason}); {_OPTION} chooses the channels.")
    return [at for at in positions if at not in left_out]


def _why_no_signal(column: AnyArray) -> str | None:
    if not np.isfinite(column).all():
        return None  # the learner names the cell
    if np.isin(column, (column.min(), column.max())).all():
        return "one or two values only"
    return "never falls, like a clock" if (column[1:] >= column[:-1]).all() else None
