"""Solving within a small rational Krylov space. It suits many features and few factors.

With A = X'X and B = X'Z, the solutions (A + p)⁻¹B of all penalties p lie close to one space of a
few hundred dimensions. A Cholesky factor at one p builds it, in place of all the eigenvectors. With
fewer rows than features, A is XX' and B is Z.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.moments import Factored, Moments
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.probes.ridge.solvers.interface import Eigenbasis
from everyprobe.probes.whitening import whitening

_WIDE, _SIZE_PER_FACTOR = 700, 80  # the least size of A, in all and for each factor
_VERY_WIDE = 3_000  # only from this size is a space for every penalty quicker than reducing A
# Bounds on the squared error of the predictions, as a share of any task's variance.
_EXACT, _FOR_CHOOSING = 1e-13, 1e-6
# Penalties, as shares of A's mean eigenvalue.
_FAINT, _LEAST, _LEAST_IN_SINGLE = 1e-4, 1e-9, 1e-5
_REACH, _PATIENCE = 10, 6  # a penalty so far from each factor gets its own, after so many steps
_SOUNDINGS = 3
_NEW = 1e-3  # of a unit vector: less of it outside the space adds nothing


def suits(train: Moments) -> bool:
    n, size = len(train.mean[train.factors]), train.n_features
    if isinstance(train, Factored):
        size = 0 if train.qr else min(size, len(train.root))
    return size >= max(_WIDE, _SIZE_PER_FACTOR * n)


def by_subspace(equations: Equations, penalties: Floats) -> Eigenbasis | None:
    """For several penalties, none of which is near 0."""
    space = Subspace(equations)
    return space.solver(penalties) if space.converge(penalties, _EXACT) else None


def ever_lower(equations: Equations, grid: Floats) -> Iterator[tuple[Eigenbasis, int]]:
    """Solvers for a search, each with the place in the grid from which on it is accurate.

    Below that place it is rough. A few solves at a faint penalty keep it from overlooking a signal
    in the faint directions of the features.
    """
    if len(grid) < 2 or not suits(equations.train):
        return
    space = Subspace(equations)
    if not space.sound_out():
        return
    # The best penalty is about d (1 - R²) / R², for features of unit variance.
    least = space.trace / equations.train.effective_count / _REACH
    places = np.searchsorted(grid, [least, least / _REACH**2]).clip(1).tolist()
    if space.size >= _VERY_WIDE:
        places.append(1)
    for first in places:
        if not space.converge(grid[first::3], _FOR_CHOOSING):
            return
        yield space.solver(grid), first


@dataclass(frozen=True, eq=False)
class _Ritz(Eigenbasis):
    @property
    def lost(self) -> int:
        return 0  # its penalties are far above the rounding


class Subspace:
    def __init__(self, equations: Equations) -> None:
        self._equations, train = equations, equations.train
        self._rows = equations.rows[0] if isinstance(train, Factored) else None
        if self._rows is None:
            (self._gram, right), self._unit = equations.unscaled(), equations.unit
        else:
            self._gram, right = self._rows @ self._rows.T, equations.rows[1]
            self._unit = np.ones(len(right))
        self._right = right / self._unit[:, None]
        spread = train.of_factors().products_about(equations.centre[train.factors])
        self._tasks = self._right @ whitening(spread)
        self.size = len(self._gram)
        self.trace = float(self._gram.diagonal() @ self._unit**-2)
        # A row for each vector of the basis V, and the same for AV.
        self._basis, self._images = np.empty((2, self.size // 2, self.size))
        self._within = np.empty((0, 0))  # V'AV
        self._factors: dict[float, Callable[[Floats], Floats]] = {}  # what solves with A + shift
        self._extend(self._tasks.T)

    def sound_out(self) -> bool:
        """Each solve at a faint penalty raises the faintest directions above the others."""
        faint = _FAINT * self.trace / self.size
        solve = self._factor(faint)
        if solve is None or not len(self._within):
            return False
        for _ in range(_SOUNDINGS):
            (residuals,) = self._residuals(np.array([faint * _FAINT]))
            if self._extend(solve(residuals.T).T) is None:
                return False
        return True

    def converge(self, penalties: Floats, tolerance: float) -> bool:
        """Grow the space until it solves for these. False if that would cost too much."""
        if not len(self._within) or penalties[0] < _LEAST * self.trace / len(self._gram):
            return False
        for step in range(len(self._basis)):
            residuals = self._residuals(penalties)
            errors = np.einsum("pij,pij->p", residuals, residuals)
            if self._rows is None:  # the predictions' squared error is at most |r|² / 4p
                errors /= 4 * penalties
            if errors.max() <= tolerance:
                return True
            worst = float(penalties[errors.argmax()])
            shift = self._shift_for(worst, penalties, patient=step % _PATIENCE < _PATIENCE - 1)
            if shift not in self._factors:
                solve = self._factor(shift)
                if solve is None:
                    return False
                self._factors[shift] = solve
            largest = residuals[errors.argmax()]
            # The residuals themselves serve the penalties that lie far above the factor's.
            if not self._extend(np.vstack([self._factors[shift](largest.T).T, largest])):
                return False
        return False

    def solver(self, penalties: Floats) -> Eigenbasis:
        """The best solutions within the space, from the eigenvectors of V'AV."""
        span = self._basis[: len(self._within)].T.copy()
        values, mixing = np.linalg.eigh(self._within)
        kept = values > self._equations.floor * values[-1]
        values, mixing = values[kept], mixing[:, kept]
        cross = mixing.T @ (span.T @ self._right)
        if self._rows is not None:  # from the space of the rows to that of the features
            span = self._rows.T @ span
            mixing = mixing / values**0.5
            cross = values[:, None] ** 0.5 * cross
        return _Ritz(self._equations, penalties, len(values), values, span @ mixing, cross)

    def _shift_for(self, worst: float, penalties: Floats, patient: bool) -> float:
        """The penalty of the Cholesky factor that should serve the one with the largest error."""
        if not self._factors:
            return float(min(_REACH * penalties[0], math.sqrt(penalties[0] * penalties[-1])))
        distances = {shift: abs(math.log(shift / worst)) for shift in self._factors}
        nearest = min(distances, key=distances.__getitem__)
        return nearest if patient or distances[nearest] <= math.log(_REACH) else worst

    def _residuals(self, penalties: Floats) -> Floats:
        """(penalties, tasks, size), of the best solutions within the space."""
        basis, images = self._basis[: len(self._within)], self._images[: len(self._within)]
        values, mixing = np.linalg.eigh(self._within)
        scaled = self._tasks.T @ basis.T @ mixing / (values + penalties[:, None, None])
        solutions = scaled.reshape(-1, len(values)) @ mixing.T
        # (A + p)Vy - B is the part of AVy that lies outside the space.
        residuals = solutions @ images - solutions @ self._within @ basis
        return np.asarray(residuals.reshape(len(penalties), -1, len(self._gram)))

    def _extend(self, vectors: Floats) -> int | None:
        """How many of these were new, or None if the space is full."""
        old, lengths = len(self._within), np.linalg.norm(vectors, axis=1)
        basis, new = self._basis[:old], vectors[lengths > 0] / lengths[lengths > 0, None]
        for least in (_NEW**4, _NEW, _NEW):
            new = new - new @ basis.T @ basis
            sizes, mixes = np.linalg.eigh(new @ new.T)
            new = (mixes[:, sizes > least] / sizes[sizes > least] ** 0.5).T @ new
        count = old + len(new)
        if count > len(self._basis):
            return None
        self._basis[old:count] = new
        self._images[old:count] = new / self._unit @ self._gram / self._unit
        within = np.pad(self._within, (0, len(new)))
        within[old:] = self._images[old:count] @ self._basis[:count].T
        within[:, old:] = within[old:].T.copy()
        self._within = within
        return len(new)

    def _factor(self, shift: float) -> Callable[[Floats], Floats] | None:
        """It only proposes directions, so single precision will mostly do."""
        single = shift > _LEAST_IN_SINGLE * self.trace / len(self._gram)
        ridge, unit = shift * self._unit**2, self._unit[:, None]
        in_single = cholesky(self._gram, ridge, None, np.float32) if single else None
        solve = in_single or cholesky(self._gram, ridge, None)
        return (lambda right: solve(right * unit) * unit) if solve else None
