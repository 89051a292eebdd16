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
_LABELS = ("label", "labels")


class Item(NamedTuple):
    row: int
    values: dict[str, Any]  # the model's arguments, with no axis of rows. "" is a positional one
    real_share: float = 1.0  # of its frames, which are not the model's own padding


class Feed(ABC):
    def __init__(self, given: Any, network: Network) -> None:
        self._given = given
        self._network = network
        self.n_truncated = 0  # known once all the keys are
        self.place = getattr(given, "place", None) or row_number

    @abstractmethod
    def keys(self) -> Iterator[bytes | None]:
        """For each row, a digest of what the model will see, or None where it is empty."""

    @abstractmethod
    def items(self, wanted: Mask) -> Iterator[Item]: ...

    def batches(self, wanted: Mask) -> Iterator[list[Item]]:
        """Rows wait for others of their shape. Sizes are in full batches of a CPU."""
        capacity = 1 if self._network.device.type == "cpu" else _ON_A_GPU
        waiting: dict[object, list[Item]] = {}
        waiting_size = 0.0
        try:
            for item in self.items(wanted):
                shapes = tuple((name, np.shape(value)) for name, value in item.values.items())
                by_tokens = len(item.values.get("input_ids", ())) / _TOKENS
                by_values = sum(math.prod(shape) for _, shape in shapes) / _VALUES
                size = max(by_tokens or by_values, 1 / _TOKENS)
                batch = waiting.setdefault(shapes, [])
                batch.append(item)
                waiting_size += size
                if len(batch) >= (self._network.options.batch_size or capacity / size):
                    waiting_size -= size * len(batch)
                    yield waiting.pop(shapes)
                if waiting_size > _WAITING_BATCHES * capacity:
                    yield from waiting.values()
                    waiting = {}
                    waiting_size = 0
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
            digests = {}
            for item, is_cut in self._tokenized(rows):
                digests[item.row] = digest(item.values)
                self.n_truncated += is_cut
            yield from map(digests.get, rows)

    def items(self, wanted: Mask) -> Iterator[Item]:
        rows = np.flatnonzero(wanted)
        for start in range(0, len(rows), _TEXTS_AT_ONCE):
            for item, _ in self._tokenized(rows[start : start + _TEXTS_AT_ONCE].tolist()):
                yield item

    def _tokenized(self, rows: Sequence[int]) -> Iterator[tuple[Item, bool]]:
        """Each text that is not empty, and whether it was cut short."""
        rows = [row for row in rows if not _is_empty(self._given[row])]
        if not rows:
            return
        template = self._network.options.template or "{}"
        texts = [template.replace("{}", str(self._given[row])) for row in rows]
        encoded = self._tokenizer(texts, truncation=False, padding=False, verbose=False)
        for at, row in enumerate(rows):
            values = {name: column[at] for name, column in encoded.items()}
            is_cut = len(values["input_ids"]) > self._longest
            if is_cut:
                values = dict(self._tokenizer(texts[at], truncation=True, max_length=self._longest))
            if values["input_ids"]:
                yield Item(row, values), is_cut


class Media(Feed):
    def __init__(self, given: Sequence[Any], network: Network, kind: Kind) -> None:
        super().__init__(given, network)
        require_extra("models", "PIL" if kind == "image" else "soundfile")
        self._kind = kind
        self._processor = network.processor(kind)
        self._is_hugging_face = hasattr(self._processor, "to_json_string")

    def keys(self) -> Iterator[bytes | None]:
        self.n_truncated = 0
        settings = self._processor.to_json_string() if self._is_hugging_face else None
        most_seconds = getattr(self._processor, "chunk_length", math.inf)
        for row, given in enumerate(self._given):
            if _is_empty(given):
                yield None
            elif settings is None or not isinstance(given, str | os.PathLike):
                yield digest(self._item(row).values)  # only its output can tell what code does
            else:
                path = self._path(row)
                with path.open("rb") as file:
                    yield digest(settings, hashlib.file_digest(file, "sha256").digest())
                self.n_truncated += audio.seconds(path) > most_seconds

    def items(self, wanted: Mask) -> Iterator[Item]:
        return map(self._item, np.flatnonzero(wanted).tolist())

    def _path(self, row: int) -> Path:
        """A path in a table is looked for beside that table first."""
        path = Path(self._given[row]).expanduser()
        beside = getattr(self._given, "folder", Path()) / path
        if os.path.exists(beside):  # noqa: PTH110 (Path.exists fails on a long text)
            path = beside
        if not os.path.exists(path):  # noqa: PTH110
            raise InputError(
                f"{self._network.name} takes paths of {self._kind} files, and {str(path)[:200]!r} "
                f"{self.place(row)} does not exist; check the path."
            )
        check_readable(path)
        return path

    def _item(self, row: int) -> Item:
        processor = self._processor
        real_share = 1.0
        keywords = {}
        if self._kind == "image":
            value = self._image(row)
        else:
            value, rate = audio.read_audio(self._path(row))
            if not len(value):
                raise InputError(f"{self._path(row)} holds no sound; leave its row out.")
            keywords["sampling_rate"] = getattr(processor, "sampling_rate", rate)
            value = audio.resampled(value.mean(axis=1), rate, keywords["sampling_rate"]).astype(
                "f4"
            )
            real_share = min(len(value) / getattr(processor, "n_samples", len(value)), 1)
        if not self._is_hugging_face:
            return Item(row, {self._network.input_name or "": torch.as_tensor(processor(value))})
        processed = processor(value, return_tensors="pt", **keywords)
        return Item(row, {name: batch[0] for name, batch in processed.items()}, real_share)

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
        return (Item(row, values) for row, values in enumerate(self._rows()) if wanted[row])

    def _rows(self) -> Iterator[dict[str, Any]]:
        given = self._given
        if isinstance(given, Mapping):
            given, batched = [given], True
        else:
            is_loader = isinstance(given, torch.utils.data.DataLoader)
            batched = is_loader and given.batch_sampler is not None
        for entry in given:
            is_labelled = isinstance(entry, tuple | list) and not np.isscalar(entry[0])
            if is_labelled and (batched or isinstance(entry, tuple)):
                entry = entry[0]
            if not isinstance(entry, Mapping):
                entry = {self._network.input_name or "": entry}
            tensors = {name: _tensor(value) for name, value in entry.items() if name not in _LABELS}
            if batched:
                for row in zip(*tensors.values(), strict=True):
                    yield _unpadded(dict(zip(tensors, row, strict=True)))
            else:
                yield _unpadded(tensors)


