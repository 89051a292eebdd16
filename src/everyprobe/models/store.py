"""Features on disk: a .npy file for each layer, and a record of which rows it holds.

A cache has a folder for each model and pooling, and within it one for each list of inputs. A row is
known by a digest of what the model sees, so one that any earlier list had is copied and not run.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.paths import replacing, write_array, write_text
from everyprobe.io.sources.layer_folders import file_of
from everyprobe.models.forward import Tap, Taps

_COPIED_ROWS = 4_096
_KEYS, _TAPS = "keys", "taps.json"


def saved_taps(model: Path) -> Taps | None:
    try:
        return {name: Tap(*own) for name, own in json.loads((model / _TAPS).read_bytes()).items()}
    except (OSError, ValueError, TypeError):
        return None


def save_taps(model: Path, taps: Taps) -> None:
    write_text(model / _TAPS, json.dumps(taps))


class Layer:
    """A row is marked as done only once its values are written."""

    def __init__(self, folder: Path, name: str, shape: tuple[int, int]) -> None:
        self.path, self._shape = file_of(folder, name), shape
        self._marks, self._size = self.path.with_suffix(".done"), 4 * shape[0] * shape[1]

    @property
    def exists(self) -> bool:
        try:
            return bool(self._values.shape == self._shape and len(self.done) == self._shape[0])
        except (OSError, ValueError, EOFError):
            return False

    @property
    def done(self) -> Mask:
        return np.fromfile(self._marks, bool)

    def create(self) -> None:
        with replacing(self._marks) as draft:
            draft.write_bytes(bytes(self._shape[0]))
        with replacing(self.path) as draft:
            np.lib.format.open_memmap(draft, "w+", np.float32, self._shape)

    def write(self, rows: Ints, values: AnyArray) -> None:
        """By plain writes: a map would hold on to its pages, and crash on a full disk."""
        start = self.path.stat().st_size - self._size
        runs = np.flatnonzero(np.diff(rows) != 1) + 1
        parts = (self.path, start, values), (self._marks, 0, np.ones((len(rows), 1), bool))
        for path, offset, own in parts:
            with path.open("r+b") as file:
                for at, run in zip(np.append(0, runs), np.split(own, runs), strict=True):
                    file.seek(offset + int(rows[at]) * own[0].nbytes)
                    file.write(run.tobytes())

    def copy(self, rows: Ints, other: "Layer", theirs: Ints) -> None:
        for at in range(0, len(rows), _COPIED_ROWS):
            own = slice(at, at + _COPIED_ROWS)
            self.write(rows[own], other._values[theirs[own]])

    @property
    def _values(self) -> AnyArray:
        return np.asarray(np.load(self.path, "r"))


def open_layers(model: Path, keys: AnyArray, widths: Mapping[str, int]) -> dict[str, Layer]:
    """With all the rows that the cache already has."""
    folder = model / hashlib.sha256(keys.tobytes()).hexdigest()[:24]
    folder.mkdir(exist_ok=True)
    layers = {name: Layer(folder, name, (len(keys), width)) for name, width in widths.items()}
    new = [name for name, each in layers.items() if not each.exists]
    needed, free = 4 * len(keys) * sum(widths[name] for name in new), shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The features need {needed / 2**30:,.1f} GiB and {model.parent} has "
            f"{free / 2**30:,.1f} GiB free; take fewer layers, or give a cache on another disk."
        )
    for name in new:
        layers[name].create()
    if new:
        write_array(folder / _KEYS, keys)
    for earlier in model.glob(f"*/{_KEYS}") if new else ():
        with suppress(OSError, ValueError, EOFError):  # another run may be removing it
            theirs = np.load(earlier)
            order = theirs.argsort()
            places = order[np.searchsorted(theirs, keys, sorter=order).clip(0, len(theirs) - 1)]
            for name in new if (same := theirs[places] == keys).any() else ():
                other = Layer(earlier.parent, name, (len(theirs), widths[name]))
                if other.exists:
                    rows = np.flatnonzero(same & other.done[places] & ~layers[name].done)
                    layers[name].copy(rows, other, places[rows])
    return layers
