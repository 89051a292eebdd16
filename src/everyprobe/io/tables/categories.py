"""Columns of labels as one-hot factors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everyprobe.core.data.schema import folded
from everyprobe.core.errors import InputError, listing
from everyprobe.core.limits import check_level_count
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.natural_sort import natural_key
from everyprobe.io.tables.table import Column

_FEW_LEVELS = 10
_LONG_LABEL = 80  # characters
_LEAST_IDS = 100


@dataclass(frozen=True, eq=False)
class Category:
    levels: list[str]
    codes: Ints  # (N,): -1 where the label is missing
    respelled: tuple[tuple[str, str], ...]

    def one_hot(self) -> AnyArray:
        values = np.zeros((len(self.codes), len(self.levels)), np.float16)
        values[np.arange(len(self.codes)), self.codes] = 1
        values[self.codes < 0] = np.nan
        return values


def as_given(where: str, text: Column, listed: Sequence[str]) -> Category:
    """A column that the user declared a category, with any levels that its type lists."""
    counts = _counts(text)
    if not (counts or listed):
        raise InputError(f"{where} is empty; leave it out.")
    if len(counts) == len(text) >= _LEAST_IDS:
        raise InputError(f"{where} has another value in every row, as ids do; leave it out.")
    return _coded(where, text, {label: label for label in (*counts, *listed) if label})


def inferred(where: str, text: Column, leave_out: str, declare: str) -> Category:
    """A column of text, unless it reads as ids or as prose."""
    counts = _counts(text)
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(folded(label), []).append(label)
    sizes = [sum(counts[label] for label in own) for own in spellings.values()]
    rare = len(sizes) > _FEW_LEVELS and 2 * sizes.count(1) > len(sizes)
    if rare or 2 * len(sizes) > sum(sizes) or np.mean([*map(len, spellings)]) > _LONG_LABEL:
        raise InputError(
            f"{where} looks like ids or free text, with {len(sizes):,} different values in "
            f"{len(text):,} rows ({listing([label[:30] for label in [*counts][:2]])}); "
            f"{leave_out}, or {declare} if it holds classes."
        )
    for key, own in spellings.items():
        if len(key) == 1 and len(own) > 1:  # handwritten a and A are two classes
            raise InputError(
                f"{where} has both {own[0]!r} and {own[1]!r}; spell them alike, or {declare} to "
                "keep them apart."
            )
    return _coded(where, text, {label: own[0] for own in spellings.values() for label in own})


def _counts(text: Column) -> Counter[str]:
    found = pc.value_counts(text)
    labels, counts = (found.field(name).to_pylist() for name in ("values", "counts"))
    return Counter({label: n for label, n in zip(labels, counts, strict=True) if label})


def _coded(where: str, text: Column, level_of: Mapping[str, str]) -> Category:
    distinct = set(level_of.values())
    check_level_count(where, len(distinct), len(text))
    levels = sorted(distinct, key=natural_key)
    place = {level: at for at, level in enumerate(levels)}
    codes = np.array([*(place[level] for level in level_of.values()), -1])
    found = pc.fill_null(pc.index_in(text, pa.array(list(level_of), pa.string())), -1)
    respelled = tuple(pair for pair in level_of.items() if pair[0] != pair[1])
    return Category(levels, codes[np.asarray(found)], respelled)
