"""`everyprobe curve`."""

from pathlib import Path
from typing import Annotated, Any

import everyprobe as ep
from everyprobe.cli import flags, terminal
from everyprobe.cli.flags import flag
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import CurveKeywords


@flags.with_options(CurveKeywords)
def curve(
    features: flags.Features,
    factors: flags.Factors = None,
    raw: Annotated[Path | None, flag("The input to train on from scratch.", "FILE")] = None,
    raw_columns: Annotated[str | None, flag("Its columns.", "A,B")] = None,
    r2: Annotated[float | None, flag("The goal.", "R2", "--r2")] = None,
    sizes: Annotated[str | None, flag("The counts of labelled rows.", "10,100")] = None,
    resamples: Annotated[int, flag("Draws of those rows.", "N", min=1)] = 10,
    json_path: flags.Json = None,
    report: flags.Report = None,
    **options: Any,
) -> int:
    """Say how many labels a representation needs, and how many it saves."""
    from everyprobe.cli.outputs import Outputs

    try:
        counts = [int(size) for size in sizes.split(",")] if sizes else None
    except ValueError:
        raise InputError(f"--sizes is {sizes!r}; give counts, such as 10,100.") from None
    outputs = Outputs(json_path, report)
    outputs.check([features, factors, raw, *flags.files_among(options)])
    options |= {"raw": raw, "raw_columns": raw_columns, "r2": r2, "n_resamples": resamples}
    with terminal.notes(), terminal.working("Fitting"):
        result = ep.learning_curve(features, factors, sizes=counts, **options)
    outputs.show(result)
    return 0
