"""Coordinates in which a probe's penalised products are diagonal, so that a refit is cheap."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.moments import Moments
from everyprobe.probes.ridge.controls import Controlled, Problem
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.solvers.choice import diagonalise


@dataclass(frozen=True, eq=False)
class Basis:
    """A probe is its coefficients A (rank, n). It predicts (x - centre) @ vectors @ A + A[-1]."""

    vectors: Floats  # (d, rank). The last is 0: its coefficient is the intercept
    centre: Floats  # (d,)
    values: Floats  # (rank,): the diagonal. It is infinite for an intercept that is not fitted
    n_penalised: int  # the first coordinates are the features', and the controls' follow
    costs: Floats  # (k, rank): the controls' penalty is |costs @ A|²
    among: Floats | None  # the coordinates' products on the held-out rows

    @classmethod
    def of(cls, train: Moments, problem: Problem, held_out: Moments | None) -> "Basis":
        equations = problem.equations()
        solver = diagonalise(equations, np.ones(2))
        d, intercept = train.n_features, problem.objective.intercept
        vectors, costs = equations.in_own_units(solver.vectors), np.empty((0, 1))
        if isinstance(problem, Controlled):
            of_controls = np.pad(problem.basis, [(train.controls.start, 0), (0, 0)])
            vectors = np.hstack([problem.lifted(vectors), of_controls])
            costs = problem.costs[:, None]
        vectors = np.pad(vectors, [(0, 0), (0, 1)])
        values = np.ones(vectors.shape[1])
        values[: solver.rank] = solver.values
        values[-1] = train.mass if intercept else np.inf
        centre, among = train.mean * intercept, None
        if held_out:
            padded = np.pad(vectors, [(0, len(centre) - d), (0, 0)])
            among = held_out.products_along(padded, centre)
            among[-1] = among[:, -1] = held_out.mass * (held_out.mean - centre)[:d] @ vectors
            among[-1, -1] = held_out.mass
        return cls(
            vectors=vectors,
            centre=centre[:d],
            values=values,
            n_penalised=solver.rank,
            costs=costs * vectors[train.controls],
            among=among,
        )

    @property
    def finite_values(self) -> Floats:
        return np.nan_to_num(self.values, posinf=0)

    def weights(self, coefficients: Floats, origin: Floats) -> Floats:
        """Those of [x - origin, 1]."""
        slopes = self.vectors @ coefficients
        return np.vstack([slopes, coefficients[-1] + (origin - self.centre) @ slopes])

    def coordinates(self, products: Floats, origin: Floats) -> Floats:
        """Products with [x - origin, 1], as products with the coordinates."""
        recentred = products[:-1] + np.outer(origin - self.centre, products[-1])
        turned: Floats = self.vectors.T @ recentred
        turned[-1] = products[-1]
        return turned

    def cross(self, coefficients: Floats, step: Floats) -> Floats:
        """The products with labels that are these predictions, plus errors with products `step`."""
        penalised = self.finite_values[:, None] * coefficients
        return np.asarray(penalised - self.costs.T @ (self.costs @ coefficients) + step)

    def scales(self, ridges: Floats) -> Floats:
        """(ridges, rank): what each multiplies the cross products by."""
        penalised = np.arange(len(self.values)) < self.n_penalised
        return np.asarray(1 / (self.values + np.where(penalised, ridges[:, None], 0)))

    def solved(self, cross: Floats, penalties: Penalties) -> Floats:
        scales = self.scales(np.append(penalties.pool, penalties.apart))
        pooled, changes = scales[0], (scales[1:] - scales[0]).T
        apart = (cross @ penalties.tasks * changes) @ penalties.duals.T
        return np.asarray(cross * pooled[:, None] + apart)
