"""The work of `everyprobe demo`."""

import numpy as np

from everyprobe.api.auditing import audit
from everyprobe.cli import terminal
from everyprobe.cli.outputs import Outputs
from everyprobe.core.data.columns import Columns
from everyprobe.core.data.schema import Schema

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SOURCE = "Optical Recognition of Handwritten Digits (Alpaydin and Kaynak, UCI), from scikit-learn"


def run_demo(outputs: Outputs) -> int:
    from sklearn.datasets import load_digits

    outputs.check()
    terminal.aside(
        "Demo: ",
        "how well do the 64 pixels of a handwritten digit serve linear tasks on its class?",
    )
    digits = load_digits()
    pixels = Columns(digits.data, Schema(tuple(digits.feature_names), True), "the pixels", _SOURCE)
    classes = Columns(
        np.eye(10)[digits.target], Schema(_DIGITS, True), "the classes", "one-hot classes"
    )
    return outputs.deliver(audit(pixels, classes, ids=np.array(_DIGITS)[digits.target]))
