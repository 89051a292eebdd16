"""Which labels of a text column are one level, and whether the column holds classes at all."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from everyprobe.core.errors import InputError, listing
from everyprobe.core.limits import check_level_count
from everyprobe.core.types import Mask
from everyprobe.rows.natural_sort import natural_key
from everyprobe.rows.schema import Schema, folded, positions_in

_FEW_LEVELS = 10
_LONG_LABEL = 80  # characters


def level_of(counts: Mapping[str, int]) -> dict[str, str]:
    """Each label's level: the commonest of those that differ from it only in case or spacing."""
    return {label: alike[0] for alike in _spellings(counts).values() for label in alike}


def check_holds_classes(
    where: str, counts: Mapping[str, int], leave_out: str, declare: str
) -> None:
    spellings = _spellings(counts)
    sizes = [sum(counts[label] for label in alike) for alike in spellings.values()]
    mostly_single = len(sizes) > _FEW_LEVELS and 2 * sizes.count(1) > len(sizes)
    too_many = 2 * len(sizes) > sum(sizes)
    too_long = sum(map(len, spellings)) > _LONG_LABEL * len(sizes)
    if mostly_single or too_many or too_long:
        raise InputError(
            f"{where} looks like ids or free text, with {len(sizes):,} different values in "
            f"{sum(sizes):,} rows ({listing([label[:30] for label in [*counts][:2]])}); "
            f"{leave_out}, or {declare} if it holds classes."
        )
    for key, alike in spellings.items():
        # Handwritten a and A are two classes.
        if len(key) == 1 and len({normalize("NFKC", label) for label in alike}) > 1:
            raise InputError(
                f"{where} has both {alike[0]!r} and {alike[1]!r}; spell them alike, or {declare} "
                "to keep them apart."
            )


def grown(ours: Schema, theirs: Schema) -> Schema:
    """Our columns, then the levels that only they have. The counts of spellings add up."""
    our_places = dict(zip(theirs.names, positions_in(ours.names, theirs.names), strict=True))
    columns = set(ours.categories.values())
    new_levels = {
        name: column
        for name, column in theirs.categories.items()
        if column in columns
        and name not in ours.categories
        and (column not in ours.spellings or our_places[name] is None)
    }
    for column, n_new in Counter(new_levels.values()).items():
        check_level_count(f"Column {column!r} of the factors", len(ours.members[column]) + n_new, 0)
    return Schema(
        names=(*ours.names, *new_levels),
        named=ours.named,
        categories={**ours.categories, **new_levels},
        spellings={
            column: dict(Counter(counts) + Counter(theirs.spellings.get(column, {})))
            for column, counts in ours.spellings.items()
        },
    )


def settled(schema: Schema, used: Mask) -> Schema:
    """The levels that occur, named and ordered as if all the rows had come at once."""
    kept = set(schema.without_empty_levels(used))
    names: list[str] = []
    categories: dict[str, str] = {}
    for column, members in schema.members.items():
        column_names = [schema.names[at] for at in members if at in kept]
        if schema.names[members[0]] in schema.categories:
            levels = level_of(schema.spellings.get(column, {})).values()
            commonest = {folded(f"{column}={level}"): f"{column}={level}" for level in levels}
            respelled = (commonest.get(folded(name), name) for name in column_names)
            column_names = sorted(respelled, key=natural_key)
            categories |= dict.fromkeys(column_names, column)
        names += column_names
    return replace(schema, names=tuple(names), categories=categories)


def with_test_levels(train: Schema, test: Schema) -> Schema:
    """A class that only the test rows have is scored too, and its rows are then errors."""
    both = grown(train, test)
    if len(both.names) == len(train.names):
        return train
    return settled(replace(both, spellings=train.spellings), np.ones(len(both.names), bool))


def as_if_text(schema: Schema, n_rows: int) -> Schema:
    """Let the categories whose levels differ by more than spelling take other spellings too."""
    spellings = {}
    for column in set(schema.categories.values()):
        labels = [schema.names[at][len(column) + 1 :] for at in schema.members[column]]
        if len({*map(folded, labels)}) == len(labels):
            spellings[column] = dict.fromkeys(labels, n_rows + 2)
    return replace(schema, spellings=spellings)


def _spellings(counts: Mapping[str, int]) -> dict[str, list[str]]:
    """The labels that fold alike, the commonest first."""
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(folded(label), []).append(label)
    return spellings
