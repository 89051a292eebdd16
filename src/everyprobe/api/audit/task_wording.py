"""A task in words, with enough terms that typing them in gives the figure printed beside it."""

from collections.abc import Mapping, Sequence

import numpy as np

from everyprobe.api.audit.result import Audit
from everyprobe.core.types import Floats
from everyprobe.report import phrases

_CLOSE_ENOUGH = 0.01  # in R²: the last digit that a verdict prints


def terms(
    weights: Mapping[str, float], audit: Audit, scored_by: Sequence[Audit] | None = None
) -> str:
    """`weights` are on the standardized factors of `audit`, which by default scores them too."""
    units = audit._residuals.unit_weights
    place_of = {name: at for at, name in enumerate(audit.factor_names)}

    def r2_of(task: Mapping[str, float]) -> list[float]:
        places = [place_of[name] for name in task]
        in_own_units = units[places] * [*task.values()]
        return [_r2(scorer, places, in_own_units) for scorer in scored_by or [audit]]

    exact = r2_of(weights)

    def gives_figure(printed: Mapping[str, float]) -> bool:
        return np.allclose(r2_of(printed), exact, rtol=0, atol=_CLOSE_ENOUGH, equal_nan=True)

    return phrases.task(weights, gives_figure)


def _r2(audit: Audit, places: list[int], weights: Floats) -> float:
    """As `task_r2`, at the cost of the few factors that are printed and not of them all."""
    residuals, part = audit._residuals, np.ix_(places, places)
    variance = float(weights @ residuals.covariance[part] @ weights)
    loss = float(weights @ residuals.matrix[part] @ weights)
    return 1 - loss / variance if variance > 0 else np.nan
