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
    audits: Mapping[str, Audit], presets: Mapping[str, Mapping[str, float]]
) -> dict[str, Any]:
    """Where the factors are too many, only those that weigh most in the presets get a slider.

    Each preset then gets one more, for all its other factors together, so it is still scored
    exactly. So is every single factor, from the diagonals.
    """
    first = next(iter(audits.values()))
    varying = np.flatnonzero(first._residuals.varying)
    names = [first.factor_names[at] for at in varying]
    unit, noise = first._residuals.unit_weights[varying], first._outcome.noise
    residuals = [audit._residuals.matrix for audit in audits.values()]
    readouts = [*audits]
    if noise is not None:
        residuals.append(noise)
        readouts.append("Ceiling")
    # Only where gaps were filled does each representation have a covariance of its own.
    with_covariance = [first] if first._residuals.observed is None else audits.values()
    covariances = [audit._residuals.covariance for audit in with_covariance]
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
            "residuals": [*map(packed, residuals)],
        },
    }


def _encoded(values: Floats) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()
