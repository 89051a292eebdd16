"""Solving with XX', as W = X'(XX' + ridge)⁻¹Z. It suits fewer rows than features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.moments import Factored, Moments
from everyprobe.probes.ridge.equations import Equations
from everyprobe.probes.ridge.solvers.cholesky import cholesky
from everyprobe.probes.ridge.solvers.interface import Eigenbasis, Solved, Solver, TooCoarse

# Past this condition number, XX' gives way to the SVD, which no later pass could improve on.
_LARGEST_CONDITION = 1e7
# The share by which refining may still move the weights. What is left is far less again.
_SETTLED, _SETTLED_IN_SINGLE = 1e-9, 1e-6
_STEPS_IN_SINGLE = 4


@dataclass(frozen=True, eq=False)
class RowBasis(Eigenbasis):
    """Its span mixes the rows, and V is X' times that, which costs too much to form."""

    @cached_property
    def vectors(self) -> Floats:
        return self.equations.rows.combined(self.span)[self.equations.live]

    def weights(self, solutions: Floats) -> Floats:
        return self.equations.rows.combined(self.span @ solutions)[self.equations.live]

    def misfits(self, solutions: Floats, weights: Floats) -> Floats | None:
        if not self.equations.objective.single:
            return None
        on_all = np.zeros((self.equations.train.n_features, weights.shape[1]))
        on_all[self.equations.live] = weights
        # X = U diag(s) V' and the span is U diag(1 / s), so XW should be U diag(s) V'W.
        expected = self.span @ (self.values[:, None] * solutions)
        return np.asarray(self.equations.rows.times(on_all) - expected)

    def _products(self, scored: Moments) -> tuple[Floats, Floats]:
        if not isinstance(scored, Factored):
            return super()._products(scored)
        rows = self.equations.rows
        others = rows.beside(scored.pieces_about(self.equations.centre))
        products = others.products_with(rows)
        along = np.asarray(products @ self.span.astype(products.dtype, copy=False), np.float64)
        return along.T @ along, along.T @ others.factors


def by_cholesky(equations: Equations, penalties: Floats) -> Solver | None:
    """For one penalty. Centred rows are always dependent, so refining it also checks it."""
    rows, ridge, objective = equations.rows, penalties[0], equations.objective
    solve = cholesky(rows.products_with(rows), ridge, None, objective.dtype)
    if solve is not None:
        dual = solve(rows.factors)
        weights = rows.combined(dual)
        settled = _SETTLED_IN_SINGLE if objective.single else _SETTLED
        for _ in range(_STEPS_IN_SINGLE if objective.single else 1):
            dual_step = solve(rows.factors - rows.times(weights) - ridge * dual)
            step = rows.combined(dual_step)
            dual, weights = dual + dual_step, weights + step
            step_sizes, weight_sizes = np.linalg.norm([step, weights], axis=1)
            if (step_sizes <= settled * weight_sizes).all():
                return Solved(equations, penalties, equations.full_rank, weights[equations.live])
    if objective.single:  # no other solver would make more of the same products
        raise TooCoarse
    return None


def by_eigenvectors(equations: Equations, penalties: Floats) -> Eigenbasis | None:
    """For any penalties. With XX' = U diag(s²) U', the eigenvectors of X'X are X'U diag(1 / s)."""
    rows = equations.rows
    values, left = np.linalg.eigh(np.asarray(rows.products_with(rows), np.float64))
    first = len(values) - equations.full_rank  # the others are 0, since the rows are centred
    if not 0 <= first < len(values) or values[first] * _LARGEST_CONDITION <= values[-1]:
        return None
    sizes, left = values[first:] ** 0.5, left[:, first:]
    cross = sizes[:, None] * (left.T @ rows.factors)
    return RowBasis(equations, penalties, equations.full_rank, values[first:], left / sizes, cross)
