"""One forward pass for a batch: each layer is pooled as it comes, and the last ends the pass."""

import inspect
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.options import Pooling, spelled
from everyprobe.core.types import AnyArray
from everyprobe.models.feeds import Item
from everyprobe.models.network import Network, first_line


class Tap(NamedTuple):
    """Where a layer's values are, and how they lie."""

    module: str | None  # None for a hidden state that is the output of no submodule
    width: int
    rows_axis: int
    features_axis: int


Taps = dict[str, Tap]  # by layer, in depth order


class _Done(Exception):
    """Ends a forward pass once every tapped layer has given its output."""


def find_taps(network: Network, item: Item) -> Taps:
    """Every hidden state, and then every submodule that runs once, from a trial on one row."""
    if network.has_hidden_states:
        n_rows = 1
    else:
        # The row is repeated to a count that no axis of it has, which marks the axis of rows.
        n_rows = 4 if 3 in np.shape(next(iter(item.values.values()))) else 3
    outputs: Taps = {}
    calls: Counter[str] = Counter()
    last_weighted = None
    # By the id of its output, a block's name. The output is held so that its id stays its own.
    blocks: dict[int, tuple[Any, str]] = {}

    def note(name: str, module: Any, _: Any, output: Any) -> None:
        nonlocal last_weighted
        if getattr(getattr(module, "weight", None), "ndim", 0) > 1:
            last_weighted = module
        calls[name] += 1
        value = _first_tensor(output)
        if value is not None and n_rows in value.shape[:2]:
            outputs[name] = _tap(name, value, n_rows, last_weighted)
            if name.count(".") < 4 and name.rpartition(".")[2].isdigit():
                blocks[id(value)] = value, name

    with ExitStack() as hooks:
        for name, module in network.model.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(note, name)))
        states = _hidden_states(_run(network, [item] * n_rows, hidden_states=True))
    taps = {}
    for at, state in enumerate(states):
        _, block = blocks.get(id(state), (None, ""))
        taps[str(at)] = _tap(block if block and calls[block] == 1 else None, state, n_rows, None)
    for name, tap in outputs.items():
        if name and calls[name] == 1:
            taps.setdefault(name, tap)
    return taps


def chosen(taps: Taps, network: Network) -> Taps:
    """The taps that were asked for. By default, the hidden states, or else the top modules."""
    if network.has_hidden_states:
        every = [name for name in taps if name.isdigit()]
    else:
        every = [name for name in taps if "." not in name]
    names = network.options.named_layers(every)
    if unknown := [name for name in names if name not in taps]:
        name = unknown[0]
        if name in dict(network.model.named_modules()):
            raise InputError(
                f"Layer {name!r} of {network.name} does not give one tensor in a pass: it runs "
                "never, or several times; name another."
            )
        close = every if name.lstrip("-").isdigit() else [*taps]
        raise InputError(f"{network.name} has no layer {name!r}; {suggestion(name, close)}")
    return {name: tap for name, tap in taps.items() if name in names}


def pooled_layers(network: Network, taps: Taps, batch: Sequence[Item]) -> dict[str, AnyArray]:
    """Each tapped layer's features, (rows, width). The pass stops at the last of them."""
    pooled: dict[str, AnyArray] = {}
    real_shares = [item.real_share for item in batch]

    def keep(name: str, value: Any) -> None:
        pooled[name] = _pooled(value, taps[name], real_shares, network.options.pooling)
        if len(pooled) == len(taps):
            raise _Done

    def hook(name: str, module: Any, inputs: Any, output: Any) -> None:
        keep(name, _first_tensor(output))

    with ExitStack() as hooks, suppress(_Done):
        for name, tap in taps.items():
            if tap.module is not None:
                module = network.model.get_submodule(tap.module)
                hooks.enter_context(module.register_forward_hook(partial(hook, name)))
        needs_states = any(tap.module is None for tap in taps.values())
        for at, state in enumerate(_hidden_states(_run(network, batch, needs_states))):
            if str(at) in taps and str(at) not in pooled:
                keep(str(at), state)
    return pooled


def _run(network: Network, batch: Sequence[Item], hidden_states: bool) -> Any:
    def stacked(name: str) -> Any:
        rows = [item.values[name] for item in batch]
        value = torch.tensor(rows) if isinstance(rows[0], list) else torch.stack(rows)
        return value.to(network.device, network.dtype if value.is_floating_point() else None)

    keywords = {name: stacked(name) for name in batch[0].values}
    if network.has_hidden_states:
        known = inspect.signature(network.runner.forward).parameters
        keywords = {name: value for name, value in keywords.items() if name in known}
        keywords["output_hidden_states"] = hidden_states
        if "use_cache" in known:
            keywords["use_cache"] = False
    positional = [keywords.pop("")] if "" in keywords else []
    try:
        return network.runner(*positional, **keywords)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            remedy = f"give a smaller {spelled('batch_size')}"
        else:
            remedy = "check that it takes such inputs"
        raise InputError(
            f"{network.name} failed on the batch of row {batch[0].row} ({first_line(error)}); "
            f"{remedy}."
        ) from error


def _hidden_states(output: Any) -> Iterator[Any]:
    return iter(getattr(output, "hidden_states", None) or ())


def _first_tensor(output: Any) -> Any:
    while isinstance(output, tuple | list | dict) and output:
        output = next(iter(output.values() if isinstance(output, dict) else output))
    return output if isinstance(output, torch.Tensor) else None


def _tap(module: str | None, value: Any, n_rows: int, last_weighted: Any) -> Tap:
    """The last layer with weights tells a convolution's channels from a sequence's features."""
    rows_axis = 0 if value.shape[0] == n_rows else 1
    sizes = value.shape[1:]
    channels_first = value.ndim > 3
    if sizes and sizes[0] == getattr(last_weighted, "out_channels", None):
        channels_first = True
    elif sizes and sizes[-1] == getattr(last_weighted, "out_features", None):
        channels_first = False
    features_axis = 1 if channels_first and rows_axis == 0 else value.ndim - 1
    width = value.shape[features_axis] if sizes else 1
    return Tap(module=module, width=width, rows_axis=rows_axis, features_axis=features_axis)


def _pooled(value: Any, tap: Tap, real_shares: Sequence[float], pooling: Pooling) -> AnyArray:
    if value.ndim > 1:
        value = value.movedim((tap.rows_axis, tap.features_axis), (0, -1))
    width = value.shape[-1] if value.ndim > 1 else 1
    if len(value) != len(real_shares) or width != tap.width:
        raise InputError(
            f"Layer {tap.module!r} has no fixed number of features for each row; name another."
        )
    value = value.reshape(len(real_shares), -1, tap.width).float()
    if min(real_shares) < 1:
        ends = (math.ceil(share * value.shape[1] - 1e-9) for share in real_shares)
        rows = [_pool(row[None, :end], pooling) for row, end in zip(value, ends, strict=True)]
        return np.asarray(torch.cat(rows).cpu().numpy())
    return np.array(_pool(value, pooling).cpu().numpy())  # a later layer may change it in place


def _pool(value: Any, pooling: Pooling) -> Any:
    if pooling in ("first", "last"):
        return value[:, 0 if pooling == "first" else -1]
    return value.mean(1) if pooling == "mean" else value.amax(1)
