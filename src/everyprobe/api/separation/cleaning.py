"""What a cleaning did: the components that went, and each artefact's size before and after."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from everyprobe.api.separation.artefacts import mains_of
from everyprobe.api.separation.matching import Match
from everyprobe.api.separation.traces import Traces
from everyprobe.core.types import AnyArray, Floats
from everyprobe.io.lab.units import readable
from everyprobe.io.saved import container
from everyprobe.metrics import rhythms

Measure = Callable[[Floats], Floats]  # from channels to an artefact's size in each

_SHOWN_CHANNELS = 3


@dataclass(frozen=True)
class Size:
    artefact: str  # its name, or that of the channel or the components that stand for it
    measure: str  # in words
    channel: str  # where it was largest
    unit: str
    before: float
    after: float
    wanted_gone: bool  # as against one that was found, and that nothing was asked about
    is_whole: bool = True  # false where the measure also holds what should stay


@dataclass(frozen=True, eq=False)
class Cleaning:
    removed: list[int]
    not_found: list[str]  # artefacts that were asked for
    sizes: list[Size]
    channels: list[str]  # a few to show, with their units and their values without drift
    units: list[str]
    before: AnyArray  # (channels, rows)
    after: AnyArray
    share: float | None = None  # of the variance, that went. Older files lack it
    hums: Sequence[int] = ()  # the removed components that lost only their hum

    def pack(self) -> tuple[container.Header, container.Arrays]:
        plain = ("removed", "not_found", "channels", "units", "share", "hums")
        header = {name: getattr(self, name) for name in plain}
        header["sizes"] = [asdict(size) for size in self.sizes]
        return header, {"before": self.before, "after": self.after}

    @classmethod
    def unpack(cls, header: container.Header, arrays: container.Arrays) -> "Cleaning":
        fields: dict[str, Any] = header | arrays
        fields["sizes"] = [Size(**size) for size in header["sizes"]]
        return cls(**fields)


@dataclass(frozen=True, eq=False)
class Request:
    numbers: list[int]
    names: list[str]  # of artefacts
    matches: list[Match]

    def components(self, artefacts: Mapping[str, Sequence[int]]) -> list[int]:
        named = [at for name in self.names for at in artefacts.get(name, ())]
        matched = [at for match in self.matches for at in match.components]
        return sorted({*self.numbers, *named, *matched})

    def hums(self, artefacts: Mapping[str, Sequence[int]]) -> list[int]:
        """The components that are to go for their hum, and for no other reason."""
        whole = self.components({**artefacts, "mains": ()})
        return [at for at in self.components(artefacts) if at not in whole]


def measured(
    traces: Traces,
    change: Floats,
    request: Request,
    artefacts: Mapping[str, Sequence[int]],
    share: float,
) -> Cleaning:
    """Every size is taken from the channels, so it shows what a wrong component leaves behind."""
    recording, removed = traces.recording, request.components(artefacts)
    names = recording.channels.schema.names
    before = recording.channels.values
    largest = np.abs(before).max(axis=0)
    units = [readable(*pair) for pair in zip(recording.units, largest, strict=True)]
    unit_sizes = np.array([unit.size for unit in units])
    before, after = before / unit_sizes, (before + change) / unit_sizes
    scales = _scales([unit.name for unit in units], before[traces.trusted_rows])
    moved = change.std(axis=0) / unit_sizes / scales

    def size(name: str, words: str, measure: Measure, wanted: bool, whole: bool = True) -> Size:
        sizes = measure(before)
        at = int((sizes / scales if whole else moved).argmax())
        return Size(
            artefact=name,
            measure=words,
            channel=names[at],
            unit=units[at].name,
            before=float(sizes[at]),
            after=float(measure(after[:, [at]])[0]),
            wanted_gone=wanted,
            is_whole=whole,
        )

    sizes = []
    targets = {*request.names, *(match.artefact for match in request.matches)}
    targets |= {name for name, some in artefacts.items() if set(some) & set(removed)}
    # Where a bare number hit no artefact, they are all measured: it may have been the wrong one.
    for name in [name for name in artefacts if name in targets or not targets]:
        words, measure = _measure_of(traces, name, artefacts[name])
        sizes.append(size(name, words, measure, name in targets, whole=name != "muscle"))
    for match in request.matches:
        if match.artefact not in artefacts:
            name = f"like {recording.table.names[match.position]}"
            sizes.append(
                size(name, "RMS of what follows it", partial(_following, traces, match), True)
            )
    if not any(size.wanted_gone for size in sizes):
        sizes.insert(0, size("channel", "RMS", partial(_rms, traces, None), True, whole=False))

    measured_at = [names.index(size.channel) for size in sizes if size.wanted_gone]
    ranked = list(dict.fromkeys([*measured_at, *np.argsort(-moved).tolist()]))
    shown = ranked[: max(_SHOWN_CHANNELS, len(set(measured_at)))]
    views = [traces.filtered(x[:, shown], kept=traces.spikeless_rows) for x in (before, after)]
    return Cleaning(
        removed=removed,
        not_found=[name for name in request.names if name not in artefacts],
        sizes=sizes,
        channels=[names[at] for at in shown],
        units=[units[at].name for at in shown],
        before=np.ascontiguousarray(views[0].T, np.float32),
        after=np.ascontiguousarray(views[1].T, np.float32),
        share=share,
        hums=request.hums(artefacts),
    )


def _scales(units: Sequence[str], channels: Floats) -> Floats:
    """The usual size of the channels in each one's unit, by which different units compare."""
    deviations = channels.std(axis=0)
    return np.array([np.median(deviations[np.array(units) == unit]) or 1 for unit in units])


def _measure_of(traces: Traces, artefact: str, components: Sequence[int]) -> tuple[str, Measure]:
    rate = traces.rate or 1
    if artefact == "muscle":
        return "RMS above 20 Hz", partial(_rms, traces, artefact)
    band = "eyes" if artefact == "eyes" else None
    sources = traces.filtered(traces.components[:, components], band)
    if artefact == "mains":
        return "RMS of the hum", lambda x: mains_of(sources[:, 0], traces.filtered(x), rate)
    # The most pulse-like component gives the times.
    upright = np.array([rhythms.upright(source) for source in sources.T])
    source = upright[(np.mean(upright**3, axis=1) / upright.std(axis=1) ** 3).argmax()]
    peaks = rhythms.pulses(source, rate / (2 if artefact == "eyes" else 4))
    words = f"mean of {len(peaks):,} {'peaks at 1 to 10 Hz' if band else 'beats'}"
    return words, lambda x: np.abs(traces.filtered(x, band)[peaks].mean(axis=0))


def _rms(traces: Traces, artefact: str | None, channels: Floats) -> Floats:
    return np.asarray(traces.filtered(channels, artefact)[traces.trusted_rows].std(axis=0))


def _following(traces: Traces, match: Match, channels: Floats) -> Floats:
    """The RMS of the part of each channel that a straight line predicts from the matched one."""
    signal, kept = traces.column(match.position)
    filtered = traces.filtered(np.c_[channels, signal], match.artefact, kept)[kept]
    target = filtered[:, -1] / filtered[:, -1].std()
    return np.asarray(np.abs(target @ filtered[:, :-1]) / len(target))
