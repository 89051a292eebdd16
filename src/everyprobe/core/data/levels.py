"""Which labels of a text column are one level, and whether the column holds classes at all."""

from collections.abc import Mapping

from everyprobe.core.data.schema import folded
from everyprobe.core.errors import InputError, listing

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
        if len(key) == 1 and len(own) > 1:  # handwritten a and A are two classes
            raise InputError(
                f"{where} has both {own[0]!r} and {own[1]!r}; spell them alike, or {declare} to "
                "keep them apart."
            )


def _spellings(counts: Mapping[str, int]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(folded(label), []).append(label)
    return spellings
