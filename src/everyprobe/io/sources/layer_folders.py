"""Saved layers: a folder with a file for each, or one array of (layers, rows, features)."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.files_read import files_read
from everyprobe.io.paths import write_text

MANIFEST = "layers.json"


def file_of(folder: Path, layer: str) -> Path:
    return folder / f"{quote(layer, safe='')}.npy"


def write_manifest(folder: Path, layers: list[str], about: Mapping[str, Any]) -> None:
    write_text(
        folder / MANIFEST, json.dumps({"format_version": 1, "layers": layers, **about}, indent=2)
    )


def listed_layers(folder: Path) -> dict[str, Path]:
    """The files that `everyprobe embed` wrote, in depth order. None for any other folder."""
    if not (folder / MANIFEST).is_file():
        return {}
    try:
        names = json.loads((folder / MANIFEST).read_bytes())["layers"]
        return {name: file_of(folder, name) for name in names}
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{folder / MANIFEST} is damaged; embed the inputs again.") from None


def read_layers(folder: Path) -> dict[str, Path]:
    """The same, of a folder that is an input. All of it is one, whichever layers are audited."""
    if layers := listed_layers(folder):
        for path in (folder / MANIFEST, *layers.values()):
            files_read().add(path)
    return layers


def one_layer(folder: Path, layers: Mapping[str, Path], key: str | None) -> Path:
    if key is None and len(layers) > 1:
        raise InputError(
            f"{folder} holds several layers ({listing(layers, 12)}); pick one, as in "
            f"{folder}:{[*layers][-1]}, or audit them all with the command layers."
        )
    if key is not None and key not in layers:
        raise InputError(f"{folder} has no layer {key!r}; {suggestion(key, [*layers])}")
    return layers[key or next(iter(layers))]
