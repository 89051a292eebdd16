"""Controls K beside the features: minimise |Z - XW - KV|² + ridge |W|² + their own penalty.

With B the regression of [X, Z] on K, that is the usual ridge regression of Z - KB on X - KB, so
every solver serves. At an infinite ridge it leaves the probe of the controls alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Dense, Moments
from everyprobe.probes.ridge.directions import MANY_FACTORS, Penalties
from everyprobe.probes.ridge.equations import Equations, Objective, Progress
from everyprobe.probes.ridge.regression import LinearModel, Regression, regress

# Controls need no penalty if they are few or have many rows each, but always need some rows each.
_FEW, _ROWS_EACH, _LEAST_ROWS_EACH = 32, 100, 4
_ALIKE = 4  # penalties within this factor of each other share one fit
_ENDLESS = 1e9  # times the rows' mass: it stands in for an infinite penalty
_ROUNDING = 1e-12  # of a sum of squares


class ControlPenalty(NamedTuple):
    ridge: float
    projection: Floats | None = None  # (n, n): on the directions that it serves, unless on all


NO_PENALTY = (ControlPenalty(0.0),)


def are_many(blocks: Sequence[Moments]) -> bool:
    """Whether the controls need a penalty."""
    count = sum(block.effective_count for block in blocks)
    return blocks[0].n_controls > min(max(_FEW, count / _ROWS_EACH), count / _LEAST_ROWS_EACH)


def grouped(penalties: Penalties, mass: float) -> list[ControlPenalty]:
    """The controls' own penalties by direction, from the least. Alike ones share the least."""
    n = len(penalties.tasks)
    ridges = [penalties.pool, *penalties.apart]
    pairs = zip(penalties.tasks.T, penalties.duals.T, strict=True)
    projections = [np.outer(task, dual) for task, dual in pairs]
    projections = [np.eye(n) - sum(projections), *projections]
    groups: list[ControlPenalty] = []
    for at in np.argsort(ridges):
        ridge, projection = min(float(ridges[at]), _ENDLESS * mass), projections[at]
        if groups and (ridge <= _ALIKE * groups[-1].ridge or n > MANY_FACTORS):
            ridge, earlier = groups.pop()
            projection = projection + earlier
        groups.append(ControlPenalty(ridge, projection))
    return groups


def combined(fits: Sequence[Regression], penalties: Sequence[ControlPenalty]) -> Regression:
    """Each fit serves the directions that have its penalty."""
    if len(fits) == 1:
        return fits[0]

    def summed(models: Sequence[LinearModel]) -> LinearModel:
        pairs = zip(models, penalties, strict=True)
        parts = [model.weights @ np.asarray(penalty.projection) for model, penalty in pairs]
        return replace(models[0], weights=np.sum(parts, axis=0))

    return replace(
        max(fits, key=lambda fit: fit.rounding),
        model=summed([fit.model for fit in fits]),
        of_controls=summed([fit.of_controls for fit in fits if fit.of_controls]),
        misfit=max(fit.misfit for fit in fits),
    )


@dataclass(frozen=True, eq=False)
class Problem:
    """The regression of one probe, as the solvers see it: with any controls taken out."""

    train: Moments
    objective: Objective

    @staticmethod
    def of(train: Moments, objective: Objective, controls_ridge: float) -> "Problem":
        if not train.n_controls:
            return Problem(train, objective)
        return Controlled.taking_out(train, objective, controls_ridge)

    def equations(self) -> Equations:
        return Equations.of(self.train, self.objective, penalised=True)

    def in_its_terms(self, rows: Moments) -> Moments:
        """Other rows, changed as those of `train` were."""
        return rows

    def fit(self, penalties: Penalties, progress: Progress) -> Regression:
        return regress(self.train, penalties, self.objective, progress)


