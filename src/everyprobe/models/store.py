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
        saved = json.loads((model / _TAPS).read_bytes())
        return {name: Tap._make(fields) for name, fields in saved.items()}
    except (OSError, ValueError, TypeError):
        return None


def save_taps(model: Path, taps: Taps) -> None:
    write_text(model / _TAPS, json.dumps(taps))


class Layer:
    """A row is marked as done only once its values are written."""

    def __init__(self, folder: Path, name: str, shape: tuple[int, int]) -> None:
        self.path = file_of(folder, name)
        self._marks = self.path.with_suffix(".done")  # a byte for each row
        self._shape = shape
        self.n_bytes = 4 * shape[0] * shape[1]  # of its float32 values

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
        header_bytes = self.path.stat().st_size - self.n_bytes
        _write_rows(self.path, header_bytes, rows, values)
        _write_rows(self._marks, 0, rows, np.ones((len(rows), 1), bool))

    def copy(self, rows: Ints, other: "Layer", other_rows: Ints) -> None:
        for at in range(0, len(rows), _COPIED_ROWS):
            part = slice(at, at + _COPIED_ROWS)
            self.write(rows[part], other._values[other_rows[part]])

    @property
    def _values(self) -> AnyArray:
        return np.asarray(np.load(self.path, "r"))


def open_layers(model: Path, keys: AnyArray, widths: Mapping[str, int]) -> dict[str, Layer]:
    """With all the rows that the cache already has."""
    folder = model / hashlib.sha256(keys.tobytes()).hexdigest()[:24]
    folder.mkdir(exist_ok=True)
    layers = {name: Layer(folder, name, (len(keys), width)) for name, width in widths.items()}
    new = {name: layer for name, layer in layers.items() if not layer.exists}
    if not new:
        return layers
    needed = sum(layer.n_bytes for layer in new.values())
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The features need {needed / 2**30:,.1f} GiB and {model.parent} has "
            f"{free / 2**30:,.1f} GiB free; take fewer layers, or give a cache on another disk."
        )
    for layer in new.values():
        layer.create()
    write_array(folder / _KEYS, keys)
    for earlier in model.glob(f"*/{_KEYS}"):
        with suppress(OSError, ValueError, EOFError):  # another run may be removing it
            _copy_shared_rows(earlier.parent, keys, new, widths)
    return layers


def _copy_shared_rows(
    earlier: Path, keys: AnyArray, layers: Mapping[str, Layer], widths: Mapping[str, int]
) -> None:
    """Fill in the rows that the folder of an earlier list of inputs has too."""
    earlier_keys = np.load(earlier / _KEYS)
    order = earlier_keys.argsort()
    places = order[np.searchsorted(earlier_keys, keys, sorter=order).clip(0, len(order) - 1)]
    shared = earlier_keys[places] == keys
    if not shared.any():
        return
    for name, layer in layers.items():
        other = Layer(earlier, name, (len(earlier_keys), widths[name]))
        if other.exists:
            rows = np.flatnonzero(shared & other.done[places] & ~layer.done)
            layer.copy(rows, other, places[rows])


def _write_rows(path: Path, offset: int, rows: Ints, values: AnyArray) -> None:
    """By plain writes: a map would hold on to its pages, and crash on a full disk."""
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    with path.open("r+b") as file:
        for start, run in zip(np.append(0, breaks), np.split(values, breaks), strict=True):
            file.seek(offset + int(rows[start]) * values[0].nbytes)
            file.write(run.tobytes())
