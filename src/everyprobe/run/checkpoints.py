"""How far the long passes of an audit have come, kept on disk until the audit is done."""

import hashlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from everyprobe._version import __version__
from everyprobe.core.errors import InputError
from everyprobe.io.paths import check_folder, private_folder
from everyprobe.io.saved import container
from everyprobe.rows import Batch, Lazy
from everyprobe.run.saved_state import pack_state, unpack_state
from everyprobe.run.state import State

LEAST_SECONDS = 10.0  # between two saves
_TIMES_A_SAVE = 20

_notes = logging.getLogger("everyprobe.checkpoints")


class Checkpoints:
    """A file per pass, named for its files' stamps, its other rows and its folds."""

    def __init__(self, folder: Path) -> None:
        check_folder(folder)
        self._folder = folder
        self._keys: WeakKeyDictionary[Batch, str] = WeakKeyDictionary()
        self._in_use: set[Path] = set()
        self._earlier: set[Path] = set()  # of the same inputs, from runs that this one replaces
        self._due = time.monotonic() + LEAST_SECONDS

    @property
    def in_use(self) -> bool:
        return bool(self._in_use)

    @property
    def files(self) -> list[Path]:
        return sorted(self._in_use)

    def resume(self, whole: Batch, empty: State) -> State | None:
        self._earlier.update(self._folder.glob(f"{_inputs(whole)}-*.safetensors"))
        if not self._earlier or not self._path(whole, empty).exists():
            return None
        path = self._path(whole, empty)
        self._in_use.add(path)
        try:
            with container.reading(path) as (header, arrays):
                state = unpack_state(header, arrays)
        except InputError:
            _notes.warning("The checkpoint %s is damaged, so its rows are read again.", path)
            return None
        _notes.warning(
            "Resuming from %s, after %s rows.", path, f"{state.n_rows:,} of {len(whole):,}"
        )
        return replace(
            state,
            features=empty.features,  # names are not in the key
            factors=empty.factors,
            controls=empty.controls,
        )

    def offer(self, whole: Batch, state: State) -> None:
        """Save it, if enough work would otherwise be at stake."""
        finishing = state.n_rows == len(whole) and self.in_use
        start = time.monotonic()
        if start < self._due and not finishing:
            return
        try:
            private_folder(self._folder)
            container.write(self._path(whole, state), "pass", *pack_state(state))
            self._path(whole, state).chmod(0o600)
        except OSError as error:
            _notes.warning("No checkpoint is kept (%s); name another folder for them.", error)
            self._due = float("inf")
            return
        self._in_use.add(self._path(whole, state))
        now = time.monotonic()
        self._due = now + max(LEAST_SECONDS, _TIMES_A_SAVE * (now - start))

    def clear(self) -> None:
        done = self._in_use | self._earlier
        for path in done:
            path.unlink(missing_ok=True)
        if done:
            with suppress(OSError):  # it holds something else
                self._folder.rmdir()

    def _path(self, whole: Batch, state: State) -> Path:
        if whole not in self._keys:
            import joblib

            # A fresh cut holds nothing that was cached on the way.
            self._keys[whole] = joblib.hash((whole.take(slice(None)), __version__), "sha1", True)
        return self._folder / f"{_inputs(whole)}-{self._keys[whole][:20]}-{state.form}.safetensors"


def _inputs(whole: Batch) -> str:
    """A short name for the files or, if the rows are in memory, for the first of them."""
    files = [matrix.source for matrix in whole.matrices if isinstance(matrix, Lazy)]
    known_by = [*map(os.path.abspath, files)] or [matrix[:1].tolist() for matrix in whole.matrices]
    return hashlib.blake2b(repr(known_by).encode(), digest_size=4).hexdigest()


@contextmanager
def checkpointing(folder: Any) -> Iterator[Any]:
    """The files outlast any failure within. Checkpoints that are already open stay so."""
    if folder is None or isinstance(folder, Checkpoints):
        yield folder
    else:
        checkpoints = Checkpoints(Path(folder))
        yield checkpoints
        checkpoints.clear()
