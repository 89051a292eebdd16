"""A softmax on a ridge probe's predictions. It is still linear in the features.

Least squares fits each class's column on its own, so it loses to logistic regression. Yet the
features' leading principal components hold most of what they say of the classes, and the ridge
probe's few predictions hold most of the rest. A softmax on those is cheap.

The softmax for fold k is fitted on predictions from probes that saw neither fold k nor the
predicted row. Those of the audit's own probes would bring it fold k's labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from everyprobe.core.threads import workers
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.moments import BlockMoments, Moments
from everyprobe.moments.comoments import Complements, by_fold
from everyprobe.probes.classifiers.multinomial import Logits, Multinomial, as_fitted, brier_loss
from everyprobe.probes.classifiers.nesting import Nesting, Parts
from everyprobe.probes.classifiers.targets import Target
from everyprobe.probes.interface import Fitted
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.regression import LinearModel, regress
from everyprobe.probes.ridge.sharing import Shared
from everyprobe.rows import Batch, FoldPlan, Matrix, Standard
from everyprobe.rows.sample import sample_size, spread

# These were chosen on a dozen sets of text, images and tables, among them Banking77 and the digits.
COMPONENTS = 128
_STRENGTH = 0.3  # scikit-learn's C, on predictions with a variance of 1
_COMPONENTS_STRENGTH = 40  # their usual C, times the ridge probe's penalty
_STEP, _STEPS = 5.0, range(-3, 5)  # the powers by which that may be multiplied
_ENOUGH_ROWS = 500  # held out, to choose among those
_CHEAP_FIT = 2e7  # multiplications a step. A dearer fit takes the usual strength untried
_FEW_TARGETS = 4  # more get neither components nor a choice of strength
_ROUNDING = 1e-4  # a prediction that varies by less is no signal


def fit_softmax(
    targets: Sequence[Target],
    moments: BlockMoments,
    sample: Batch,
    plan: FoldPlan,
    objective: Objective,
) -> tuple[Fitted, bool]:
    """The models, and whether every fit converged. The objective's penalty is a number."""
    nesting, few_targets = Nesting.of(moments, plan), len(targets) <= _FEW_TARGETS
    part_of_row = nesting.parts_of(sample.layout)
    with workers(len(next(iter(moments.values())).mean)) as executor:
        blocks_by_part = [[moments[b] for b in blocks] for blocks in nesting.blocks.values()]
        shared = Shared.of(blocks_by_part, objective, executor)
    by_part = dict(zip(nesting.blocks, shared.parts, strict=True))
    components = _Components.of(sample.features, COMPONENTS * few_targets, objective.standardize)
    along_components = components.model.predict(sample.features).astype(np.float32)
    penalty = float(objective.ridge) / components.unit**2
    strength = _COMPONENTS_STRENGTH / max(penalty, _COMPONENTS_STRENGTH)
    codes = [target.codes(np.asarray(sample.factors)) for target in targets]

    def ridge(train: Moments) -> LinearModel:
        penalties = Penalties.shared(float(objective.ridge), len(train.mean[train.factors]))
        return regress(train, penalties, shared.objective).model

    @cache
    def ridge_without(parts: Parts) -> LinearModel:
        return ridge(shared.pooling([rows for part, rows in by_part.items() if part not in parts]))

    @cache
    def heads(hidden: Parts) -> list[Logits | None]:
        rows = np.flatnonzero(np.isin(part_of_row, nesting.inner(hidden)))
        predicted = np.empty((len(rows), sample.factors.shape[1]), np.float32)
        for part in np.unique(part_of_row[rows]).tolist():
            of_part, inner = part_of_row[rows] == part, ridge_without(hidden | {part})
            predicted[of_part] = components.beyond(inner).predict(
                sample.features, rows=rows[of_part]
            )
        weights = None if sample.weights is None else sample.weights[rows]
        inputs = _Inputs(predicted, along_components[rows], weights, part_of_row[rows], strength)
        pairs = zip(targets, codes, strict=True)
        return [inputs.head(target, of_rows[rows], few_targets) for target, of_rows in pairs]

    folds, others = by_fold(moments), None
    if plan.cross_validated and len(folds) > len(by_part):  # a part is then several folds
        others = Complements([*map(shared.pooling, folds.values())], shared.pooling)
    logits = {}
    for place, (fold, hidden) in enumerate(nesting.hidden.items()):
        base = ridge(others.without(place)) if others else ridge_without(hidden)
        pairs = zip(targets, heads(hidden), strict=True)
        logits[fold] = [_composed(base, components, target, head) for target, head in pairs]
    return as_fitted(logits)


