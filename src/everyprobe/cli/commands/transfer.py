"""`everyprobe transfer`."""

from typing import Annotated, Any

import everyprobe as ep
from everyprobe.cli import flags
from everyprobe.cli.flags import flag
from everyprobe.core.keywords import TransferKeywords


@flags.with_options(TransferKeywords)
def transfer(
    features: flags.Features,
    by: Annotated[str, flag("The column that names each row's domain.", "COLUMN|FILE")],
    factors: flags.Factors = None,
    json_path: flags.Json = None,
    report: flags.Report = None,
    **options: Any,
) -> int:
    """Does a probe from one domain work in the others?"""
    from everyprobe.api.transfer.wording import layer_table
    from everyprobe.cli import progress
    from everyprobe.cli.outputs import Outputs

    outputs = Outputs(json_path, report)
    inputs = [path for path in (features, factors) if path and path.is_file()]
    outputs.check([*inputs, *flags.files_among({**options, "by": by})])
    with progress.resumable(options) as keywords, progress.bar() as show:
        result = ep.transfer(features, factors, by=by, progress=show, **keywords)
    outputs.show(result, *([layer_table(result)] if result.layers else []))
    return 0
