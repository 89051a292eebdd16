"""Texts, words, images, sound and tensors, as the passes that a model makes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from everyprobe.core.errors import InputError
from everyprobe.core.options import spelled
from everyprobe.io import audio
from everyprobe.io.sources.model_inputs import IMAGES
from everyprobe.io.sources.spans import Spans
from everyprobe.models.feeds.feed import Feed, is_empty
from everyprobe.models.feeds.images import Images
from everyprobe.models.feeds.sounds import Sounds
from everyprobe.models.feeds.tensors import Tensors, check_in_order, kind_of_tensors
from everyprobe.models.feeds.texts import Texts
from everyprobe.models.feeds.words import Words
from everyprobe.models.network import Kind, Network


def feeds_of(sets: Sequence[Any], network: Network) -> list[Feed]:
    """One for the training rows and one for any test set, which are read by the same rules."""
    feeds = [_feed_of(given, network) for given in sets]
    Images.share_range([feed for feed in feeds if isinstance(feed, Images)])
    return feeds


def _feed_of(given: Any, network: Network) -> Feed:
    if isinstance(given, Spans):
        return Words(given, network.for_kind("text"))
    given = _as_rows(given)
    if not (hasattr(given, "__iter__") or hasattr(given, "__getitem__")):
        raise InputError("The inputs are no list; give texts, paths, tensors or a DataLoader.")
    kind = _kind_of(given) if isinstance(given, list | tuple) else None
    network = network.for_kind(kind or kind_of_tensors(given))
    if kind and (network.kind or kind) == "text":
        return Texts(given, network)
    for option in ("template", "max_length"):
        if getattr(network.options, option):
            raise InputError(f"A {option} is for text; leave out {spelled(option)}.")
    if kind is None:
        return Tensors(given, network)
    return Images(given, network) if (network.kind or kind) == "image" else Sounds(given, network)


def _as_rows(given: Any) -> Any:
    """Texts, paths and anything that can be read only once become a list. Tensors stay."""
    if isinstance(given, torch.utils.data.DataLoader):
        check_in_order(given)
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


def _kind_of(given: Sequence[Any]) -> Kind | None:
    """Judged by the first input that is not empty. None means tensors."""
    first = next((row for row in given if not is_empty(row)), "" if len(given) else None)
    if not isinstance(first, str | os.PathLike):
        return "image" if hasattr(first, "getbands") else None
    suffix = Path(first).suffix.lower()
    if suffix in IMAGES:
        return "image"
    return "sound" if suffix in audio.SUFFIXES else "text"
