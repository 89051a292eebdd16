"""Logistic regression on the features, with a penalty that each fold's training rows choose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.probes.classifiers.multinomial import Logits, Multinomial, as_fitted, brier_loss
from everyprobe.probes.classifiers.nesting import Nesting, Parts
from everyprobe.probes.classifiers.targets import Target
from everyprobe.probes.interface import Fitted
from everyprobe.rows import Batch, FoldPlan, Standard
from everyprobe.rows.sparse import Sparse

# The values of scikit-learn's C that are tried in turn, times the mean squared length of a row.
_STRENGTHS = 10 ** np.arange(-0.5, 5.1, 0.5)
_FEW_VALUES = 2**22  # sparse features that are no more are unpacked, so that they can be centred
_ENOUGH_ROWS = 2_000  # held out, to choose a penalty on


def fit_logistic(
    targets: Sequence[Target], batch: Batch, plan: FoldPlan, standardize: bool
) -> tuple[Fitted, bool]:
    """The models, and whether every fit converged. No row of the batch has a weight of 0."""
    features: Any
    if isinstance(batch.features, Sparse) and batch.features.size > _FEW_VALUES:
        features = batch.features.array.astype(np.float64)
    else:
        check_unpacked_size("A logistic probe's input", 8 * batch.features.size)
        features = np.asarray(batch.features, np.float64)
    span = _Span.of(features, standardize)
    if span:
        features, standardize = span.coordinates, False
    nesting, factors = Nesting.of(batch.rows_by_block(), plan), np.asarray(batch.factors)
    part_of_row = nesting.parts_of(batch.layout)
    logits: dict[int | None, list[Logits]] = {fold: [] for fold in nesting.hidden}
    for target in targets:
        codes, n_levels = target.codes(factors), len(target.levels)
        problem = _Problem(features, codes, n_levels, batch.weights, standardize)
        for fold, fit in problem.tuned(nesting, part_of_row, batch.layout.folds).items():
            logits[fold].append(span.on_features(fit) if span else fit)
    return as_fitted(logits)


class _Span(NamedTuple):
    """The penalty keeps the weights within the span of the rows, so wide rows can be narrowed."""

    coordinates: Floats  # (N, rank)
    axes: Floats  # (d, rank), which take centred features to those
    centre: Floats

    @classmethod
    def of(cls, features: Any, standardize: bool) -> "_Span | None":
        """None unless it saves much. All the folds share its scaling, which sees no labels."""
        if not isinstance(features, np.ndarray) or features.shape[1] < 1.5 * len(features):
            return None
        standard = Standard.of(features)
        unit = standard.size if standardize else np.ones(features.shape[1])
        scaled = (features - standard.centre) / unit
        squares, vectors = np.linalg.eigh(scaled @ scaled.T)
        if not (kept := squares > 1e-12 * squares.max()).any():
            return None
        sizes, vectors = np.sqrt(squares[kept]), vectors[:, kept]
        return cls(vectors * sizes, scaled.T @ (vectors / sizes) / unit[:, None], standard.centre)

    def on_features(self, logits: Logits) -> Logits:
        weights = self.axes @ logits.weights
        return logits._replace(weights=weights, bias=logits.bias - self.centre @ weights)


@dataclass(frozen=True, eq=False)
class _Problem:
    features: Any
    codes: Ints  # -1 where a row has no class
    n_levels: int
    weights: Floats | None
    standardize: bool

    def tuned(
        self, nesting: Nesting, part_of_row: Ints, fold_of_row: Ints
    ) -> dict[int | None, Logits]:
        """A path without two parts serves each of them, scored on the other."""

        @cache
        def path(without: Parts) -> _Path:
            return _Path(self._fits(~np.isin(part_of_row, [*without])))

        @cache
        def n_steps(hidden: Parts) -> int:
            inner, n_held_out = [], 0
            # In this order, parts 0 and 1 ask for each other first, and so share one path.
            for part in sorted(nesting.inner(hidden), key=lambda p: p ^ min(hidden, default=0)):
                if n_held_out < _ENOUGH_ROWS:
                    inner.append(part)
                    n_held_out += int(np.count_nonzero(part_of_row == part))
            best = np.inf
            for step in range(len(_STRENGTHS) if inner else 0):
                loss = sum(self._loss(path(hidden | {p})[step], part_of_row == p) for p in inner)
                if loss > best:
                    return step
                best = loss
            return len(_STRENGTHS) if inner else len(_STRENGTHS) // 2

        final = {}
        for fold, hidden in nesting.hidden.items():
            training = np.ones(len(self.codes), bool) if fold is None else fold_of_row != fold
            final[fold] = next(self._fits(training, first=n_steps(hidden) - 1))
        return final

    def _fits(self, training: Mask, first: int = 0) -> Iterator[Logits]:
        """With ever weaker penalties."""
        rows = np.flatnonzero(training & (self.codes >= 0))
        if not len(rows):
            nothing = Logits(
                np.zeros((self.features.shape[1], self.n_levels)), np.zeros(self.n_levels)
            )
            yield from [nothing] * len(_STRENGTHS)
            return
        weights = None if self.weights is None else self.weights[rows]
        regression = Multinomial(
            self.features[rows], self.codes[rows], self.n_levels, weights, self.standardize
        )
        size = regression.size
        for strength in _STRENGTHS[first:]:
            yield regression.fit(strength / size)

    def _loss(self, logits: Logits, held_out: Mask) -> float:
        rows = np.flatnonzero(held_out & (self.codes >= 0))
        weights = None if self.weights is None else self.weights[rows]
        return brier_loss(logits(self.features[rows]), self.codes[rows], weights)


class _Path:
    """Fits that are made only as far as someone asks for them."""

    def __init__(self, fits: Iterator[Logits]) -> None:
        self._fits, self._made = fits, list[Logits]()

    def __getitem__(self, step: int) -> Logits:
        while len(self._made) <= step:
            self._made.append(next(self._fits))
        return self._made[step]
