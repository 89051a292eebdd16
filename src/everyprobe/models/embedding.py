"""From a model and its inputs to a file of features for each layer."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import Finding, InputError
from everyprobe.core.options import spelled
from everyprobe.models import forward, store
from everyprobe.models.feeds import digest, feed_of
from everyprobe.models.network import Network

# The cache is keyed by this, and not by the release. Raise it whenever the same model and row come
# to give other features.
_RULES = 1


@dataclass(frozen=True)
class Embedded:
    files: dict[str, Path]  # in depth order
    findings: tuple[Finding, ...]


class Job:
    """Inputs that are checked and counted, before any forward pass."""

    def __init__(self, network: Network, inputs: Any, allow_empty: bool = False) -> None:
        self._feed, self.network = feed_of(inputs, network)
        self._keys = np.fromiter((key or b"" for key in self._feed.keys()), "S16")  # noqa: SIM118
        self._empty = self._keys == b""
        if self._empty.any() and not allow_empty:
            raise InputError(
                f"The input {self._feed.place(int(self._empty.argmax()))} is empty; fill it in, or "
                f"leave its row out, as an audit does with {spelled('missing', 'drop')}."
            )
        if self._empty.all():
            raise InputError("There are no inputs; give at least one.")

    def __len__(self) -> int:
        return len(self._keys)

    def run(
        self,
        cache: Path,
        lasting: bool,
        progress: Callable[[int, int], None],
        network: Network | None = None,
    ) -> Embedded:
        """Write each chosen layer's features into the cache. An empty input gets NaN.

        A `lasting` cache knows a model by its weights and code, and any other by its identity in
        this process. `network` takes the place of the job's own.
        """
        network = network or self.network
        identity = network.fingerprint() if lasting else id(network.model)
        folder = cache / digest(identity, network.options.pooling, _RULES).hex()
        folder.mkdir(parents=True, exist_ok=True)
        with network.evaluating():
            taps = store.saved_taps(folder)
            if taps is None:
                taps = forward.find_taps(network, next(self._feed.items(~self._empty)))
                store.save_taps(folder, taps)
            taps = forward.chosen(taps, network)
            widths = {name: tap.width for name, tap in taps.items()}
            layers = store.open_layers(folder, self._keys, widths)
            for name, layer in layers.items():
                rows = np.flatnonzero(self._empty & ~layer.done)
                if len(rows):
                    layer.write(rows, np.full((len(rows), widths[name]), np.nan, np.float32))
            unfinished = {name: tap for name, tap in taps.items() if not layers[name].done.all()}
            self._fill(layers, unfinished, network, progress)
        return Embedded({name: layer.path for name, layer in layers.items()}, self._findings())

    def _fill(
        self,
        layers: dict[str, store.Layer],
        taps: forward.Taps,
        network: Network,
        progress: Callable[[int, int], None],
    ) -> None:
        """Run the rows that any of the tapped layers lacks."""
        wanted = np.zeros(len(self), bool)
        for name in taps:
            wanted |= ~layers[name].done
        n_done = int(np.sum(~wanted))
        progress(n_done, len(self))
        if not taps:
            return
        for batch in self._feed.batches(wanted):
            rows = np.array([item.row for item in batch])
            for name, values in forward.pooled_layers(network, taps, batch).items():
                is_finite = np.isfinite(values).all(axis=1)
                if not is_finite.all():
                    place = self._feed.place(int(rows[is_finite.argmin()]))
                    raise InputError(
                        f"Layer {name!r} is not finite for the input {place}; check that input, "
                        "or run the model in float32."
                    )
                layers[name].write(rows, values)
            n_done += len(batch)
            progress(n_done, len(self))

    def _findings(self) -> tuple[Finding, ...]:
        if not self._feed.n_truncated:
            return ()
        return (
            Finding(
                "truncated_inputs",
                f"Truncated {self._feed.n_truncated:,} of {len(self):,} inputs that are longer "
                f"than {self.network.name} takes, so their ends do not count; shorten them.",
            ),
        )
