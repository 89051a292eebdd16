"""What a separation found, in words and as a page."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from everyprobe._version import __version__
from everyprobe.core.errors import counted, on_command_line
from everyprobe.core.types import Floats
from everyprobe.report.charts import Axis, polyline
from everyprobe.report.pages import render
from everyprobe.report.phrases import fixed, signed, subject
from everyprobe.report.verdict import Verdict

if TYPE_CHECKING:
    from everyprobe.metrics.components import Profiles

_MOST_SHOWN = 128  # components
_TRACE_BYTES = 2_400_000  # of all the traces together
_BUCKETS = 300  # of a trace before any script has run
_STRONGEST = 4  # channels
_DECIBELS = Axis(-60, 0)
_FIRM, _LOOSE = 0.95, 0.8  # agreement


@dataclass(frozen=True, eq=False)
class Facts:
    n_blocks: int
    reason: str
    restart_log_likelihoods: Floats  # of the kind that was kept. The first is the result
    restart_agreement: Floats  # (restarts, components)
    linear_log_likelihood: float
    nonlinear_log_likelihood: float
    applied: bool  # whether the model was fitted earlier
    notes: Sequence[str]
    inputs: Mapping[str, str]

    @property
    def agreement(self) -> Floats | None:
        """Of each component, with the restarts other than the result."""
        others = self.restart_agreement[self._own :]
        return np.asarray(others.mean(axis=0)) if len(others) else None

    @property
    def fits(self) -> list[list[str]]:
        kind, other = ("Nonlinear", "Linear") if self.n_blocks else ("Linear", "Nonlinear")
        restarts = zip(self.restart_log_likelihoods, self.restart_agreement, strict=True)
        rows = [[f"{kind}, another start", fixed(a, 3), fixed(b.mean(), 3)] for a, b in restarts]
        own, rival = self.linear_log_likelihood, self.nonlinear_log_likelihood
        own, rival = (self.restart_log_likelihoods[0], own) if self.n_blocks else (own, rival)
        rivals = [] if math.isnan(rival) else [[f"{other}, not kept", fixed(rival, 3), ""]]
        return [[f"{kind}, kept", fixed(own, 3), ""], *rows[self._own :], *rivals]

    @property
    def _own(self) -> int:
        """1 if the first restart is the result. A file of version 1 keeps a linear one apart."""
        return int(
            self.n_blocks > 0 or self.restart_log_likelihoods[0] == self.linear_log_likelihood
        )


def verdict(facts: Facts) -> Verdict:
    n, agreement = facts.restart_agreement.shape[1], facts.agreement
    found = f"Found {counted(n, 'component')}"
    points = {"Unmixing": f"{'Nonlinear' if facts.n_blocks else 'Linear'}. {facts.reason}"}
    if facts.applied:
        points["Model"] = "It was fitted earlier, and these figures are from that fit."
    if agreement is None:
        points["Agreement"] = "Not measured; it takes two restarts."
        return Verdict("fair", f"{found}.", points)
    mean, firm = agreement.mean(), int((agreement >= _FIRM).sum())
    points["Agreement"] = (
        f"Fits from other starts match these components with a mean correlation of {mean:.2f}; "
        f"{firm} of {n} reach {_FIRM}."
    )
    if mean >= _FIRM:
        return Verdict("good", f"{found}, and the restarts agree on them.", points)
    fewer = "--components" if on_command_line.get() else "n_components"
    points["Next"] = f"A lower {fewer} leaves less open to chance."
    if mean >= _LOOSE:
        return Verdict("fair", f"{found}, and the restarts partly agree.", points)
    return Verdict("poor", f"{found}, but the restarts disagree: trust few of them.", points)


def page(
    facts: Facts, components: Floats, profiles: "Profiles", names: Sequence[str], rate: float | None
) -> str:
    shown, per_row = components.T[:_MOST_SHOWN], rate or 1
    band = Axis(0, per_row / 2)
    cards = [
        {
            "share": profiles.shares[at],
            "channels": _strongest(profiles.patterns[at], names),
            "peak": profiles.frequencies[profiles.spectra[:, at].argmax()] * per_row,
            "spectrum": polyline(
                profiles.frequencies * per_row, profiles.spectra[:, at], band, _DECIBELS
            ),
            "outline": _outline(own),
        }
        for at, own in enumerate(shown)
    ]
    # A long recording keeps only the lowest and the highest value of each short stretch.
    stride = 1 if shown.size <= _TRACE_BYTES else math.ceil(2 * shown.size / _TRACE_BYTES)
    data = {"rows": len(components), "rate": per_row}
    return render(
        "separation.html",
        facts=facts,
        subject=subject(facts.inputs, "recording"),
        verdict=verdict(facts),
        cards=cards,
        count=components.shape[1],
        band=band,
        rate=rate,
        time=Axis(0, len(components) / per_row),
        data=data | {"traces": [_encoded(own, stride) for own in shown]},
        version=__version__,
    )


def _strongest(pattern: Floats, names: Sequence[str]) -> list[tuple[str, str]]:
    relative = pattern / (np.abs(pattern).max() or 1)
    return [
        (f"channel {names[at]}" if names[at].isdigit() else names[at], signed(relative[at]))
        for at in np.argsort(-np.abs(relative))[:_STRONGEST]
    ]


def _extremes(trace: Floats, stride: int) -> tuple[Any, Any]:
    starts = np.arange(0, len(trace), stride)
    return np.minimum.reduceat(trace, starts), np.maximum.reduceat(trace, starts)


def _outline(trace: Floats) -> str:
    lows, highs = _extremes(trace, math.ceil(len(trace) / _BUCKETS))
    places, heights = [*range(len(lows))], [*highs, *lows[::-1]]
    return polyline(places + places[::-1], heights, Axis(0, len(lows)), Axis.around(heights))


def _encoded(trace: Floats, stride: int) -> str:
    """A byte for each value, from the trace's lowest to its highest."""
    values = trace if stride == 1 else np.stack(_extremes(trace, stride), axis=1).ravel()
    levels = np.round(255 * (values - values.min()) / (np.ptp(values) or 1))
    return base64.b64encode(levels.astype(np.uint8).tobytes()).decode()
