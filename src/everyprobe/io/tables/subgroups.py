"""A column of any type as subgroups: one for each label, or one for each quartile of a quantity."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.checks.whole_numbers import names_ids
from everyprobe.core.errors import InputError
from everyprobe.core.options import spelled
from everyprobe.core.types import AnyArray, Floats
from everyprobe.io.tables.decoding import Decoding, decode, is_mostly_numbers, is_text, labels
from everyprobe.io.tables.table import Column, Table, chunks_of, is_list
from everyprobe.rows.levels import level_of
from everyprobe.rows.natural_sort import natural_key
from everyprobe.rows.subgroups import MISSING, Label, Subgroups

_FEW_VALUES = 12  # so that the months, a rating or a few doses each get a subgroup
_FIRST_CODE, _FILLED = 2, 0.8  # codes count up from about 0, though some may have been taken out
_CODE = re.compile(
    r"(?i)(^|[^a-z])(subj(ect)?|patient|participant|speaker|donor|site|cent(re|er)|hospital|school"
    r"|batch|plate|session|group|cluster|class|label|region|store|user|zip(code)?|code)([^a-z]|$)"
)
_QUANTITY = re.compile(
    r"(?i)(^|[^a-z])(age|len(gth)?|size|counts?|n|depth|duration|days|years|score)([^a-z]|$)"
)
_DATE = r"^\d{4}-\d\d-\d\d"


def read_subgroups(
    table: Table, position: int, declared: bool, missing_codes: Sequence[float]
) -> Subgroups:
    """A column that is `declared` holds labels, even if they are numbers."""
    column, name = table.column(position), table.names[position]
    if is_list(column.type):
        raise InputError(
            f"{spelled('by')} got several values for each row; give one, or a column for each."
        )
    declared = declared or position in table.classes or pa.types.is_dictionary(column.type)
    if pa.types.is_boolean(column.type):
        return _of_numbers(_floats(column.cast(pa.int8())), bool)
    if pa.types.is_duration(column.type):
        seconds = _floats(column.cast(pa.duration("ms"), safe=False).cast(pa.int64())) / 1_000
        if len(np.unique(seconds)) > _FEW_VALUES:
            return _quartiles(seconds, lambda ends: [f"{text} s" for text in _figures(ends)])
    if not declared and (times := _times(column)) is not None:
        return _quartiles(times, lambda edges: _dates(edges, times))
    if is_text(column.type) and (flags := _flags(labels(table, position))) is not None:
        return _of_numbers(flags, bool)
    if not is_mostly_numbers(table, position) or table.classes.get(position):
        return _of_texts(labels(table, position), _stated_order(column))
    try:
        numbers = decode(table, [position], Decoding("")).values[:, 0]
    except InputError:  # some of its labels are numbers, as of the floors 1, 2 and "roof"
        return _of_texts(labels(table, position))
    if numbers.dtype.kind == "f" or missing_codes:
        numbers = np.where(np.isin(numbers, missing_codes), np.nan, numbers)
    if declared or _are_labels(numbers, name):
        return _of_numbers(numbers, lambda value: int(value) if value % 1 == 0 else value)
    if np.array_equal(numbers, np.round(numbers), equal_nan=True) and not _QUANTITY.search(name):
        what = repr(name) if table.named else "its column"
        table.notes.append(
            f"{spelled('by')} cut the whole numbers of {what} "
            f"into quartiles; if they are codes, give them as text or name them in "
            f"{spelled('categorical')}."
        )
    return _quartiles(numbers.astype(np.float64), _figures)


def _flags(texts: AnyArray) -> Floats | None:
    """Of a column that holds only the words true and false."""
    values = {"true": 1.0, "false": 0.0, "none": np.nan}
    if not all(str(text).lower() in values for text in {*texts.tolist()}):
        return None
    return np.array([values[str(text).lower()] for text in texts])


def _are_labels(numbers: AnyArray, name: str) -> bool:
    """Few values are. So are whole numbers that repeat, by their name or as they count up."""
    values = np.unique(numbers[~np.isnan(numbers)])
    if len(values) <= _FEW_VALUES:
        return True
    if not np.isfinite(values).all() or (values % 1).any() or 2 * len(values) > len(numbers):
        return False
    if _QUANTITY.search(name):
        return False
    counts_up = 0 <= values[0] <= _FIRST_CODE and len(values) >= _FILLED * float(values[-1])
    return bool(names_ids(name) or _CODE.search(name) or counts_up)


def _of_numbers(numbers: AnyArray, as_label: Callable[[float], Label]) -> Subgroups:
    values, codes = np.unique(numbers, return_inverse=True)
    # By way of its text, 0.1 in single precision stays 0.1.
    exact = [float(str(value)) if value.dtype.kind == "f" else value.item() for value in values]
    named = [MISSING if np.isnan(value) else as_label(value) for value in exact]
    return Subgroups(tuple(named), codes.astype(np.int32))


def _stated_order(column: Column) -> list[str]:
    """A category's own order of its levels."""
    if not pa.types.is_dictionary(column.type):
        return []
    return [str(level) for chunk in chunks_of(column) for level in chunk.dictionary.to_pylist()]


