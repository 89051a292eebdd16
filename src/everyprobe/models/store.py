"""Features on disk: a .npy file for each layer, and a checksum of each row that it holds.

A cache has a folder for each model and pooling, and within it one for each list of inputs. A row is
known by a digest of what the model sees, so one that any earlier list had is copied and not run.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np

from everyprobe.core.errors import InputError, require_extra
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.paths import private_folder, replacing_privately
from everyprobe.io.sources.layer_folders import file_of
from everyprobe.models.taps import Tap, Taps
from everyprobe.rows.hashing import scramble

_VALUES_AT_ONCE = 2**20
_WITNESSES = 4  # rows of each cached layer, which are run again
_KEYS, _TAPS = "keys", "taps.json"

# Given a layer's name, some rows and their cached values: would the model give those now?
Agrees = Callable[[str, Ints, AnyArray], bool]


def saved_taps(model: Path) -> Taps | None:
    try:
        saved = json.loads((model / _TAPS).read_bytes())
        return {name: Tap._make(fields) for name, fields in saved.items()}
    except (OSError, ValueError, TypeError):
        return None


def save_taps(model: Path, taps: Taps) -> None:
    with replacing_privately(model / _TAPS) as draft:
        draft.write_text(json.dumps(taps))


class Layer:
    """A row is done if its values have its checksum. So one that was damaged is run again."""

    def __init__(self, folder: Path, name: str, shape: tuple[int, int]) -> None:
        self.path = file_of(folder, name)
        self._sums = self.path.with_suffix(".sums")
        self._shape = shape
        self.n_bytes = 4 * shape[0] * shape[1]  # of its float32 values
        self.done: Mask = np.zeros(shape[0], bool)

    @property
    def exists(self) -> bool:
        try:
            has_sums = self._sums.stat().st_size == 8 * self._shape[0]
            return has_sums and np.load(self.path, "r").shape == self._shape
        except (OSError, ValueError, EOFError):
            return False

    def create(self) -> None:
        with replacing_privately(self._sums) as draft:
            draft.write_bytes(bytes(8 * self._shape[0]))
        with replacing_privately(self.path) as draft:
            np.lib.format.open_memmap(draft, "w+", np.float32, self._shape)

    def check(self, rows: Ints) -> None:
        """Find out which of these are done."""
        sums = np.fromfile(self._sums, np.uint64)
        for part in self._parts(rows[sums[rows] > 0]):
            self.done[part] = _checksums(self.read(part)) == sums[part]

    def read(self, rows: Ints) -> AnyArray:
        """The map is let go at once, so that its pages are."""
        return np.array(np.load(self.path, "r")[rows])

    def write(self, rows: Ints, values: AnyArray) -> None:
        _write_rows(self.path, self.path.stat().st_size - self.n_bytes, rows, values)
        _write_rows(self._sums, 0, rows, _checksums(values)[:, None])
        self.done[rows] = True

    def copy(self, rows: Ints, other: "Layer", other_rows: Ints) -> None:
        for part in self._parts(np.arange(len(rows))):
            self.write(rows[part], other.read(other_rows[part]))

    def _parts(self, rows: Ints) -> Iterator[Ints]:
        step = _VALUES_AT_ONCE // self._shape[1] + 1
        return (rows[start : start + step] for start in range(0, len(rows), step))


@contextmanager
def opened_layers(
    model: Path, keys: AnyArray, widths: Mapping[str, int], agrees: Agrees
) -> Iterator[dict[str, Layer]]:
    """With all the rows that the cache already has. Another run of the same inputs waits."""
    require_extra("models", "filelock")
    from filelock import FileLock

    name = hashlib.sha256(keys.tobytes()).hexdigest()[:24]
    with FileLock(model / f"{name}.lock", mode=0o600):
        # A model whose fingerprint hides a change gets a folder for each of its versions.
        versions = (
            _layers_in(model / f"{name}-{version}", keys, widths, agrees) for version in count()
        )
        layers = next(filter(None, versions))
        folder = private_folder(next(iter(layers.values())).path.parent)
        _create([layer for layer in layers.values() if not layer.exists], folder)
        with replacing_privately(folder / _KEYS) as draft, draft.open("wb") as file:
            np.save(file, keys)
        for earlier in model.glob(f"*/{_KEYS}"):
            if earlier.parent != folder and not all(one.done.all() for one in layers.values()):
                with suppress(OSError, ValueError, EOFError):  # another run may be removing it
                    _copy_shared_rows(earlier.parent, keys, layers, widths, agrees)
        yield layers


def _layers_in(
    folder: Path, keys: AnyArray, widths: Mapping[str, int], agrees: Agrees
) -> dict[str, Layer] | None:
    """None if they hold the features of another version of the model."""
    layers = {name: Layer(folder, name, (len(keys), width)) for name, width in widths.items()}
    for name, layer in layers.items():
        if layer.exists:
            layer.check(np.arange(len(keys)))
            rows = _witnesses(np.flatnonzero(layer.done & (keys != b"")))
            if not agrees(name, rows, layer.read(rows)):
                return None
    return layers


def _create(layers: list[Layer], folder: Path) -> None:
    needed, free = sum(layer.n_bytes for layer in layers), shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The features need {needed / 2**30:,.1f} GiB and {folder.parents[1]} has "
            f"{free / 2**30:,.1f} GiB free; take fewer layers, or give a cache on another disk."
        )
    for layer in layers:
        layer.create()


def _copy_shared_rows(
    earlier: Path,
    keys: AnyArray,
    layers: Mapping[str, Layer],
    widths: Mapping[str, int],
    agrees: Agrees,
) -> None:
    """Fill in the rows that the folder of an earlier list of inputs has too."""
    earlier_keys = np.load(earlier / _KEYS)
    order = earlier_keys.argsort()
    places = order[np.searchsorted(earlier_keys, keys, sorter=order).clip(0, len(order) - 1)]
    shared = (earlier_keys[places] == keys) & (keys != b"")
    copies = []
    for name, layer in layers.items() if shared.any() else ():
        other = Layer(earlier, name, (len(earlier_keys), widths[name]))
        if other.exists:
            other.check(places[shared & ~layer.done])
            rows = np.flatnonzero(shared & other.done[places] & ~layer.done)
            if not agrees(name, _witnesses(rows), other.read(places[_witnesses(rows)])):
                return
            copies.append((layer, rows, other))
    for layer, rows, other in copies:
        layer.copy(rows, other, places[rows])


def _witnesses(rows: Ints) -> Ints:
    return (
        rows[np.unique(np.linspace(0, len(rows) - 1, _WITNESSES).astype(int))]
        if len(rows)
        else rows
    )


def _checksums(values: AnyArray) -> AnyArray:
    """They are odd, so that 0 stands for a row that was never written."""
    multipliers = scramble(np.arange(values.shape[1]), 0, "checksum") | np.uint64(1)
    words = np.ascontiguousarray(values).view(np.uint32).astype(np.uint64)
    return np.asarray(words @ multipliers * np.uint64(2) + np.uint64(1))


def _write_rows(path: Path, offset: int, rows: Ints, values: AnyArray) -> None:
    """By plain writes: a map would hold on to its pages, and crash on a full disk."""
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    with path.open("r+b") as file:
        for start, run in zip(np.append(0, breaks), np.split(values, breaks), strict=True):
            file.seek(offset + int(rows[start]) * values[0].nbytes)
            file.write(run.tobytes())
