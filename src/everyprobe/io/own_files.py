"""Which files we wrote. Under a name that the user did not choose, only those are replaced.

A report, a result in JSON and a sound carry our name. An array, a table or a picture is known by
its digest, in a record that lies beside it. So one that the user has changed is theirs.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from everyprobe.core.errors import InputError
from everyprobe.core.files_read import files_read
from everyprobe.io.paths import check_writable, replacing_together, write_text

RECORD = ".everyprobe-written.json"

_SIGNATURE = re.compile(
    rb'\s*<!DOCTYPE html>.*<link rel="icon" href="data:,">\s*<title>[^<]*everyprobe '
    rb'|\{\s*"format_version": \d+,\s*"everyprobe_version":'
    rb"|RIFF.*ISFT....everyprobe",
    re.DOTALL,
)
_SIGNED_BYTES = 2_048  # a signature lies within so many at the start


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.name == RECORD or _is_signed(path):
        return True
    digests = _record(path.parent).get(path.name)
    return digests is not None and _digest(path) in digests


def check_replaceable(paths: Iterable[Path], remedy: str = "write to another folder") -> None:
    """That these names, which we chose, are free or hold what we wrote."""
    for path in paths:
        if path.exists() and not is_ours(path):
            raise InputError(
                f"{path} would be overwritten, and everyprobe did not write it as it is; move "
                f"it, or {remedy}."
            )
        if path.parent.exists():
            check_writable(path)


@contextmanager
def writing_own_files() -> Iterator[None]:
    """The files that are written within, under names that we chose, arrive all or not at all."""
    with replacing_together() as drafts:
        yield
        check_replaceable(drafts)
        unsigned = {path: draft for path, draft in drafts.items() if not _is_signed(draft)}
        for folder in {path.parent for path in unsigned}:
            record = _record(folder)
            for path, draft in unsigned.items():
                if path.parent == folder:
                    # The old digest stays, in case a kill comes between the record and the file.
                    earlier = [_digest(path)] if path.exists() else []
                    record[path.name] = [_digest(draft), *earlier]
            write_text(folder / RECORD, json.dumps(record, indent=2))


def remove_ours(paths: Iterable[Path]) -> None:
    """For what an earlier run wrote and this one did not, which would pass for a part of it."""
    for path in paths:
        if is_ours(path) and path not in files_read():
            path.unlink()


def _is_signed(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_SIGNATURE.match(file.read(_SIGNED_BYTES)))


def _record(folder: Path) -> dict[str, list[str]]:
    try:
        return {**json.loads((folder / RECORD).read_bytes())}
    except (OSError, ValueError, TypeError):
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
