"""Rows that are already what the model takes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from everyprobe.core.errors import InputError
from everyprobe.core.types import Mask
from everyprobe.models.feeds.feed import Feed, Item
from everyprobe.models.fingerprint import digest
from everyprobe.models.network import KINDS, Kind

_LABELS = ("label", "labels")


class Tensors(Feed):
    """Any padding that an attention mask marks is taken off, or else is not pooled."""

    def keys(self) -> Iterator[bytes | None]:
        return (digest(item.values, item.real_share) for item in self._all())

    def items(self, wanted: Mask) -> Iterator[Item]:
        last = np.flatnonzero(wanted).max(initial=-1)
        return (
            item
            for item, is_wanted in zip(self._all(), wanted[: last + 1], strict=False)
            if is_wanted
        )

    def _all(self) -> Iterator[Item]:
        return (self._unpadded(row, values) for row, values in enumerate(self._rows()))

    def _unpadded(self, row: int, values: dict[str, Any]) -> Item:
        mask = values.get("attention_mask")
        if mask is None or mask.ndim != 1 or mask.all():
            return Item([row], values)
        main = values.get(self.network.input_name or "", mask)
        if main.shape[:1] != mask.shape or self.network.fixed_length:  # the model needs it whole
            others = {name: value for name, value in values.items() if name != "attention_mask"}
            return Item([row], others, int(mask.sum()) / len(mask))
        kept = {
            name: value[mask.bool()] if value.shape[:1] == mask.shape else value
            for name, value in values.items()
        }
        return Item([row], kept)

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
                entry = {self.network.input_name or "": entry}
            tensors = {name: _tensor(value) for name, value in entry.items() if name not in _LABELS}
            if batched:
                for row in zip(*tensors.values(), strict=True):
                    yield dict(zip(tensors, row, strict=True))
            else:
                yield tensors


def kind_of_tensors(given: Any) -> Kind:
    """By the name of an argument, in the first row or batch. Bare tensors are taken for images."""
    first = given if isinstance(given, Mapping) else next(iter(given), None)
    if isinstance(first, list | tuple) and first:
        first = first[0]
    names = first if isinstance(first, Mapping) else ()
    return next((KINDS[name] for name in names if name in KINDS), "image")


def check_in_order(loader: Any) -> None:
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    if "Random" in type(sampler).__name__ or getattr(sampler, "shuffle", False):
        raise InputError(
            "The DataLoader shuffles, so its rows would not match the factors; pass shuffle=False."
        )
    if loader.drop_last:
        raise InputError("The DataLoader drops its last rows; pass drop_last=False.")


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
