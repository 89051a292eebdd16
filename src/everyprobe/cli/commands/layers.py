"""`everyprobe layers`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import everyprobe as ep
from everyprobe.cli import flags
from everyprobe.cli.flags import flag
from everyprobe.core.keywords import LayerKeywords
from everyprobe.core.options import FOLDS, MODEL


@flags.with_options(LayerKeywords)
def layers(
    model: Annotated[str, Argument(help="A Hugging Face name or folder, or else saved layers.")],
    inputs: Annotated[Path, Argument(help="Its inputs. After saved layers, the factors.")],
    factors: flags.Factors = None,
    baseline: Annotated[
        list[str] | None,
        flag(
            "Add the same architecture untrained, a control task of random labels, or both.",
            "random,control",
            rich_help_panel=MODEL,
        ),
    ] = None,
    test_inputs: Annotated[
        Path | None, flag("Score on these rows, not on folds.", "FILE", rich_help_panel=FOLDS)
    ] = None,
    test_factors: flags.TestFactors = None,
    rank_by: flags.RankBy = None,
    json_path: flags.Json = None,
    report: flags.Report = None,
    fail_below: flags.FailBelow = None,
    fail_above: flags.FailAbove = None,
    **options: Any,
) -> int:
    """Which layer of a model holds this?"""
    from everyprobe.cli import progress
    from everyprobe.cli.outputs import Outputs
    from everyprobe.io.sources.model_inputs import saved_layers

    if test_factors and not test_inputs:
        raise ep.InputError("The test set is incomplete; give --test-inputs too.")
    test = (test_inputs, test_factors or test_inputs) if test_inputs else None
    outputs = Outputs(json_path, report, fail_below=fail_below, fail_above=fail_above)
    paths = [Path(model), inputs, factors, test_inputs, test_factors, *flags.files_among(options)]
    outputs.check(path for path in paths if path and path.is_file())
    options |= {
        "baseline": baseline and ",".join(baseline).lower(),
        "rank_by": rank_by,
        "test": test,
    }
    is_saved = saved_layers(model) is not None
    options["cache"] = "none" if is_saved else options["cache"]
    with progress.caching(options) as cached, progress.resumable(cached) as keywords:
        with progress.bar("Working") as show:
            result = ep.audit_layers(model, inputs, factors, progress=show, **keywords)
        return outputs.deliver(result)
