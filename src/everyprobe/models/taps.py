"""Where each layer's values are, and how they lie. Trials on one row show it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import torch

from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.options import OUTPUT, spelled
from everyprobe.models.feeds.feed import Item
from everyprobe.models.network import Network
from everyprobe.models.trial import Point, Seen, Trial

# Which places of a layer are the row's tokens, where the model adds places of its own.
Kept = Literal["all", "first", "last", "unknown"]


class Tap(NamedTuple):
    module: str | None  # None for what only the model's own output holds
    before: bool  # whether it is that module's input
    sizes: tuple[int, ...]  # in the trial
    rows_axis: int
    features_axis: int | None  # None where the trials cannot tell
    kept: Kept = "all"

    @property
    def width(self) -> int:
        return self.sizes[self.features_axis or 0] if len(self.sizes) > 1 else 1


Taps = dict[str, Tap]  # by layer, in depth order


def find_taps(network: Network, item: Item) -> Taps:
    """Every hidden state, any output, and then every submodule that runs once."""
    main = network.input_name if network.input_name in item.values else next(iter(item.values))
    # A plain module gets the row so often as no axis of it is long, which marks the axis of rows.
    n_rows = 1 if network.has_hidden_states else 4 if 3 in np.shape(item.values[main]) else 3
    trial = Trial.of(network, item, n_rows)
    trials = [(trial, item)]
    for other in _resized(item, main):
        with suppress(InputError):  # most models take other sizes along some axes alone
            trials.append((Trial.of(network, other, n_rows), other))
    layers = [_layers(one) for one, _ in trials]
    kept = _kept(trials) if main == "input_ids" else "all"
    taps = {}
    for name, (point, seen) in layers[0].items():
        if n_rows in seen.shape[:2]:
            rows_axis = seen.shape.index(n_rows)
            shapes = [one[name][1].shape for one in layers if name in one]
            axis = _features_axis(seen, rows_axis, shapes)
            if (
                axis is None
                and name.isdigit()
                and network.has_hidden_states
                and len(seen.shape) == 3
            ):
                axis = 2  # as transformers documents its hidden states
            module, before = point or (None, False)
            taps[name] = Tap(module, before, seen.shape, rows_axis, axis, kept)
    return taps


def chosen(taps: Taps, network: Network, of_words: bool) -> Taps:
    """The taps that were asked for. By default, the hidden states, or else the top modules."""
    if network.has_hidden_states:
        every = [name for name in taps if name.isdigit() or (name == OUTPUT and not of_words)]
    else:
        every = [name for name in taps if "." not in name]
    names = network.options.named_layers(every)
    if unknown := [name for name in names if name not in taps]:
        name = unknown[0]
        if name in dict(network.model.named_modules()):
            raise InputError(
                f"Layer {name!r} of {network.name} does not give one tensor in a pass: it runs "
                "several times or, as heads and decoders are left out, never; name another."
            )
        close = every if name.lstrip("-").isdigit() else [*taps]
        headless = " (any head is left out)" if network.loaded_here and close is not every else ""
        raise InputError(
            f"{network.name} has no layer {name!r}{headless}; {suggestion(name, close)}"
        )
    return {name: _with_axis(name, tap, network) for name, tap in taps.items() if name in names}


def _with_axis(name: str, tap: Tap, network: Network) -> Tap:
    stated, n_axes = network.options.features_axis, len(tap.sizes)
    if stated is not None and n_axes > 2:
        if not -n_axes <= stated < n_axes or stated % n_axes == tap.rows_axis:
            raise InputError(
                f"Layer {name!r} has {n_axes} axes, of which axis {tap.rows_axis} is the rows; "
                f"give {spelled('features_axis')} one of the others."
            )
        return tap._replace(features_axis=stated % n_axes)
    if tap.features_axis is None:
        sizes = ("rows" if at == tap.rows_axis else str(size) for at, size in enumerate(tap.sizes))
        raise InputError(
            f"Layer {name!r} has the shape ({', '.join(sizes)}), and the model does not show which "
            f"axis holds the features; name it with {spelled('features_axis')}, or leave it out."
        )
    return tap


def _layers(trial: Trial) -> dict[str, tuple[Point | None, Seen]]:
    layers = {}
    for at, state in enumerate(trial.passed.hidden_states):
        point = trial.point_of(state)
        layers[str(at)] = point, trial.seen[point] if point else trial.seen_as(state)
    if trial.passed.output is not None:
        layers[OUTPUT] = None, trial.seen_as(trial.passed.output)
    for point, seen in trial.seen.items():
        if point.module and not point.before and trial.calls[point.module] == 1:
            layers.setdefault(point.module, (point, seen))
    return layers


def _resized(item: Item, main: str) -> Iterator[Item]:
    """The row at another size, along each of its axes in turn."""
    values = {name: torch.as_tensor(value) for name, value in item.values.items()}
    shape = values[main].shape
    for axis, size in enumerate(shape):
        # Tokens get one fewer, so that one of the two lengths is no multiple of anything.
        other = size - 1 if main == "input_ids" else size // 2
        places = torch.arange(other if other > 1 else 2 * size + 1) % size
        resized = dict(values)
        for name, value in values.items():
            own_axis = axis - len(shape)  # a mask lacks the first axes
            if value.ndim >= -own_axis and value.shape[own_axis] == size:
                resized[name] = value.index_select(own_axis, places.to(value.device))
        yield item._replace(values=resized)


def _features_axis(seen: Seen, rows_axis: int, shapes: list[tuple[int, ...]]) -> int | None:
    """It keeps its size where the input's changes, and has that of the latest weights."""
    axes = [axis for axis in range(len(seen.shape)) if axis != rows_axis]
    if len(axes) <= 1:
        return axes[0] if axes else 0
    alike = [shape for shape in shapes if len(shape) == len(seen.shape)]
    fixed = [axis for axis in axes if len({shape[axis] for shape in alike}) == 1]
    as_wide = [axis for axis in fixed if seen.shape[axis] == seen.weighted.width]
    as_stored = [axis for axis in as_wide if seen.strides[axis] == seen.weighted.stride]
    not_single = [axis for axis in fixed if seen.shape[axis] > 1]
    return next((one[0] for one in (fixed, as_wide, as_stored, not_single) if len(one) == 1), None)


def _kept(trials: list[tuple[Trial, Item]]) -> Kept:
    """Some models pad a row within, and cut that off again at the end."""
    for trial, item in trials:
        last, n_tokens = trial.passed.last_state, len(item.values["input_ids"])
        if last is None or last.shape[1] != n_tokens:
            continue
        ends = (value for values in trial.of_blocks.values() for value in values)
        longer = [
            one for one in ends if one.shape[::2] == last.shape[::2] and one.shape[1] > n_tokens
        ]
        if any(torch.equal(one[:, :n_tokens], last) for one in longer):
            return "first"
        if any(torch.equal(one[:, -n_tokens:], last) for one in longer):
            return "last"
        if longer:
            return "unknown"
    return "all"
