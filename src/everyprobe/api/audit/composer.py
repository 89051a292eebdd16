"""What a page's sliders need to score any task: the matrices R and C, on standardized factors."""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from everyprobe.api.audit.result import Audit
from everyprobe.core.types import Floats
from everyprobe.probes.whitening import FACTOR_CUTOFF
from everyprobe.report.phrases import factor_label

_MOST_VALUES = 62_000  # in all the matrices together
_LEAST_SLIDERS = 16


def composer(
    audits: Mapping[str, Audit],
    presets: Mapping[str, Mapping[str, float]],
    deviation: Floats | None = None,
) -> dict[str, Any]:
    """Where the factors are too many, only those that weigh most in the presets get a slider.

    Each preset then gets one more, for all its other factors together, so it is still scored
    exactly. So is every single factor, from the diagonals. The sliders are in units of the
    `deviation`, which by default is that of the first audit's factors.
    """
    first = next(iter(audits.values()))
    deviation = first._residuals.deviation if deviation is None else deviation
    varying = np.flatnonzero(deviation > 0)
    names = [first.factor_names[at] for at in varying]
    unit, noise = 1 / deviation[varying], first._outcome.noise
    residuals = [audit._residuals.matrix for audit in audits.values()]
    readouts = [*audits]
    if noise is not None:
        residuals.append(noise)
        readouts.append("Ceiling")
    covariances, covariance_of = _distinct(
        [audit._residuals.covariance for audit in audits.values()]
    )
    tasks = np.array([[task[name] for name in names] for task in presets.values()])
    room = max(math.isqrt(2 * _MOST_VALUES // len(covariances + residuals)), _LEAST_SLIDERS)
    chosen = np.sort(np.argsort(-np.abs(tasks).max(axis=0))[:room])
    others = np.setdiff1d(np.arange(len(names)), chosen)
    basis, weights = np.eye(len(names))[chosen], tasks[:, chosen]
    sliders = [factor_label(names[at]) for at in chosen]
    if len(others):
        rest = tasks - weights @ basis
        basis, weights = np.vstack([basis, rest]), np.hstack([weights, np.eye(len(tasks))])
        sliders += [f"The other {len(others):,} factors of “{label}”" for label in presets]

    def packed(matrix: Any) -> str:
        scaled = matrix[np.ix_(varying, varying)] * np.outer(unit, unit)
        lower = (basis @ scaled @ basis.T)[np.tril_indices(len(basis))]
        return _encoded(np.r_[lower, scaled.diagonal()[others]])

    return {
        "factors": sliders,
        "readouts": readouts,
        "presets": dict(zip(presets, weights.tolist(), strict=True)),
        "n_others": len(others),
        "data": {
            "cutoff": FACTOR_CUTOFF,
            "named": len(chosen),
            "others": [factor_label(names[at]) for at in others],
            "scored": len(audits),
            "covariances": [*map(packed, covariances)],
            "covarianceOf": covariance_of,
            "residuals": [*map(packed, residuals)],
        },
    }


def _distinct(matrices: list[Floats]) -> tuple[list[Floats], list[int]]:
    """Audits of the same rows share a covariance, so each is kept once, with each audit's place."""
    kept, places = list[Floats](), []
    for matrix in matrices:
        slack = 1e-9 * np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
        same = (at for at, other in enumerate(kept) if (np.abs(matrix - other) <= slack).all())
        places.append(next(same, len(kept)))
        if places[-1] == len(kept):
            kept.append(matrix)
    return kept, places


def _encoded(values: Floats) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()
