"""The work of `everyprobe separate`."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from everyprobe.cli import terminal
from everyprobe.cli.outputs import check_destinations
from everyprobe.core.errors import InputError
from everyprobe.core.options import Reading
from everyprobe.core.types import Floats, Ints
from everyprobe.io.audio import write_audio
from everyprobe.io.paths import check_folder, write_array, write_text
from everyprobe.io.sources.files import Files
from everyprobe.io.sources.recordings import read_recording
from everyprobe.learn import SegmentFlow
from everyprobe.report.separation import Separation, page

_PEAK = 0.9  # of full scale


class Destinations(NamedTuple):
    components: Path
    report: Path
    model: Path | None
    sounds: Path | None


def run_separation(
    flow: SegmentFlow,
    path: Path,
    columns: str | None,
    reading: Reading,
    length: int,
    rate: int | None,
    to: Destinations,
) -> int:
    out, report, model, folder = to
    if out.suffix.lower() != ".npy":
        raise InputError(f"--out is {out}; end the name in .npy.")
    recording = read_recording(files := Files.of(path), columns, reading)
    x, rate = recording.channels, rate or recording.sample_rate
    if folder and not rate:
        raise InputError(f"{path} does not state a sample rate; give --sample-rate in hertz.")
    sounds = _sound_paths(folder, len(x.schema.names))
    check_destinations(
        [out, report, model, Path(flow.checkpoint) if flow.checkpoint else None], files.paths
    )
    check_destinations([each for each in sounds if each.exists()], files.paths)
    segments = _segments(len(x), length)
    for note in recording.notes:
        terminal.aside("Note: ", note)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        components = flow.fit(x, segments).transform(x)
    cautions = [str(each.message) for each in caught if issubclass(each.category, UserWarning)]
    result = Separation(
        components=components,
        spike_rows=flow.spike_rows_,
        sample_rate=rate,
        n_blocks=flow.n_blocks_,
        log_likelihood=flow.log_likelihood_,
        linear_log_likelihood=flow.linear_log_likelihood_,
        restart_log_likelihoods=flow.restart_log_likelihoods_,
        restart_agreement=flow.restart_agreement_,
        notes=[*cautions, *recording.notes],
        inputs={
            "recording": x.describe(),
            "channels": ", ".join(x.schema.names),
            "segments": f"{segments[-1] + 1:,} of {length:,} rows",
            "lags": str(flow.n_lags),
            "symmetric": "assumed" if flow.symmetric else "not assumed",
            "seed": str(flow.random_state),
        },
    )
    write_array(out, components)
    write_text(report, page(result))
    if model:
        flow.save(model)
    if folder and rate:
        folder.mkdir(exist_ok=True)
        for sound, samples in zip(sounds, _audible(components, flow.spike_rows_).T, strict=False):
            write_audio(sound, samples, rate)
    terminal.show_verdict(terminal.console(), result.verdict)
    for caution in cautions:
        terminal.aside("Warning: ", caution, "yellow")
    for written in filter(None, (out, report, model, folder)):
        terminal.aside("Wrote ", written)
    return 0


def _segments(n_rows: int, length: int) -> Ints:
    """The rows that are left over join the last segment."""
    if n_rows < 2 * length:
        raise InputError(
            f"The recording has {n_rows:,} rows, too few for two segments of {length:,}; lower "
            "--segment-length, and check that rows are samples."
        )
    return np.asarray(np.minimum(np.arange(n_rows) // length, n_rows // length - 1))


def _sound_paths(folder: Path | None, count: int) -> list[Path]:
    if folder is None:
        return []
    check_folder(folder)
    return [folder / f"component-{at}.wav" for at in range(count)]


def _audible(components: Floats, spike_rows: Ints) -> Floats:
    quiet = components.copy()
    quiet[spike_rows] = 0
    return np.asarray(_PEAK * quiet / np.abs(quiet).max(axis=0))
