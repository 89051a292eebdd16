"""`everyprobe demo`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

import everyprobe as ep
from everyprobe.cli import flags, terminal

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
    import numpy as np
    from sklearn.datasets import load_digits

    from everyprobe.cli.outputs import Outputs
    from everyprobe.rows import Columns, Schema

    if name == "sources":
        from everyprobe.cli.demo_sources import run_sources_demo

        return run_sources_demo(Outputs(json_path, report or Path("everyprobe-sources.html")))
    outputs, digits = Outputs(json_path, report or Path("everyprobe-demo.html")), load_digits()
    outputs.check()
    question = "how well do the 64 pixels of a handwritten digit serve linear tasks on its class?"
    terminal.aside("Demo: ", question)
    pixels = Columns(digits.data, Schema(tuple(digits.feature_names), True), "the pixels", _SOURCE)
    one_hot = np.eye(10)[digits.target]
    classes = Columns(one_hot, Schema(_DIGITS, True), "the classes", "one-hot classes")
    return outputs.deliver(ep.audit(pixels, classes, ids=np.array(_DIGITS)[digits.target]))
