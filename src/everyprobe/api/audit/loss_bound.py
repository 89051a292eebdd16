"""A bound on the loss of labels that are not linear in the factors."""

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Floats
from everyprobe.scores.outcome import Outcome


def loss_bounds(outcome: Outcome, factors: AnyArray, labels: AnyArray) -> Floats:
    """(|b| sqrt(raw worst loss) + rms(r))² for each column y = Zb + c + r of `labels`.

    In sample, taking residuals is linear in the label and never lengthens it, so the triangle
    inequality applies. Held out it can lengthen r, and there is no such bound.
    """
    if not outcome.plan.in_sample:
        raise InputError("This bound holds only in sample; audit with cv=None to use it.")
    residuals = outcome.residuals
    beside = residuals.weights, residuals.totals, residuals.observed, residuals.noise
    if any(part is not None for part in beside):
        raise InputError("This bound is for plain labels; audit with no weights, controls or gaps.")
    z, y = factors.astype(np.float64), labels.astype(np.float64)
    if len(z) != residuals.n_rows or not np.allclose(
        z.std(axis=0)[residuals.varying], residuals.deviation[residuals.varying], 1e-6, 0
    ):
        raise InputError("These are not the factors that were audited; pass the same rows.")
    z = (z * residuals.unit_weights)[:, residuals.varying]
    if outcome.settings.intercept:
        z, y = z - z.mean(axis=0), y - y.mean(axis=0)
    weights = np.linalg.lstsq(z, y)[0]
    remainder = np.sqrt(np.mean((y - z @ weights) ** 2, axis=0))
    length = np.linalg.norm(weights / residuals.deviation[residuals.varying, None], axis=0)
    return np.asarray((length * np.sqrt(outcome.probe.scores["raw"].worst_loss) + remainder) ** 2)
