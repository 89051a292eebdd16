"""The tasks of stationary loss in a scale, from the worst to the best.

A scale gives each task b a squared size b'Mb, where M is C if it is whitened, the diagonal of C if
standardized, and the identity if raw. The stationary values of b'Rb / b'Mb are the eigenvalues of R
against M.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh_tridiagonal

from everyprobe.core.options import Scale
from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.solvers.tridiagonal import Reduction
from everyprobe.probes.whitening import whitening
from everyprobe.scores.rare_classes import RareClasses

_ONLY_ROUNDING = 0.4  # of a direction's variance. Where that is all, estimates scatter around 1
_MANY = 128  # directions
_ONLY_RARE = 0.99  # of a direction's variance. Where that is all, it is 1 but for rounding


@dataclass(frozen=True, eq=False)
class Spectrum:
    losses: Floats  # (k,), descending
    tasks: Floats  # (n, k), in the factors' own units, each of size 1 in the scale


def spectrum_of(residuals: Residuals, scale: Scale, rare: RareClasses | None = None) -> Spectrum:
    """Of all tasks, or of those in which the `rare` classes take no part."""
    basis = _basis(residuals, scale, rare)
    losses, vectors = np.linalg.eigh(basis.T @ residuals.matrix @ basis)
    tasks = basis @ vectors[:, ::-1]
    return Spectrum(losses[::-1], _signed(tasks, residuals) if len(losses) else tasks)


def end_tasks(residuals: Residuals, scale: Scale, rare: RareClasses | None = None) -> Floats:
    """The worst task and the best, as columns, or none if there is no task."""
    basis = _basis(residuals, scale, rare)
    matrix = basis.T @ residuals.matrix @ basis
    if len(matrix) < _MANY:
        return np.asarray(basis @ np.linalg.eigh(matrix)[1][:, [-1, 0][: 2 * len(matrix)]])
    # One reduction serves both, and the other eigenvectors would cost twice as much again.
    reduced, ends = Reduction(matrix), [(len(matrix) - 1,) * 2, (0, 0)]
    vectors = [
        eigh_tridiagonal(reduced.diagonal, reduced.beside, False, "i", end)[1] for end in ends
    ]
    return np.asarray(basis @ reduced.times_q(np.hstack(vectors)))


def _signed(tasks: Floats, residuals: Residuals) -> Floats:
    """The largest standardized weight is positive, and the first one wins a tie."""
    sizes = np.abs(tasks) * residuals.deviation[:, None]
    leading = np.argmax(sizes >= sizes.max(axis=0) * (1 - 1e-6), axis=0)
    return np.asarray(tasks * np.sign(tasks[leading, np.arange(tasks.shape[1])]))


def standardized(task: Floats, residuals: Residuals) -> Floats:
    """A task as weights on standardized factors, with length 1."""
    weights = task * residuals.deviation
    return weights / np.linalg.norm(weights)


def _basis(residuals: Residuals, scale: Scale, rare: RareClasses | None) -> Floats:
    """Columns that span the tasks, orthonormal in the scale. Constant factors are left out."""
    counted = residuals.varying if rare is None else residuals.varying & ~rare.columns
    if scale == "raw":
        return np.eye(len(counted))[:, counted]
    if scale == "standardized":
        return np.diag(residuals.unit_weights)[:, counted]
    basis = _above_rounding(residuals, rare)
    if residuals.noise is None:
        return basis
    noise_shares, mixes = np.linalg.eigh(basis.T @ residuals.noise @ basis)
    kept = 1 - noise_shares > residuals.least_ceiling
    return np.asarray(basis @ mixes[:, kept] / np.sqrt(1 - noise_shares[kept]))


def _above_rounding(residuals: Residuals, rare: RareClasses | None) -> Floats:
    """It whitens the labels with their noise, without the directions that only rounding moves."""
    covariance = residuals.covariance
    if residuals.noise is not None:
        covariance = (covariance + residuals.noise) * np.outer(residuals.varying, residuals.varying)
    basis = whitening(covariance) if rare is None else _without_rare(covariance, rare)
    if residuals.rounding is None or not residuals.rounding.any():
        return basis
    rounding_shares, mixes = np.linalg.eigh((basis.T * residuals.rounding) @ basis)
    kept = rounding_shares < _ONLY_ROUNDING
    return basis if kept.all() else basis @ mixes[:, kept]


def _without_rare(covariance: Floats, rare: RareClasses) -> Floats:
    """It whitens the contrasts. Where categories are nested, a mix of those can be a rare class."""
    basis = rare.contrasts @ whitening(rare.contrasts.T @ covariance @ rare.contrasts)
    of_rare = whitening(covariance * np.outer(rare.columns, rare.columns))
    shared = basis.T @ covariance @ of_rare
    rare_shares, mixes = np.linalg.eigh(shared @ shared.T)
    kept = rare_shares < _ONLY_RARE
    return basis if kept.all() else basis @ mixes[:, kept]
