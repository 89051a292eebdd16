"""The state of training runs, and the checkpoint file that keeps it through an interruption."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Floats
from everyprobe.io.paths import PathLike, check_writable
from everyprobe.io.saved import container

Weights = dict[str, AnyArray]

STEP, TRAINING_LOSS, VALIDATION_LOSS = range(3)  # the columns of a history

_SAVE_EVERY_SECONDS = 5.0
_GROUPS = ("weights", "momentum", "second_moment", "best")


@dataclass(frozen=True, eq=False)
class Run:
    """One descent, as far as it has gone."""

    weights: Weights
    momentum: Weights
    second_moment: Weights
    best: Weights  # at the lowest validation loss
    history: Floats  # a row for each check
    stop_at: int

    @classmethod
    def starting(cls, weights: Weights, validation_loss: float, max_steps: int) -> "Run":
        zeros = {name: np.zeros_like(array) for name, array in weights.items()}
        return cls(
            weights=weights,
            momentum=zeros,
            second_moment=zeros,
            best=weights,
            history=np.array([[0, np.nan, validation_loss]]),
            stop_at=max_steps,
        )

    @property
    def step(self) -> int:
        return int(self.history[-1, STEP])

    @property
    def best_step(self) -> int:
        return int(self.history[self.history[:, VALIDATION_LOSS].argmin(), STEP])

    @property
    def best_loss(self) -> float:
        return float(self.history[:, VALIDATION_LOSS].min())

    @property
    def first_loss(self) -> float:
        return float(self.history[0, VALIDATION_LOSS])

    def best_loss_by(self, step: float) -> float:
        """The lowest validation loss up to that step, or infinity before the first check."""
        losses = self.history[self.history[:, STEP] <= step, VALIDATION_LOSS]
        return float(losses.min(initial=np.inf))


class Checkpoint:
    """Every run of one fit, by name. A fit is deterministic, so replaying it skips what is done."""

    def __init__(self, path: PathLike | None, fingerprint: str) -> None:
        self._path = None if path is None else Path(path)
        self._fingerprint = fingerprint
        self._lock = threading.Lock()
        self._saved_at = time.monotonic()
        self.runs: dict[str, Run] = {}
        if self._path:
            check_writable(self._path)
            if self._path.exists():
                self._read(self._path)

    def record(self, name: str, run: Run) -> None:
        if self._path:
            with self._lock:
                self.runs[name] = run
            if time.monotonic() - self._saved_at >= _SAVE_EVERY_SECONDS:
                self.write()

    def write(self) -> None:
        with self._lock:
            if not (self._path and self.runs):
                return
            arrays: container.Arrays = {}
            for name, run in self.runs.items():
                arrays[f"{name}/history"] = run.history
                for group in _GROUPS:
                    arrays |= container.prefixed(f"{name}/{group}", getattr(run, group))
            stops = {name: run.stop_at for name, run in self.runs.items()}
            header = {"fingerprint": self._fingerprint, "stop_at": stops}
            container.write(self._path, "checkpoint", header, arrays)
            self._saved_at = time.monotonic()

    def discard(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)

    def _read(self, path: Path) -> None:
        with container.reading(path) as (header, arrays):
            if header.get("fingerprint") != self._fingerprint:
                raise InputError(
                    f"{path} is not a checkpoint of this fit; use the same data and settings as "
                    "before, or another path."
                )
            for name, stop_at in header["stop_at"].items():
                groups = {group: container.under(f"{name}/{group}", arrays) for group in _GROUPS}
                self.runs[name] = Run(**groups, history=arrays[f"{name}/history"], stop_at=stop_at)
