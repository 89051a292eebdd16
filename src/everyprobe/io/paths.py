"""Opening files with clear errors, and writing them whole or not at all."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.files_read import files_read
from everyprobe.core.types import AnyArray

PathLike = str | os.PathLike[str]

# A stamp hashes so many stretches of a file, evenly spread from its start to its end.
_STRETCHES = 17
_STRETCH_BYTES = 4_096

# Within `replacing_together`: each finished draft, by the path whose place it will take.
_waiting: ContextVar[dict[Path, Path] | None] = ContextVar("waiting_drafts", default=None)


def check_readable(path: Path) -> None:
    """That an input can be read. From now on, no output of this call may take its place."""
    check_has_content(path)
    files_read().add(path)


def check_has_content(path: Path) -> None:
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}; check the path.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty; save it again.")


@dataclass(frozen=True)
class Stamp:
    """A file as it was found, to be read later and perhaps on another machine."""

    path: Path
    size: int
    changed: int  # it tells checkpoints apart, but a worker's copy has a date of its own
    sample: bytes  # a hash of a few stretches of its content

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns, _sampled(path))

    def checked(self) -> Path:
        same_size = self.path.is_file() and self.path.stat().st_size == self.size
        if not same_size or _sampled(self.path) != self.sample:
            raise InputError(
                f"{self.path} is missing or has changed; leave the files as they are during an "
                "audit, and give every worker of a cluster the same files at the same paths."
            )
        return self.path


def _sampled(path: Path) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    last = max(path.stat().st_size - _STRETCH_BYTES, 0)
    with path.open("rb") as file:
        for at in sorted({last * n // (_STRETCHES - 1) for n in range(_STRETCHES)}):
            file.seek(at)
            digest.update(file.read(_STRETCH_BYTES))
    return digest.digest()


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist; create it, or write elsewhere.")


def check_folder(path: Path) -> None:
    """That the folder exists, or can be made."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; give the name of a folder.")
    if not path.exists():
        check_writable(path)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path to write to. It takes the place of `path` only once it is complete."""
    target = Path(path)
    check_writable(target)
    files_read().check(target)
    if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
        yield target
        return
    draft = target.resolve().with_name(f".everyprobe-{secrets.token_hex(8)}.part")
    try:
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)  # some writers swap in a private file of their own
        if (waiting := _waiting.get()) is None:
            draft.replace(target.resolve())
        else:
            waiting[target] = draft
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def replacing_privately(path: Path) -> Iterator[Path]:
    """The same for a file that only its owner may read. It belongs in a `private_folder`."""
    with replacing(path) as draft:
        yield draft
    path.chmod(0o600)


def private_folder(path: Path) -> Path:
    """What is kept unasked, such as features, tells much of the inputs. Others may not read it."""
    path.mkdir(0o700, parents=True, exist_ok=True)
    return path


@contextmanager
def replacing_together() -> Iterator[dict[Path, Path]]:
    """No file that is written within takes its place until all are complete.

    It gives the drafts so far, by their paths. The last to be written is the first to arrive, so a
    record of the others is never behind them.
    """
    drafts: dict[Path, Path] = {}
    token = _waiting.set(drafts)
    try:
        yield drafts
        for target, draft in reversed(drafts.items()):
            draft.replace(target.resolve())
    finally:
        _waiting.reset(token)
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_array(path: PathLike, array: AnyArray) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.save(file, array, allow_pickle=False)
