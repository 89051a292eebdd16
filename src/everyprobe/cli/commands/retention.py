"""`everyprobe retention`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import everyprobe as ep
from everyprobe.cli import flags
from everyprobe.cli.flags import flag, output
from everyprobe.core.keywords import RetentionKeywords


@flags.with_options(RetentionKeywords)
def retention(
    reference: Annotated[Path, Argument(help="The embedding that you have.")],
    candidates: Annotated[list[Path] | None, Argument(help="Others, of the same rows.")] = None,
    compress: Annotated[
        str | None, flag("Of float16, int8, int4, binary, first:N and pca:N.", "A,B", "--try")
    ] = None,
    names: Annotated[str | None, flag("Their names. Default: the files' names.", "A,B")] = None,
    json_path: flags.Json = None,
    report: flags.Report = None,
    save: Annotated[
        Path | None, output("--save", "PATH", "Save the result, with its adapters, for ep.load.")
    ] = None,
    fail_below: Annotated[
        float | None,
        output("--fail-below", "SHARE", "The goal, by default 0.95. If given, it sets the status."),
    ] = None,
    **options: Any,
) -> int:
    """Say, with no labels, what a cheaper or newer embedding keeps of the one that you have."""
    from everyprobe.cli import gates, progress
    from everyprobe.cli.outputs import Outputs

    files = candidates or []
    given = dict(zip(flags.names_of_files("candidates", files, names), files, strict=True))
    outputs = Outputs(json_path, report, saved=save)
    outputs.check([reference, *files, *flags.files_among(options)])
    goal: dict[str, Any] = {} if fail_below is None else {"fail_below": fail_below}
    with progress.resumable(options) as keywords:
        with progress.bar() as show:
            result = ep.retention(
                reference, given, compress=compress, progress=show, **goal, **keywords
            )
        outputs.show(result)
    short = [name for name, kept in result.kept.items() if kept < result.goal]
    if len(result.kept) - len(short) > len(given.keys() - short):  # one compression is enough
        short = [name for name in short if name in given]
    failures = [
        f"{name} keeps {result.kept[name]:.6g}, which is below {result.goal:g}." for name in short
    ]
    return gates.announced([*gates.unsettled(result), *failures] if goal else [])
