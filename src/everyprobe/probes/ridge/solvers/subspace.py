"""Solving within a small rational Krylov space. It suits many features and few factors.

With A = X'X and B = X'Z, the solutions (A + p)⁻¹B of all penalties p lie close to one space of a
few hundred dimensions. A Cholesky factor at one p builds it, in place of all the eigenvectors. With
fewer rows than features, A is XX' and B is Z.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.moments import Factored, Moments
from everyprobe.moments.comoments import panels
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.probes.ridge.solvers.dual import RowBasis
from everyprobe.probes.ridge.solvers.interface import Eigenbasis, TooCoarse
from everyprobe.probes.whitening import whitening

_WIDE, _SIZE_PER_FACTOR = 700, 80  # the least size of A, in all and for each factor
_VERY_WIDE = 3_000  # only from this size is a space for every penalty quicker than reducing A
# Bounds on the squared error of the predictions, as a share of any task's variance.
_EXACT, _FOR_CHOOSING, _ROUGH = 1e-15, 1e-6, 1e-4
_IN_SINGLE = 1e-15  # for each row and task. An error's pull on an R² averages out over the rows
# Penalties, as shares of A's mean eigenvalue.
_FAINT, _LEAST, _LEAST_IN_SINGLE = 1e-4, 1e-9, 1e-5
_REACH, _PATIENCE = 10, 6  # a penalty so far from each factor gets its own, after so many steps
_SOUNDINGS = 3
_FIRST_SHIFT = 3  # times the least penalty. It takes the fewest steps on networks' features
_MOST_FAINT = 0.1  # of the directions among the rows, for float32 to be trusted
_NEW = 1e-3  # of a unit vector: less of it outside the space adds nothing


def suits(train: Moments) -> bool:
    return _size(train) >= max(_WIDE, _SIZE_PER_FACTOR * len(train.mean[train.factors]))


def beats_factors(equations: Equations, n_penalties: int) -> bool:
    """Whether it fits these penalties sooner than a Cholesky factor for each would."""
    has_begun = "subspace" in equations.progress
    return bool(len(equations.live)) and suits(equations.train) and (n_penalties > 1 or has_begun)


def _size(train: Moments) -> int:
    if isinstance(train, Factored):
        return 0 if train.qr else min(train.n_features, train.height)
    return train.n_features


def by_subspace(equations: Equations, penalties: Floats, shares: Floats) -> Eigenbasis | None:
    """For penalties of which none is near 0. It goes on from any search on the same rows.

    `shares`, (penalties, n, n), project the factors on the tasks that each penalty serves. Its
    solution is then accurate for those alone.
    """
    space = Subspace(equations, shares)
    tolerance = _EXACT
    if equations.objective.single:
        if not space.converge(penalties, _ROUGH):
            return None
        space.refresh()
        tolerance = _IN_SINGLE * equations.train.effective_count * space.n_tasks
    return space.solver(penalties) if space.converge(penalties, tolerance) else None


def ever_lower(
    equations: Equations, grid: Floats, sounding: bool
) -> Iterator[tuple[Eigenbasis, int]]:
    """Solvers for a search, each with the place in the grid from which on it is accurate.

    Below that place it is rough. With `sounding`, a few solves at a faint penalty keep it from
    overlooking a signal in the faint directions of the features.
    """
    if len(grid) < 2 or not suits(equations.train):
        return
    space = Subspace(equations)
    if sounding and not space.sound_out():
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


@dataclass(eq=False)
class _Grown:
    """What a space has come to. It holds neither the rows nor A, so a fold can keep it."""

    basis: Floats  # (r, size): a row for each vector of V
    outside: Floats  # (r, size): the same for the part of AV that lies outside the space
    within: Floats  # (r, r): V'AV
    factors: dict[float, Callable[[Floats], Floats]] = field(default_factory=dict)  # by shift


class Subspace:
    def __init__(self, equations: Equations, shares: Floats | None = None) -> None:
        self._equations, train = equations, equations.train
        self._among_rows = isinstance(train, Factored)
        self._gram: AnyArray  # A, once its rows and its columns are divided by the unit
        if self._among_rows:
            rows = equations.rows
            self._gram, self._right = rows.products_with(rows), rows.factors
            self._unit = np.ones(len(self._gram))
        else:
            (self._gram, cross), self._unit = equations.unscaled(), equations.unit
            self._right = cross / self._unit[:, None]
            if equations.objective.single:  # which halves the memory that each step reads
                self._gram, self._unit = _in_single(self._gram, self._unit), np.ones(len(cross))
        spread = train.of_factors().products_about(equations.centre[train.factors])
        tasks = whitening(spread)
        self._served = tasks[None] if shares is None else shares @ tasks
        self.size, self.n_tasks = len(self._right), tasks.shape[1]
        self.trace = float(self._gram.diagonal() @ self._unit**-2)
        none = np.empty((0, self.size))
        self._grown = equations.progress.setdefault(
            "subspace", _Grown(none, none, np.empty((0, 0)))
        )
        self._extend((self._right @ tasks).T)

    def sound_out(self) -> bool:
        """Each solve at a faint penalty raises the faintest directions above the others."""
        faint = _FAINT * self.trace / self.size
        solve = self._factor(faint)
        if solve is None or not len(self._grown.basis):
            return False
        if self._among_rows and self._equations.objective.single:
            # Features that leave so many directions faint may hold a signal which float32 loses.
            probes = np.random.default_rng(0).choice([-1.0, 1.0], (self.size, _SOUNDINGS))
            if faint * np.mean(probes * solve(probes)) > _MOST_FAINT:
                raise TooCoarse
        for _ in range(_SOUNDINGS):
            (residuals,) = self._residuals(np.array([faint * _FAINT]))
            if self._extend(solve(residuals.T).T) is None:
                return False
        return True

    def converge(self, penalties: Floats, tolerance: float) -> bool:
        """Grow the space until it solves for these. False if that would cost too much."""
        factors = self._grown.factors
        if not len(self._grown.basis) or penalties[0] < _LEAST * self.trace / self.size:
            return False
        largest_errors = []
        for step in range(self.size):
            residuals = self._residuals(penalties)
            errors = np.einsum("pij,pij->p", residuals, residuals)
            if not self._among_rows:  # the predictions' squared error is at most |r|² / 4p
                errors /= 4 * penalties
            if errors.max() <= tolerance:
                return True
            largest_errors.append(errors.max())
            if step >= 2 * _PATIENCE and errors.max() > largest_errors[-2 * _PATIENCE] / 10:
                return False  # the rounding holds it up
            worst = float(penalties[errors.argmax()])
            due = step % _PATIENCE == _PATIENCE - 1
            shift = self._shift_for(worst, penalties, due and _is_slow(largest_errors, tolerance))
            if shift not in factors:
                solve = self._factor(shift)
                if solve is None:
                    return False
                factors[shift] = solve
            # Where each penalty has tasks of its own, one block holds all their residuals.
            largest = residuals.sum(axis=0) if len(self._served) > 1 else residuals[errors.argmax()]
            # The residuals themselves serve the penalties that lie far above the factor's.
            if not self._extend(np.vstack([factors[shift](largest.T).T, largest])):
                return False
        return False

    def refresh(self) -> None:
        """Multiply A anew, by the eigenvectors of V'AV.

        The rounding of a product is in proportion to its size. The first vectors mix loud and faint
        directions, so the loud ones' rounding would otherwise pass into the solutions.
        """
        grown = self._grown
        grown.basis = np.linalg.eigh(grown.within)[1].T @ grown.basis
        images = self._images(grown.basis)
        inside = images @ grown.basis.T
        grown.outside = images - inside @ grown.basis
        grown.within = np.triu(inside) + np.triu(inside, 1).T  # each from the fainter of its two

    def solver(self, penalties: Floats) -> Eigenbasis:
        """The best solutions within the space, from the eigenvectors of V'AV."""
        equations = self._equations
        values, mixing = np.linalg.eigh(self._grown.within)
        kept = values > equations.floor * values[-1]
        values, span = values[kept], self._grown.basis.T @ mixing[:, kept]
        cross = span.T @ self._right
        if not self._among_rows:
            return Eigenbasis(equations, penalties, len(values), values, span, cross, partial=True)
        span, cross = span / values**0.5, cross * values[:, None] ** 0.5
        return RowBasis(equations, penalties, len(values), values, span, cross, partial=True)

    def _shift_for(self, worst: float, penalties: Floats, slow: bool) -> float:
        """The penalty of the Cholesky factor that should serve the one with the largest error."""
        if not self._grown.factors:
            return float(min(_FIRST_SHIFT * penalties[0], math.sqrt(penalties[0] * penalties[-1])))
        distances = {shift: abs(math.log(shift / worst)) for shift in self._grown.factors}
        nearest = min(distances, key=distances.__getitem__)
        return worst if slow and distances[nearest] > math.log(_REACH) else nearest

    def _residuals(self, penalties: Floats) -> Floats:
        """(penalties, tasks, size), of the best solutions within the space."""
        grown = self._grown
        values, mixing = np.linalg.eigh(grown.within)
        cross = self._served.transpose(0, 2, 1) @ (self._right.T @ grown.basis.T @ mixing)
        scaled = cross / (values + penalties[:, None, None])
        solutions = scaled.reshape(-1, len(values)) @ mixing.T
        # (A + p)Vy - B is the part of AVy that lies outside the space.
        return np.asarray((solutions @ grown.outside).reshape(len(penalties), -1, self.size))

    def _extend(self, vectors: Floats) -> int | None:
        """How many of these were new, or None if the space is full."""
        grown, lengths = self._grown, np.linalg.norm(vectors, axis=1)
        old, new = len(grown.basis), vectors[lengths > 0] / lengths[lengths > 0, None]
        for least in (_NEW**4, _NEW, _NEW):
            new = new - new @ grown.basis.T @ grown.basis
            sizes, mixes = np.linalg.eigh(new @ new.T)
            new = (mixes[:, sizes > least] / sizes[sizes > least] ** 0.5).T @ new
            if least == _NEW and (sizes > 1 / 2).all():  # so little was taken out that none is left
                break
        if old + len(new) > self.size // 2:
            return None
        if not len(new):
            return 0
        images = self._images(new)
        grown.basis = np.vstack([grown.basis, new])
        inside = images @ grown.basis.T
        grown.outside -= grown.outside @ new.T @ new
        grown.outside = np.vstack([grown.outside, images - inside @ grown.basis])
        grown.within = np.pad(grown.within, (0, len(new)))
        grown.within[old:], grown.within[:, old:] = inside, inside.T
        return len(new)

    def _images(self, vectors: Floats) -> Floats:
        images = np.asarray(vectors / self._unit, self._gram.dtype) @ self._gram
        return np.asarray(images / self._unit)

    def _factor(self, shift: float) -> Callable[[Floats], Floats] | None:
        """It only proposes directions, so single precision will mostly do."""
        single = shift > _LEAST_IN_SINGLE * self.trace / len(self._gram)
        ridge, unit = shift * self._unit**2, self._unit[:, None]
        in_single = cholesky(self._gram, ridge, None, np.float32) if single else None
        solve = in_single or cholesky(self._gram, ridge, None)
        return (lambda right: solve(right * unit) * unit) if solve else None


def _is_slow(errors: list[float], tolerance: float) -> bool:
    """Whether as many steps again, at the pace of the last ones, would still fall short."""
    return errors[-1] * errors[-1] / errors[-_PATIENCE] > tolerance


def _in_single(gram: Floats, unit: Floats) -> AnyArray:
    standard = np.empty(gram.shape, np.float32)
    for rows in panels(len(gram)):
        np.multiply(gram[rows] / unit[rows, None], 1 / unit, standard[rows], casting="same_kind")
    return standard
