"""Classes and thresholded tasks, as tables for the terminal and the report, and as JSON values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.report.phrases import fixed
from everyprobe.scores.classification import ClassScores, ThresholdErrors

ASSUMPTION = (
    "The task is to tell whether a label lies above its mean. The implied error, arccos(rho) / pi, "
    "assumes that label and prediction are jointly Gaussian; the measured one assumes nothing."
)

_FIELDS = (
    *("accuracy", "balanced_accuracy", "hardest_pair", "hardest_pair_error"),
    *("levels", "confusion", "converged"),
)

Rows = tuple[list[str], list[list[str]]]  # a header, and the rows under it


@dataclass(frozen=True, eq=False)
class Classification:
    classes: Mapping[str, Mapping[str, ClassScores]]  # by factor and probe
    thresholds: ThresholdErrors  # the worst task, and then sampled ones

    def class_table(self) -> Rows:
        rows = [
            [
                f"{factor}, {probe}{'' if own.converged else ' (unconverged)'}",
                fixed(own.accuracy, 3),
                fixed(own.balanced_accuracy, 3),
                f"{' and '.join(own.hardest_pair)}: {own.hardest_pair_error:.0%}"
                if own.hardest_pair
                else "none",
            ]
            for factor, probes in self.classes.items()
            for probe, own in probes.items()
        ]
        return ["Category and probe", "Accuracy", "Balanced", "Hardest pair"], rows

    def threshold_table(self) -> Rows:
        found = self.thresholds
        columns = found.correlation, found.gaussian, found.measured
        rows = [
            ["The worst task", *(fixed(each[0], 3) for each in columns)],
            [
                f"Mean of {len(found.tasks) - 1} sampled tasks",
                *(fixed(each[1:].mean(), 3) for each in columns),
            ],
            [
                "The sampled task with most errors",
                *(fixed(each[1 + found.measured[1:].argmax()], 3) for each in columns),
            ],
        ]
        return ["Thresholded", "Correlation", "Error if Gaussian", "Measured error"], rows

    def fields(self) -> dict[str, Any]:
        errors = {
            name: getattr(self.thresholds, name) for name in ("correlation", "gaussian", "measured")
        }
        return {
            "classes": {
                factor: {
                    probe: {name: getattr(own, name) for name in _FIELDS}
                    for probe, own in probes.items()
                }
                for factor, probes in self.classes.items()
            },
            "threshold_errors": {
                "worst_task": {name: each[0] for name, each in errors.items()},
                "sampled_mean": {name: np.mean(each[1:]) for name, each in errors.items()},
            },
        }