@dataclass(frozen=True, eq=False)
class _Components:
    """The leading principal components. They see no labels, so they serve every fold."""

    model: LinearModel
    dual: Floats  # (d, components), which takes weights on the features to those on these
    unit: float  # theirs, in that of the features which the ridge probe penalizes

    @classmethod
    def of(cls, features: Matrix, most: int, standardize: bool) -> "_Components":
        from sklearn.utils.extmath import randomized_svd  # slow to import

        chosen = spread(len(features), sample_size(features.shape[1]))
        rows = np.asarray(features[chosen], np.float64)
        standard, unit = Standard.of(rows), 1.0
        varies = np.isfinite(standard.size)
        if not standardize:
            unit = float(np.sqrt(rows.var(axis=0).mean())) or 1.0
            standard = replace(standard, size=np.where(varies, unit, np.inf))
        axes = np.eye(rows.shape[1], min(rows.shape[1], most))  # few features are all taken
        if 0 < most < rows.shape[1]:
            axes = randomized_svd(standard(rows), most, n_iter=2, random_state=0)[2].T
        origin = np.append(standard.centre, np.zeros(axes.shape[1]))
        dual = axes * np.where(varies, standard.size, 0)[:, None]
        return cls(LinearModel(axes / standard.size[:, None], origin), dual, unit)

    def beyond(self, ridge: LinearModel) -> LinearModel:
        """The probe without its weights along these.

        With them, a softmax could subtract a held-out prediction from the one that all the rows
        would give, and read the row's own label from the difference.
        """
        along = self.model.weights @ (self.dual.T @ ridge.weights)
        return replace(ridge, weights=ridge.weights - along)


@dataclass(frozen=True, eq=False)
class _Inputs:
    """What one fold's softmaxes are fitted on."""

    predicted: AnyArray  # of every factor
    along_components: AnyArray
    weights: Floats | None
    parts: Ints
    strength: float  # the usual C of the components

    def head(self, target: Target, codes: Ints, may_tune: bool) -> Logits | None:
        """From the target's own predictions, and then the components, to its classes."""
        known = np.flatnonzero(codes >= 0)
        if not len(known):
            return None
        own = self.predicted[:, list(target.columns)]
        deviations = own.std(axis=0, dtype=np.float64)
        least = _ROUNDING * (target.values[1] - target.values[0])
        sizes = np.where(deviations > least, deviations, np.inf)
        inputs, n_levels = np.hstack([own, self.along_components]), len(target.levels)

        def fit(rows: Ints, step: int) -> Logits:
            """Columns that are scaled down are held back more."""
            of_components = self.strength * _STEP**step
            units = np.full(inputs.shape[1], of_components**-0.5)
            units[: len(sizes)] = sizes / _STRENGTH**0.5
            used = np.flatnonzero(np.isfinite(units))
            weights = None if self.weights is None else self.weights[rows]
            scaled = inputs[np.ix_(rows, used)] / units[used].astype(np.float32)
            logits = Multinomial(scaled, codes[rows], n_levels, weights, False).fit(1.0)
            on_inputs = np.zeros((len(units), n_levels))
            on_inputs[used] = logits.weights / units[used, None]
            return logits._replace(weights=on_inputs)

        parts, counts = np.unique(self.parts[known], return_counts=True)
        tried = parts[: np.searchsorted(counts.cumsum(), _ENOUGH_ROWS) + 1]

        def loss(step: int) -> float:
            total = 0.0
            for held in (self.parts[known] == part for part in tried):
                scored = known[held]
                weights = None if self.weights is None else self.weights[scored]
                total += brier_loss(fit(known[~held], step)(inputs[scored]), codes[scored], weights)
            return total

        if np.isinf(sizes).all() and not self.along_components.size:
            return None
        cheap = may_tune and inputs.size * n_levels < _CHEAP_FIT
        return fit(known, _downhill(cache(loss)) if cheap and len(parts) > 1 else 0)


def _downhill(loss: Callable[[int], float]) -> int:
    """From 0, in whichever direction the loss falls, for as long as it falls by a thousandth."""
    best = 0
    for step in (-1, 1):
        while best + step in _STEPS and loss(best + step) < 0.999 * loss(best):
            best += step
        if best:
            break
    return best


def _composed(
    base: LinearModel, components: _Components, target: Target, head: Logits | None
) -> Logits:
    """As weights on the features. Without a head, a class's score is its own prediction."""
    d, columns = len(base.weights), list(target.columns)
    models = components.beyond(base) if head else base, components.model
    weights = np.hstack([models[0].weights[:, columns], models[1].weights])
    at_zero = [model(np.zeros((1, d)), None)[0] for model in models]
    if head is None:
        alone = replace(target, columns=tuple(range(len(columns))))
        bias = alone.scores(np.zeros((1, len(columns))))[0]
        head = Logits(alone.scores(np.eye(weights.shape[1], len(columns))) - bias, bias)
    bias = head(np.append(at_zero[0][columns], at_zero[1]))
    return Logits(weights @ head.weights, bias, head.converged)
