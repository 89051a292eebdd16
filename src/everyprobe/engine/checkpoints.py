"""How far a command's long passes have come, kept on disk until the command is done."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from everyprobe._version import __version__
from everyprobe.core.errors import InputError
from everyprobe.core.sweep import Digest, Stretch
from everyprobe.io.saved import container, records

LEAST_SECONDS = 10.0  # between two saves
_TIMES_A_SAVE = 20


class Checkpoints:
    """A file per pass, named for its files' sizes and dates, its other rows and its folds."""

    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self._folder, self._tell = folder, tell
        self._paths: WeakKeyDictionary[Stretch, Path] = WeakKeyDictionary()
        self._in_use: set[Path] = set()
        self._due = time.monotonic() + LEAST_SECONDS

    @property
    def in_use(self) -> bool:
        return bool(self._in_use)

    def resume(self, whole: Stretch) -> Digest | None:
        if not (self._folder.is_dir() and (path := self._path(whole)).exists()):
            return None
        self._in_use.add(path)
        try:
            with container.reading(path) as (header, arrays):
                moments = records.unpack_moments(
                    arrays, whole.features.shape[1], qr=whole.form == "qr"
                )
                digest = Digest(header["n_rows"], moments, arrays["hashes"])
        except InputError:
            self._tell(f"The checkpoint {path} is damaged, so its rows are read again.")
            return None
        self._tell(f"Resuming from {path}, after {digest.n_rows:,} of {len(whole):,} rows.")
        return digest

    def offer(self, whole: Stretch, digest: Digest) -> None:
        """Save it, if enough work would otherwise be at stake."""
        finishing = digest.n_rows == len(whole) and self.in_use
        if (start := time.monotonic()) < self._due and not finishing:
            return
        arrays = records.pack_moments(digest.moments) | {"hashes": digest.hashes}
        try:
            self._folder.mkdir(exist_ok=True)
            container.write(self._path(whole), "pass", {"n_rows": digest.n_rows}, arrays)
        except OSError as error:
            self._tell(f"No checkpoint is kept ({error}); --checkpoint names another folder.")
            self._due = float("inf")
            return
        self._in_use.add(self._path(whole))
        now = time.monotonic()
        self._due = now + max(LEAST_SECONDS, _TIMES_A_SAVE * (now - start))

    def clear(self) -> None:
        for path in self._in_use:
            path.unlink(missing_ok=True)
        if self._in_use:
            with suppress(OSError):  # it holds something else
                self._folder.rmdir()

    def _path(self, whole: Stretch) -> Path:
        if whole not in self._paths:
            import joblib

            # A fresh cut holds nothing that was cached on the way.
            key = joblib.hash((whole.cut(0, len(whole)), __version__), "sha1", coerce_mmap=True)
            self._paths[whole] = self._folder / f"{key[:20]}.safetensors"
        return self._paths[whole]
