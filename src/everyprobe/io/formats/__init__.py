"""One file for each format that is read. A file that defines `FORMAT` here needs no other entry."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

from everyprobe.core.errors import InputError
from everyprobe.core.options import Reading
from everyprobe.io.tables.table import Table


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path, str | None, Reading], Table]  # given the path, and any KEY after it
    damage: tuple[type[Exception], ...] = ()  # what its library raises for a damaged file
    streams: bool = False  # whether its tables can leave their numbers in the file
    scanned: bool = False  # whether opening a file reads all of it

    @contextmanager
    def parsing(self, path: object) -> Iterator[None]:
        """Put this around the library's calls alone, so that a fault of ours is not hidden."""
        try:
            yield
        except (InputError, PermissionError):
            raise
        except BaseException as error:  # a panic in a Rust library is no Exception
            if not isinstance(error, self.damage) and type(error).__name__ != "PanicException":
                raise
            raise self.damaged(path, " ".join(str(error).split())[:120]) from error

    def damaged(self, path: object, cause: str) -> InputError:
        return InputError(f"{path} is not a whole {self.name} file ({cause}); save it again.")


@cache
def by_suffix() -> dict[str, Format]:
    """Every file here is imported, so each imports its library only when it reads."""
    modules = (import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__))
    return {suffix: module.FORMAT for module in modules for suffix in module.FORMAT.suffixes}
