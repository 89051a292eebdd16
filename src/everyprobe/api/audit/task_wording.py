"""A task in words, with enough terms that typing them in gives the figure printed beside it."""

from collections.abc import Mapping, Sequence

import numpy as np

from everyprobe.api.audit.result import Audit
from everyprobe.report import phrases

_CLOSE_ENOUGH = 0.01  # in R²: the last digit that a verdict prints


def terms(
    weights: Mapping[str, float], audit: Audit, scored_by: Sequence[Audit] | None = None
) -> str:
    """`weights` are on the standardized factors of `audit`, which by default scores them too."""
    units = audit._residuals.unit_weights

    def r2_of(task: Mapping[str, float]) -> list[float]:
        in_own_units = units * [task.get(name, 0.0) for name in audit.factor_names]
        return [scorer.task_r2(in_own_units) for scorer in scored_by or [audit]]

    exact = r2_of(weights)

    def gives_figure(printed: Mapping[str, float]) -> bool:
        return np.allclose(r2_of(printed), exact, rtol=0, atol=_CLOSE_ENOUGH, equal_nan=True)

    return phrases.task(weights, gives_figure)
