"""`everyprobe separate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import everyprobe as ep
from everyprobe.cli.flags import flag, with_options
from everyprobe.core.options import TEXT, Reading


@with_options("random_state", TEXT)
def separate(
    recording: Annotated[Path, Argument(help="A table, array or sound file: a row per sample.")],
    segment_length: Annotated[int, flag("Rows over which a source's loudness holds.", "N", min=8)],
    out: Annotated[Path, flag("Where to write the components.", "FILE.npy")],
    columns: Annotated[str | None, flag("The channels. Default: all signals.", "A,B")] = None,
    components: Annotated[int | None, flag("How many. Default: one a channel.", "N", min=1)] = None,
    restarts: Annotated[int, flag("How many fits to choose among.", "N", min=1)] = 4,
    max_blocks: Annotated[int, flag("The most nonlinear blocks. 0 is linear.", "N", min=0)] = 12,
    max_steps: Annotated[int, flag("The steps in one round of training.", "N", min=1)] = 3000,
    lags: Annotated[int, flag("Predict a source from its last N values; try 2.", "N", min=0)] = 0,
    asymmetric: Annotated[
        bool, flag("Do not assume that the sources are symmetric.", None, "--asymmetric")
    ] = False,
    report: Annotated[Path | None, flag("The HTML report. Default: beside --out.", "PATH")] = None,
    audio_out: Annotated[Path | None, flag("Write each component as WAV.", "FOLDER")] = None,
    sample_rate: Annotated[int | None, flag("In hertz. Default: the file's.", "N", min=1)] = None,
    model: Annotated[Path | None, flag("Save the fitted flow, for ep.load.", "PATH")] = None,
    checkpoint: Annotated[Path | None, flag("Keep progress here, and resume.", "PATH")] = None,
    **options: Any,
) -> int:
    """Separate a multichannel recording into its sources."""
    from everyprobe.cli.separation import Destinations, run_separation

    flow = ep.learn.SegmentFlow(
        components,
        n_restarts=restarts,
        max_blocks=max_blocks,
        n_lags=lags,
        max_steps=max_steps,
        symmetric=not asymmetric,
        random_state=options.pop("random_state"),
        checkpoint=checkpoint,
    )
    to = Destinations(out, report or out.with_suffix(".html"), model, audio_out)
    return run_separation(
        flow, recording, columns, Reading(**options), segment_length, sample_rate, to
    )
