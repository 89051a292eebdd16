"""`everyprobe compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import everyprobe as ep
from everyprobe.cli import flags
from everyprobe.cli.flags import flag
from everyprobe.core.errors import InputError, counted
from everyprobe.core.keywords import AuditKeywords
from everyprobe.core.options import FOLDS


@flags.with_options(AuditKeywords)
def compare(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FEATURES FEATURES... FACTORS",
            help="Two or more representations of the same rows, and then the factors.",
        ),
    ],
    names: Annotated[str | None, flag("Their names. Default: the files' names.", "A,B")] = None,
    test_features: Annotated[
        list[Path] | None,
        flag("Rows to score on: once per representation.", "FILE", rich_help_panel=FOLDS),
    ] = None,
    test_factors: flags.TestFactors = None,
    rank_by: flags.RankBy = None,
    json_path: flags.Json = None,
    report: flags.Report = None,
    fail_below: flags.FailBelow = None,
    fail_above: flags.FailAbove = None,
    **options: Any,
) -> int:
    """Which of these representations is best, and where does each win?"""
    from everyprobe.cli import progress
    from everyprobe.cli.outputs import Outputs
    from everyprobe.io.sources.layer_folders import read_layers

    *features, factors = files
    test_features = test_features or []
    if len(features) == 1 and not test_features and (layers := read_layers(features[0])):
        features = list(layers.values())
        names = names or ",".join(layers)
    if len(features) < 2:
        raise InputError(
            f"Got {counted(len(files), 'file')}; give two or more files of features, and then "
            "the factors."
        )
    if (test_features or test_factors) and (
        len(test_features) != len(features) or not test_factors
    ):
        raise InputError(
            "The test set is incomplete; give --test-features once per representation, and "
            "--test-factors."
        )
    labels = flags.names_of_files("representations", features, names or None)
    named = dict(zip(labels, features, strict=True))
    test = (dict(zip(labels, test_features, strict=True)), test_factors) if test_features else None
    outputs = Outputs(json_path, report, fail_below=fail_below, fail_above=fail_above)
    outputs.check([*features, factors, *test_features, test_factors, *flags.files_among(options)])
    with progress.resumable(options) as keywords:
        with progress.bar() as show:
            result = ep.compare(
                named, factors, test=test, rank_by=rank_by, progress=show, **keywords
            )
        return outputs.deliver(result)
