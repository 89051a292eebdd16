"""The container for everything that is saved: safetensors, with a versioned JSON header."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray
from everyprobe.io.paths import PathLike, check_has_content, replacing

FORMAT_VERSION = 3
_HEADER_KEY = "everyprobe"

Header = dict[str, Any]
Arrays = dict[str, AnyArray]


def write(path: PathLike, kind: str, header: Header, arrays: Mapping[str, AnyArray]) -> None:
    _check_replaceable(Path(path))
    text = json.dumps({"format_version": FORMAT_VERSION, "kind": kind, **header})
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {_HEADER_KEY: text, "crc32": _checksum(text, contiguous)}
    with replacing(path) as draft:
        try:
            save_file(contiguous, draft, metadata=metadata)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error


def _check_replaceable(path: Path) -> None:
    """A file that holds anything else may be the very data that the result was made from."""
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(SafetensorError), safe_open(path, framework="numpy") as file:
        if _HEADER_KEY in (file.metadata() or {}):
            return
    raise InputError(
        f"{path} holds something that everyprobe did not save, and would be overwritten; write "
        "elsewhere, or delete it first."
    )


@contextmanager
def reading(path: PathLike) -> Iterator[tuple[Header, Arrays]]:
    """The header and arrays. A missing or misshapen part, met within the block, means damage."""
    check_has_content(Path(path))  # it is no input: a checkpoint is read, and written again
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata()
            header = json.loads(metadata[_HEADER_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['format_version']} and this release "
                    f"reads up to {FORMAT_VERSION}; upgrade everyprobe."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if "crc32" in metadata and metadata["crc32"] != _checksum(metadata[_HEADER_KEY], arrays):
            raise ValueError("The checksum differs.")
        yield header, arrays
    except InputError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or everyprobe did not save it; use a complete file written by "
            "save()."
        ) from error


def prefixed(prefix: str, arrays: Mapping[str, AnyArray]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, AnyArray]) -> Arrays:
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def _checksum(text: str, arrays: Arrays) -> str:
    total = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(array.ravel().data, zlib.crc32(name.encode(), total))
    return f"{total:08x}"
