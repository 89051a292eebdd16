"""Texts, images, sound and tensors, as the rows that a model takes.

No row is ever padded to suit another: a batch holds rows of one shape. So a row's features cannot
depend on its batch, whichever side a tokenizer pads on, and whether or not a model heeds a mask.
"""

import hashlib
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from everyprobe.core.errors import InputError, require_extra
from everyprobe.core.options import spelled
from everyprobe.core.types import Mask
from everyprobe.io import audio
from everyprobe.io.paths import check_readable
from everyprobe.io.sources.model_inputs import IMAGES
from everyprobe.models.network import Kind, Network, first_line, raw_bytes
from everyprobe.rows.columns import row_number

_TEXTS_AT_ONCE = 1_024
_TOKENS, _VALUES = 2_048, 2**20  # of a batch on a CPU
_ON_A_GPU = 8  # times as many
_WAITING_BATCHES = 64


class Item(NamedTuple):
    row: int
    values: dict[str, Any]  # the model's arguments, with no axis of rows. "" is a positional one
    real: float = 1.0  # the share of its frames that are not the model's own padding


class Feed(ABC):
    def __init__(self, given: Any, network: Network) -> None:
        self._given, self._network = given, network
        self.n_truncated = 0  # known once all the keys are
        self.place = getattr(given, "place", None) or row_number

    @abstractmethod
    def keys(self) -> Iterator[bytes | None]:
        """For each row, a digest of what the model will see, or None where it is empty."""

    @abstractmethod
    def items(self, wanted: Mask) -> Iterator[Item]: ...

    def batches(self, wanted: Mask) -> Iterator[list[Item]]:
        """Rows wait for others of their shape."""
        waiting: dict[object, list[Item]] = {}
        load, more = 0.0, 1 if self._network.device.type == "cpu" else _ON_A_GPU
        try:
            for item in self.items(wanted):
                shapes = tuple((name, np.shape(each)) for name, each in item.values.items())
                tokens = len(item.values.get("input_ids", ())) / _TOKENS
                size = max(tokens or sum(math.prod(s) for _, s in shapes) / _VALUES, 1 / _TOKENS)
                (own := waiting.setdefault(shapes, [])).append(item)
                load += size
                if len(own) >= (self._network.options.batch_size or more / size):
                    load -= size * len(own)
                    yield waiting.pop(shapes)
                if load > _WAITING_BATCHES * more:
                    yield from waiting.values()
                    load, waiting = 0, {}
        except InputError:
            yield from waiting.values()  # the rows before an unreadable one are kept
            raise
        yield from waiting.values()


class Texts(Feed):
    def __init__(self, given: Sequence[Any], network: Network) -> None:
        super().__init__(given, network)
        self._tokenizer = network.processor("text")
        self._longest = _longest(self._tokenizer, network.runner)

    def keys(self) -> Iterator[bytes | None]:
        self.n_truncated = 0
        for start in range(0, len(self._given), _TEXTS_AT_ONCE):
            rows = range(start, min(start + _TEXTS_AT_ONCE, len(self._given)))
            found = {item.row: (item, cut) for item, cut in self._tokenized(rows)}
            self.n_truncated += sum(cut for _, cut in found.values())
            yield from (digest(found[row][0].values) if row in found else None for row in rows)

    def items(self, wanted: Mask) -> Iterator[Item]:
        rows = np.flatnonzero(wanted)
        for start in range(0, len(rows), _TEXTS_AT_ONCE):
            own = self._tokenized(rows[start : start + _TEXTS_AT_ONCE].tolist())
            yield from (item for item, _ in own)

    def _tokenized(self, rows: Sequence[int]) -> Iterator[tuple[Item, bool]]:
        template, plain = (
            self._network.options.template or "{}",
            {"padding": False, "verbose": False},
        )
        rows = [row for row in rows if not _is_empty(self._given[row])]
        texts = [template.replace("{}", str(self._given[row])) for row in rows]
        found = self._tokenizer(texts, truncation=False, **plain) if texts else {}
        for at, row in enumerate(rows):
            own = {name: each[at] for name, each in found.items()}
            if cut := len(own["input_ids"]) > self._longest:
                own = dict(self._tokenizer(texts[at], truncation=True, max_length=self._longest))
            if own["input_ids"]:
                yield Item(row, own), cut


