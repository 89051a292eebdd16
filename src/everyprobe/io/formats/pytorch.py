"""Tensors that `torch.save` wrote. PyTorch itself refuses whatever could run code."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, MissingExtra, require_extra
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.formats import Format
from everyprobe.io.number_types import narrow_type
from everyprobe.io.tables.array_tables import Stored, table_of_arrays
from everyprobe.io.tables.table import Table
from everyprobe.io.tensors import as_sparse, from_torch
from everyprobe.rows import Matrix

_SAFE_FROM = "2.6"  # before it, a crafted file could run code even with weights_only


def read_pytorch(path: Path, key: str | None, reading: Reading) -> Table:
    """A list of rows, or of batches of rows, is one matrix, unless a key picks from it."""
    saved = _loaded(path)
    if key is None and isinstance(saved, list) and all(hasattr(part, "layout") for part in saved):
        import torch

        with suppress(RuntimeError):  # their widths differ
            saved = torch.vstack(saved)
    return table_of_arrays(path, key, dict(_arrays(saved, "", str(path))))


def arrays_in(path: Path) -> dict[str, Stored]:
    """By their keys, with a slash between those of nested dicts. A list counts from 0."""
    return dict(_arrays(_loaded(path), "", str(path)))


def _loaded(path: Path) -> Any:
    require_extra("models", "torch")
    import torch

    if torch.__version__ < _SAFE_FROM:
        raise MissingExtra(
            f"Opening {path} safely needs PyTorch {_SAFE_FROM} or later; upgrade it."
        )
    check_unpacked_size(path, path.stat().st_size)
    with FORMAT.parsing(path):
        try:
            return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except pickle.UnpicklingError:
            raise InputError(
                f"{path} is damaged, or holds more than tensors, and such objects can run code "
                "when they are opened; save only tensors, in a dict if there are several."
            ) from None


def _arrays(saved: Any, name: str, source: str) -> Iterator[tuple[str, Stored]]:
    if hasattr(saved, "layout"):
        if saved.ndim:
            kind = narrow_type(saved.dtype) or np.dtype("c8" if saved.is_complex() else "f4")
            yield name, Stored(tuple(saved.shape), kind, partial(_values, saved, source))
    elif isinstance(saved, list | tuple) and saved and all(map(np.isscalar, saved)):
        labels = np.array(saved)
        yield name, Stored(labels.shape, labels.dtype, lambda: labels)
    elif isinstance(saved, Mapping | list | tuple):
        for key, part in saved.items() if isinstance(saved, Mapping) else enumerate(saved):
            yield from _arrays(part, f"{name}/{key}".removeprefix("/"), source)


def _values(tensor: Any, source: str) -> Matrix:
    return as_sparse(tensor, source) or from_torch(tensor)


_DAMAGE = RuntimeError, EOFError, OSError, ValueError, LookupError
FORMAT = Format("PyTorch", (".pt", ".pth"), read_pytorch, _DAMAGE)
