"""The files that a call or a command has read. No output may take the place of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from everyprobe.core.errors import InputError

_current: ContextVar["FilesRead | None"] = ContextVar("files_read", default=None)


class FilesRead:
    """Inputs and outputs may be named in either order, and the second of a clash is refused.

    Files are compared as the system knows them, so a link or another spelling is the same file.
    """

    def __init__(self) -> None:
        self._inputs: set[str] = set()
        self._outputs: list[Path] = []

    def add(self, path: str | os.PathLike[str]) -> None:
        self._inputs.add(os.fspath(Path(path).absolute()))
        for output in self._outputs:
            if _same_file(output, path):
                raise _overwrites(output)

    def __contains__(self, path: str | os.PathLike[str]) -> bool:
        return Path(path).is_file() and any(_same_file(path, other) for other in self._inputs)

    def update(self, other: "FilesRead") -> None:
        self._inputs |= other._inputs

    def check(self, output: str | os.PathLike[str]) -> None:
        if output in self:
            raise _overwrites(output)

    def reserve(self, output: Path) -> None:
        """Name an output before the work, so that the work is not wasted on a clash."""
        self.check(output)
        if output.resolve() in map(Path.resolve, self._outputs):
            raise InputError(f"Two outputs would be written to {output}; give each its own path.")
        self._outputs.append(output)


def files_read() -> FilesRead:
    """Those of the call or the command that is running. Outside one, there are none."""
    return _current.get() or FilesRead()


@contextmanager
def noting_reads() -> Iterator[None]:
    """For the length of a call or a command. A call within another adds to the outer one's."""
    token = _current.set(files_read())
    try:
        yield
    finally:
        _current.reset(token)


def _same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    try:
        return Path(first).samefile(second)
    except OSError:  # one of them does not exist
        return False


def _overwrites(output: object) -> InputError:
    return InputError(f"{output} is an input and would be overwritten; write elsewhere.")