class Media(Feed):
    def __init__(self, given: Sequence[Any], network: Network, kind: Kind) -> None:
        super().__init__(given, network)
        require_extra("models", "PIL" if kind == "image" else "soundfile")
        self._kind, self._processor = kind, network.processor(kind)
        self._is_hugging_face = hasattr(self._processor, "to_json_string")

    def keys(self) -> Iterator[bytes | None]:
        self.n_truncated, own = 0, self._processor
        how = own.to_json_string() if self._is_hugging_face else None
        for row, each in enumerate(self._given):
            if _is_empty(each):
                yield None
            elif how is None or not isinstance(each, str | os.PathLike):
                yield digest(self._item(row).values)  # only its output can tell what code does
            else:
                with (path := self._path(row)).open("rb") as file:
                    yield digest(how, hashlib.file_digest(file, "sha256").digest())
                self.n_truncated += audio.seconds(path) > getattr(own, "chunk_length", math.inf)

    def items(self, wanted: Mask) -> Iterator[Item]:
        return map(self._item, np.flatnonzero(wanted).tolist())

    def _path(self, row: int) -> Path:
        beside = getattr(self._given, "folder", Path()) / (
            path := Path(self._given[row]).expanduser()
        )
        path = beside if os.path.exists(beside) else path  # noqa: PTH110 (a text may be too long)
        if not os.path.exists(path):  # noqa: PTH110
            raise InputError(
                f"{self._network.name} takes paths of {self._kind} files, and {str(path)[:200]!r} "
                f"{self.place(row)} does not exist; check the path."
            )
        check_readable(path)
        return path

    def _item(self, row: int) -> Item:
        own, real, more = self._processor, 1.0, dict[str, Any]()
        if self._kind == "image":
            value = self._image(row)
        else:
            value, rate = audio.read_audio(self._path(row))
            if not len(value):
                raise InputError(f"{self._path(row)} holds no sound; leave its row out.")
            more["sampling_rate"] = getattr(own, "sampling_rate", rate)
            value = audio.resampled(value.mean(axis=1), rate, more["sampling_rate"]).astype("f4")
            real = min(len(value) / getattr(own, "n_samples", len(value)), 1)
        if not self._is_hugging_face:
            return Item(row, {self._network.input_name or "": torch.as_tensor(own(value))})
        found = own(value, return_tensors="pt", **more)
        return Item(row, {name: each[0] for name, each in found.items()}, real)

    def _image(self, row: int) -> Any:
        from PIL import Image, ImageOps

        given = self._given[row]
        path = self._path(row) if isinstance(given, str | os.PathLike) else None
        try:
            with Image.open(path) if path else given.copy() as opened:
                image = ImageOps.exif_transpose(opened)
                if image.mode.startswith("I;16"):  # converting would clip it to white
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                return image.convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                f"Cannot read the image {path} {self.place(row)} ({first_line(error)}); replace "
                "it, or leave its row out."
            ) from error


class Tensors(Feed):
    """Rows as the model takes them. Any padding that an attention mask marks is taken off."""

    def keys(self) -> Iterator[bytes | None]:
        return map(digest, self._rows())

    def items(self, wanted: Mask) -> Iterator[Item]:
        return (Item(row, own) for row, own in enumerate(self._rows()) if wanted[row])

    def _rows(self) -> Iterator[dict[str, Any]]:
        given, name = self._given, self._network.input_name or ""
        batched = isinstance(given, torch.utils.data.DataLoader) and given.batch_sampler is not None
        for each in [given] if isinstance(given, Mapping) else given:
            labelled = isinstance(each, tuple | list) and not np.isscalar(each[0])
            each = each[0] if labelled and (batched or isinstance(each, tuple)) else each
            values = each if isinstance(each, Mapping) else {name: each}
            own = {k: _tensor(v) for k, v in values.items() if k not in ("label", "labels")}
            if batched or isinstance(given, Mapping):
                rows = zip(*own.values(), strict=True)
                yield from (_unpadded(dict(zip(own, row, strict=True))) for row in rows)
            else:
                yield _unpadded(own)


