"""What a model is fed, and the layers that were saved from one, as the user names them."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, listing
from everyprobe.core.options import Reading, spelled
from everyprobe.core.types import Ints
from everyprobe.io import audio
from everyprobe.io.formats import by_suffix
from everyprobe.io.formats.npy import FORMAT as NPY
from everyprobe.io.sources.files import Files
from everyprobe.io.sources.layer_folders import listed_layers
from everyprobe.io.sources.reader import Reader, is_path
from everyprobe.io.tables.decoding import labels
from everyprobe.io.tables.joining import join
from everyprobe.rows.natural_sort import natural_key

IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")


class Cells(list[Any]):
    """A table's column. A path in it may start from the table's folder."""

    folder = Path()
    place: Any = None  # where the user can find a row


def read_inputs(given: Any, reading: Reading, factors: Any = None) -> Any:
    """A table's column, in the order of the factors if ids join the two. Else, `given` itself."""
    name = reading.input_column
    if name is None and is_path(given):
        if found := _media(Path(given)):
            return found
        if not Path(given).exists():
            raise InputError(f"{given} does not exist; check the path, or pass a list of inputs.")
        if Path(given).suffix.lower() == ".npy":
            return _mapped(Path(given))
        if Path(given).suffix.lower() == ".txt":
            return _lines(Path(given), reading.encoding)
    if name is None and not (is_path(given) or hasattr(given, "columns")):
        return given
    reader = Reader(reading)
    table = reader.table(given, "the inputs")
    if name is None and len(offered := table.select(None)) != 1:
        raise InputError(
            f"{table.source} has several columns ({listing(table.names)}); name that of the "
            f"inputs with {spelled('input_column')}."
        )
    values = labels(table, offered[0] if name is None else table.require(name))
    order: Ints = np.arange(len(values))
    if isinstance(ids := reading.ids, str) and factors is not None:
        other = reader.table(factors, "the factors")
        if other is not table and (own := table.find(ids)) is not None:
            order = join(table, labels(table, own), other, labels(other, other.require(ids)), False)
    cells = Cells(values[order].tolist())
    cells.folder = Files.of(given).paths[0].parent if is_path(given) else Path()
    cells.place = lambda row: f"{table.place(int(order[row]))} of {table.source}"
    return cells


def saved_layers(given: Any) -> dict[str, Any] | None:
    """Each layer's features by name, or None where `given` is a model."""
    if is_path(given):
        path = Path(given)
        if path.is_dir() and not (path / "config.json").exists():
            files = sorted(path.iterdir(), key=lambda each: natural_key(each.name))
            own = {each.stem: each for each in files if each.suffix.lower() in by_suffix()}
            return dict(listed_layers(path) or own) or None
        if path.suffix.lower() not in (".npy", ".npz") or not Files.of(path):
            return None
        given = _mapped(path)
        if isinstance(given, Mapping) and len(given) > 1:
            return {name: f"{path}:{name}" for name in given}
        given = next(iter(given.values())) if isinstance(given, Mapping) else given
    if isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    if hasattr(given, "shape") and len(given.shape) != 3:
        raise InputError(
            f"The saved layers have shape {tuple(given.shape)}; give (layers, rows, features)."
        )
    stacked = hasattr(given, "shape") or isinstance(given, list | tuple)
    return {str(at): each for at, each in enumerate(given)} if stacked else None


def _media(path: Path) -> list[Path]:
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path)))  # noqa: PTH207
    own = (each for each in found if each.suffix.lower() in (*IMAGES, *audio.SUFFIXES))
    return sorted((e for e in own if e.name[0] != "."), key=lambda each: natural_key(str(each)))


def _mapped(path: Path) -> Any:
    with NPY.parsing(path):
        return np.load(path, "r")


def _lines(path: Path, encoding: str) -> Cells:
    try:
        cells = Cells(path.read_text(encoding).removeprefix("\ufeff").rstrip().split("\n"))
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text; name its encoding with {spelled('encoding')}."
        ) from None
    cells.folder, cells.place = path.parent, lambda row: f"on line {row + 1} of {path}"
    return cells
