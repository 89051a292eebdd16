"""Whether products in float32 are worth trying, and whether they were good enough.

Their error is measured, since no formula gives it: a column that repeats one value, as after a
ReLU, is rounded the same way again and again. docs/method.md gives the rule.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.core.options import Settings
from everyprobe.core.types import Floats
from everyprobe.moments import Dense, Moments
from everyprobe.moments.comoments import dense, inverse_lengths, of_controls, panels, variances_of
from everyprobe.probes.interface import Fitted, Model
from everyprobe.probes.ridge.directions import MANY_FACTORS
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.probes.whitening import whitening
from everyprobe.rows import Batch, OnDevice, Rows

TOLERANCES = {"auto": 1e-6, "fast": 1e-5}  # in R²
_LEAST_FEATURES = 128  # with fewer, the products are too small a part of an audit to matter
_PLENTY = 10  # effective rows for each feature
_FIRM = 0.1  # a penalty for each feature, about the least that a search finds for a real task
_LOUDER = 6  # times a variance
_PROBES = 16  # random directions, along which the rounding of the correlations is measured
_CLEAR = 5  # times a rounding
_FILTERS = 4
_WIDE = 2_000  # features, from which a factor in float32 saves much
_FAINT_PART = 0.01  # of a random vector: what a direction of twice that variance would leave
_BY_CHANCE = 30  # N r²


def is_wanted(settings: Settings, rows: Rows) -> bool:
    features, n_factors = rows.representation.matrix, rows.factors.matrix.shape[1]
    if isinstance(features, OnDevice) or settings.precision == "exact":
        return False
    if not settings.intercept:  # a faint direction may stand in for it, and the means are loud
        return False
    if _may_overfit(settings, rows):
        return False
    if settings.precision == "fast":
        return True
    # Whole numbers repeat, so their roundings add up, and the attempt would mostly be wasted.
    holds_them = features.dtype.kind == "f" and features.dtype.itemsize <= 4
    width = features.shape[1]
    # Among many factors, the solves take the time, and some task is always too faint.
    return holds_them and width >= _LEAST_FEATURES and n_factors <= max(MANY_FACTORS, width / 8)


def _may_overfit(settings: Settings, rows: Rows) -> bool:
    """Such a probe magnifies the rounding on held-out rows, far beyond what a trial shows."""
    width, weights = rows.representation.matrix.shape[1], rows.columns.weights
    if weights is not None:
        total, squares = weights.sum(), weights @ weights
        return bool(total**2 < _PLENTY * width * squares)
    if len(rows) >= _PLENTY * width or isinstance(settings.ridge, str):
        return False
    return not settings.standardize or settings.ridge < _FIRM * width


def magnifies(folds: Sequence[Sequence[Moments]], test: Sequence[Moments]) -> bool:
    """Whether some feature is far louder in scored rows than in those that are to scale it."""

    def squares(blocks: Sequence[Moments]) -> tuple[Floats, float]:
        mass = sum(block.mass for block in blocks)
        return variances_of(blocks)[blocks[0].features] * mass, mass

    total, total_mass = squares([*chain(*folds)])
    if test:
        own, mass = squares(test)
        return bool(((total > 0) & (own * total_mass > _LOUDER * total * mass)).any())
    return any(
        (own * (total_mass - mass) > _LOUDER * (total - own) * mass).any()
        for own, mass in map(squares, folds if len(folds) > 1 else ())
    )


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
    deviations = np.sqrt(np.maximum(whole.squares[whole.features, None], 0) / whole.mass)
    probes = np.random.default_rng(0).normal(size=(len(deviations), _PROBES))
    probes *= inverse_lengths(whole)[whole.features, None] * math.sqrt(whole.mass / len(probes))
    to_errors = np.vstack([-model.weights @ tasks, tasks])
    directions = np.hstack([np.pad(probes, [(0, len(tasks)), (0, 0)]), to_errors])

    rest = trial.controls_and_factors[np.arange(len(trial))]
    rows = np.hstack([np.asarray(trial.features), rest], dtype=np.float64)
    rows -= rows.mean(axis=0)
    exact = rows @ directions
    slips = (_in_single(rows, whole.n_features, directions) - exact.T @ exact) / len(rows)
    between_probes = slips[np.triu_indices(_PROBES, 1)]
    rounding = float(np.sqrt(np.mean(between_probes**2)))  # of one correlation

    def longest_weights(one: Model) -> float:
        weights = LinearModel.of(one).weights * deviations @ tasks
        return float(np.linalg.norm(weights, axis=0).max(initial=0))

    faint = _Faint.of(whole, tasks, rounding)
    if faint is None or (faint.exist and least_penalty < faint.below * whole.mass):
        return np.inf
    along = rows[:, whole.features] @ faint.directions
    # A covariance that stands clear of its own rounding, or errors that follow the direction.
    clear = faint.covariances - _CLEAR * rounding * (1 + longest_weights(model))
    by_chance = np.sqrt(_BY_CHANCE / whole.effective_count * np.mean(along**2, axis=0))
    if (clear > by_chance).any() or _are_related(along, exact[:, _PROBES:]):
        return np.inf
    in_scoring = np.abs(np.linalg.eigvalsh(slips[_PROBES:, _PROBES:])).max(initial=0)
    # A fold's probe may have far longer weights than the one that was tried.
    longest = max(map(longest_weights, [model, *fitted.fold_models.values()]))
    return float(max(in_scoring, 2 * rounding * longest**2))


FELL_BACK = Finding(
    "float64_used",
    "These columns are so nearly collinear that float32 could move an R², so float64 was used; "
    'the figures are exact, and precision="exact" gets them sooner.',
    "note",
)


def _in_single(rows: Floats, n_features: int, directions: Floats) -> Floats:
    """The rows' products along the directions, by way of float32 as the pass forms them."""
    # Powers of two bring the columns into range, and change no rounding.
    units = 2.0 ** np.frexp(np.abs(rows).max(axis=0))[1]
    rounded, directions = (rows / units).astype(np.float32), directions * units[:, None]
    products = rounded.T @ rounded
    products[n_features:, n_features:] = 0  # the factors' own products are always exact
    of_factors = rows[:, n_features:] / units[n_features:] @ directions[n_features:]
    along = sum(
        directions[part].T @ (products[part] @ directions) for part in panels(len(products))
    )
    return np.asarray(along + of_factors.T @ of_factors)


