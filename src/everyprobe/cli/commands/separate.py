"""`everyprobe separate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import everyprobe as ep
from everyprobe.cli.flags import flag, output, with_options
from everyprobe.core.keywords import SeedKeywords, TextKeywords
from everyprobe.core.options import Reading


def _fit(text: str, metavar: str | None = "N", *names: str, **more: Any) -> Any:
    return flag(text, metavar, *names, rich_help_panel="Fit", **more)


@with_options(SeedKeywords, TextKeywords)
def separate(
    recording: Annotated[Path, Argument(help="A table, an array, a sound file or a lab's file.")],
    out: Annotated[Path | None, output("--out", "FILE.npy", "Write the components.")] = None,
    columns: Annotated[str | None, flag("The channels. Default: all signals.", "A,B")] = None,
    sample_rate: Annotated[float | None, _fit("Default: the file's, or its clock's.", "HZ")] = None,
    apply: Annotated[Path | None, _fit("Use this saved model, and fit nothing.", "PATH")] = None,
    remove: Annotated[
        str | None,
        flag("Components to drop: numbers from 0, eyes, heart, muscle, mains.", "eyes,5"),
    ] = None,
    remove_like: Annotated[
        list[str] | None, flag("Drop the components that are like this.", "CHANNEL")
    ] = None,
    segment_length: Annotated[
        int | None,
        _fit(
            "Rows over which loudness holds. Default: the root of the rows, from 16 to 512.", min=8
        ),
    ] = None,
    components: Annotated[int | None, _fit("How many. Default: one a channel.", min=1)] = None,
    high_pass: Annotated[
        float | None,
        _fit("Fit without what lies below this. Default: 1, if there is drift. 0 is off.", "HZ"),
    ] = None,
    restarts: Annotated[int, _fit("The most fits to choose among.", min=1)] = 4,
    max_blocks: Annotated[
        int | None, _fit("Force a nonlinear search, of up to so many blocks. 0 is linear.", min=0)
    ] = None,
    min_agreement: Annotated[
        float, _fit("The match at which a restart confirms a fit.", "MCC", min=0, max=1)
    ] = 0.99,
    max_steps: Annotated[int, _fit("The steps in one round of training.", min=1)] = 1500,
    lags: Annotated[int, _fit("Predict a source from its last N values; try 2.", min=0)] = 0,
    asymmetric: Annotated[
        bool, _fit("Do not assume that the sources are symmetric.", None, "--asymmetric")
    ] = False,
    checkpoint: Annotated[Path | None, _fit("Keep progress here, and resume.", "PATH")] = None,
    cleaned: Annotated[
        Path | None, output("--cleaned", "FILE", "Write the channels, less what is removed.")
    ] = None,
    linear_out: Annotated[
        Path | None, output("--linear-out", "FILE.npy", "Write the linear components too.")
    ] = None,
    report: Annotated[
        Path | None, output("--report", "PATH", "The HTML report. Default: beside --out.")
    ] = None,
    audio_out: Annotated[
        Path | None, output("--audio-out", "FOLDER", "Write each component as WAV.")
    ] = None,
    model: Annotated[
        Path | None, output("--model", "PATH", "Save the fitted model, for --apply or ep.load.")
    ] = None,
    **options: Any,
) -> int:
    """What are the sources of this recording? Can I remove some?"""
    from everyprobe.api.separation.call import as_flow, opened
    from everyprobe.cli.separation import Destinations, Removal, run_separation
    from everyprobe.io.own_files import check_replaceable
    from everyprobe.io.tables.table import listed

    flow = ep.learn.SegmentFlow(
        components,
        n_restarts=restarts,
        min_agreement=min_agreement,
        high_pass=high_pass,
        n_lags=lags,
        max_steps=max_steps,
        symmetric=not asymmetric,
        random_state=options.pop("random_state"),
        checkpoint=checkpoint,
    )
    if max_blocks is not None:
        flow.set_params(max_blocks=max_blocks)
    is_default = flow.get_params() == ep.learn.SegmentFlow().get_params()
    if apply and (segment_length or max_blocks or not is_default):
        raise ep.InputError("--apply fits nothing; leave out the flags that set up a fit.")
    if out and not report:
        report = out.with_suffix(".html")
        check_replaceable([report], "name the report with --report")
    destinations = Destinations(
        components=out,
        linear=linear_out,
        channels=cleaned,
        report=report,
        model=model,
        sounds=audio_out,
    )
    removal = Removal(listed(remove or ""), remove_like or [])
    destinations.check(removal, [recording, apply], checkpoint)
    flow = as_flow(apply or flow)
    source = opened(recording, flow, columns, sample_rate, Reading(**options))
    return run_separation(
        source, flow, removal, destinations, segment_length, force_search=bool(max_blocks)
    )