@dataclass(frozen=True, eq=False)
class Controlled(Problem):
    rest: Ints  # the columns that are no controls
    slopes: Floats  # (k, d + n): B
    scales: Floats  # (d + n,): what each column is multiplied by, once the controls are out
    centre: Floats
    basis: Floats  # (k, rank): it whitens the penalised products of the controls
    costs: Floats  # (k,): their penalty is |costs × V|²

    @classmethod
    def taking_out(cls, train: Moments, objective: Objective, ridge: float) -> "Controlled":
        controls, d = train.controls, train.controls.start
        rest = np.r_[:d, controls.stop : len(train.mean)]
        centre = train.mean * objective.intercept
        shift = train.mean - centre
        products = train.among(controls, slice(None))
        products = products + train.mass * np.outer(shift[controls], shift)
        unit = np.sqrt(np.maximum(train.squares[controls], 0) / train.mass)
        unit = np.where((unit > 0) & (objective.standardize or not ridge), unit, 1)
        values, vectors = np.linalg.eigh(products[:, controls] / unit / unit[:, None])
        kept = values > _ROUNDING * values[-1]
        basis = vectors[:, kept] / np.sqrt(values[kept] + ridge) / unit[:, None]
        explained = basis.T @ products[:, rest]

        # Features keep the unit that they have without controls. One that those determine goes.
        equations = Equations.of(train, objective, penalised=True)
        live = equations.live[equations.live < d]
        squares = train.squares + train.mass * shift**2
        scales = np.ones(len(rest))
        scales[:d] = 0
        scales[live] = 1 / equations.unit[: len(live)]
        scales[:d] *= np.sum(explained[:, :d] ** 2, axis=0) < (1 - _ROUNDING) * squares[:d]

        problem = cls(
            train=train,
            objective=replace(objective, standardize=False, row_products=None),
            rest=rest,
            slopes=basis @ explained,
            scales=scales,
            centre=centre,
            basis=basis,
            costs=ridge**0.5 * unit,
        )
        if ridge:
            penalty_rows = problem.costs[:, None] * problem.slopes
            return replace(problem, train=problem.in_its_terms(train, penalty_rows))
        left = replace(
            problem.in_its_terms(train),
            count=max(train.count - int(kept.sum()), 1),  # each control uses up a row
            weights=(train.mass, train.mass**2 / train.effective_count),
        )
        return replace(problem, train=left)

    def in_its_terms(self, rows: Moments, more_rows: Floats | None = None) -> Moments:
        """The moments of ([X, Z] - KB) × scales, plus the products of any `more_rows`."""
        controls, rest, slopes = rows.controls, self.rest, self.slopes
        d = controls.start
        more_rows = slopes[:0] if more_rows is None else more_rows
        mean = (rows.mean[rest] - rows.mean[controls] @ slopes) * self.scales
        left = replace(rows, n_features=d, n_controls=0, mean=mean)
        if not isinstance(left, Dense):
            root = left.root
            root = np.vstack([root[:, rest] - root[:, controls] @ slopes, more_rows])
            return replace(left, pieces=(root * self.scales,))
        # With H = K'K B / 2 - K'[X, Z], the scatter gains B'H + H'B.
        half = left.among(controls, controls) @ slopes / 2 - left.among(controls, rest)
        scatter = np.vstack([slopes, half, more_rows]).T @ np.vstack([half, slopes, more_rows])
        scatter[:d, :d] += left.scatter[:d, :d]
        scatter[:d, d:] += left.scatter[:d, rows.factors]
        scatter[d:, :d] += left.scatter[rows.factors, :d]
        scatter[d:, d:] += left.scatter[rows.factors, rows.factors]
        scatter *= self.scales
        scatter *= self.scales[:, None]
        return replace(left, scatter=scatter)

    def fit(self, penalties: Penalties, progress: Progress) -> Regression:
        fit, d = super().fit(penalties, progress), self.train.n_features
        weights = self.lifted(fit.model.weights)
        weights[d:] += self.slopes[:, d:]
        of_controls = LinearModel(self.slopes[:, d:], self.centre[d:])
        return replace(fit, model=LinearModel(weights, self.centre), of_controls=of_controls)

    def lifted(self, weights: Floats) -> Floats:
        """Weights on the features of `train`, as weights on the features and the controls."""
        on_features = weights * self.scales[: len(weights), None]
        return np.vstack([on_features, -self.slopes[:, : len(weights)] @ on_features])