def _of_texts(texts: AnyArray, order: Sequence[str] = ()) -> Subgroups:
    """Labels that differ only in letter case or spacing are one."""
    encoded = pc.dictionary_encode(pc.fill_null(pa.array(texts, pa.string()), MISSING))
    written, places = encoded.dictionary.to_pylist(), np.asarray(encoded.indices)
    level = level_of(dict(zip(written, np.bincount(places).tolist(), strict=True)))
    rank = {label: at for at, label in enumerate(dict.fromkeys(order))}
    named = sorted({*level.values()}, key=natural_key)
    named.sort(key=lambda label: (label == MISSING, rank.get(label, 0)))
    code_of = {label: code for code, label in enumerate(named)}
    return Subgroups(tuple(named), np.array([code_of[level[t]] for t in written], np.int32)[places])


def _quartiles(numbers: Floats, spell: Callable[[Floats], list[str]]) -> Subgroups:
    """Each is named by its least and its largest value. Equal values stay together."""
    known = ~np.isnan(numbers)
    cuts = np.quantile(numbers[known], [0.25, 0.5, 0.75], method="lower")
    quartile = np.where(known, np.searchsorted(cuts, numbers), len(cuts) + 1)
    occurring, codes = np.unique(quartile, return_inverse=True)
    parts = [numbers[quartile == at] for at in occurring if at <= len(cuts)]
    ends = spell(np.array([end for part in parts for end in (part.min(), part.max())]))
    pairs = zip(ends[::2], ends[1::2], strict=True)
    named = [low if low == high else f"{low} to {high}" for low, high in pairs]
    return Subgroups((*named, *([] if known.all() else [MISSING])), codes.astype(np.int32))


def _figures(ends: Floats) -> list[str]:
    """With as few digits as tell the quartiles apart. Whole numbers keep all of theirs."""
    for digits in range(3, 18):
        texts = [f"{end:.0f}" if abs(end) >= 10**digits else f"{end:.{digits}g}" for end in ends]
        if len({*texts[::2]}) == len(ends) // 2:
            break
    return texts


def _times(column: Column) -> Floats | None:
    """In milliseconds, for a column of many dates or times."""
    if is_text(column.type) and not pa.types.is_dictionary(column.type):
        column = pc.if_else(pc.equal(column, ""), None, column)
        if not pc.all(pc.match_substring_regex(column, _DATE)).as_py():
            return None
    elif not (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
        return None
    try:
        times = pc.cast(column, pa.timestamp("ms"), safe=False)
    except pa.ArrowInvalid:
        return None
    return _floats(times.cast(pa.int64())) if len(pc.unique(times)) > _FEW_VALUES else None


def _dates(ends: Floats, times: Floats) -> list[str]:
    long = np.nanmax(times) - np.nanmin(times) > 30 * 86_400_000
    return [*map(str, np.datetime_as_string(ends.astype("M8[ms]"), "D" if long else "auto"))]


def _floats(column: Column) -> Floats:
    return np.asarray(column.to_numpy(zero_copy_only=False), np.float64)
