"""`everyprobe demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument

import everyprobe as ep
from everyprobe.cli import flags, terminal

if TYPE_CHECKING:
    from everyprobe.cli.outputs import Outputs

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SOURCE = "Optical Recognition of Handwritten Digits (Alpaydin and Kaynak, UCI), from scikit-learn"


def demo(
    name: Annotated[
        Literal["digits", "sources"],
        Argument(help="digits audits pixels. sources trains TCL and the flow on a mixture."),
    ] = "digits",
    report: flags.Report = None,
    json_path: flags.Json = None,
) -> int:
    """Run an example, and write a report."""
    from everyprobe.cli.outputs import Outputs
    from everyprobe.io.own_files import check_replaceable

    if report is None:
        report = Path("everyprobe-sources.html" if name == "sources" else "everyprobe-demo.html")
        check_replaceable([report], "name the report with --report")
    if name == "sources":
        from everyprobe.cli.demo_sources import run_sources_demo

        return run_sources_demo(Outputs(json_path, report))
    return _digits_demo(Outputs(json_path, report))


def _digits_demo(outputs: "Outputs") -> int:
    import numpy as np
    from sklearn.datasets import load_digits

    from everyprobe.rows import Columns, Schema

    outputs.check()
    digits = load_digits()
    question = "how well do the 64 pixels of a handwritten digit serve linear tasks on its class?"
    terminal.aside("Demo: ", question)
    pixels = Columns(digits.data, Schema(tuple(digits.feature_names), True), "the pixels", _SOURCE)
    one_hot = np.eye(10)[digits.target]
    classes = Columns(one_hot, Schema(_DIGITS, True), "the classes", "one-hot classes")
    return outputs.deliver(ep.audit(pixels, classes, ids=np.array(_DIGITS)[digits.target]))
