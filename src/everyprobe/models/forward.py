"""One forward pass for a batch: each layer is pooled as it comes, and the last ends the pass."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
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
    pass


def find_taps(network: Network, item: Item) -> Taps:
    """Every hidden state, and then every submodule that runs once, from a trial on one row."""
    outputs, calls, last = dict[str, Tap](), Counter[str](), [None]
    same: dict[int, tuple[Any, str]] = {}
    n_rows = (
        1 if network.has_hidden_states else 3 + (3 in np.shape(next(iter(item.values.values()))))
    )

    def hook(name: str) -> Callable[..., None]:
        def seen(module: Any, _: Any, output: Any) -> None:
            if getattr(getattr(module, "weight", None), "ndim", 0) > 1:
                last[0] = module
            calls[name] += 1
            if (value := _first_tensor(output)) is not None and n_rows in value.shape[:2]:
                outputs[name] = _tap(name, value, n_rows, last[0])
                if name.count(".") < 4 and name.rpartition(".")[2].isdigit():  # a block
                    same[id(value)] = value, name

        return seen

    with ExitStack() as hooks:
        for name, module in network.model.named_modules():
            hooks.enter_context(module.register_forward_hook(hook(name)))
        states = _hidden_states(_run(network, [item] * n_rows, True))
    taps = {}
    for at, value in enumerate(states):
        own = same.get(id(value), (None, None))[1]
        taps[str(at)] = _tap(own if calls[own or ""] == 1 else None, value, n_rows, None)
    return taps | {k: tap for k, tap in outputs.items() if k and calls[k] == 1 and k not in taps}


def chosen(taps: Taps, network: Network) -> Taps:
    every = [
        name for name in taps if (name.isdigit() if network.has_hidden_states else "." not in name)
    ]
    names = network.options.named_layers(every)
    for name in (each for each in names if each not in taps):
        if name in dict(network.model.named_modules()):
            raise InputError(
                f"Layer {name!r} of {network.name} does not give one tensor in a pass: it runs "
                "never, or several times; name another."
            )
        close = every if name.lstrip("-").isdigit() else [*taps]
        raise InputError(f"{network.name} has no layer {name!r}; {suggestion(name, close)}")
    return {name: tap for name, tap in taps.items() if name in names}


def pooled_layers(network: Network, taps: Taps, batch: Sequence[Item]) -> dict[str, AnyArray]:
    found, real = dict[str, AnyArray](), [each.real for each in batch]
    whole = any(tap.module is None for tap in taps.values())

    def keep(name: str, value: Any) -> None:
        found[name] = _pooled(value, taps[name], real, network.options.pooling)
        if len(found) == len(taps):
            raise _Done

    with ExitStack() as hooks, suppress(_Done):
        for name, tap in taps.items():
            if tap.module is not None:
                own = lambda _, __, output, name=name: keep(name, _first_tensor(output))  # noqa: E731
                hooks.enter_context(
                    network.model.get_submodule(tap.module).register_forward_hook(own)
                )
        for at, value in enumerate(_hidden_states(_run(network, batch, whole))):
            if str(at) in taps.keys() - found.keys():
                keep(str(at), value)
    return found


def _run(network: Network, batch: Sequence[Item], hidden_states: bool) -> Any:
    def stacked(name: str) -> Any:
        own = [each.values[name] for each in batch]
        value = torch.tensor(own) if isinstance(own[0], list) else torch.stack(own)
        return value.to(network.device, network.dtype if value.is_floating_point() else None)

    given, runner = {name: stacked(name) for name in batch[0].values}, network.runner
    if network.has_hidden_states:
        known = inspect.signature(runner.forward).parameters
        given = {name: each for name, each in given.items() if name in known}
        given |= {"output_hidden_states": hidden_states} | (
            {"use_cache": False} if "use_cache" in known else {}
        )
    try:
        return runner(*([given.pop("")] if "" in given else []), **given)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        full = isinstance(error, torch.OutOfMemoryError)
        remedy = (
            f"give a smaller {spelled('batch_size')}" if full else "check that it takes such inputs"
        )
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


def _tap(module: str | None, value: Any, n_rows: int, last: Any) -> Tap:
    """The last layer with weights tells a convolution's channels from a sequence's features."""
    rows, (_, *sizes) = int(value.shape[0] != n_rows), value.shape
    channels_first = value.ndim > 3
    if sizes and sizes[0] == getattr(last, "out_channels", None):
        channels_first = True
    elif sizes and sizes[-1] == getattr(last, "out_features", None):
        channels_first = False
    axis = 1 if channels_first and not rows else value.ndim - 1
    return Tap(module, value.shape[axis] if sizes else 1, rows, axis)


def _pooled(value: Any, tap: Tap, real: Sequence[float], pooling: Pooling) -> AnyArray:
    if value.ndim > 1:
        value = value.movedim((tap.rows_axis, tap.features_axis), (0, -1))
    if (len(value), value.shape[-1] if value.ndim > 1 else 1) != (len(real), tap.width):
        raise InputError(
            f"Layer {tap.module!r} has no fixed number of features for each row; name another."
        )
    value = value.reshape(len(real), -1, tap.width).float()
    if min(real) < 1:
        ends = (math.ceil(share * value.shape[1] - 1e-9) for share in real)
        value = torch.cat(
            [_pool(row[None, :end], pooling) for row, end in zip(value, ends, strict=True)]
        )
        return np.asarray(value.cpu().numpy())
    return np.array(_pool(value, pooling).cpu().numpy())  # a later layer may change it in place


def _pool(value: Any, pooling: Pooling) -> Any:
    if pooling in ("first", "last"):
        return value[:, 0 if pooling == "first" else -1]
    return value.mean(1) if pooling == "mean" else value.amax(1)
