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
        list[str] | None, flag("A target's columns; once per target.", "A,B")
    ] = None,
    names: Annotated[str | None, flag("The targets' names.", "A,B")] = None,
    unlabelled: Annotated[
        list[Path] | None, flag("More pairs: once for the input's file and each target's.", "FILE")
    ] = None,
    task: Annotated[
        Literal["auto", "classification", "regression"],
        flag("auto takes text and up to 20 whole numbers as classes."),
    ] = "auto",
    bins: Annotated[int | None, flag("Cut the label into N classes.", "N", min=2)] = None,
    json_path: flags.Json = None,
    report: flags.Report = None,
    **options: Any,
) -> int:
    """Say whether pretraining on a target will serve a label, and rank several targets."""
    from everyprobe.cli.outputs import Outputs
    from everyprobe.pretext import wording
    from everyprobe.report.phrases import fixed, span

    more, n_paired = unlabelled or [], max(len(files) - 1, 1)
    if len(files) < 3 and not (target_columns and options["feature_columns"]):
        raise InputError(
            "There is no file of targets; give the input, the targets and then the labels, or "
            "name columns with --feature-columns and --target-columns."
        )
    if more and len(more) != n_paired:
        raise InputError(
            f"Got {counted(len(more), 'unlabelled file')}; give --unlabelled once for the input's "
            f"file and once for each target's, {n_paired} in all."
        )
    places, columns = _targets(files, target_columns or [], names)
    outputs = Outputs(json_path, report)
    outputs.check([*files, *more])
    pairs = (more[0], {name: more[at] for name, at in places.items()}) if more else None
    options |= {"unlabelled": pairs, "target_columns": columns, "task": task, "n_bins": bins}
    with terminal.notes(), terminal.working("Checking"):
        targets = {name: files[at] for name, at in places.items()}
        ranked = ep.pretext.check(files[0], targets, files[-1], **options)
    if report:
        ranked.report(report)
    console = outputs.write_json(ranked.to_dict())
    terminal.show_verdict(console, wording.of_ranking(ranked.checks))
    if len(targets) > 1:
        rows = [
            (
                name,
                fixed(each.gap),
                span(each.gap_ci),
                *map(fixed, (each.probe_r2, each.unscreened_r2)),
                each.verdict,
            )
            for name, each in ranked.checks.items()
        ]
        header = ["Target", "Gap", "95% interval", "Label R²", "Unscreened", "Verdict"]
        console.print(terminal.table(header, rows))
    outputs.announce()
    return 0


def _targets(
    files: Sequence[Path], patterns: list[str], names: str | None
) -> tuple[dict[str, int], dict[str, str]]:
    """Each file between the first and the last, or else the first, with each set of columns."""
    from everyprobe.io.sources.files import Files

    between = range(1, len(files) - 1)
    found = [(at, each) for at in between or [0] for each in patterns or [""]]
    choices = [
        [Files.of(files[at]).name for at, _ in found] if between else patterns,
        [columns for _, columns in found],
        [f"{files[at]} {columns}".strip() for at, columns in found],
    ]
    named = dict(zip(flags.names_for("targets", choices, names), found, strict=True))
    return {k: at for k, (at, _) in named.items()}, {k: own for k, (_, own) in named.items() if own}
