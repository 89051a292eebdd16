"""Estimators that study files in the tests name by import path."""

import os
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning


class Squashing:
    """Logs each fit. The one whose seed is written in the file `gate` waits while that exists."""

    def __init__(self, log, gate, random_state=None):
        self.log, self.gate, self.seed = Path(log), Path(gate), random_state

    def fit(self, x, segments):
        while self.gate.exists() and self.gate.read_text() == str(self.seed):
            Path(f"{self.gate}.{os.getpid()}.waiting").touch()
            time.sleep(0.05)
        with self.log.open("a") as file:
            file.write(f"seed {self.seed}\n")
        return self

    def transform(self, x):
        return np.tanh(x)


class Troubled:
    def __init__(self, trouble):
        self.trouble = trouble

    def fit(self, x, segments):
        if self.trouble == "raises":
            raise RuntimeError("=1+1 <script>alert(1)</script>")
        if self.trouble == "dies":
            os._exit(9)
        if self.trouble == "warns":
            warnings.warn("Still moving.", ConvergenceWarning, stacklevel=1)
        return self

    def transform(self, x):
        return x * np.nan if self.trouble == "gives NaN" else np.tanh(x)
