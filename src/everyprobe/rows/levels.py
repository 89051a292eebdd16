"""Which labels of a text column are one level, and whether the column holds classes at all."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from unicodedata import normalize

from everyprobe.core.errors import InputError, listing
from everyprobe.core.limits import check_level_count
from everyprobe.core.types import Mask
from everyprobe.rows.natural_sort import natural_key
from everyprobe.rows.schema import Schema, folded, positions_in

_FEW_LEVELS = 10
_LONG_LABEL = 80  # characters


def level_of(counts: Mapping[str, int]) -> dict[str, str]:
    """Each label's level: the commonest of those that differ from it only in case or spacing."""
    return {label: own[0] for own in _spellings(counts).values() for label in own}


def check_holds_classes(
    where: str, counts: Mapping[str, int], leave_out: str, declare: str
) -> None:
    spellings = _spellings(counts)
    sizes = [sum(counts[label] for label in own) for own in spellings.values()]
    rare = len(sizes) > _FEW_LEVELS and 2 * sizes.count(1) > len(sizes)
    if rare or 2 * len(sizes) > sum(sizes) or sum(map(len, spellings)) > _LONG_LABEL * len(sizes):
        raise InputError(
            f"{where} looks like ids or free text, with {len(sizes):,} different values in "
            f"{sum(sizes):,} rows ({listing([label[:30] for label in [*counts][:2]])}); "
            f"{leave_out}, or {declare} if it holds classes."
        )
    for key, own in spellings.items():
        if (
            len(key) == 1 and len({normalize("NFKC", each) for each in own}) > 1
        ):  # handwritten a and A are two classes
            raise InputError(
                f"{where} has both {own[0]!r} and {own[1]!r}; spell them alike, or {declare} to "
                "keep them apart."
            )


def grown(ours: Schema, theirs: Schema) -> Schema:
    """Our columns, then the levels that only they have. The counts of spellings add up."""
    loose = dict(zip(theirs.names, positions_in(ours.names, theirs.names), strict=True))
    columns = set(ours.categories.values())
    new = {
        name: column
        for name, column in theirs.categories.items()
        if column in columns
        and name not in ours.categories
        and (column not in ours.spellings or loose[name] is None)
    }
    counts = {
        column: dict(Counter(own) + Counter(theirs.spellings.get(column, {})))
        for column, own in ours.spellings.items()
    }
    for column in set(new.values()):
        n_levels = len(ours.members[column]) + [*new.values()].count(column)
        check_level_count(f"Column {column!r} of the factors", n_levels, 0)
    return Schema((*ours.names, *new), ours.named, {**ours.categories, **new}, counts)


def settled(schema: Schema, used: Mask) -> Schema:
    """The levels that occur, named and ordered as if all the rows had come at once."""
    kept, names, categories = set(schema.without_empty_levels(used)), [], dict[str, str]()
    for column, members in schema.members.items():
        own = [schema.names[at] for at in members if at in kept]
        if schema.names[members[0]] in schema.categories:
            levels = level_of(schema.spellings.get(column, {})).values()
            commonest = {folded(f"{column}={each}"): f"{column}={each}" for each in levels}
            own = sorted((commonest.get(folded(each), each) for each in own), key=natural_key)
            categories |= dict.fromkeys(own, column)
        names += own
    return replace(schema, names=tuple(names), categories=categories)


def as_if_text(schema: Schema, count: int) -> Schema:
    """Let the categories whose levels differ by more than spelling take other spellings too."""
    labels = {
        column: [schema.names[at][len(column) + 1 :] for at in schema.members[column]]
        for column in set(schema.categories.values())
    }
    apart = {column: own for column, own in labels.items() if len({*map(folded, own)}) == len(own)}
    return replace(schema, spellings={c: dict.fromkeys(own, count + 2) for c, own in apart.items()})


def _spellings(counts: Mapping[str, int]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(folded(label), []).append(label)
    return spellings
