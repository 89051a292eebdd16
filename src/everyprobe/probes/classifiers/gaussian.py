"""The softmax that suits Gaussian classes of one shape, which is linear discriminant analysis.

It follows from the moments of all the training rows. So it serves where the classes are so many
that a sample holds too few rows of each to fit a softmax on.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.moments import BlockMoments, Moments, pool
from everyprobe.moments.comoments import Complements, by_fold
from everyprobe.probes.classifiers.multinomial import NEVER, Logits, as_fitted
from everyprobe.probes.classifiers.targets import Target
from everyprobe.probes.interface import Fitted
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.regression import regress
from everyprobe.rows import FoldPlan

_LEAST_SPREAD = 1e-6  # of a class's predictions, so that a perfect probe can be inverted


def fit_gaussian(
    targets: Sequence[Target], moments: BlockMoments, plan: FoldPlan, objective: Objective
) -> tuple[Fitted, bool]:
    """As `fit_softmax`."""
    objective = replace(objective, intercept=True)

    def fit(train: Moments) -> list[Logits]:
        penalties = Penalties.shared(float(objective.ridge), len(train.mean[train.factors]))
        ridge = regress(train, penalties, objective).model.weights
        return [_logits(train, ridge, target) for target in targets]

    folds = {fold: pool(blocks) for fold, blocks in by_fold(moments).items()}
    if not plan.cross_validated:
        return as_fitted({None: fit(pool([*folds.values()]))})
    others = Complements([*folds.values()])
    return as_fitted({fold: fit(others.without(place)) for place, fold in enumerate(folds)})


def _logits(train: Moments, ridge: Floats, target: Target) -> Logits:
    """The scatter within the classes is the whole less C D⁻¹ C', for their sums C and sizes D.

    By Woodbury's identity, its inverse needs only the ridge probe's weights.
    """
    origin = target.scores(np.zeros((1, ridge.shape[1])))
    shares = target.scores(train.mean[None, train.factors])[0]
    seen = np.flatnonzero(shares > 1e-12)
    sums, ridge = ((target.scores(one) - origin)[:, seen] for one in (train.cross(), ridge))
    sizes = train.mass * shares[seen]
    within = np.diag(sizes * (1 + _LEAST_SPREAD)) - sums.T @ ridge
    weights, bias = np.zeros((len(ridge), len(shares))), np.full(len(shares), NEVER)
    weights[:, seen] = train.mass * np.linalg.solve(within, ridge.T).T
    halfway = train.mean[train.features, None] + sums / sizes / 2
    bias[seen] = np.log(shares[seen]) - np.einsum("ij,ij->j", halfway, weights[:, seen])
    return Logits(weights, bias)