def feed_of(given: Any, network: Network) -> tuple[Feed, Network]:
    """With the part of the network that takes such inputs."""
    if isinstance(given, torch.utils.data.DataLoader):
        _check_in_order(given)
        first = next(iter(given), None)
        if isinstance(first, list | tuple) and _kind_of(first):  # texts or paths
            given = [row for batch in given for row in batch]
        elif isinstance(first, list | tuple) and isinstance(first[0], list | tuple):
            given = [row for batch in given for row in batch[0]]  # the same, beside their labels
    elif hasattr(given, "to_list") or getattr(getattr(given, "dtype", 0), "kind", "") in (
        "U",
        "O",
        "T",
    ):
        given = list(given)
    elif hasattr(given, "to_pylist"):
        given = given.to_pylist()
    elif isinstance(given, Iterator):
        given = list(given)
    if not (hasattr(given, "__iter__") or hasattr(given, "__getitem__")):
        raise InputError("The inputs are no list; give texts, paths, tensors or a DataLoader.")
    kind = _kind_of(given) if isinstance(given, list | tuple) else None
    network = network.for_kind(
        kind or ("text" if isinstance(given, Mapping) and "input_ids" in given else "image")
    )
    kind = kind and (network.kind or kind)
    if kind != "text" and network.options.template:
        raise InputError(f"A template is for text; leave out {spelled('template')}.")
    if kind == "text":
        return Texts(given, network), network
    return Media(given, network, kind) if kind else Tensors(given, network), network


def digest(*parts: Any) -> bytes:
    total = hashlib.blake2b(digest_size=16)
    for part in parts:
        for name, each in part.items() if isinstance(part, Mapping) else [("", part)]:
            is_tensor = isinstance(each, torch.Tensor)
            total.update(repr((name, (each.shape, each.dtype) if is_tensor else each)).encode())
            total.update(raw_bytes(each) if is_tensor else b"")
    return total.digest()


def _kind_of(given: Sequence[Any]) -> Kind | None:
    first = next((each for each in given if not _is_empty(each)), "" if len(given) else None)
    if not isinstance(first, str | os.PathLike):
        return "image" if hasattr(first, "getbands") else None
    suffix = Path(first).suffix.lower()
    return "image" if suffix in IMAGES else "sound" if suffix in audio.SUFFIXES else "text"


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and math.isnan(value))
    )


def _longest(tokenizer: Any, model: Any) -> int:
    config, table = getattr(model, "config", None), getattr(model, "embeddings", None)
    positions = getattr(config, "max_position_embeddings", 0) or 0
    # RoBERTa's positions start after that of its padding.
    skipped = getattr(getattr(table, "position_embeddings", None), "padding_idx", None)
    positions -= 0 if skipped is None else skipped + 1
    return int(min(tokenizer.model_max_length, positions if positions > 0 else 2**31))


def _tensor(value: Any) -> Any:
    try:
        return (
            value.detach() if isinstance(value, torch.Tensor) else torch.from_numpy(np.array(value))
        )
    except (TypeError, ValueError):
        raise InputError(
            f"An input is a {type(value).__name__} of no one numeric type and shape; give texts, "
            "paths, tensors or a DataLoader."
        ) from None


def _unpadded(row: dict[str, Any]) -> dict[str, Any]:
    if (mask := row.get("attention_mask")) is None or mask.ndim != 1 or mask.all():
        return row
    return {k: v[mask.bool()] if v.shape[:1] == mask.shape else v for k, v in row.items()}


def _check_in_order(loader: Any) -> None:
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    if "Random" in type(sampler).__name__ or getattr(sampler, "shuffle", False):
        raise InputError(
            "The DataLoader shuffles, so its rows would not match the factors; pass shuffle=False."
        )
    if loader.drop_last:
        raise InputError("The DataLoader drops its last rows; pass drop_last=False.")
