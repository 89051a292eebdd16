"""What a model is fed, and the layers that were saved from one, as the user names them."""

import glob
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, listing
from everyprobe.core.files_read import files_read
from everyprobe.core.options import Reading, spelled
from everyprobe.core.types import Ints
from everyprobe.io import audio
from everyprobe.io.formats import by_suffix, pytorch
from everyprobe.io.formats.npy import FORMAT as NPY
from everyprobe.io.sources.files import Files
from everyprobe.io.sources.layer_folders import read_layers
from everyprobe.io.sources.reader import Reader, is_path
from everyprobe.io.sources.spans import read_spans
from everyprobe.io.tables.decoding import labels, texts_of
from everyprobe.io.tables.joining import join
from everyprobe.rows.natural_sort import natural_key

IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_OF_A_MODEL = "config.json", "modules.json"


class Cells(list[Any]):
    """A table's column. A path in it may start from the table's folder."""

    folder = Path()
    place: Any = None  # where the user can find a row


def with_treebank_columns(inputs: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A treebank's words stand in their sentences, unless other columns are named."""
    sequence = keywords.get("sequence")
    as_usual = sequence is None or (isinstance(sequence, str) and sequence.lower() == "sent_id")
    named = keywords.get("span") is not None or not as_usual
    is_treebank = is_path(inputs) and Path(inputs).suffix.lower() == ".conllu"
    if named or not is_treebank or str(keywords.get("input_column") or "form").lower() != "form":
        return dict(keywords)
    return {**keywords, "input_column": "text", "span": "start,end"}


def read_inputs(given: Any, reading: Reading, factors: Any = None) -> Any:
    """A table's column, in the order of the factors if ids join the two. Else, `given` itself."""
    name, in_parts = reading.input_column, reading.span is not None or reading.sequence is not None
    if isinstance(given, list | tuple) and given and str(given[0]).lower().endswith(".conllu"):
        raise InputError("The inputs list treebanks; name them with a pattern, such as '*.conllu'.")
    if in_parts and name is None and not (is_path(given) or hasattr(given, "columns")):
        given = {"inputs": list(given)}
    elif name is None and is_path(given) and not in_parts:
        path = Path(given)
        if media := _media(path):
            return media
        if not path.exists():
            raise InputError(f"{given} does not exist; check the path, or pass a list of inputs.")
        files_read().add(path)
        if path.suffix.lower() == ".npy":
            return _mapped(path)
        if path.suffix.lower() == ".txt":
            return _lines(path, reading.encoding)
    if name is None and not (in_parts or is_path(given) or hasattr(given, "columns")):
        return given
    reader = Reader(replace(reading, keeps_spaces=reading.span is not None))
    table = reader.table(given, "the inputs")
    if name is None and len(offered := table.select(None)) != 1:
        raise InputError(
            f"{table.source} has several columns ({listing(table.names)}); name that of the "
            f"inputs with {spelled('input_column')}."
        )
    position = offered[0] if name is None else table.require(name)
    order: Ints = np.arange(table.n_rows)
    if isinstance(ids := reading.ids, str) and factors is not None:
        leader = reader.table(factors, "the factors")
        if leader is not table and (id_position := table.find(ids)) is not None:
            input_ids = labels(table, id_position)
            factor_ids = labels(leader, leader.require(ids))
            order = join(table, input_ids, leader, factor_ids, drop=False)
    if in_parts:
        return read_spans(table, position, reading).take(order)
    cells = Cells(texts_of(table, position)[order].tolist())
    cells.folder = Files.of(given).paths[0].parent if is_path(given) else Path()
    cells.place = lambda row: f"{table.place(int(order[row]))} of {table.source}"
    return cells


def saved_layers(given: Any) -> dict[str, Any] | None:
    """Each layer's features by name, or None where `given` is a model."""
    if is_path(given):
        path = Path(given)
        if path.is_dir() and not any((path / name).exists() for name in _OF_A_MODEL):
            files = sorted(path.iterdir(), key=lambda file: natural_key(file.name))
            by_stem = {file.stem: file for file in files if file.suffix.lower() in by_suffix()}
            layers = read_layers(path) or by_stem
            for file in layers.values():
                files_read().add(file)
            return layers or None
        if path.suffix.lower() not in (".npy", ".npz", *pytorch.FORMAT.suffixes):
            return None
        Files.of(path)  # it refuses a path that names no file
        if path.suffix.lower() in pytorch.FORMAT.suffixes:
            given = {name: one.load() for name, one in pytorch.arrays_in(path).items()}
        elif isinstance(given := _mapped(path), Mapping) and len(given) > 1:
            return {name: f"{path}:{name}" for name in given}
        if isinstance(given, Mapping) and len(given) == 1:
            (given,) = given.values()
    if isinstance(given, Mapping):
        return {str(name): layer for name, layer in given.items()}
    if hasattr(given, "shape") and len(given.shape) != 3:
        raise InputError(
            f"The saved layers have shape {tuple(given.shape)}; give (layers, rows, features)."
        )
    stacked = hasattr(given, "shape") or isinstance(given, list | tuple)
    return {str(at): layer for at, layer in enumerate(given)} if stacked else None


def _media(path: Path) -> list[Path]:
    """The images and sound files in a folder, or that a pattern matches."""
    files = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path)))  # noqa: PTH207
    visible = (file for file in files if not file.name.startswith("."))
    media = (file for file in visible if file.suffix.lower() in (*IMAGES, *audio.SUFFIXES))
    return sorted(media, key=lambda file: natural_key(str(file)))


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
    cells.folder = path.parent
    cells.place = lambda row: f"on line {row + 1} of {path}"
    return cells
