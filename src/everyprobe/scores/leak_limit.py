"""A 95% upper limit on the R² that any linear probe of any task reaches with unlimited rows.

docs/method.md gives the rule. With r the squared canonical correlations, the sum of r / (1 - r)
bounds the odds of the best task. Its bias and its variance come from the blocks, so they allow for
rare classes, weights and groups.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy.special import chdtr, stdtrit

from everyprobe.core.threads import workers
from everyprobe.core.types import Floats
from everyprobe.moments.comoments import Moments, of_controls
from everyprobe.probes.whitening import whitening
from everyprobe.scores.f_test import chance_of_no_correlation
from everyprobe.scores.least_squares import ROUNDING, LeastSquares

_ROWS_PER_COLUMN, _SPARE_ROWS = 2, 20
_LEAST_BLOCKS = 5
_IMPLAUSIBLE = 1e-7
_LEVEL = 0.95


@dataclass(frozen=True)
class Limit:
    value: float | None = None
    reason: str | None = "It was saved without one; audit the rows again."
    erased: bool = False  # whether some task has less to do with the features than chance allows
    f_test: float | None = None  # the p-value of no correlation, were the rows independent

    def settled(self) -> "Limit":
        return self


class LaterLimit:
    """A limit that is worked out when it is first asked for. Nothing was erased."""

    erased = False

    def __init__(self, odds: "_Odds", f_test: float | None) -> None:
        self.f_test = f_test
        self._state: _Odds | Limit = odds

    def settled(self) -> Limit:
        if isinstance(odds := self._state, _Odds):
            self._state = replace(odds.limit(), f_test=self.f_test)
        return cast(Limit, self._state)


ERASED = Limit(
    None,
    "Some task is less correlated with the features than chance allows, as when an eraser was "
    "fitted on these very rows; audit rows that it has not seen.",
    True,
)


@dataclass(frozen=True, eq=False)
class _Odds:
    """The canonical tasks, the best first. Each one's errors have a sum of squares of 1."""

    whole: Moments
    blocks: Sequence[Moments]
    full: LeastSquares
    base: LeastSquares | None  # on the controls alone
    losses: Floats  # 1 - r
    errors: Floats  # what turns the columns into each task's errors
    reference: Floats  # the same without the features

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many of the features, the tasks and the controls are independent."""
        n_controls = len(self.base.kept) if self.base else 0
        return len(self.full.kept) - n_controls, len(self.losses), n_controls

    @property
    def odds(self) -> Floats:
        return np.maximum(1 / self.losses - 1, 0)[: min(self.sizes[:2])]

    def f_test(self) -> float | None:
        whole, (p, q, k) = self.whole, self.sizes
        controls, standard = of_controls(whole), self.reference * self.losses**0.5
        to_factors = self.base.to_residuals(controls) if self.base else np.eye(len(standard))
        loadings = to_factors.T @ controls.times(standard)
        lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
        varying = lengths[:, 0] > 0
        directions = np.vstack([np.zeros((whole.controls.start, q)), standard])
        return chance_of_no_correlation(
            self.losses,
            loadings=loadings[varying] / lengths[varying],
            n_features=p,
            n_rows=whole.effective_count - k,
            n_blocks=len(self.blocks),
            chance_products=partial(
                _chance_products, whole, self.blocks, directions, self.full, self.base
            ),
        )

    def is_erased(self, biases: Floats | None = None) -> bool:
        """Only the last odds tell. So without the `biases` of all, only theirs is measured."""
        if _uncorrelated(self.whole):  # among more tasks than features, the odds cannot show one
            return True
        (p, q, _), last = self.sizes, len(self.odds) - 1
        bias = self._influences(slice(last, last + 1))[1][0] if biases is None else biases[last]
        return bool(chdtr(abs(p - q) + 1, p * self.odds[last] * (last + 1) / bias) < _IMPLAUSIBLE)

    def limit(self) -> Limit:
        p, q, k = self.sizes
        pulls_variance, biases = self._influences(slice(None))
        if self.is_erased(biases):
            return ERASED
        bias = float(biases.sum())
        n_rows = min(self.whole.effective_count, p * q / bias) - k  # as if independent
        if _too_few(n_rows + k, p + q + k):
            return _few_rows(p + q + k, "independent ")
        freedom = n_rows - p - q - 1
        # Luck may lower the estimate by one standard error of pure noise, and no more.
        estimate = max(self.odds.sum() * freedom / n_rows - bias, -math.sqrt(2 * bias / freedom))
        seen_variance = pulls_variance * (freedom / n_rows) ** 2
        gaussian_variance = 4 * (bias + max(estimate, 0) * (1 + estimate)) / n_rows
        excess = max(1, seen_variance / gaussian_variance)
        reach = stdtrit(len(self.blocks) - 1, _LEVEL) ** 2 * excess / freedom
        return Limit(_highest_r2(estimate, bias, float(reach)), None)

    def _influences(self, tasks: slice) -> tuple[float, Floats]:
        """From the blocks: the variance of the sum of these tasks' odds, and each one's bias."""
        whole, errors, losses = self.whole, self.errors[:, tasks], self.losses[tasks]
        reference, centre = self.reference[:, tasks], whole.mean[whole.controls.start :]

        def influence(block: Moments) -> tuple[float, Floats]:
            gradients = _products(block, whole, errors)
            size = np.trace(of_controls(block).products_along(reference, centre))
            bias = np.sum(self.full.whitened(gradients) ** 2, axis=0)
            if self.base:
                bias -= np.sum(self.base.whitened(gradients[whole.controls]) ** 2, axis=0)
            return size - np.sum(errors * gradients, axis=0) @ (1 / losses), bias

        with workers(len(whole.mean)) as executor:
            pulls, biases = zip(*executor.map_evenly(influence, self.blocks), strict=True)
        between_blocks = 1 - sum((block.mass / whole.mass) ** 2 for block in self.blocks)
        variance = float(np.sum(np.square(pulls))) / between_blocks
        return variance, np.maximum(np.sum(biases, axis=0) / between_blocks, ROUNDING**2)


def upper_limit(
    whole: Moments, blocks: Sequence[Moments], standardize: bool, with_f_test: bool, may_wait: bool
) -> Limit | LaterLimit:
    """With controls, it is a share of what those leave."""
    lacking = None  # the answer, where the rows are too few for a limit
    if _too_few(whole.count, whole.n_features):
        lacking = ERASED if _uncorrelated(whole) else _few_rows(whole.n_features)
        if not with_f_test or whole.count <= whole.n_features + 2:  # too few for that as well
            return lacking
    with workers(len(whole.mean)) as executor:  # which may lend each job all the cores
        (odds,) = executor.map_evenly(partial(_odds, whole, blocks), [standardize])
        if isinstance(odds, Limit):
            return lacking or odds
        f_test = executor.map_evenly(_Odds.f_test, [odds])[0] if with_f_test else None
    if not lacking and _too_few(whole.count, sum(odds.sizes)):
        lacking = ERASED if _uncorrelated(whole) else _few_rows(sum(odds.sizes))
    if not lacking and len(blocks) < _LEAST_BLOCKS:
        lacking = Limit(None, "The rows fall in too few blocks to tell; use more folds or groups.")
    if not lacking and may_wait and not odds.is_erased():
        return LaterLimit(odds, f_test)
    return replace(lacking or odds.limit(), f_test=f_test)


def _odds(whole: Moments, blocks: Sequence[Moments], standardize: bool) -> _Odds | Limit:
    """Or the limit itself, where nothing can be predicted or some task can be exactly."""
    controls, d = of_controls(whole), whole.controls.start
    least = np.zeros_like(whole.mean)
    if not standardize:  # where sizes mean something, the faintest features are rounding error
        least[:d] = ROUNDING * whole.squares[:d].mean()
    full = LeastSquares.of(whole, least)
    base = LeastSquares.of(controls) if whole.n_controls else None
    if base:
        reference = base.to_residuals(controls)
        tasks = whitening(controls.products_along(reference, controls.mean))
        reference = reference @ tasks
    else:
        reference = tasks = whitening(controls.scatter)
    errors = full.to_residuals(whole) @ tasks
    losses, mixes = np.linalg.eigh(whole.products_along(errors, whole.mean))
    anything = len(full.kept) > (len(base.kept) if base else 0) and len(losses) > 0
    if not anything or losses[0] < ROUNDING:
        return Limit(float(anything), None)
    mixes /= losses**0.5
    return _Odds(whole, blocks, full, base, losses, errors @ mixes, reference @ mixes)


def _chance_products(
    whole: Moments,
    blocks: Sequence[Moments],
    directions: Floats,
    full: LeastSquares,
    base: LeastSquares | None,
) -> Floats:
    """The R² that the directions would have by chance, going by how the blocks differ."""
    total, products = _products(whole, whole, directions), np.zeros(2 * directions.shape[1:])
    shares = np.array([block.mass / whole.mass for block in blocks])
    for block, share in zip(blocks, shares, strict=True):
        departure = _products(block, whole, directions) - share * total
        whitened = full.whitened(departure)
        products += whitened.T @ whitened
        if base:
            whitened = base.whitened(departure[whole.controls])
            products -= whitened.T @ whitened
    return products / (1 - float(shares @ shares))


def _highest_r2(estimate: float, bias: float, reach: float) -> float:
    """The larger root t of (t - estimate)² = reach (2 bias + 4t + 4t²), as t / (1 + t)."""
    a, b, c = 1 - 4 * reach, estimate + 2 * reach, estimate**2 - 2 * reach * bias
    root = b + math.sqrt(max(b**2 - a * c, 0))
    return float(root / (max(a, 0) + root))


def _products(block: Moments, whole: Moments, directions: Floats) -> Floats:
    shift = block.mean - whole.mean
    return block.times(directions) + block.mass * np.outer(shift, shift @ directions)


def _too_few(n_rows: float, n_columns: int) -> bool:
    return n_rows < _ROWS_PER_COLUMN * n_columns + _SPARE_ROWS


def _few_rows(n_columns: int, kind: str = "") -> Limit:
    needed = _ROWS_PER_COLUMN * n_columns + _SPARE_ROWS
    return Limit(None, f"These columns need {needed:,} {kind}rows or more; add rows.")


def _uncorrelated(rows: Moments) -> bool:
    """A check that needs no regression, and so serves for few rows."""
    sizes = np.sqrt(np.where(rows.squares > 0, rows.squares, np.inf))
    shared = np.sum((rows.cross() / sizes[rows.features, None] / sizes[rows.factors]) ** 2, axis=0)
    varying = np.isfinite(sizes)
    least = rows.count * shared[varying[rows.factors]].min(initial=np.inf)
    return bool(varying[rows.features].sum() > 4 and least < 1e-3)
