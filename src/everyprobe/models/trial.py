"""One pass with a hook on every module, which shows what each receives and gives."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch

from everyprobe.models.feeds.feed import Item
from everyprobe.models.network import Network
from everyprobe.models.passes import Passed, first_tensor, run

_BLOCK_DEPTH = 4  # a block is a numbered module with fewer dots than this in its name


class Weighted(NamedTuple):
    """The features that the latest layer with weights gave."""

    width: int = 0
    stride: int = 0  # of their axis, which a permutation keeps


class Point(NamedTuple):
    """A module's output or, `before` it, its input."""

    module: str
    before: bool = False


class Seen(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    weighted: Weighted


@dataclass
class Trial:
    seen: dict[Point, Seen] = field(default_factory=dict)  # in the order of the pass
    calls: Counter[str] = field(default_factory=Counter)
    # The tensors at the ends of each block: first as they were, and then as any hooks left them.
    of_blocks: dict[Point, list[Any]] = field(default_factory=dict)
    passed: Passed = field(default_factory=Passed)
    weighted: Weighted = field(default_factory=Weighted)

    @classmethod
    def of(cls, network: Network, item: Item, n_rows: int) -> "Trial":
        trial = cls()
        with ExitStack() as hooks:
            for name, module in network.model.named_modules():
                is_block = name.count(".") < _BLOCK_DEPTH and name.rpartition(".")[2].isdigit()
                for first in (True, False) if is_block and network.has_hidden_states else (None,):
                    leaving = partial(trial._leaving, name, first)
                    hooks.enter_context(module.register_forward_hook(leaving, prepend=bool(first)))
                    if first is not None:
                        entering = partial(trial._entering, name)
                        hook = module.register_forward_pre_hook(
                            entering, prepend=first, with_kwargs=True
                        )
                        hooks.enter_context(hook)
            trial.passed = run(network, [item] * n_rows, hidden_states=True)
        return trial

    def point_of(self, state: Any) -> Point | None:
        """Where the next block receives this hidden state, or else where a block gives it."""
        once = {
            point: ends for point, ends in self.of_blocks.items() if self.calls[point.module] == 1
        }

        def holding(value: Any, before: bool) -> list[Point]:
            found = (p for p, ends in once.items() if any(value is one for one in ends))
            return sorted((p for p in found if p.before == before), key=lambda p: len(p.module))

        giving = holding(state, before=False)
        # A hook may have put another tensor in its place, after the model had noted it.
        for value in (state, *(once[point][-1] for point in giving[:1])):
            if receiving := holding(value, before=True):
                return receiving[0]
        return next(iter(giving), None)

    def seen_as(self, output: Any) -> Seen:
        """For what only the model's output holds. It may be another view of a block's tensor."""
        viewed = (
            self.seen[point].weighted
            for point, ends in self.of_blocks.items()
            if any(one.data_ptr() == output.data_ptr() for one in ends)
        )
        return Seen(tuple(output.shape), output.stride(), next(viewed, self.weighted))

    def _entering(self, name: str, module: Any, arguments: Any, keywords: Any) -> None:
        self._note(Point(name, before=True), first_tensor(arguments or keywords), is_block=True)

    def _leaving(self, name: str, first: bool | None, module: Any, _: Any, output: Any) -> None:
        value = first_tensor(output)
        if not first:
            self.calls[name] += 1
        if value is not None and (axis := _own_axis(module)) and value.ndim > 1:
            self.weighted = Weighted(value.shape[axis], value.stride(axis))
        self._note(Point(name), value, is_block=first is not None)

    def _note(self, point: Point, value: Any, is_block: bool) -> None:
        if value is not None:
            strides = value.stride() if value.layout == torch.strided else ()
            self.seen[point] = Seen(tuple(value.shape), strides, self.weighted)
            if is_block:
                self.of_blocks.setdefault(point, []).append(value)


def is_steered(network: Network, item: Item) -> bool:
    """Whether any hook of the user's gives another tensor, or changes one in place."""
    changes = []

    def watched(hook: Any, module: Any, *given: Any) -> Any:
        tensors = [one for one in map(first_tensor, given) if one is not None]
        versions = [one._version for one in tensors]
        answer = hook(module, *given)
        changes.append(answer is not None or versions != [one._version for one in tensors])
        return answer

    with ExitStack() as undo:
        for module in network.model.modules():
            for hooks in (module._forward_pre_hooks, module._forward_hooks):
                for key, hook in [*hooks.items()]:
                    undo.callback(hooks.__setitem__, key, hook)
                    hooks[key] = partial(watched, hook)
        run(network, [item], hidden_states=False)
    return any(changes)


def _own_axis(module: Any) -> int | None:
    """That of the features, for the layers whose kind settles it."""
    nn = torch.nn
    if isinstance(module, nn.modules.conv._ConvNd | nn.modules.batchnorm._NormBase | nn.GroupNorm):
        return 1
    return -1 if isinstance(module, nn.Linear | nn.Embedding | nn.RNNBase) else None
