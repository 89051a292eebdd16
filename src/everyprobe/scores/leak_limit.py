"""A 95% upper limit on the R² that any linear probe of any task reaches with unlimited rows.

docs/method.md gives the rule. With r the squared canonical correlations, the sum of r / (1 - r)
bounds the odds of the best task. Its bias and its variance come from the blocks, so they allow for
rare classes, weights and groups.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtr, stdtrit

from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Moments, of_controls
from everyprobe.probes.ridge.solvers.cholesky import Cholesky, cholesky
from everyprobe.probes.whitening import whitening
from everyprobe.scores.f_test import chance_of_no_correlation

_ROWS_PER_COLUMN, _SPARE_ROWS = 2, 20
_LEAST_BLOCKS = 5
_ROUNDING = 1e-12  # of a feature's variance
_INDEPENDENT = 1e-8  # of a feature's variance, that the earlier ones leave
_IMPLAUSIBLE = 1e-7
_LEVEL = 0.95


@dataclass(frozen=True)
class Limit:
    value: float | None = None
    reason: str | None = "It was saved without one; audit the rows again."
    erased: bool = False  # whether some task has less to do with the features than chance allows
    f_test: float | None = None  # the p-value of no correlation, were the rows independent


ERASED = Limit(
    None,
    "Some task is less correlated with the features than chance allows, as when an eraser was "
    "fitted on these very rows; audit rows that it has not seen.",
    True,
)


class _LeastSquares(NamedTuple):
    kept: Ints  # independent features
    factor: Cholesky  # of their products

    @classmethod
    def of(cls, rows: Moments, least: Floats | float = 0) -> "_LeastSquares":
        kept = np.flatnonzero((rows.squares > least)[rows.features])
        columns = rows.features if len(kept) == rows.n_features else kept  # a slice saves a copy
        gram = rows.among(columns, columns)
        factor = cholesky(gram, 0, None)
        if factor and factor.upper.diagonal().min(initial=1) ** 2 > _INDEPENDENT:
            return cls(kept, factor)
        # Pivoting is several times slower, and only dependent features need it.
        balance = gram.diagonal()[:, None] ** -0.5
        lower, order, rank, _ = lapack.dpstrf((gram * balance * balance.T).T, _ROUNDING, True, True)
        order = order[:rank] - 1
        return cls(kept[order], Cholesky.given(lower[:rank, :rank].T, balance[order]))

    def whitened(self, products: Floats) -> Floats:
        return self.factor.forward(products[self.kept])

    def to_residuals(self, rows: Moments) -> Floats:
        """What turns the columns into each factor's least-squares errors."""
        weights = self.factor(rows.cross()[self.kept])
        directions = np.eye(len(rows.mean), weights.shape[1], -rows.n_features)
        directions[self.kept] = -weights
        return directions


def upper_limit(
    whole: Moments,
    blocks: Sequence[Moments],
    standardize: bool,
    with_f_test: bool = True,
    mapping: Callable[..., Iterable[Any]] = map,
) -> Limit:
    """With controls, it is a share of what those leave."""
    lacking = None  # the answer, where the rows are too few for a limit
    if _too_few(whole.count, whole.n_features):
        lacking = ERASED if _uncorrelated(whole) else _few_rows(whole.n_features)
        if not with_f_test or whole.count <= whole.n_features + 2:  # too few for that as well
            return lacking
    controls, d = of_controls(whole), whole.controls.start
    least = np.zeros_like(whole.mean)
    if not standardize:  # where sizes mean something, the faintest features are rounding error
        least[:d] = _ROUNDING * whole.squares[:d].mean()
    (full,) = mapping(partial(_LeastSquares.of, least=least), [whole])  # which may lend it cores
    base = _LeastSquares.of(controls) if whole.n_controls else None
    errors = full.to_residuals(whole)
    reference = base.to_residuals(controls) if base else np.eye(errors.shape[1])
    spread = controls.products_along(reference, controls.mean)
    basis = whitening(spread)
    losses, mixes = np.linalg.eigh(whole.products_along(errors @ basis, whole.mean))
    k = len(base.kept) if base else 0  # k controls, p features and q tasks are independent
    p, q = len(full.kept) - k, len(losses)
    if not (p > 0 and q) or losses[0] < _ROUNDING:
        return lacking or Limit(float(p > 0 and q > 0), None)
    loadings = (spread @ basis @ mixes)[spread.diagonal() > 0]
    directions = np.vstack([np.zeros((d, q)), reference @ basis @ mixes])
    chance = partial(
        chance_of_no_correlation,
        losses,
        loadings=loadings / np.linalg.norm(loadings, axis=1, keepdims=True),
        n_features=p,
        n_rows=whole.effective_count - k,
        n_blocks=len(blocks),
        chance_products=partial(_chance_products, whole, blocks, directions, full, base),
    )
    f_test = chance() if with_f_test else None
    if not lacking and _too_few(whole.count, p + q + k):
        lacking = ERASED if _uncorrelated(whole) else _few_rows(p + q + k)
    if not lacking and len(blocks) < _LEAST_BLOCKS:
        lacking = Limit(None, "The rows fall in too few blocks to tell; use more folds or groups.")
    if lacking:
        return replace(lacking, f_test=f_test)

    # From here on, each task's errors have a sum of squares of 1.
    errors = errors @ basis @ mixes / losses**0.5
    reference = reference @ basis @ mixes / losses**0.5

    def influence(block: Moments) -> tuple[float, Floats]:
        """A block's pull on the sum of the odds, and what it adds to the bias of each."""
        gradients = _products(block, whole, errors)
        size = np.trace(of_controls(block).products_along(reference, controls.mean))
        bias = np.sum(full.whitened(gradients) ** 2, axis=0)
        if base:
            bias -= np.sum(base.whitened(gradients[whole.controls]) ** 2, axis=0)
        return size - np.sum(errors * gradients, axis=0) @ (1 / losses), bias

    pulls, block_biases = zip(*mapping(influence, blocks), strict=True)
    between_blocks = 1 - sum((block.mass / whole.mass) ** 2 for block in blocks)
    biases = np.maximum(np.sum(block_biases, axis=0) / between_blocks, _ROUNDING**2)
    bias = float(biases.sum())
    n_rows = min(whole.effective_count, p * q / bias) - k  # as if independent
    odds = np.maximum(1 / losses - 1, 0)[: min(p, q)]
    if chdtr(abs(p - q) + 1, p * odds[-1] * len(odds) / biases[len(odds) - 1]) < _IMPLAUSIBLE:
        return replace(ERASED, f_test=f_test)
    if _too_few(n_rows + k, p + q + k):
        return replace(_few_rows(p + q + k, "independent "), f_test=f_test)

    freedom = n_rows - p - q - 1
    # Luck may lower the estimate by one standard error of pure noise, and no more.
    estimate = max(odds.sum() * freedom / n_rows - bias, -math.sqrt(2 * bias / freedom))
    seen_variance = np.sum(np.square(pulls)) / between_blocks * (freedom / n_rows) ** 2
    gaussian_variance = 4 * (bias + max(estimate, 0) * (1 + estimate)) / n_rows
    excess = max(1, seen_variance / gaussian_variance)
    reach = stdtrit(len(blocks) - 1, _LEVEL) ** 2 * excess / freedom
    return Limit(_highest_r2(estimate, bias, float(reach)), None, f_test=f_test)


def _chance_products(
    whole: Moments,
    blocks: Sequence[Moments],
    directions: Floats,
    full: _LeastSquares,
    base: _LeastSquares | None,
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
