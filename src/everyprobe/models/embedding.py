"""From a model and its inputs to a file of features for each layer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from everyprobe.core.errors import Finding, InputError, listing
from everyprobe.core.options import OUTPUT, spelled
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.paths import private_folder
from everyprobe.models import store
from everyprobe.models.feeds import feeds_of
from everyprobe.models.feeds.feed import Feed, Item
from everyprobe.models.feeds.texts import Texts
from everyprobe.models.feeds.words import Words
from everyprobe.models.fingerprint import digest
from everyprobe.models.forward import pooled_layers
from everyprobe.models.network import Network
from everyprobe.models.taps import Taps, chosen, find_taps
from everyprobe.models.trial import is_steered

# The cache is keyed by this, and not by the release. Raise it whenever the same model and row come
# to give other features.
_RULES = 2
_ROUNDING = 1e-4  # as a share of a row's size, by which two passes in float32 may differ
_SOME_TEXT = "A Short text."


@dataclass(frozen=True)
class Embedded:
    files: dict[str, Path]  # in depth order
    findings: tuple[Finding, ...]


class Job:
    """Inputs that are checked and counted, before any forward pass."""

    def __init__(self, feed: Feed, allow_empty: bool) -> None:
        self.feed = feed
        self._keys = np.fromiter((key or b"" for key in feed.keys()), "S16")  # noqa: SIM118
        self._empty = self._keys == b""
        if self._empty.any() and not allow_empty:
            raise InputError(
                f"The input {feed.place(int(self._empty.argmax()))} is empty; fill it in, or "
                f"leave its row out, as an audit does with {spelled('missing', 'drop')}."
            )
        if self._empty.all():
            raise InputError("There are no inputs; give at least one.")

    @classmethod
    def for_each(cls, sets: Sequence[Any], network: Network, allow_empty: bool) -> list["Job"]:
        return [cls(feed, allow_empty) for feed in feeds_of(sets, network)]

    def __len__(self) -> int:
        return len(self._keys)

    def run(
        self,
        cache: Path | None,
        scratch: Path,
        progress: Callable[[int, int], None],
        network: Network | None = None,
    ) -> Embedded:
        """Write each chosen layer's features into a folder. An empty input gets NaN.

        A cache knows a model by its weights and code, and the scratch folder by its identity in
        this process. `network` takes the place of the job's own.
        """
        network = network or self.feed.network
        how = network.options
        with network.evaluating():
            if cache and not network.loaded_here and is_steered(network, self._first_item):
                cache = None  # a hook may act on any few rows, and on others the next time
            identity = network.fingerprint() if cache else id(network.model)
            name = digest(identity, how.pooling, how.features_axis, _RULES).hex()
            folder = private_folder(private_folder(cache or scratch) / name)
            taps = store.saved_taps(folder) if network.loaded_here else None
            if taps is None:
                taps = find_taps(network, self._first_item)
                store.save_taps(folder, taps)
            taps = chosen(taps, network, of_words=isinstance(self.feed, Words))
            passes = _Passes(self.feed, network, taps, len(self))
            widths = {name: tap.width for name, tap in taps.items()}
            with store.opened_layers(folder, self._keys, widths, passes.agree) as layers:
                self._fill(layers, passes, progress)
        files = {name: layer.path for name, layer in layers.items()}
        return Embedded(files, tuple(self.feed.findings()))

    @property
    def _first_row(self) -> Mask:
        return np.asarray(np.arange(len(self)) == self._empty.argmin())

    @property
    def _first_item(self) -> Item:
        return next(self.feed.items(self._first_row))

    def _fill(
        self,
        layers: dict[str, store.Layer],
        passes: "_Passes",
        progress: Callable[[int, int], None],
    ) -> None:
        """Run the rows that any of the layers lacks."""
        wanted = np.zeros(len(self), bool)
        for name, layer in layers.items():
            if len(empty := np.flatnonzero(self._empty & ~layer.done)):
                shape = len(empty), passes.taps[name].width
                layer.write(empty, np.full(shape, np.nan, np.float32))
            wanted |= ~layer.done
        n_done = int(np.sum(~wanted))
        progress(n_done, len(self))
        if not wanted.any():
            return
        unfinished = [name for name, layer in layers.items() if not layer.done.all()]
        passes.check_own(self._first_row)
        for rows, by_layer in passes.of(wanted, unfinished):
            for name, values in by_layer.items():
                layers[name].write(rows, values)
            n_done += len(rows)
            progress(n_done, len(self))


@dataclass(frozen=True, eq=False)
class _Passes:
    """It runs rows, and makes sure that what they give is the model's own."""

    feed: Feed
    network: Network
    taps: Taps
    n_rows: int
    _fresh: dict[int, dict[str, AnyArray]] = field(default_factory=dict)  # by row and layer

    def of(self, wanted: Mask, layers: list[str]) -> Iterator[tuple[Ints, dict[str, AnyArray]]]:
        taps = {name: self.taps[name] for name in layers}
        for batch in self.feed.batches(wanted):
            rows = np.array([row for item in batch for row in item.rows])
            by_layer = pooled_layers(self.network, taps, batch)
            for name, values in by_layer.items():
                if not (is_finite := np.isfinite(values).all(axis=1)).all():
                    raise self._not_finite(name, int(rows[is_finite.argmin()]))
            yield rows, by_layer

    def agree(self, layer: str, rows: Ints, cached: AnyArray) -> bool:
        """A model that the user holds may have changed in ways that only its features show."""
        if self.network.loaded_here or not len(rows):
            return True
        wanted = np.isin(np.arange(self.n_rows), [row for row in rows if row not in self._fresh])
        for run, by_layer in self.of(wanted, [*self.taps]) if wanted.any() else ():
            for at, row in enumerate(run.tolist()):
                self._fresh[row] = {name: values[at] for name, values in by_layer.items()}
        return self._same(np.array([self._fresh[row][layer] for row in rows.tolist()]), cached)

    def check_own(self, one_row: Mask) -> None:
        """That a pass is not random, and that a sentence model gives what its `encode` gives."""
        (_, first), (_, second) = (next(self.of(one_row, [*self.taps])) for _ in range(2))
        for name in self.taps:
            if not self._same(first[name], second[name]):
                raise InputError(
                    f"Layer {name!r} of {self.network.name} is random even in eval mode: one input "
                    "gave other features the second time; turn off its masking, its noise, or any "
                    "random crop in the processor."
                )
        if OUTPUT in self.taps and self.network.sentence_model and isinstance(self.feed, Texts):
            self._check_encode()

    def _check_encode(self) -> None:
        network = self.network
        if network.options.max_length or network.options.processor:  # which were meant to differ
            return
        item: Item = next(Texts([_SOME_TEXT], self.feed.network).items(np.ones(1, bool)))
        ours = pooled_layers(network, {OUTPUT: self.taps[OUTPUT]}, [item])[OUTPUT]
        text = (network.options.template or "{}").replace("{}", _SOME_TEXT)
        if not self._same(ours, network.sentence_model.encode([text], show_progress_bar=False)):
            raise InputError(
                f"{network.name} prepares its texts in a way of its own, so its layers would not "
                "lead to its embedding; audit the output of its encode()."
            )

    def _same(self, first: AnyArray, second: AnyArray) -> bool:
        share = max(_ROUNDING, 4 * torch.finfo(self.network.dtype).eps)
        sizes = np.linalg.norm(first, axis=1) + 1e-6
        return bool((np.linalg.norm(first - second, axis=1) <= share * sizes).all())

    def _not_finite(self, layer: str, row: int) -> InputError:
        if lacking := self.network.lacking:
            return InputError(
                f"Layer {layer!r} rests on weights that the files of {self.network.name} lack "
                f"({listing(lacking, 2)}), so it would be random; save the model itself with "
                "save_pretrained, with no wrapper around it, or name earlier layers."
            )
        return InputError(
            f"Layer {layer!r} is not finite for the input {self.feed.place(row)}; check that "
            "input, or run the model in float32."
        )
