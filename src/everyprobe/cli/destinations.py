"""The check of a command's output files, before it starts."""

from collections.abc import Iterable
from pathlib import Path

from everyprobe.core.files_read import files_read
from everyprobe.io.paths import check_writable
from everyprobe.io.sources.files import Files


def check_destinations(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work, what could not be written or would destroy something.

    An input that is found later, such as an image that a table names, is refused as it is opened.
    """
    for path in filter(None, outputs):
        check_writable(path)
        files_read().reserve(path)
    for path in filter(None, inputs):
        Files.of(path)  # it notes each file that the path stands for
