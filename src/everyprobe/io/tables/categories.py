"""Columns of labels as one-hot factors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_level_count
from everyprobe.core.types import Ints
from everyprobe.io.tables.table import Column
from everyprobe.rows.levels import check_holds_classes, level_of
from everyprobe.rows.natural_sort import natural_key

_LEAST_IDS = 100  # rows, from which a value of its own in each marks a column of ids


@dataclass(frozen=True, eq=False)
class Category:
    levels: list[str]
    codes: Ints  # (N,): -1 where the label is missing
    spellings: Mapping[str, int] | None = None  # how often each label was written, if it was text


def as_given(where: str, text: Column, listed: Sequence[str]) -> Category:
    """A column that the user declared a category, with any levels that its type lists."""
    counts = _counts(text)
    if not (counts or listed):
        raise InputError(f"{where} is empty; leave it out.")
    if len(counts) == len(text) >= _LEAST_IDS:
        raise InputError(f"{where} has another value in every row, as ids do; leave it out.")
    return _coded(where, text, {label: label for label in (*counts, *listed) if label})


def inferred(
    where: str, text: Column, if_empty: Sequence[str] = (), remedies: tuple[str, str] | None = None
) -> Category:
    """A column of text. With the remedies, one that reads as ids or as prose is refused."""
    counts = _counts(text)
    if remedies:
        check_holds_classes(where, counts, *remedies)
    levels = level_of(counts) or {label: label for label in if_empty}
    return replace(_coded(where, text, levels), spellings=dict(counts))


def _counts(text: Column) -> Counter[str]:
    tally = pc.value_counts(text)
    labels = tally.field("values").to_pylist()
    counts = tally.field("counts").to_pylist()
    return Counter({label: count for label, count in zip(labels, counts, strict=True) if label})


def _coded(where: str, text: Column, levels_by_label: Mapping[str, str]) -> Category:
    distinct = set(levels_by_label.values())
    check_level_count(where, len(distinct), len(text))
    levels = sorted(distinct, key=natural_key)
    code_of_level = {level: code for code, level in enumerate(levels)}
    # The last entry serves the cells that have no label.
    code_of_label = np.array([*(code_of_level[level] for level in levels_by_label.values()), -1])
    label_of_row = pc.index_in(text, pa.array(list(levels_by_label), pa.string()))
    return Category(levels, code_of_label[np.asarray(pc.fill_null(label_of_row, -1))])
