"""The work of `everyprobe curve`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from everyprobe.api.curves import learning_curve
from everyprobe.cli import terminal
from everyprobe.cli.inputs import Files, number_or_word
from everyprobe.cli.outputs import Outputs
from everyprobe.core.errors import InputError
from everyprobe.io.formats.delimited import TextOptions
from everyprobe.io.sources.reader import Selection, assemble
from everyprobe.report import curves


def run_curve(flags: Mapping[str, Any]) -> int:
    features, factors = flags["features"], flags["factors"] or flags["features"]
    raw = flags["raw"] or (features if flags["raw_columns"] else None)
    try:
        sizes = flags["sizes"] and [int(each) for each in flags["sizes"].split(",")]
    except ValueError:
        raise InputError(f"--sizes is {flags['sizes']!r}; give counts, such as 10,100.") from None
    outputs = Outputs(flags["json_path"], flags["report"])
    outputs.check([features, factors, raw])
    if raw == features and not (flags["raw_columns"] and flags["feature_columns"]):
        raise InputError(
            "The raw input and the features share a file; name both, with --raw-columns and "
            "--feature-columns."
        )
    files, wanted = Files(TextOptions.of(flags)), Selection.of(flags)
    with terminal.working("Fitting"):
        data = assemble(files.table(features), files.table(factors), wanted)
        own = replace(wanted, features=flags["raw_columns"], features_flag="--raw-columns")
        # Read like the features, since the groups may stand in their file alone.
        inputs = assemble(files.table(raw), files.table(factors), own, like=data) if raw else None
        result = learning_curve(
            data.features,
            data.factors,
            raw=inputs.features if inputs else None,
            r2=flags["r2"],
            sizes=sizes,
            n_resamples=flags["resamples"],
            split=flags["split"],
            groups=data.groups,
            ridge=number_or_word("--ridge", flags["ridge"], float, "auto", "auto"),
            missing=flags["missing"],
            random_state=flags["seed"],
        )
    files.tell_notes()
    if outputs.report:
        result.report(outputs.report)
    console = outputs.write_json(result.to_dict())
    terminal.show_verdict(console, curves.verdict(result._curves, result.r2))
    console.print(terminal.table(*curves.table(result._curves)))
    outputs.announce()
    return 0
