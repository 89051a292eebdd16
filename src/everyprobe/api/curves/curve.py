"""Learning curves: the losses of all tasks, against the number of labelled rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from everyprobe.core.arguments import check_choice, real_number
from everyprobe.core.errors import Finding, InputError
from everyprobe.core.types import Floats, Ints
from everyprobe.probes.residuals import Residuals
from everyprobe.scores.spectrum import spectrum_of

Which = Literal["expected", "worst"]

BAND = (0.1, 0.9)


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
        if (last := short[-1]) == len(self.sizes) - 1:
            return None
        between = slice(last, last + 2)
        return round(math.exp(np.interp(r2, reached[between], np.log(self.sizes[between]))))


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    probe: Curve  # the linear probe on the features
    supervised: Curve | None  # a model trained from scratch on the raw input
    r2: float  # the goal that the verdict speaks of
    n_test: int
    inputs: Mapping[str, str]
    warnings: tuple[Finding, ...] = ()  # those of an audit of the same rows
    _own_goal: bool = False  # whether it was chosen here, and not given

    @property
    def _by_name(self) -> dict[str, Curve]:
        return {"probe": self.probe} | ({"supervised": self.supervised} if self.supervised else {})


def checked_r2(r2: float) -> float:
    if not 0 < real_number("r2", r2) < 1:
        raise InputError(f"r2 is {r2}; give a number between 0 and 1.")
    return r2


def whitened_losses(
    factors: Floats, predicted: Floats, rounding: Floats | None
) -> tuple[float, float]:
    """The worst and the expected loss of any model's predictions."""
    errors, centred = factors - predicted, factors - factors[0]
    centred = centred - centred.mean(axis=0)
    products = (each.T @ each for each in (errors, centred))
    residuals = Residuals(np.array([len(factors)]), *(each[None] for each in products))
    residuals = replace(residuals, rounding=rounding)
    losses = np.maximum(spectrum_of(residuals, "whitened").losses, 0)
    return float(losses[0]), float(losses.mean())
