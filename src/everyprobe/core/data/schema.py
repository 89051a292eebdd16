"""The names of a matrix's columns, and which of them are the levels of a category."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that later rows must have."""

    names: tuple[str, ...]
    named: bool  # False where the names are only positions
    categories: Mapping[str, str] = field(default_factory=dict)  # "colour=red" -> "colour"

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """Each column as the user gave it, with the positions that it became."""
        members: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            members.setdefault(self.own_name(name), []).append(at)
        return members

    @cached_property
    def repeated(self) -> list[str]:
        return [name for name, count in Counter(self.names).items() if count > 1]

    def own_name(self, name: str) -> str:
        return self.categories.get(name, name)

    def select(self, positions: Sequence[int]) -> "Schema":
        names = tuple(self.names[at] for at in positions)
        levels = {name: self.categories[name] for name in names if name in self.categories}
        return Schema(names, self.named, levels)


def folded(name: str) -> str:
    """A name regardless of letter case and spacing."""
    return " ".join(name.casefold().split())


def positions_in(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """Where each wanted name stands: exactly, or else as the only one that folds alike."""
    exact = {name: at for at, name in enumerate(names)}
    loose: dict[str, int | None] = {}
    for at, name in enumerate(names):
        loose[folded(name)] = None if folded(name) in loose else at
    return [exact.get(name, loose.get(folded(name))) for name in wanted]
