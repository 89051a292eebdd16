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
_OUTLIER, _OUTLIER_ROUNDS = 3, 2  # deviations, and how often they are taken, as in MNE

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
    best, *others = np.argsort(-np.abs(likeness)).tolist()
    if abs(likeness[best]) < _LEAST_MATCH:
        raise InputError(
            f"No component is like {name!r}: the closest, {best}, correlates at only "
            f"{abs(likeness[best]):.2f}; name another channel, or choose by number from the report."
        )
    candidates = {*_outliers(likeness), *artefacts.get(artefact or "", ())}
    others = [at for at in others if at in candidates and abs(likeness[at]) >= _LEAST_MATCH]
    message = (
        f"Component {best} is most like {name!r}, at a correlation of {abs(likeness[best]):.2f}"
    )
    if others:
        also = ", ".join(f"{at} at {abs(likeness[at]):.2f}" for at in others)
        message += f"; also like it: {also}"
    _log.info(f"{message}.")
    return Match(position=position, artefact=artefact, components=[best, *others])


def _outliers(scores: Floats) -> list[int]:
    is_usual = np.ones(len(scores), bool)
    for _ in range(_OUTLIER_ROUNDS):
        usual = scores[is_usual]
        is_usual &= np.abs(scores - usual.mean()) <= _OUTLIER * usual.std()
    return [int(at) for at in np.flatnonzero(~is_usual)]
