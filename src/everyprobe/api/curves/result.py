"""The result of `learning_curve`: the losses of all tasks, against the count of labelled rows."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self, get_args

import numpy as np

from everyprobe.api.result import Result
from everyprobe.core.arguments import check_choice, real_number
from everyprobe.core.errors import Finding, InputError
from everyprobe.core.types import Floats, Ints
from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.io.saved.records import unpack_findings
from everyprobe.report import export

Which = Literal["expected", "worst"]

BAND = (0.1, 0.9)
LEAST_GOAL = 0.01  # in R²


@dataclass(frozen=True, eq=False)
class Curve:
    """Losses in the whitened scale, where a loss is 1 - R²."""

    sizes: Ints
    worst_loss: Floats  # (sizes, resamples)
    expected_loss: Floats

    def band(self, task: Which = "expected") -> Floats:
        """How the loss varies between the draws of labelled rows.

        Args:
            task: "expected" for the average task, or "worst".

        Returns:
            The loss at the 10th, 50th and 90th percentile, (3, sizes).

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> curve = ep.learning_curve(data.x, data.sources, sizes=[10, 100], n_resamples=2)
            >>> curve.probe.band("worst").shape
            (3, 2)
        """
        check_choice("task", task, get_args(Which))
        losses = self.worst_loss if task == "worst" else self.expected_loss
        return np.asarray(np.quantile(losses, [BAND[0], 0.5, BAND[1]], axis=1))

    def labels_for(self, r2: float, task: Which = "expected") -> int | None:
        """How many labelled rows it takes for the median curve to stay at an R².

        Args:
            r2: The goal, between 0 and 1.
            task: "expected" for the average task, or "worst".

        Returns:
            The count, or None if it is never reached. If it is the smallest size, fewer may do.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> curve = ep.learning_curve(data.x, data.sources, sizes=[10, 100], n_resamples=2)
            >>> print(curve.probe.labels_for(0.99))
            None
        """
        reached = 1 - self.band(task)[1]
        short = np.flatnonzero(reached < checked_r2(r2))
        if not len(short):
            return int(self.sizes[0])
        last = short[-1]
        if last == len(self.sizes) - 1:
            return None
        between = slice(last, last + 2)
        return round(math.exp(np.interp(r2, reached[between], np.log(self.sizes[between]))))


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Result):
    """How the loss falls as labelled rows are added. `learning_curve` makes one.

    Attributes:
        probe: The curve of the linear probe on the features.
        supervised: The curve of a model that was trained on the raw input, or None.
        r2: The goal that the verdict speaks of.
        n_test: How many rows were scored.
        inputs: A description of each input.
        split: The kind of folds, as for an `Audit`.
        split_reason: Why it has those folds.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> curve = ep.learning_curve(data.x, data.sources, sizes=[10, 100], n_resamples=2)
        >>> curve.probe.sizes.tolist()
        [10, 100]
    """

    _KIND = "curve"
    probe: Curve
    supervised: Curve | None
    r2: float
    n_test: int
    inputs: Mapping[str, str]
    _warnings: tuple[Finding, ...]
    _goal_was_given: bool
    split: str
    split_reason: str

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """Those that `audit` gives for the same rows."""
        return self._warnings

    def __repr__(self) -> str:
        needed = {name: curve.labels_for(self.r2) for name, curve in self._curves.items()}
        return f"LearningCurve(r2={self.r2:g}, labels={needed})"

    @property
    def _curves(self) -> dict[str, Curve]:
        if self.supervised is None:
            return {"probe": self.probe}
        return {"probe": self.probe, "supervised": self.supervised}

    def _document(self) -> dict[str, Any]:
        names = "verdict", "settled", "r2", "n_test", "split", "split_reason", "inputs", "warnings"
        fields = {name: getattr(self, name) for name in names}
        fields |= {"weighted": "weights" in self.inputs, "supervised": None}
        for name, curve in self._curves.items():
            needed = {task: curve.labels_for(self.r2, task) for task in get_args(Which)}
            fields[name] = asdict(curve) | {"labels_needed": needed}
        return export.document(**fields)

    def _columns(self) -> dict[str, list[Any]]:
        sizes = self.probe.sizes.tolist()
        columns: dict[str, list[Any]] = {
            "model": [name for name in self._curves for _ in sizes],
            "n_labels": sizes * len(self._curves),
        }
        for task in get_args(Which):
            high, middle, low = 1 - np.hstack([curve.band(task) for curve in self._curves.values()])
            columns[f"{task}_r2"] = middle.tolist()
            columns[f"{task}_r2_low"] = low.tolist()
            columns[f"{task}_r2_high"] = high.tolist()
        return columns

    def _pack(self) -> tuple[Header, Arrays]:
        header = {
            "r2": float(self.r2),
            "n_test": self.n_test,
            "inputs": dict(self.inputs),
            "warnings": [*map(asdict, self.warnings)],
            "goal_was_given": self._goal_was_given,
            "split": self.split,
            "split_reason": self.split_reason,
        }
        arrays = Arrays()
        for name, curve in self._curves.items():
            arrays |= prefixed(name, asdict(curve))
        return header, arrays

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        supervised = under("supervised", arrays)
        return cls(
            probe=Curve(**under("probe", arrays)),
            supervised=Curve(**supervised) if supervised else None,
            r2=header["r2"],
            n_test=header["n_test"],
            inputs=header["inputs"],
            split=header.get("split", "unknown"),
            split_reason=header.get("split_reason", "It was saved without them."),
            _warnings=unpack_findings(header["warnings"]),
            _goal_was_given=header["goal_was_given"],
        )


def checked_r2(r2: float) -> float:
    if not 0 < real_number("r2", r2) < 1:
        raise InputError(f"r2 is {r2}; give a number between 0 and 1.")
    return r2
