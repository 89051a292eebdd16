"""Coordinates in which a probe's penalised products are diagonal, so that a refit is cheap."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.moments import Moments
from everyprobe.probes.ridge.controls import Controlled, Partial
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import Equations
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
    def of(cls, train: Moments, less: Partial, without: Ints, held: Moments | None) -> "Basis":
        equations = Equations.of(less.train, less.settings, True, without)
        solver, d = diagonalise(equations, np.ones(2)), train.n_features
        vectors, costs = equations.in_own_units(solver.vectors), np.empty((0, 1))
        if isinstance(less, Controlled):
            controls = np.pad(less.basis, [(train.controls.start, 0), (0, 0)])
            vectors, costs = np.hstack([less.lifted(vectors), controls]), less.costs[:, None]
        vectors, intercept = np.pad(vectors, [(0, 0), (0, 1)]), less.settings.intercept
        values = np.ones(vectors.shape[1])
        values[: solver.rank], values[-1] = solver.values, train.mass if intercept else np.inf
        centre, among = train.mean * intercept, None
        if held:
            among = held.products_along(np.pad(vectors, [(0, len(centre) - d), (0, 0)]), centre)
            among[-1] = among[:, -1] = held.mass * (held.mean - centre)[:d] @ vectors
            among[-1, -1] = held.mass
        return cls(vectors, centre[:d], values, solver.rank, costs * vectors[train.controls], among)

    def weights(self, coefficients: Floats, origin: Floats) -> Floats:
        """Those of [x - origin, 1]."""
        own = self.vectors @ coefficients
        return np.vstack([own, coefficients[-1] + (origin - self.centre) @ own])

    def coordinates(self, products: Floats, origin: Floats) -> Floats:
        """Products with [x - origin, 1], as products with the coordinates."""
        own = self.vectors.T @ (products[:-1] + np.outer(origin - self.centre, products[-1]))
        own[-1] = products[-1]
        return np.asarray(own)

    def cross(self, coefficients: Floats, step: Floats) -> Floats:
        """The products with labels that are these predictions, plus errors with products `step`."""
        own = np.nan_to_num(self.values, posinf=0)[:, None] * coefficients
        return np.asarray(own - self.costs.T @ (self.costs @ coefficients) + step)

    def scales(self, ridges: Floats) -> Floats:
        """(ridges, rank): what each multiplies the cross products by."""
        penalised = np.arange(len(self.values)) < self.n_penalised
        return np.asarray(1 / (self.values + np.where(penalised, ridges[:, None], 0)))

    def solved(self, cross: Floats, penalties: Penalties) -> Floats:
        pool, *own = self.scales(np.append(penalties.pool, penalties.own))
        changes = np.reshape(own, (-1, len(pool))).T - pool[:, None]
        apart = (cross @ penalties.tasks * changes) @ penalties.duals.T
        return np.asarray(cross * pool[:, None] + apart)
