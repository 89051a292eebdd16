"""Whether products in float32 are worth trying, and whether they were good enough.

Their error is measured, since no formula gives it: a column that repeats one value, as after a
ReLU, is rounded the same way again and again. docs/method.md gives the rule.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.core.options import Settings
from everyprobe.core.types import Floats
from everyprobe.moments import Dense, Moments
from everyprobe.moments.accumulate import in_single
from everyprobe.moments.comoments import dense, inverse_lengths, of_controls
from everyprobe.probes.interface import Fitted, Model
from everyprobe.probes.ridge.directions import MANY_FACTORS
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.probes.whitening import whitening
from everyprobe.rows import Batch, Matrix, OnDevice

TOLERANCES = {"auto": 1e-6, "fast": 1e-5}  # in R²
_LEAST_FEATURES = 128  # with fewer, the products are too small a part of an audit to matter
_PROBES = 16  # random directions, along which the rounding of the correlations is measured
_CLEAR = 5  # times a rounding
_FILTERS = 4
_FAINT_PART = 0.01  # of a random vector: what a direction at twice the blur would leave
_BY_CHANCE = 30  # N r²


def is_wanted(settings: Settings, features: Matrix, n_factors: int) -> bool:
    if isinstance(features, OnDevice) or settings.precision == "exact":
        return False
    if settings.precision == "fast":
        return True
    holds_them = np.can_cast(features.dtype, np.float32)
    width = features.shape[1]
    # Among many factors, the solves take the time, and some task is always too faint.
    return holds_them and width >= _LEAST_FEATURES and n_factors <= max(MANY_FACTORS, width / 8)


def error_of_squares(whole: Moments, fitted: Fitted, least_penalty: float, trial: Batch) -> float:
    """About how far a float32 X'X can have moved the R² of any task. Infinite if none can tell.

    The `trial` rows are multiplied in float32 once more, and those products are compared with exact
    ones, along each task's errors and along random directions. The least penalty is in the units of
    standardized features.
    """
    whole, model = dense(whole), LinearModel.of(fitted.model)
    reference = whole.of_factors().scatter
    if fitted.of_controls:
        reference = LinearModel.of(fitted.of_controls.model).residual_products(of_controls(whole))
    tasks = whitening(reference / whole.mass)
    units = inverse_lengths(whole)[whole.features, None] * math.sqrt(whole.mass)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(units), _PROBES))
    probes = np.pad(signs * units / math.sqrt(len(units)), [(0, len(tasks)), (0, 0)])
    errors = np.vstack([-model.weights @ tasks, tasks])
    trial = replace(trial, weights=None)
    rest = trial.controls_and_factors[np.arange(len(trial))]
    rows = np.hstack([np.asarray(trial.features), rest], dtype=np.float64)
    rows -= rows.mean(axis=0)
    directions, rounded = np.hstack([probes, errors]), in_single(trial)
    exact = rows @ directions
    slips = (rounded.products_along(directions, rounded.mean) - exact.T @ exact) / len(rows)
    between_probes = slips[np.triu_indices(_PROBES, 1)]
    rounding = float(np.sqrt(np.mean(between_probes**2)))  # of one correlation
    sizes = _sizes([model, *fitted.fold_models.values()], tasks, units)
    if _may_hide_a_signal(whole, tasks, sizes[0], rounding, least_penalty, rows):
        return np.inf
    in_scoring = np.abs(np.linalg.eigvalsh(slips[_PROBES:, _PROBES:])).max(initial=0)
    # A fold's probe may have far larger weights than the one that was tried.
    return float(max(in_scoring, 2 * rounding * sizes.max() ** 2))


def fell_back(error: float) -> Finding:
    cause = f"could move an R² by {error:.0e}" if error < 1 else "would hide some directions"
    return Finding(
        "float64_used",
        f"These columns are so nearly collinear that float32 {cause}, so float64 was used; "
        'the figures are exact, and precision="exact" gets them sooner.',
        "note",
    )


def _sizes(models: Iterable[Model], tasks: Floats, units: Floats) -> Floats:
    """For each model, the longest weights on standardized features that one of the tasks gets."""
    scales = np.divide(1, units, out=np.zeros_like(units), where=units > 0)
    weights = (LinearModel.of(model).weights * scales @ tasks for model in models)
    return np.array([np.linalg.norm(one, axis=0).max(initial=0) for one in weights])


def _may_hide_a_signal(
    whole: Dense, tasks: Floats, size: float, rounding: float, least_penalty: float, rows: Floats
) -> bool:
    """Whether the directions that are about as faint as the rounding matter.

    A normalisation layer leaves such a direction, which holds nothing. One that holds a signal has
    been found by no probe, so the weights cannot tell. Its covariance with the tasks can,
    beside its variance in some exact `rows`.
    """
    live = np.flatnonzero(whole.squares[whole.features] > 0)
    columns = whole.features if len(live) == whole.n_features else live
    gram, scales = whole.among(columns, columns), inverse_lengths(whole)[columns, None]
    # The norm of a random symmetric matrix is twice the root of its size times an entry.
    blur = _CLEAR * 2 * math.sqrt(len(live)) * rounding
    solve = cholesky(gram, blur * gram.diagonal(), None)
    if solve is None:
        return True

    def faint_part(vectors: Floats) -> Floats:
        for _ in range(_FILTERS):
            vectors = blur * solve(vectors / scales) / scales
        return vectors

    covariances = whole.cross()[columns] * scales @ tasks / math.sqrt(whole.mass)
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(live), 1))
    faint, of_probes = np.hsplit(faint_part(np.hstack([covariances, probes])), [-1])
    if least_penalty < blur * whole.mass and np.linalg.norm(of_probes) > _FAINT_PART:
        return True
    lengths = np.linalg.norm(faint, axis=0)
    faint = faint / np.where(lengths > 0, lengths, 1) * scales
    variances = whole.mass * np.var(rows[:, whole.features][:, columns] @ faint, axis=0)
    covariances = lengths - _CLEAR * rounding * (1 + size)
    chance = _BY_CHANCE / whole.effective_count
    return bool(np.any(covariances > np.sqrt(chance * variances)))
