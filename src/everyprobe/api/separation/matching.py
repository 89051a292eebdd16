"""The components that are like a channel."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe.api.separation.traces import Traces
from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats
from everyprobe.metrics.components import correlations

_LEAST_MATCH = 0.3  # correlation
_OUTLIER = 3  # times the RMS of the lower correlations, as MNE takes three deviations
_SHARE_OF_BEST = 0.4  # an electrode also picks up the brain beneath it, and that should stay

_log = logging.getLogger("everyprobe.recordings")


@dataclass(frozen=True, eq=False)
class Match:
    position: int  # of the channel
    artefact: str | None  # in whose band they were compared
    components: list[int]  # the best first


def match(traces: Traces, channel: str, artefacts: Mapping[str, Sequence[int]]) -> Match:
    """The best component, any that stand out with it, and any of the artefact that it records."""
    table = traces.recording.table
    position = table.require(channel)
    name, artefact = table.names[position], traces.artefact_in(position)
    signal, kept = traces.column(position)
    if not kept.any() or not np.ptp(signal[kept]):
        raise InputError(f"Channel {name!r} is flat, so nothing is like it; name another.")
    filtered = traces.filtered(np.c_[traces.components, signal], artefact, kept)[kept]
    likeness = correlations(filtered[:, :-1], filtered[:, -1])
    best, *others = np.argsort(-likeness).tolist()
    if likeness[best] < _LEAST_MATCH:
        raise InputError(
            f"No component is like {name!r}: the closest, {best}, correlates at only "
            f"{likeness[best]:.2f}; name another channel, or choose by number from the report."
        )
    candidates = {*_standing_out(likeness), *artefacts.get(artefact or "", ())}
    others = [at for at in others if at in candidates and likeness[at] >= _LEAST_MATCH]
    message = f"Component {best} is most like {name!r}, at a correlation of {likeness[best]:.2f}"
    if others:
        also = ", ".join(f"{at} at {likeness[at]:.2f}" for at in others)
        message += f"; also like it: {also}"
    _log.info(f"{message}.")
    return Match(position=position, artefact=artefact, components=[best, *others])


def _standing_out(likeness: Floats) -> list[int]:
    """The most that all lie far above the rest. Unlike a z-score, this works among a few too."""
    order = np.argsort(-likeness)
    ranked = likeness[order]
    for count in range(len(ranked) // 2, 1, -1):
        rest = np.sqrt(np.mean(ranked[count:] ** 2))
        if ranked[count - 1] > max(_OUTLIER * rest, _SHARE_OF_BEST * ranked[0]):
            return [int(at) for at in order[:count]]
    return []
