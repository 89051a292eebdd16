"""`everyprobe audit`."""

from pathlib import Path
from typing import Annotated, Any

import everyprobe as ep
from everyprobe.cli import flags
from everyprobe.cli.flags import flag, output
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import AuditKeywords
from everyprobe.core.options import FOLDS


@flags.with_options(AuditKeywords)
def audit(
    features: flags.Features,
    factors: flags.Factors = None,
    test_features: Annotated[
        Path | None, flag("Score on these rows, not on folds.", "FILE", rich_help_panel=FOLDS)
    ] = None,
    test_factors: flags.TestFactors = None,
    json_path: flags.Json = None,
    report: flags.Report = None,
    predictions: Annotated[
        Path | None,
        output("--predictions", "PATH", "Write each row's predictions (.csv or .parquet)."),
    ] = None,
    save_probe: Annotated[
        Path | None, output("--save-probe", "FILE", "Write the probe for a torch.nn.Linear.")
    ] = None,
    save_classifier: Annotated[
        Path | None, output("--save-classifier", "FILE", "The same for the classifier of classes.")
    ] = None,
    recovery: Annotated[
        bool, output("--recovery", None, "Add MCC, DCI, MIG and more to the report.")
    ] = False,
    classification: Annotated[
        bool, output("--classification", None, "Add more classifiers, and threshold errors.")
    ] = False,
    fail_below: flags.FailBelow = None,
    fail_above: flags.FailAbove = None,
    **options: Any,
) -> int:
    """How good is this representation, and what is its blind spot?"""
    from everyprobe.cli import progress
    from everyprobe.cli.outputs import Outputs

    test_factors = test_factors or (None if factors else test_features)
    if bool(test_features) != bool(test_factors):
        raise InputError("The test set is incomplete; give --test-features and --test-factors.")
    if (save_probe or save_classifier) and options["probe"] != "linear":
        raise InputError("Only a linear probe has weights to save; leave out --probe.")
    test = (test_features, test_factors) if test_features else None
    outputs = Outputs(
        json_path,
        report,
        predictions=predictions,
        fail_below=fail_below,
        recovery=recovery,
        classification=classification,
        fail_above=fail_above,
        probe=save_probe,
        classifier=save_classifier,
    )
    outputs.check([features, factors, test_features, test_factors, *flags.files_among(options)])
    with progress.resumable(options) as keywords:
        with progress.bar() as show:
            result = ep.audit(features, factors, test=test, progress=show, **keywords)
        return outputs.deliver(result)
