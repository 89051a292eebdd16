"""`everyprobe study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from everyprobe.cli.flags import flag
from everyprobe.core.errors import InputError, require_extra

_CONTENT = "What to fit"
_RUNNING = "Where to fit it"


def study(
    source: Annotated[
        str,
        Argument(
            metavar="PRESET|FILE.toml",
            help="theory, depth, fixed-extractor, noise, audio, learners, pretext or quick.",
        ),
    ],
    out: Annotated[Path | None, flag("Where to write, and to resume from.", "DIR")] = None,
    audio: Annotated[
        Path | None,
        flag("A folder per instrument. Default: synthesised.", "DIR", rich_help_panel=_CONTENT),
    ] = None,
    seeds: Annotated[str | None, flag("The seeds. Default: the study's.", "1,2,3")] = None,
    full: Annotated[
        bool, flag("The thesis's whole grids, not a cut.", None, "--full", rich_help_panel=_CONTENT)
    ] = False,
    jobs: Annotated[
        int | None,
        flag("Fits at a time. Default: one a core.", "N", min=1, rich_help_panel=_RUNNING),
    ] = None,
    cluster: Annotated[
        str | None, flag("Fit on Dask workers.", "local|ADDRESS", rich_help_panel=_RUNNING)
    ] = None,
    show: Annotated[
        bool, flag("Print the study's file, and run nothing.", None, "--print")
    ] = False,
    fits: Annotated[
        Path | None,
        flag("Keep fits here, to share them. Default: in --out.", "DIR", rich_help_panel=_RUNNING),
    ] = None,
) -> int:
    """Do the thesis's findings hold, and do they for my learner?"""
    require_extra("learn", "pydantic")
    if show:
        from everyprobe.study.spec import study_text

        print(study_text(source), end="")
        return 0
    if out is None:
        raise InputError("A study needs a folder for its results; add --out DIR.")
    require_extra("learn", "jax", "matplotlib", "soundfile")
    from everyprobe.cli.studying import run_study

    return run_study(source, out, audio, seeds, full, jobs, cluster, shared_fits=fits)
