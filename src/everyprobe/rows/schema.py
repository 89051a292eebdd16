"""The names of a matrix's columns, and which of them are the levels of a category."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from unicodedata import category, normalize

from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.types import Mask


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that later rows must have."""

    names: tuple[str, ...]
    named: bool  # False where the names are only positions
    categories: Mapping[str, str] = field(default_factory=dict)  # "colour=red" -> "colour"
    # For each category that came as plain text, how often each label was written.
    spellings: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # What was done to the columns unasked, and so must be done to those of later rows.
    left_out: Sequence[str] = ()
    packed: bool = False
    left_out_at: Sequence[int] = ()  # their positions among the columns that were given

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """Each column as the user gave it, with the positions that it became."""
        members: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            members.setdefault(self.own_name(name), []).append(at)
        return members

    @cached_property
    def plain(self) -> list[int]:
        """The positions of the columns that are numbers."""
        return [at for at, name in enumerate(self.names) if name not in self.categories]

    @cached_property
    def repeated(self) -> list[str]:
        return [name for name, count in Counter(self.names).items() if count > 1]

    def own_name(self, name: str) -> str:
        return self.categories.get(name, name)

    def select(self, positions: Sequence[int]) -> "Schema":
        names = tuple(self.names[at] for at in positions)
        levels = {name: self.categories[name] for name in names if name in self.categories}
        return replace(self, names=names, categories=levels)

    def without_empty_levels(self, used: Mask) -> list[int]:
        """The positions that stay. A category with no value keeps all, for the error to name it."""
        kept = [at for at, name in enumerate(self.names) if name not in self.categories or used[at]]
        return kept or list(range(len(used)))

    def places_in(
        self, other: "Schema", role: str, occurs: Callable[[int], bool]
    ) -> dict[int, int] | None:
        """The other's position for each of these columns, or None where none needs to move."""
        by_name = self.named and other.named
        counts = [len(schema.members if by_name else schema.names) for schema in (self, other)]
        if counts[0] != counts[1]:
            raise InputError(
                f"Found {counted(counts[0], 'column')} in {role} where {counts[1]:,} came "
                "before; pass the same columns each time."
            )
        if self.names == other.names or not by_name:
            return None
        places = positions_in(other.names, self.names)
        for at, name in enumerate(self.names):
            if places[at] is None and name in self.categories and occurs(at):
                raise InputError(
                    f"Level {name!r} of {role} did not occur before; leave its rows out."
                )
        targets = {at: target for at, target in enumerate(places) if target is not None}
        present = {other.own_name(other.names[target]) for target in targets.values()}
        if absent := [name for name in other.members if name not in present]:
            raise InputError(
                f"There is no column {listing(absent)} in {role}; pass the same columns each time."
            )
        return targets


NO_COLUMNS = Schema((), False)


def folded(name: str) -> str:
    """A name regardless of letter case, spacing and the form of its Unicode."""
    if not name.isascii():
        name = "".join(c for c in normalize("NFKC", name) if category(c) != "Cf")
    return " ".join(name.casefold().split())


def positions_in(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """Where each wanted name stands: exactly, or else as the only one that folds alike."""
    exact = {name: at for at, name in enumerate(names)}
    loose: dict[str, int | None] = {}
    for at, name in enumerate(names):
        loose[folded(name)] = None if folded(name) in loose else at
    return [exact.get(name, loose.get(folded(name))) for name in wanted]
