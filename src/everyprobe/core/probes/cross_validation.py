"""The one solver: moments per block in, the residual matrix out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from everyprobe.core.data import Block
from everyprobe.core.errors import InputError
from everyprobe.core.limits import COLUMNS_PER_ROW
from everyprobe.core.moments.comoments import Complements, Dense, Moments, pool
from everyprobe.core.options import Settings
from everyprobe.core.probes.penalty import penalty_grid, penalty_losses
from everyprobe.core.probes.residuals import Residuals
from everyprobe.core.probes.ridge import Fit, Probe, fit
from everyprobe.core.probes.solvers import tridiagonal
from everyprobe.core.threads import Workers, workers
from everyprobe.core.types import Floats

_COPY_LOSS = 1e-5  # 1 - r² of a copy that was rounded to half precision or to a few decimals
_LEAST_ROWS_FOR_A_COPY = 10


@dataclass(frozen=True)
class Diagnostics:
    n_train: int
    n_folds: int
    dead_features: tuple[int, ...]  # constant ones; without an intercept, only those that are 0
    dropped_directions: int
    well_conditioned: bool
    rounding: float = 0.0  # about how far it can move an R²
    unsearched_directions: int = 0  # lost in rounding while the penalty was chosen
    copies: tuple[tuple[int, int], ...] = ()  # a feature, and the factor that it repeats


@dataclass(frozen=True, eq=False)
class Solution:
    residuals: Residuals
    held_out: Residuals | None  # in sample only: what the folds say of the same probe
    ridge: float
    probe: Probe  # fitted on all the training rows
    diagnostics: Diagnostics
    # Where the audit is cross-validated, the probe that scored each fold. They are not saved.
    fold_probes: Mapping[int, Probe] = field(default_factory=dict)


def solve(
    settings: Settings, train: Mapping[Block, Moments], test: Mapping[Block, Moments] | None = None
) -> Solution:
    """Choose the penalty, fit the probes, and score them on the folds or on the test set."""
    by_fold = {
        fold: [train[block] for block in blocks]
        for fold, blocks in groupby(sorted(train), key=lambda block: block[0])
    }
    if len(by_fold) < 2 and (settings.cross_validated or settings.ridge == "auto"):
        raise InputError(
            "All rows fall in one fold, so none can be held out; give at least 2 different fold "
            "labels or groups."
        )
    first, n_rows = next(iter(train.values())), sum(m.count for m in train.values())
    among_rows = COLUMNS_PER_ROW * n_rows <= first.n_features and not any(
        isinstance(each, Dense) for each in train.values()
    )
    with workers(len(first.mean), n_rows if among_rows else None) as executor:
        folds = _Folds(list(by_fold.values()), settings, executor)
        _check_factors_vary(folds.whole, "")
        ridge, unsearched = folds.best_ridge() if settings.ridge == "auto" else (settings.ridge, 0)
        final = executor.submit(fit, folds.whole, ridge, settings)
        held_out, fold_fits = None, list[Fit]()
        if not settings.test_set and len(by_fold) > 1:
            held_out, fold_fits = folds.cross_validate(ridge)
        probe = final.result().probe
        if held_out and settings.cross_validated:
            residuals, held_out = held_out, None
        else:
            scored = test or train
            blocks = [scored[block] for block in sorted(scored)]
            _check_factors_vary(pool([block.of_factors() for block in blocks]), "test ")
            residuals = Residuals.of(blocks, list(executor.map(probe.residual_products, blocks)))
            fold_fits = []
    fits = [final.result(), *fold_fits]
    dead = (folds.whole.squares == 0) & (folds.whole.mean == probe.centre)
    diagnostics = Diagnostics(
        n_train=folds.whole.count,
        n_folds=len(by_fold),
        dead_features=tuple(np.flatnonzero(dead[first.features]).tolist()),
        dropped_directions=final.result().dropped,
        well_conditioned=all(each.well_conditioned for each in fits),
        rounding=max(each.rounding for each in fits),
        unsearched_directions=unsearched,
        copies=_copies(folds.whole),
    )
    fold_probes = {fold: each.probe for fold, each in zip(by_fold, fold_fits, strict=False)}
    return Solution(residuals, held_out, ridge, probe, diagnostics, fold_probes)


class _Folds:
    """The work that is done once per fold."""

    def __init__(
        self, blocks: Sequence[Sequence[Moments]], settings: Settings, executor: Workers
    ) -> None:
        self._blocks, self._settings, self._executor = blocks, settings, executor
        self._pooled = executor.map_evenly(pool, blocks)
        self._others = Complements(self._pooled)
        self.whole = pool(self._pooled)

    def best_ridge(self) -> tuple[float, int]:
        """The penalty, and the most directions that a fold lost in rounding."""
        grid = penalty_grid(self.whole.count)
        weight = inverse_lengths(self.whole)[self.whole.factors]

        def search(fold: int) -> tuple[Floats, int]:
            train, scored = self._others.without(fold), self._pooled[fold]
            return penalty_losses(train, scored, self._settings, grid, weight)

        reduced = tridiagonal.suits(self.whole, len(grid))
        found = self._executor.map_evenly(search, range(len(self._blocks)), in_turn=reduced)
        losses, lost = zip(*found, strict=True)
        total = np.sum(losses, axis=0)
        # Among penalties that differ only by rounding take the first, whatever the order of sums.
        return float(grid[np.argmax(total <= total.min() + 1e-12 * len(weight))]), max(lost)

    def cross_validate(self, ridge: float) -> tuple[Residuals, list[Fit]]:
        def fit_and_score(fold: int) -> tuple[Fit, list[Floats]]:
            fitted = fit(self._others.without(fold), ridge, self._settings)
            return fitted, [fitted.probe.residual_products(part) for part in self._blocks[fold]]

        done = list(self._executor.map(fit_and_score, range(len(self._blocks))))
        blocks = [block for fold in self._blocks for block in fold]
        errors = [error for _, fold_errors in done for error in fold_errors]
        return Residuals.of(blocks, errors), [fitted for fitted, _ in done]


def inverse_lengths(moments: Moments) -> Floats:
    lengths: Floats = np.sqrt(moments.squares)
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def _copies(moments: Moments) -> tuple[tuple[int, int], ...]:
    if moments.count < _LEAST_ROWS_FOR_A_COPY:
        return ()
    unit = inverse_lengths(moments)
    shared = (moments.cross() * unit[moments.features, None] * unit[moments.factors]) ** 2
    copied = np.flatnonzero(shared.max(axis=0) > 1 - _COPY_LOSS)
    return tuple((int(shared[:, factor].argmax()), int(factor)) for factor in copied)


def _check_factors_vary(moments: Moments, kind: str) -> None:
    if not moments.squares[moments.factors].any():
        raise InputError(
            f"Every {kind}factor is constant, so there is no task to score; give at least one "
            "factor that varies."
        )
