"""What images and sound share: files, and a processor that turns each into tensors."""

import hashlib
import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from everyprobe.core.errors import InputError
from everyprobe.core.types import Mask
from everyprobe.io.paths import check_readable
from everyprobe.models.feeds.feed import Feed, Item, is_empty
from everyprobe.models.fingerprint import digest
from everyprobe.models.network import Kind, Network


class Media(Feed):
    def __init__(self, given: Sequence[Any], network: Network, kind: Kind) -> None:
        super().__init__(given, network)
        self._kind = kind
        self._processor = network.processor(kind)
        self._is_hugging_face = hasattr(self._processor, "to_json_string")

    @abstractmethod
    def _item(self, row: int) -> Item: ...

    @abstractmethod
    def _reading(self, row: int) -> object:
        """What decides a row's input, beside its file and the processor."""

    def keys(self) -> Iterator[bytes | None]:
        settings = self._processor.to_json_string() if self._is_hugging_face else None
        for row, given in enumerate(self._given):
            if is_empty(given):
                yield None
            elif settings is None or not isinstance(given, str | os.PathLike):
                yield digest(self._item(row).values)  # only its output can tell what code does
            else:
                with self._path(row).open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").digest()
                yield digest(settings, content, self._reading(row))

    def items(self, wanted: Mask) -> Iterator[Item]:
        return map(self._item, np.flatnonzero(wanted).tolist())

    def _processed(self, value: Any, **keywords: Any) -> dict[str, Any]:
        if not self._is_hugging_face:
            return {self.network.input_name or "": torch.as_tensor(self._processor(value))}
        processed = self._processor(value, return_tensors="pt", **keywords)
        return {name: batch[0] for name, batch in processed.items()}

    def _path(self, row: int) -> Path:
        """A path in a table is looked for beside that table first."""
        path = Path(self._given[row]).expanduser()
        beside = getattr(self._given, "folder", Path()) / path
        if os.path.exists(beside):  # noqa: PTH110 (Path.exists fails on a long text)
            path = beside
        if not os.path.exists(path):  # noqa: PTH110
            raise InputError(
                f"{self.network.name} takes paths of {self._kind} files, and {str(path)[:200]!r} "
                f"{self.place(row)} does not exist; check the path."
            )
        check_readable(path)
        return path
