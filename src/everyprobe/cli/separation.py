"""The work of `everyprobe separate`."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from everyprobe.api.result import verdict_of
from everyprobe.api.separation.call import separate
from everyprobe.api.separation.result import Separation, checked_removal
from everyprobe.cli import terminal
from everyprobe.cli.destinations import check_destinations
from everyprobe.core.errors import InputError
from everyprobe.core.limits import MAX_CHANNELS
from everyprobe.io import cleaned
from everyprobe.io.audio import write_audio
from everyprobe.io.own_files import check_replaceable, remove_ours
from everyprobe.io.paths import check_folder, replacing_together, write_array
from everyprobe.io.sources.recordings import Recording
from everyprobe.learn import SegmentFlow

_PEAK = 0.9  # of full scale


class Removal(NamedTuple):
    components: list[str]  # their numbers, or the names of artefacts
    like: list[str]

    def channels(self, recording: Recording) -> list[str]:
        """The channels that `like` names. It checks the components too, before a long fit."""
        table = recording.table
        checked_removal(self.components, recording, len(recording.channels.schema.names))
        return [table.names[at] for pattern in self.like for at in table.select(pattern)]


class Destinations(NamedTuple):
    components: Path | None
    linear: Path | None
    channels: Path | None
    report: Path | None
    model: Path | None
    sounds: Path | None

    def check(
        self, removal: Removal, inputs: Sequence[Path | None], checkpoint: Path | None
    ) -> None:
        if not any(self):
            raise InputError("There is nothing to write; give --out FILE.npy, or --cleaned FILE.")
        for name, path in (("--out", self.components), ("--linear-out", self.linear)):
            if path and path.suffix.lower() != ".npy":
                raise InputError(f"{name} is {path}; end the name in .npy.")
        if any(removal) and not self.channels:
            raise InputError("Removing components gives new channels; name a file with --cleaned.")
        files = [self.components, self.linear, self.channels, self.report, self.model, checkpoint]
        check_destinations(files, inputs)
        if self.sounds:
            check_folder(self.sounds)

    def sound_files(self, count: int) -> list[Path]:
        return [self.sounds / f"component-{at}.wav" for at in range(count)] if self.sounds else []


def run_separation(
    recording: Recording,
    flow: SegmentFlow,
    removal: Removal,
    to: Destinations,
    segment_length: int | None,
    force_search: bool,
) -> int:
    like = removal.channels(recording)
    if to.channels:
        cleaned.check_format(to.channels, recording)
    if to.sounds and not recording.sample_rate:
        raise InputError("The recording does not state a sample rate; give --sample-rate in hertz.")
    if to.sounds and to.sounds.exists():
        sounds = to.sound_files(flow.n_components or len(recording.channels.schema.names))
        check_destinations(sounds)
        check_replaceable(sounds)
    for note in recording.notes:
        terminal.aside("Note: ", note)
    with (
        warnings.catch_warnings(record=True) as caught,
        terminal.working("Separating", spinner=False) as tell,
        terminal.notes(tell),
    ):
        warnings.simplefilter("always", UserWarning)
        result = separate(recording, flow, segment_length=segment_length, force_search=force_search)
        try:
            change = result._change(removal.components, like)
        finally:  # a removal that is refused must not lose the fit, or the page to choose from
            _write_components(result, to)
        if to.channels:
            cleaned.write(to.channels, recording, change)
    summary = verdict_of(result)
    if to.channels and not any(removal):
        summary.points["Removed"] = "Nothing; --remove chooses components."
    terminal.show_verdict(terminal.console(), summary)
    for caution in caught:
        if issubclass(caution.category, UserWarning):
            terminal.aside("Warning: ", caution.message, "yellow")
    for written in filter(None, to):
        terminal.aside("Wrote ", written)
    return 0


def _write_components(result: Separation, to: Destinations) -> None:
    with replacing_together():
        _write_each(result, to)
    if to.sounds:  # an earlier fit may have had more components
        remove_ours(to.sound_files(MAX_CHANNELS)[result.components.shape[1] :])


def _write_each(result: Separation, to: Destinations) -> None:
    if to.components:
        write_array(to.components, result.components)
    if to.linear:
        write_array(to.linear, result.linear_components)
    if to.model:
        result.flow.save(to.model)
    if to.report:
        result.report(to.report)
    if to.sounds:
        to.sounds.mkdir(exist_ok=True)
        rate = round(result.sample_rate or 0)
        traces = result.components.T * result._spikeless_rows
        for path, trace in zip(to.sound_files(len(traces)), traces, strict=True):
            write_audio(path, _PEAK * trace / np.abs(trace).max(), rate)
