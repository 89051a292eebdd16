"""The flags of the commands that simulate, separate and study sources."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from everyprobe.cli import options
from everyprobe.core.errors import InputError, require_extra


def _count(text: str, least: int = 1) -> Any:
    return Option(metavar="N", help=text, min=least)


def _path(text: str, metavar: str = "PATH") -> Any:
    return Option(metavar=metavar, help=text)


def separate(
    recording: Annotated[Path, Argument(help="A table, array or sound file: a row per sample.")],
    segment_length: Annotated[int, _count("Rows over which a source's loudness holds.", 8)],
    out: Annotated[Path, _path("Where to write the components.", "FILE.npy")],
    columns: Annotated[
        str | None, Option(metavar="A,B", help="The channels. Default: all that are signals.")
    ] = None,
    components: Annotated[int | None, _count("How many to find. Default: one a channel.")] = None,
    restarts: Annotated[int, _count("How many fits to choose among.")] = 4,
    max_blocks: Annotated[int, _count("The most nonlinear blocks. 0 is linear.", 0)] = 12,
    max_steps: Annotated[int, _count("The steps in one round of training.")] = 3000,
    lags: Annotated[int, _count("Predict each source from its last N values; try 2.", 0)] = 0,
    asymmetric: Annotated[
        bool, Option("--asymmetric", help="Do not assume that the sources are symmetric.")
    ] = False,
    seed: Annotated[int, _count("The seed of the fit.", 0)] = 0,
    report: Annotated[Path | None, _path("The HTML report. Default: beside --out.")] = None,
    audio_out: Annotated[Path | None, _path("Write each component as WAV.", "FOLDER")] = None,
    sample_rate: Annotated[int | None, _count("In hertz. Default: the sound file's.")] = None,
    model: Annotated[Path | None, _path("Save the fitted flow, for ep.load.")] = None,
    checkpoint: Annotated[Path | None, _path("Keep progress here, and resume from it.")] = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
) -> int:
    """Separate a multichannel recording into its sources."""
    from everyprobe.cli.separating import run_separate

    return run_separate(locals())


def simulate(
    folder: Annotated[Path, Argument(help="Where to write x.npy, sources.npy and the rest.")],
    kind: Annotated[
        Literal["segments", "autocorrelated", "sphere-pairs"], Option(help="The sources.")
    ] = "segments",
    sources: Annotated[int | None, _count("How many sources.")] = None,
    segments: Annotated[int | None, _count("For segments: how many.")] = None,
    segment_length: Annotated[int | None, _count("For segments: the rows in each.")] = None,
    distribution: Annotated[
        Literal["laplace", "gaussian"] | None, Option(help="For segments.")
    ] = None,
    rows: Annotated[int | None, _count("For the other kinds: how many rows.")] = None,
    coefficient: Annotated[float | None, Option(help="For autocorrelated: that of AR(1).")] = None,
    spread: Annotated[float | None, Option(help="For sphere-pairs: a partner's distance.")] = None,
    mixing: Annotated[
        Literal["thesis", "tcl2016", "linear", "smooth"], Option(help="From sources to sensors.")
    ] = "thesis",
    layers: Annotated[int | None, _count("The mixing's depth.")] = None,
    sensors: Annotated[int | None, _count("How many sensors. Default: one a source.")] = None,
    noise: Annotated[float, Option(help="The deviation of noise on the sources.")] = 0.0,
    seed: Annotated[int, _count("The seed.", 0)] = 0,
) -> int:
    """Write known sources, and a mixture of them."""
    flags = dict(locals())
    from everyprobe.cli.simulating import run_simulate

    return run_simulate(flags.pop("folder"), flags.pop("kind"), flags.pop("seed"), flags)


def study(
    source: Annotated[
        str,
        Argument(
            metavar="PRESET|FILE.toml",
            help="theory, depth, fixed-extractor, noise, audio, learners, pretext or quick.",
        ),
    ],
    out: Annotated[Path | None, _path("Where to write, and to resume from.", "DIR")] = None,
    audio: Annotated[
        Path | None, _path("A folder per instrument. Default: synthesised.", "DIR")
    ] = None,
    seeds: Annotated[
        str | None, Option(metavar="1,2,3", help="The seeds. Default: the study's.")
    ] = None,
    full: Annotated[bool, Option("--full", help="The thesis's whole grids, not a cut.")] = False,
    jobs: Annotated[int | None, _count("Fits at a time. Default: one a core.")] = None,
    cluster: options.Cluster = None,
    show: Annotated[
        bool, Option("--print", help="Print the study's file, and run nothing.")
    ] = False,
) -> int:
    """Rerun the thesis's experiments, or a sweep of your own, with a verdict on each claim."""
    require_extra("learn", "pydantic")
    if show:
        from everyprobe.study.spec import study_text

        print(study_text(source), end="")
        return 0
    if out is None:
        raise InputError("A study needs a folder for its results; add --out DIR.")
    require_extra("learn", "jax", "matplotlib", "soundfile")
    from everyprobe.cli.studying import run_study

    return run_study(source, out, audio, seeds, full, jobs, cluster)
