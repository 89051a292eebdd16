"""`everyprobe retention`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import everyprobe as ep
from everyprobe.cli import flags
from everyprobe.cli.flags import flag, output
from everyprobe.core.errors import InputError, counted
from everyprobe.core.keywords import RetentionKeywords

_YOUR_USE = "Your own labels and searches"


@flags.with_options(RetentionKeywords)
def retention(
    reference: Annotated[Path, Argument(help="The embedding that you have.")],
    candidates: Annotated[list[Path] | None, Argument(help="Others, of the same rows.")] = None,
    compress: Annotated[
        str | None, flag("Of float16, int8, int4, binary, first:N and pca:N.", "A,B", "--try")
    ] = None,
    names: Annotated[str | None, flag("Their names. Default: the files' names.", "A,B")] = None,
    factors: Annotated[
        Path | None,
        flag(
            "Labels of the same rows, to measure what they keep.", "FILE", rich_help_panel=_YOUR_USE
        ),
    ] = None,
    queries: Annotated[
        list[Path] | None,
        flag(
            "The queries: once for the reference, then once for each other file.",
            "FILE",
            rich_help_panel=_YOUR_USE,
        ),
    ] = None,
    query_ids: Annotated[
        str | None,
        flag("What the judgements call the queries.", "[FILE:]COLUMN", rich_help_panel=_YOUR_USE),
    ] = None,
    relevant: Annotated[
        Path | None,
        flag(
            "The judgements: a table of query, document and relevance, TREC's qrels, or JSON.",
            "FILE",
            rich_help_panel=_YOUR_USE,
        ),
    ] = None,
    decide_by: Annotated[
        str | None,
        flag(
            "What the advice rests on: kept, labels, accuracy, recall, rescored or ndcg. "
            "Default: any labels, or else kept.",
            "FIGURE",
            rich_help_panel=_YOUR_USE,
        ),
    ] = None,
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
    """What does a cheaper or newer embedding keep?"""
    from everyprobe.cli import gates, progress
    from everyprobe.cli.outputs import Outputs

    files = candidates or []
    given = dict(zip(flags.names_of_files("candidates", files, names), files, strict=True))
    if queries and len(queries) != 1 + len(files):
        raise InputError(
            f"Got {counted(len(queries), 'file')} of queries for "
            f"{counted(1 + len(files), 'embedding')}; give --queries once for the reference, and "
            "then once for each other file."
        )
    searching = (queries[0], dict(zip(given, queries[1:], strict=True))) if queries else None
    outputs = Outputs(json_path, report, saved=save)
    outputs.check(
        [reference, *files, factors, *(queries or []), relevant, *flags.files_among(options)]
    )
    chosen: dict[str, Any] = {"decide_by": decide_by and decide_by.strip().lower()}
    if fail_below is not None:
        chosen["fail_below"] = fail_below
    with progress.resumable(options) as keywords:
        with progress.bar() as show:
            result = ep.retention(
                reference,
                given,
                compress=compress,
                factors=factors,
                queries=searching,
                query_ids=query_ids,
                relevant=relevant,
                progress=show,
                **chosen,
                **keywords,
            )
        outputs.show(result)
    if fail_below is None:
        return 0
    short = {name: reason for name, reason in result._shortfalls.items() if reason}
    if any(passes for name, passes in result.passes.items() if name not in given):
        short = {name: short[name] for name in short if name in given}  # one compression is enough
    failures = [f"{name} {reason}." for name, reason in short.items()]
    return gates.announced([*gates.unsettled(result), *failures])
