"""Ridge probes for all the factors at once, fitted and scored from moments."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.options import Settings
from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Factored, Moments, of_controls
from everyprobe.probes.nonlinear.kernel import Kernel
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import EPSILON, Equations
from everyprobe.probes.ridge.solvers import subspace
from everyprobe.probes.ridge.solvers.choice import factorise
from everyprobe.rows import Matrix

_TRUSTED_ROUNDING = 1e-6  # in R²
_FEW_PENALTIES = 6  # up to this many are solved one by one
_PREDICT_ROWS = 4_096


@dataclass(frozen=True, eq=False)
class Probe:
    weights: Floats  # (d, n), with any controls as the last features
    centre: Floats  # (d + n,): the training means, or zeros without an intercept
    kernel: Kernel | None = None  # where there is one, the d features are its own

    def predict(
        self, features: Matrix, rows: Ints | None = None, controls: Matrix | None = None
    ) -> Floats:
        rows = np.arange(len(features)) if rows is None else rows
        d, n = self.weights.shape
        predicted = np.empty((len(rows), n))
        for start in range(0, len(rows), _PREDICT_ROWS):
            span = slice(start, start + _PREDICT_ROWS)
            own = self.kernel(features[rows[span]]) if self.kernel else features[rows[span]]
            own = own if controls is None else np.hstack([own, controls[rows[span]]])
            predicted[span] = (own - self.centre[:d]) @ self.weights
        predicted += self.centre[d:]
        return predicted

    def residual_products(self, scored: Moments) -> Floats:
        """U'U, where U holds the probe's residuals on the scored rows."""
        weights, own, factors = self.weights, scored.features, scored.factors
        if isinstance(scored, Factored):
            rows = scored.root_about(self.centre)
            rows = rows[:, factors] - rows[:, own] @ weights
            return rows.T @ rows
        shift = scored.mass**0.5 * (scored.mean - self.centre)
        bias = shift[factors] - shift[own] @ weights
        half = (weights.T @ scored.scatter[own, own] / 2 - scored.scatter[factors, own]) @ weights
        return np.asarray(half + half.T + scored.scatter[factors, factors] + np.outer(bias, bias))


@dataclass(frozen=True, eq=False)
class Fit:
    probe: Probe
    dropped: int  # directions of the features that were lost in rounding
    rounding: float  # about how far it can move an R²
    well_conditioned: bool
    controls: Probe | None = None  # the probe of those alone

    def errors(self, scored: Moments) -> list[Floats]:
        """The products of the probe's residuals, and then those of any controls alone."""
        alone = [self.controls.residual_products(of_controls(scored))] if self.controls else []
        return [self.probe.residual_products(scored), *alone]


def fit(
    train: Moments, penalties: Penalties, settings: Settings, without: Ints | None = None
) -> Fit:
    """StandardScaler, then Ridge. A penalty of 0 gives the least-squares fit of smallest norm."""
    distinct = np.unique([each for each in (penalties.pool, *penalties.own) if each < np.inf])
    together = len(distinct) > (1 if subspace.suits(train) and distinct.all() else _FEW_PENALTIES)
    found, solvers = {np.inf: np.zeros((train.n_features, len(penalties.tasks)))}, []
    for own in [distinct] if together else distinct[:, None]:
        equations = Equations.of(train, settings, bool(own.any()), without)
        solvers.append(solver := factorise(equations, own))
        found |= zip(
            own, np.hsplit(equations.in_own_units(solver.weights()), len(own)), strict=True
        )
    weights = pooled = found[penalties.pool]
    for each in np.unique(penalties.own):
        tasks, duals = (
            part[:, penalties.own == each] for part in (penalties.tasks, penalties.duals)
        )
        weights = weights + (found[each] - pooled) @ tasks @ duals.T
    # A prediction whose terms cancel each other magnifies their rounding.
    terms = np.sum((np.sqrt(np.abs(train.squares[train.features, None])) * weights) ** 2, axis=0)
    labels = train.squares[train.factors]
    growth = np.max(terms[labels > 0] / labels[labels > 0], initial=0)
    grown, stable = zip((0.0, True), *(each.rounding(growth) for each in solvers), strict=True)
    probe = Probe(weights, train.mean if settings.intercept else np.zeros_like(train.mean))
    rounding, lost = float(EPSILON * max(grown)), max((each.lost for each in solvers), default=0)
    return Fit(probe, lost, rounding, all(stable) and rounding < _TRUSTED_ROUNDING)
