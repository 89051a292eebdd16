"""One ridge regression for all the factors at once, fitted and scored from moments."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from everyprobe.core.types import AnyArray, Floats
from everyprobe.moments.comoments import Factored, Moments
from everyprobe.probes.interface import Model
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import Equations, Objective, Progress
from everyprobe.probes.ridge.solvers.choice import solvers_for
from everyprobe.probes.whitening import whitening

_TRUSTED_ROUNDING = 1e-6  # in R²


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    weights: Floats  # (d, n), with any controls as the last features
    centre: Floats  # (d + n,): the training means, or zeros without an intercept

    @staticmethod
    def of(model: Model) -> "LinearModel":
        """A model that is known to be linear."""
        assert isinstance(model, LinearModel)
        return model

    def __call__(self, features: AnyArray, controls: AnyArray | None) -> Floats:
        d = len(self.weights)
        inputs = features if controls is None else np.hstack([features, controls])
        predicted: Floats = (inputs - self.centre[:d]) @ self.weights
        predicted += self.centre[d:]
        return predicted

    def residual_products(self, scored: Moments) -> Floats:
        """U'U for the errors U = Z - XW on the scored rows: Z'Z - Z'XW - W'X'Z + W'X'XW."""
        weights, features, factors = self.weights, scored.features, scored.factors
        if isinstance(scored, Factored):
            pieces = scored.pieces_about(self.centre)
            errors = np.vstack([part[:, factors] - part[:, features] @ weights for part in pieces])
            return errors.T @ errors
        shift = scored.mass**0.5 * (scored.mean - self.centre)
        bias = shift[factors] - shift[features] @ weights
        scatter = scored.scatter
        half = (weights.T @ scatter[features, features] / 2 - scatter[factors, features]) @ weights
        return np.asarray(half + half.T + scatter[factors, factors] + np.outer(bias, bias))


@dataclass(frozen=True, eq=False)
class Regression:
    model: LinearModel
    dropped: int  # directions of the features that were lost in rounding
    rounding: float  # about how far it can move an R²
    well_conditioned: bool
    of_controls: LinearModel | None = None  # the model of those alone
    misfit: float = 0.0  # about how far a float32 XX' can move an R²


def regress(
    train: Moments, penalties: Penalties, objective: Objective, progress: Progress | None = None
) -> Regression:
    """StandardScaler, then Ridge. A penalty of 0 gives the least-squares fit of smallest norm."""
    weights, misfits = np.zeros((train.n_features, len(penalties.tasks))), []
    equations = cache(partial(Equations.of, train, objective, progress=progress))
    solvers = solvers_for(equations, penalties)
    for solver in solvers:
        by_penalty = np.hsplit(solver.solutions(), len(solver.penalties))
        mixed = penalties.mixed(dict(zip(solver.penalties, by_penalty, strict=True)))
        on_live = solver.weights(mixed)
        weights += solver.equations.in_own_units(on_live)
        if (misfit := solver.misfits(mixed, on_live)) is not None:
            misfits.append(misfit)

    cancellation = _cancellation(train, weights)
    rounding = max((solver.rounding(cancellation) for solver in solvers), default=0.0)
    return Regression(
        LinearModel(weights, train.mean if objective.intercept else np.zeros_like(train.mean)),
        dropped=max((solver.lost for solver in solvers), default=0),
        rounding=rounding,
        well_conditioned=all(solver.stable for solver in solvers) and rounding < _TRUSTED_ROUNDING,
        misfit=_pull_on_r2(np.sum(misfits, axis=0), train) if misfits else 0.0,
    )


def _pull_on_r2(misfits: Floats, train: Moments) -> float:
    """Misfits are independent of a probe's errors, so their products mostly cancel over the rows.

    What is left is a random matrix over the tasks, whose norm has these two terms.
    """
    sizes = np.linalg.norm(misfits @ whitening(train.of_factors().scatter), axis=0)
    return float((np.linalg.norm(sizes) + 2 * sizes.max(initial=0)) / train.effective_count**0.5)


def _cancellation(train: Moments, weights: Floats) -> float:
    """How much larger a prediction's terms are than its factor, squared. It magnifies rounding."""
    feature_lengths = np.sqrt(np.abs(train.squares[train.features, None]))
    terms = np.sum((feature_lengths * weights) ** 2, axis=0)
    labels = train.squares[train.factors]
    return float(np.max(terms[labels > 0] / labels[labels > 0], initial=0))
