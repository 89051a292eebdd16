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

_RULES = 1  # raise it whenever the same model and row come to give other features


@dataclass(frozen=True)
class Embedded:
    files: dict[str, Path]  # in depth order
    findings: tuple[Finding, ...]


class Job:
    """Inputs that are checked and counted, before any forward pass."""

    def __init__(self, network: Network, inputs: Any, allow_empty: bool = False) -> None:
        self._feed, self.network = feed_of(inputs, network)
        self._keys = np.fromiter((each or b"" for each in self._feed.keys()), "S16")  # noqa: SIM118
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
        """`network` takes the place of its own. An empty input gets NaN."""
        network, feed = network or self.network, self._feed
        own = network.fingerprint() if lasting else id(network.model)
        folder = cache / digest(own, network.options.pooling, _RULES).hex()
        folder.mkdir(parents=True, exist_ok=True)
        with network.evaluating():
            if (taps := store.saved_taps(folder)) is None:
                store.save_taps(
                    folder, taps := forward.find_taps(network, next(feed.items(~self._empty)))
                )
            taps = forward.chosen(taps, network)
            layers = store.open_layers(
                folder, self._keys, {k: tap.width for k, tap in taps.items()}
            )
            for name, layer in layers.items():
                if len(rows := np.flatnonzero(self._empty & ~layer.done)):
                    layer.write(rows, np.full((len(rows), taps[name].width), np.nan, np.float32))
            taps = {name: tap for name, tap in taps.items() if not layers[name].done.all()}
            wanted = ~np.all([np.ones(len(self), bool), *(layers[k].done for k in taps)], axis=0)
            progress(done := int(np.sum(~wanted)), len(self))
            for batch in feed.batches(wanted) if taps else ():
                rows = np.array([each.row for each in batch])
                for name, values in forward.pooled_layers(network, taps, batch).items():
                    if not np.isfinite(values).all():
                        row = int(rows[np.isfinite(values).all(axis=1).argmin()])
                        raise InputError(
                            f"Layer {name!r} is not finite for the input {feed.place(row)}; "
                            "check that input, or run the model in float32."
                        )
                    layers[name].write(rows, values)
                progress(done := done + len(batch), len(self))
        return Embedded({name: each.path for name, each in layers.items()}, self._findings())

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
