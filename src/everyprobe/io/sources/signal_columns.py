"""Which columns of a recording are signals, as against labels, markers and clocks."""

from collections.abc import Mapping

import numpy as np

from everyprobe.core.types import AnyArray
from everyprobe.io.lab.names import electrode, kind_by_name

CLOCK = "never falls, like a clock"
NOT_NUMERIC = "not numeric"
NOT_THE_BRAIN = "not of the brain"

_FEW_VALUES = 16  # codes have at most so many, or else they mostly repeat the row before
_REPEATS = 0.9
_MANY_VALUES = 64  # a signal with more is plainly no count or code


def reasons_to_leave_out(columns: Mapping[int, AnyArray]) -> dict[int, str]:
    """For those of these numeric columns that are no signals."""
    reasons = {at: reason for at, column in columns.items() if (reason := _plain_reason(column))}
    counts = {at: len(np.unique(column)) for at, column in columns.items() if at not in reasons}
    coded = [at for at, count in counts.items() if _is_coded(columns[at], count)]
    # Counts of spikes look like codes too, and then there is nothing else to separate.
    if sum(count > _MANY_VALUES and at not in coded for at, count in counts.items()) >= 2:
        reasons |= dict.fromkeys(coded, "holds codes or steps")
    return reasons


def beside_the_brain(names: Mapping[int, str]) -> dict[int, str]:
    """In a table of EEG, the columns whose names tell of something else, such as EOG."""
    if sum(electrode(name) is not None for name in names.values()) < 2:
        return {}
    return {at: NOT_THE_BRAIN for at, name in names.items() if kind_by_name(name)}


def _plain_reason(column: AnyArray) -> str | None:
    known = column[np.isfinite(column)]
    if 2 * len(known) < len(column) or not len(known):
        return "mostly empty"
    if np.isin(known, (known.min(), known.max())).all():
        return "one or two values only"
    return CLOCK if (known[1:] >= known[:-1]).all() else None


def _is_coded(column: AnyArray, n_values: int) -> bool:
    return n_values <= _FEW_VALUES or bool(np.mean(column[1:] == column[:-1]) >= _REPEATS)
