"""`everyprobe pretext`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument

import everyprobe as ep
from everyprobe.cli import flags, terminal
from everyprobe.cli.flags import flag
from everyprobe.core.errors import InputError, counted
from everyprobe.core.keywords import PretextKeywords
from everyprobe.core.options import COLUMNS

_LABEL = "The label"


@flags.with_options(PretextKeywords)
def pretext(
    files: Annotated[
        list[Path],
        Argument(
            metavar="INPUT [TARGET...] [LABELS]",
            help="The input, each candidate target, and then the labels. One file may hold all.",
        ),
    ],
    target_columns: Annotated[
        list[str] | None,
        flag("A target's columns; once per target.", "A,B", rich_help_panel=COLUMNS),
    ] = None,
    names: Annotated[str | None, flag("The targets' names.", "A,B")] = None,
    unlabelled: Annotated[
        list[Path] | None, flag("More pairs: once for the input's file and each target's.", "FILE")
    ] = None,
    task: Annotated[
        Literal["auto", "classification", "regression"],
        flag("auto takes text and up to 20 whole numbers as classes.", rich_help_panel=_LABEL),
    ] = "auto",
    bins: Annotated[
        int | None, flag("Cut the label into N classes.", "N", min=2, rich_help_panel=_LABEL)
    ] = None,
    json_path: flags.Json = None,
    report: flags.Report = None,
    **options: Any,
) -> int:
    """Which target should I pretrain on, to serve this label?"""
    from everyprobe.api.result import table_of, verdict_of
    from everyprobe.cli.outputs import Outputs

    if len(files) < 3 and not (target_columns and options["feature_columns"]):
        raise InputError(
            "There is no file of targets; give the input, the targets and then the labels, or "
            "name columns with --feature-columns and --target-columns."
        )
    unlabelled = unlabelled or []
    n_paired = max(len(files) - 1, 1)
    if unlabelled and len(unlabelled) != n_paired:
        raise InputError(
            f"Got {counted(len(unlabelled), 'unlabelled file')}; give --unlabelled once for the "
            f"input's file and once for each target's, {n_paired} in all."
        )
    places, columns = _targets(files, target_columns or [], names)
    outputs = Outputs(json_path, report)
    outputs.check([*files, *unlabelled])
    pairs = None
    if unlabelled:
        pairs = unlabelled[0], {name: unlabelled[at] for name, at in places.items()}
    with terminal.notes(), terminal.working("Checking"):
        ranking = ep.pretext.check(
            files[0],
            {name: files[at] for name, at in places.items()},
            files[-1],
            unlabelled=pairs,
            target_columns=columns,
            task=task,
            n_bins=bins,
            **options,
        )
    if report:
        ranking.report(report)
    console = outputs.write_json(ranking.to_dict())
    terminal.show_verdict(console, verdict_of(ranking))
    if len(places) > 1:
        console.print(terminal.table(*table_of(ranking)))
    outputs.announce()
    terminal.show_warnings(ranking.warnings)
    return 0


def _targets(
    files: Sequence[Path], patterns: list[str], names: str | None
) -> tuple[dict[str, int], dict[str, str]]:
    """By each target's name: the place of its file, and its columns if they were chosen.

    A target is one of the files between the first and the last, with one set of columns. Where
    there is no such file, the columns are those of the first.
    """
    from everyprobe.io.sources.files import Files

    between = range(1, len(files) - 1)
    targets = [(at, pattern) for at in between or [0] for pattern in patterns or [""]]
    namings = [
        [Files.of(files[at]).name for at, _ in targets] if between else patterns,
        [pattern for _, pattern in targets],
        [f"{files[at]} {pattern}".strip() for at, pattern in targets],
    ]
    named = dict(zip(flags.names_for("targets", namings, names), targets, strict=True))
    places = {name: at for name, (at, _) in named.items()}
    columns = {name: pattern for name, (_, pattern) in named.items() if pattern}
    return places, columns
