"""`everyprobe curve`."""

from pathlib import Path
from typing import Annotated, Any

import everyprobe as ep
from everyprobe.cli import flags, terminal
from everyprobe.cli.flags import flag
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import CurveKeywords


def _curve(text: str, metavar: str, **more: Any) -> Any:
    return flag(text, metavar, rich_help_panel="The curve", **more)


@flags.with_options(CurveKeywords)
def curve(
    features: flags.Features,
    factors: flags.Factors = None,
    raw: Annotated[Path | None, flag("The input to train on from scratch.", "FILE")] = None,
    raw_columns: Annotated[str | None, _curve("The columns of --raw.", "A,B")] = None,
    r2: Annotated[
        float | None,
        flag("The goal for the average task. Default: 90% of what both reach.", "R2", "--r2"),
    ] = None,
    sizes: Annotated[
        str | None, _curve("The counts of labelled rows. Default: eight, from 10 to all.", "10,100")
    ] = None,
    resamples: Annotated[int, _curve("How often those rows are drawn.", "N", min=1)] = 10,
    json_path: flags.Json = None,
    report: flags.Report = None,
    **options: Any,
) -> int:
    """How many labels does a representation need, and save?"""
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
