"""One forward pass for a batch: each layer is pooled as it comes, and the last ends the pass."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from everyprobe.core.errors import InputError
from everyprobe.core.options import OUTPUT, Pooling
from everyprobe.core.types import AnyArray
from everyprobe.models import passes
from everyprobe.models.feeds.feed import Item
from everyprobe.models.network import Network
from everyprobe.models.taps import Tap, Taps


class _Done(Exception):
    """Ends a forward pass once every tapped layer has given its output."""


def pooled_layers(network: Network, taps: Taps, batch: Sequence[Item]) -> dict[str, AnyArray]:
    """Each tapped layer's features, (rows, width). The pass stops at the last of them."""
    pooled: dict[str, AnyArray] = {}

    def keep(name: str, value: Any) -> None:
        places = _by_place(name, passes.first_tensor(value), taps[name], batch)
        # It is copied, since a later layer may change it in place.
        pooled[name] = np.array(_pooled(places, batch, network.options.pooling).cpu().numpy())
        if len(pooled) == len(taps):
            raise _Done

    def entering(name: str, module: Any, arguments: Any, keywords: Any) -> None:
        keep(name, arguments or keywords)

    def leaving(name: str, module: Any, arguments: Any, output: Any) -> None:
        keep(name, output)

    with ExitStack() as hooks, suppress(_Done):
        for name, tap in taps.items():
            if tap.module is None:
                continue
            module = network.model.get_submodule(tap.module)
            if tap.before:
                hook = module.register_forward_pre_hook(partial(entering, name), with_kwargs=True)
            else:
                hook = module.register_forward_hook(partial(leaving, name))
            hooks.enter_context(hook)
        unhooked = [name for name, tap in taps.items() if tap.module is None]
        passed = passes.run(network, batch, hidden_states=any(map(str.isdigit, unhooked)))
        for name in unhooked:
            keep(name, passed.output if name == OUTPUT else passed.hidden_states[int(name)])
    if skipped := [name for name in taps if name not in pooled]:
        raise InputError(f"Layer {skipped[0]!r} runs only for some inputs; name another.")
    return {name: pooled[name] for name in taps}


def _by_place(name: str, value: Any, tap: Tap, batch: Sequence[Item]) -> Any:
    """As (items, places, width), without the places that the model has added."""
    if value.ndim == len(tap.sizes) > 1:
        value = value.movedim((tap.rows_axis, tap.features_axis), (0, -1))
    width = value.shape[-1] if value.ndim > 1 else 1
    if value.ndim != len(tap.sizes) or len(value) != len(batch) or width != tap.width:
        raise InputError(
            f"Layer {name!r} has no fixed number of features for each row; name another."
        )
    value = value.reshape(len(batch), -1, tap.width).float()
    n_tokens = len(batch[0].values.get("input_ids", ()))
    if value.shape[1] > n_tokens and tap.kept in ("first", "last"):
        value = value[:, :n_tokens] if tap.kept == "first" else value[:, -n_tokens:]
    unmatched = batch[0].tokens or (value.shape[1] > n_tokens and tap.kept == "unknown")
    if unmatched and value.shape[1] != n_tokens:
        raise InputError(
            f"Layer {name!r} has {value.shape[1]:,} places for {n_tokens:,} tokens, so they cannot "
            "be matched; name other layers."
        )
    return value


def _pooled(value: Any, batch: Sequence[Item], pooling: Pooling) -> Any:
    if all(item.tokens is None and item.real_share == 1 for item in batch):
        return _pool(value, pooling)
    rows = []
    for places, item in zip(value, batch, strict=True):
        real = range(math.ceil(item.real_share * len(places) - 1e-9))
        rows += [_pool(places[own.start : own.stop], pooling) for own in item.tokens or [real]]
    return torch.stack(rows)


def _pool(value: Any, pooling: Pooling) -> Any:
    if pooling in ("first", "last"):
        return value[..., 0 if pooling == "first" else -1, :]
    return value.mean(-2) if pooling == "mean" else value.amax(-2)