class _Faint(NamedTuple):
    """The directions of the standardized features that are about as faint as the rounding.

    A normalisation layer leaves one, which holds nothing. One that holds a signal has been found by
    no probe, so the weights cannot tell of it.
    """

    below: float  # a variance
    exist: bool
    directions: Floats  # (d, tasks): for each task, the one that it covaries with most
    covariances: Floats  # (tasks,)

    @classmethod
    def of(cls, whole: Dense, tasks: Floats, rounding: float) -> "_Faint | None":
        live = np.flatnonzero(whole.squares[whole.features] > 0)
        columns = whole.features if len(live) == whole.n_features else live
        gram, scales = whole.among(columns, columns), inverse_lengths(whole)[columns, None]
        # The norm of a random symmetric matrix is an entry times twice the root of its size.
        below = _CLEAR * 2 * math.sqrt(len(live)) * rounding
        dtype = np.float32 if len(gram) > _WIDE else np.float64
        solve = cholesky(gram, below * gram.diagonal(), None, dtype)
        if solve is None:
            return None
        covariances = whole.cross()[columns] * scales @ tasks / math.sqrt(whole.mass)
        probes = np.random.default_rng(0).normal(size=(len(live), _FILTERS))
        vectors = np.hstack([probes, covariances])
        for _ in range(_FILTERS):  # each leaves of a direction the share below / (below + variance)
            vectors = below * solve(vectors / scales) / scales
        lengths = np.linalg.norm(vectors, axis=0)
        exist = bool(lengths[:_FILTERS].max() > _FAINT_PART)
        directions = np.zeros((whole.n_features, len(lengths)))
        if exist:
            directions[columns] = vectors / np.where(lengths > 0, lengths, 1) * scales
        directions *= math.sqrt(whole.mass)
        return cls(below, exist, directions[:, _FILTERS:], lengths[_FILTERS:] * exist)


def _are_related(columns: Floats, errors: Floats) -> bool:
    """Whether the errors predict any one of these centred columns better than chance would."""
    explained = np.sum((whitening(errors.T @ errors).T @ (errors.T @ columns)) ** 2, axis=0)
    by_chance = (_BY_CHANCE + 2 * errors.shape[1]) * np.mean(columns**2, axis=0)
    return bool((explained > by_chance).any())