def feed_of(given: Any, network: Network) -> tuple[Feed, Network]:
    """The feed for these inputs, and the part of the network that takes them."""
    given = _as_rows(given)
    if not (hasattr(given, "__iter__") or hasattr(given, "__getitem__")):
        raise InputError("The inputs are no list; give texts, paths, tensors or a DataLoader.")
    kind = _kind_of(given) if isinstance(given, list | tuple) else None
    if kind:
        network = network.for_kind(kind)
        kind = network.kind or kind
    else:
        is_tokens = isinstance(given, Mapping) and "input_ids" in given
        network = network.for_kind("text" if is_tokens else "image")
    if kind == "text":
        return Texts(given, network), network
    if network.options.template:
        raise InputError(f"A template is for text; leave out {spelled('template')}.")
    if kind:
        return Media(given, network, kind), network
    return Tensors(given, network), network


def _as_rows(given: Any) -> Any:
    """Texts, paths and anything that can be read only once become a list. Tensors stay."""
    if isinstance(given, torch.utils.data.DataLoader):
        _check_in_order(given)
        first = next(iter(given), None)
        if isinstance(first, list | tuple) and _kind_of(first):  # texts or paths
            return [row for batch in given for row in batch]
        if isinstance(first, list | tuple) and isinstance(first[0], list | tuple):
            return [row for batch in given for row in batch[0]]  # the same, beside their labels
        return given
    holds_text = getattr(getattr(given, "dtype", None), "kind", "") in ("U", "O", "T")
    if holds_text or hasattr(given, "to_list"):
        return list(given)
    if hasattr(given, "to_pylist"):
        return given.to_pylist()
    return list(given) if isinstance(given, Iterator) else given


def digest(*parts: Any) -> bytes:
    total = hashlib.blake2b(digest_size=16)
    for part in parts:
        named = part if isinstance(part, Mapping) else {"": part}
        for name, value in named.items():
            if isinstance(value, torch.Tensor):
                total.update(repr((name, (value.shape, value.dtype))).encode())
                total.update(raw_bytes(value))
            else:
                total.update(repr((name, value)).encode())
    return total.digest()


def _kind_of(given: Sequence[Any]) -> Kind | None:
    """Judged by the first input that is not empty. None means tensors."""
    first = next((row for row in given if not _is_empty(row)), "" if len(given) else None)
    if not isinstance(first, str | os.PathLike):
        return "image" if hasattr(first, "getbands") else None
    suffix = Path(first).suffix.lower()
    if suffix in IMAGES:
        return "image"
    return "sound" if suffix in audio.SUFFIXES else "text"


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and math.isnan(value))
    )


def _longest(tokenizer: Any, model: Any) -> int:
    """The most tokens that the tokenizer and the model both take."""
    config = getattr(model, "config", None)
    embeddings = getattr(model, "embeddings", None)
    positions = getattr(config, "max_position_embeddings", 0) or 0
    # RoBERTa's positions start after that of its padding.
    skipped = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    if skipped is not None:
        positions -= skipped + 1
    return int(min(tokenizer.model_max_length, positions if positions > 0 else 2**31))


def _tensor(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach()
    try:
        return torch.from_numpy(np.array(value))
    except (TypeError, ValueError):
        raise InputError(
            f"An input is a {type(value).__name__} of no one numeric type and shape; give texts, "
            "paths, tensors or a DataLoader."
        ) from None


def _unpadded(row: dict[str, Any]) -> dict[str, Any]:
    mask = row.get("attention_mask")
    if mask is None or mask.ndim != 1 or mask.all():
        return row
    return {
        name: value[mask.bool()] if value.shape[:1] == mask.shape else value
        for name, value in row.items()
    }


def _check_in_order(loader: Any) -> None:
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    if "Random" in type(sampler).__name__ or getattr(sampler, "shuffle", False):
        raise InputError(
            "The DataLoader shuffles, so its rows would not match the factors; pass shuffle=False."
        )
    if loader.drop_last:
        raise InputError("The DataLoader drops its last rows; pass drop_last=False.")
