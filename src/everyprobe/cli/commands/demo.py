"""`everyprobe demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument

import everyprobe as ep
from everyprobe.cli import flags, terminal

if TYPE_CHECKING:
    from everyprobe.cli.outputs import Outputs

_SOURCE = "Optical Recognition of Handwritten Digits (Alpaydin and Kaynak, UCI), from scikit-learn"


def demo(
    name: Annotated[
        Literal["digits", "sources", "files"],
        Argument(
            help="digits audits pixels. sources trains TCL and the flow on a mixture. files writes "
            "a small network's layers, and labels, to the folder digits."
        ),
    ] = "digits",
    report: flags.Report = None,
    json_path: flags.Json = None,
) -> int:
    """Run an example, or write the files of the README's examples."""
    from everyprobe.cli.outputs import Outputs
    from everyprobe.io.own_files import check_replaceable

    if name == "files":
        from everyprobe.cli.demo_files import write_demo_files

        if report or json_path:
            raise ep.InputError("demo files audits nothing; leave out --report and --json.")
        write_demo_files(Path("digits"))
        return 0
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

    from everyprobe.cli.demo_files import DIGITS
    from everyprobe.rows import Columns, Schema

    outputs.check()
    digits = load_digits()
    question = "how well do the 64 pixels of a handwritten digit serve linear tasks on its class?"
    terminal.aside("Demo: ", question)
    pixels = Columns(digits.data, Schema(tuple(digits.feature_names), True), "the pixels", _SOURCE)
    one_hot = np.eye(10)[digits.target]
    classes = Columns(one_hot, Schema(DIGITS, True), "the classes", "one-hot classes")
    return outputs.deliver(ep.audit(pixels, classes, ids=np.array(DIGITS)[digits.target]))
