"""The commands and their flags. Each imports its work only when it runs, to keep --help quick."""

import gc
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from everyprobe._version import __version__
from everyprobe.cli import learning, options, terminal
from everyprobe.core.errors import InputError, MissingExtra, TrainingError

BAD_INPUT = 2

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"everyprobe {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Score every linear probe of a representation at once, and name its worst task."""


@app.command()
def audit(
    features: Annotated[
        Path, typer.Argument(help="The representation: a file, FILE:KEY, a folder or a pattern.")
    ],
    factors: Annotated[
        Path | None, typer.Argument(help="What it should encode. Default: the same file.")
    ] = None,
    factor_columns: options.FactorColumns = None,
    feature_columns: options.FeatureColumns = None,
    groups: options.Groups = None,
    id_column: options.Id = None,
    categorical: options.Categorical = None,
    missing: options.Missing = "error",
    cv: options.Cv = "5",
    split: options.Split = "shuffled",
    ridge: options.Ridge = "auto",
    scale: options.Scale = "whitened",
    seed: options.Seed = 0,
    no_intercept: options.NoIntercept = False,
    probe: options.Probe = "linear",
    bandwidth: options.Bandwidth = "auto",
    landmarks: options.Landmarks = None,
    factor_map: options.FactorMap = None,
    window: options.Window = None,
    hop: options.Hop = None,
    pool_factors: options.PoolFactors = None,
    test_features: options.TestFeatures = None,
    test_factors: options.TestFactors = None,
    json_path: options.Json = None,
    report: options.Report = None,
    predictions: options.Predictions = None,
    recovery: options.Recovery = False,
    classification: options.Classification = False,
    fail_below: options.FailBelow = None,
    precision: options.Precision = "exact",
    cluster: options.Cluster = None,
    checkpoint: options.Checkpoint = options.CHECKPOINTS,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
) -> int:
    """Say how good a representation is, and what its blind spot is."""
    from everyprobe.cli.auditing import Request, run_audit

    return run_audit(Request.of(locals()), features, factors, test_features)


@app.command()
def compare(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FEATURES FEATURES... FACTORS",
            help="Two or more representations of the same rows, and then the factors.",
        ),
    ],
    names: Annotated[
        str | None, typer.Option(metavar="A,B", help="Their names. Default: the files' names.")
    ] = None,
    factor_columns: options.FactorColumns = None,
    feature_columns: options.FeatureColumns = None,
    groups: options.Groups = None,
    id_column: options.Id = None,
    categorical: options.Categorical = None,
    missing: options.Missing = "error",
    cv: options.Cv = "5",
    split: options.Split = "shuffled",
    ridge: options.Ridge = "auto",
    scale: options.Scale = "whitened",
    seed: options.Seed = 0,
    no_intercept: options.NoIntercept = False,
    probe: options.Probe = "linear",
    bandwidth: options.Bandwidth = "auto",
    landmarks: options.Landmarks = None,
    factor_map: options.FactorMap = None,
    window: options.Window = None,
    hop: options.Hop = None,
    pool_factors: options.PoolFactors = None,
    test_features: options.TestFeatureList = None,
    test_factors: options.TestFactors = None,
    json_path: options.Json = None,
    report: options.Report = None,
    fail_below: options.FailBelow = None,
    precision: options.Precision = "exact",
    cluster: options.Cluster = None,
    checkpoint: options.Checkpoint = options.CHECKPOINTS,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
) -> int:
    """Rank representations on the same folds, and show where each one wins."""
    from everyprobe.cli.auditing import Request, run_compare

    return run_compare(Request.of(locals()), files, names, test_features or [])


@app.command()
def curve(
    features: Annotated[Path, typer.Argument(help="The representation.")],
    factors: Annotated[Path | None, typer.Argument(help="Default: the same file.")] = None,
    raw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The input to train on from scratch.")
    ] = None,
    raw_columns: Annotated[str | None, typer.Option(metavar="A,B", help="Its columns.")] = None,
    r2: Annotated[float | None, typer.Option("--r2", metavar="R2", help="The goal.")] = None,
    sizes: Annotated[
        str | None, typer.Option(metavar="10,100", help="The counts of labelled rows.")
    ] = None,
    resamples: Annotated[int, typer.Option(metavar="N", min=1, help="Draws of those rows.")] = 10,
    factor_columns: options.FactorColumns = None,
    feature_columns: options.FeatureColumns = None,
    groups: options.Groups = None,
    id_column: options.Id = None,
    categorical: options.Categorical = None,
    missing: options.Missing = "error",
    split: options.Split = "shuffled",
    ridge: options.Ridge = "auto",
    seed: options.Seed = 0,
    json_path: options.Json = None,
    report: options.Report = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
) -> int:
    """Say how many labels a representation needs, and how many it saves."""
    from everyprobe.cli.curves import run_curve

    return run_curve(locals())


@app.command()
def pretext(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT [TARGET...] [LABELS]",
            help="The input, each candidate target, and then the labels. One file may hold all.",
        ),
    ],
    target_columns: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="A target's columns; once per target.")
    ] = None,
    names: Annotated[str | None, typer.Option(metavar="A,B", help="The targets' names.")] = None,
    unlabelled: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="More pairs: once for the input's file and each target's."
        ),
    ] = None,
    task: Annotated[
        Literal["auto", "classification", "regression"],
        typer.Option(help="auto takes text and up to 20 whole numbers as classes."),
    ] = "auto",
    bins: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Cut the label into N classes.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The smoother's seed.")] = 0,
    factor_columns: options.FactorColumns = None,
    feature_columns: options.FeatureColumns = None,
    id_column: options.Id = None,
    categorical: options.Categorical = None,
    missing: options.Missing = "error",
    json_path: options.Json = None,
    report: options.Report = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
) -> int:
    """Say whether pretraining on a target will serve a label, and rank several targets."""
    from everyprobe.cli.pretext import run_pretext

    return run_pretext(locals())


app.command()(learning.separate)
app.command()(learning.simulate)
app.command()(learning.study)


@app.command()
def demo(
    name: Annotated[
        Literal["digits", "sources"],
        typer.Argument(help="digits audits pixels. sources trains TCL and the flow on a mixture."),
    ] = "digits",
    report: options.Report = None,
    json_path: options.Json = None,
) -> int:
    """Run an example, and write a report."""
    from everyprobe.cli.outputs import Outputs

    if name == "sources":
        from everyprobe.cli.demo_sources import run_sources_demo

        return run_sources_demo(Outputs(json_path, report or Path("everyprobe-sources.html")))
    from everyprobe.cli.demo import run_demo

    return run_demo(Outputs(json_path, report or Path("everyprobe-demo.html")))


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    command = typer.main.get_command(app)
    try:
        return command.main(list(arguments) or ["--help"], "everyprobe", standalone_mode=False) or 0
    except (InputError, MissingExtra, TrainingError) as error:
        message = str(error)
    except typer.TyperException as error:
        cause = getattr(error, "format_message", error.__str__)()
        message = f"{cause.rstrip('.')}; see --help."
    except OSError as error:
        message = f"{error}; check the path, its permissions and the free disk space."
    except MemoryError:
        message = "This input does not fit in memory; use fewer columns or folds, or .npy files."
    terminal.error(message)
    return BAD_INPUT


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show is no error
    gc.set_threshold(50_000)  # imports make many objects, and next to no garbage
    sys.exit(run(sys.argv[1:]))
