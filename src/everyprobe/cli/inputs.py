"""The files that a command reads, and the names that it gives them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from everyprobe.cli import terminal
from everyprobe.core.errors import InputError
from everyprobe.io.formats.delimited import TextOptions
from everyprobe.io.sources.files import Source
from everyprobe.io.tables.table import Table


@dataclass
class Files:
    """Reads each file once, however many parts it plays."""

    text: TextOptions
    stream_above: float = math.inf  # bytes
    _tables: dict[object, Table] = field(default_factory=dict)

    def table(self, path: Path) -> Table:
        source = Source.of(path)
        key = tuple(file.resolve() for file in source.files), source.key
        if key not in self._tables:
            self._tables[key] = source.read(self.text, self.stream_above)
        return self._tables[key]

    def tell_notes(self) -> None:
        for table in self._tables.values():
            for note in dict.fromkeys(table.notes):
                terminal.aside("Note: ", note)


def names_for(plural: str, choices: Sequence[list[str]], given: str | None) -> list[str]:
    """Those of --names, or else the first choice whose names all differ."""
    count = len(choices[0])
    for names in choices if given is None else [[name.strip() for name in given.split(",")]]:
        if len(set(names)) == len(names) == count and all(names):
            return names
    raise InputError(f"{count} {plural} need {count} different names; give them with --names.")


def number_or_word(flag: str, value: str, kind: type, word: str, meaning: object) -> Any:
    if value.strip().lower() == word:
        return meaning
    try:
        return kind(value)
    except ValueError:
        noun = "a whole number" if kind is int else "a number"
        raise InputError(f"{flag} is {value!r}; give {noun} or '{word}'.") from None
