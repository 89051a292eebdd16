"""A recording beside its components, as naming, matching and measuring all need them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.io.lab.names import is_near_the_eyes
from everyprobe.io.sources.recordings import Recording
from everyprobe.metrics import rhythms
from everyprobe.metrics.components import spike_rows
from everyprobe.metrics.filtering import band_passed, drift_cut

# In hertz. The first two are MNE's.
BANDS = {"eyes": (1, 10), "heart": (8, 16), "muscle": (20, math.inf)}
_ARTEFACT_OF_KIND = {"eog": "eyes", "ecg": "heart", "emg": "muscle"}


@dataclass(frozen=True, eq=False)
class Traces:
    recording: Recording
    components: Floats
    fit_cut: float  # the high-pass of the fit in cycles a row, or 0

    @property
    def rate(self) -> float | None:
        return self.recording.sample_rate

    @property
    def cut(self) -> float:
        """The cycles a row below which all is drift."""
        return drift_cut(self.rate)

    @cached_property
    def spikeless_rows(self) -> Mask:
        """Those that a cleaning may change. The others have a spike, or lack a sample."""
        return ~spike_rows(self.recording.channels.values) & ~self.recording.lost_rows

    @cached_property
    def trusted_rows(self) -> Mask:
        return self.spikeless_rows & self.recording.unmarked()

    @cached_property
    def steady(self) -> Floats:
        """The components without their drift."""
        return self.filtered(self.components)

    @cached_property
    def beats(self) -> list[Ints]:
        """The rows of each component's regular pulses, if it has any."""
        return [rhythms.beats(trace) for trace in self.steady.T]

    def filtered(
        self, x: AnyArray, artefact: str | None = None, kept: Mask | None = None
    ) -> Floats:
        """In an artefact's band, if the rate allows it, and otherwise without drift."""
        kept = self.trusted_rows if kept is None else kept
        low, high = BANDS.get(artefact or "", (math.inf, math.inf))
        if self.rate and low < 0.4 * self.rate:
            return band_passed(x, kept, low / self.rate, high / self.rate)
        return band_passed(x, kept, self.fit_cut or self.cut)

    def column(self, position: int) -> tuple[Floats, Mask]:
        """Any column of the recording, and the rows in which it can be trusted."""
        values = self.recording.column(position)
        kept = self.trusted_rows & np.isfinite(values)
        if kept.any():
            kept[kept] = ~spike_rows(values[kept, None])
        return values, kept

    def artefact_in(self, position: int) -> str | None:
        """The one that a column is there to record, or that it feels most for where it lies."""
        if is_near_the_eyes(self.recording.table.names[position]):
            return "eyes"
        return _ARTEFACT_OF_KIND.get(self.recording.kind(position) or "")
