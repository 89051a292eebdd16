"""The one solver: moments per block in, the residual matrix out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import COLUMNS_PER_ROW, MAX_OWN_PENALTIES
from everyprobe.core.options import Settings
from everyprobe.core.threads import Workers, workers
from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Complements, Dense, Moments, dense, of_controls, pool
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.controls import ControlPenalty, Partial, are_many, combined, grouped
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.model import Fit, Probe
from everyprobe.probes.ridge.penalty import Search, best_by_direction, best_shared, grid_for, search
from everyprobe.probes.ridge.rare_features import rare_features
from everyprobe.probes.ridge.solvers import subspace, tridiagonal
from everyprobe.rows import Block
from everyprobe.scores.leak_limit import Limit, upper_limit

_COPY_LOSS = 1e-5  # 1 - r² of a copy that was rounded to half precision or to a few decimals
_MOST_CHOICES = 10  # more folds than this share their choices of penalties
_LEAST_ROWS_FOR_A_COPY = 10
# From this many training rows a column, one X'X is quicker than an XX' for each probe.
_SQUARE_FROM, _MOST_SPARE_COLUMNS = 0.7, 8_704
_MOST_GROWTH = 16  # of a fold's memory


@dataclass(frozen=True)
class Diagnostics:
    n_train: int
    n_folds: int
    dead_features: tuple[int, ...]  # constant ones; without an intercept, only those that are 0
    dropped_directions: int
    well_conditioned: bool
    rounding: float = 0.0  # about how far it can move an R²
    unsearched_directions: int = 0  # lost in rounding while the penalty was chosen
    resolved: bool = False  # whether what was dropped is lost in the rounding of the values too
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
    penalties: Floats = field(default_factory=lambda: np.empty(0))  # none where `ridge` serves all
    controls_ridge: float = 0.0  # the least, if their directions have several
    limit: Limit = field(default_factory=Limit)


def solve(
    settings: Settings,
    train: Mapping[Block, Moments],
    test: Mapping[Block, Moments] | None = None,
    beyond: Moments | None = None,
    with_limit: bool = False,
) -> Solution:
    """Choose the penalty, fit the probes, and score them on the folds or on the test set.

    `beyond` stands for a test set that the caller will score itself.
    """
    by_fold = blocks_by_fold(train)
    if settings.cross_validated or isinstance(settings.ridge, str):
        _check_folds(len(by_fold))
    first, n_rows = next(iter(train.values())), sum(m.count for m in train.values())
    among_rows = COLUMNS_PER_ROW * n_rows <= first.n_features and not any(
        isinstance(each, Dense) for each in train.values()
    )
    controls = [ControlPenalty(0.0)]
    if are_many(list(train.values())):
        _check_folds(len(by_fold))
        with workers(first.n_controls + len(first.mean[first.factors])) as executor:
            alone = [[*map(of_controls, each)] for each in by_fold.values()]
            folds = Folds(alone, for_controls(settings), executor, controls)
            controls = grouped(folds.best_penalties(False)[1][0], folds.whole.mass)
    with workers(len(first.mean), n_rows if among_rows else None) as executor:
        folds = Folds(list(by_fold.values()), settings, executor, controls)
        _check_factors_vary(folds.whole, "")
        scored = test or train
        blocks = [scored[block] for block in sorted(scored)]
        if test and (with_limit or settings.ridge == "auto"):
            beyond = pool(blocks)
        ridge, (overall, *by_fold_too), unsearched = folds.best_penalties(not settings.test_set)
        final = executor.submit(folds.fit, None, overall, folds.rare(folds.whole, beyond))
        limit = with_limit and executor.submit(
            upper_limit, beyond or folds.whole, blocks, settings.standardize
        )
        held_out, fold_fits = None, list[Fit]()
        if not settings.test_set and len(by_fold) > 1:
            held_out, fold_fits = folds.cross_validate(by_fold_too or [overall])
        probe = final.result().probe
        if held_out and settings.cross_validated:
            residuals, held_out = held_out, None
        else:
            _check_factors_vary(pool([block.of_factors() for block in blocks]), "test ")
            found = executor.map(final.result().errors, blocks)
            residuals, fold_fits = Residuals.of(blocks, *zip(*found, strict=True)), []
        bound = limit.result() if limit else Limit()
    fits = [final.result(), *fold_fits]
    dead = (folds.whole.squares == 0) & (folds.whole.mean == probe.centre)
    diagnostics = Diagnostics(
        n_train=folds.whole.count,
        n_folds=len(by_fold),
        dead_features=tuple(np.flatnonzero(dead[: first.controls.start]).tolist()),
        dropped_directions=final.result().dropped,
        well_conditioned=all(each.well_conditioned for each in fits),
        rounding=max(each.rounding for each in fits),
        unsearched_directions=unsearched,
        copies=_copies(folds.whole),
    )
    fold_probes = {fold: each.probe for fold, each in zip(by_fold, fold_fits, strict=False)}
    more = overall.by_direction, controls[0].ridge, bound
    return Solution(residuals, held_out, ridge, probe, diagnostics, fold_probes, *more)


def blocks_by_fold(blocks: Mapping[Block, Moments]) -> dict[int, list[Moments]]:
    folds = groupby(sorted(blocks), key=lambda block: block[0])
    return {fold: [blocks[block] for block in own] for fold, own in folds}


def for_controls(settings: Settings) -> Settings:
    return replace(settings.as_linear(), ridge="auto", test_set=True)


class Folds:
    """The work that is done once per fold."""

    def __init__(
        self,
        blocks: Sequence[Sequence[Moments]],
        settings: Settings,
        executor: Workers,
        controls: Sequence[ControlPenalty],
    ) -> None:
        self._controls = controls
        self._blocks, self._settings, self._executor = blocks, settings, executor
        total = sum(each.count for own in blocks for each in own)
        self.pooled = executor.map_evenly(partial(_pooled, total), blocks)
        self._others = Complements(self.pooled)
        self.whole = pool(self.pooled)
        self._n = len(self.whole.mean[self.whole.factors])
        self._by_direction = settings.ridge == "auto" and self._n <= MAX_OWN_PENALTIES
        self._rare: dict[int, Ints] = {}  # by fold

    def best_penalties(self, for_folds: bool) -> tuple[float, list[Penalties], int]:
        """The best shared penalty, those to use, and the most directions that a fold lost.

        The first to use are for all the rows. Each of the others is for every tenth fold.
        """
        settings, n_folds = self._settings, len(self._blocks)
        if not isinstance(settings.ridge, str):
            return settings.ridge, [Penalties.shared(settings.ridge, self._n)], 0
        grid, weight = (
            grid_for(self.whole, settings),
            inverse_lengths(self.whole)[self.whole.factors],
        )

        def searched(fold: int) -> tuple[Floats, int, Floats | None]:
            train, scored = self.train(fold), self.pooled[fold]
            rare = self._rare[fold] = self.rare(train, scored, fold)
            own = partial(self._search, train, scored, grid, weight)
            found = own(self._by_direction, rare)
            # The shared penalty is for all the features, as a fixed one is.
            return (
                own(False, None).losses if len(rare) else found.losses,
                found.lost,
                found.matrices,
            )

        n_parts = min(n_folds, _MOST_CHOICES)
        reduced = tridiagonal.suits(self.whole, len(grid)) and not subspace.suits(self.whole)
        losses, lost, matrices = list[Floats](), 0, dict[int, Floats]()
        for start in range(0, n_folds, n_parts):
            folds = range(start, min(start + n_parts, n_folds))
            for at, found in enumerate(self._executor.map_evenly(searched, folds, reduced)):
                losses, lost = [*losses, found[0]], max(lost, found[1])
                if found[2] is not None:
                    matrices[at] = matrices[at] + found[2] if at in matrices else found[2]
        ridge = best_shared(grid, losses, self._n)
        if not matrices:
            return ridge, [Penalties.shared(ridge, self._n)], lost
        counts = [sum(m.effective_count for m in self.pooled[at::n_parts]) for at in matrices]
        allow_zero = bool(np.isfinite(losses)[:, 0].all())
        return (
            ridge,
            best_by_direction(
                grid, [*matrices.values()], counts, allow_zero, for_folds, self._executor.map
            ),
            lost,
        )

    def train(self, fold: int | None) -> Moments:
        """The rows outside a fold, or all."""
        return self.whole if fold is None else self._others.without(fold)

    def fit(self, fold: int | None, penalties: Penalties, without: Ints | None) -> Fit:
        train = self.train(fold)
        own = (Partial.of(train, self._settings, each.ridge) for each in self._controls)
        return combined([each.fit(penalties, without) for each in own], self._controls)

    def _search(
        self,
        train: Moments,
        scored: Moments,
        grid: Floats,
        weight: Floats,
        by_direction: bool,
        without: Ints | None,
    ) -> Search:
        matrices = []
        for ridge, projection in self._controls:
            less, several = Partial.of(train, self._settings, ridge), len(self._controls) > 1
            own = less.train, less.scored(scored), less.settings
            found = search(*own, grid, weight, by_direction or several, without)
            if not several or projection is None or found.matrices is None:
                return found
            # The errors of directions with different penalties count as uncorrelated.
            matrices.append(projection.T @ found.matrices @ projection)
        total = np.sum(matrices, axis=0)
        losses = np.einsum("pii,i->p", total[:-1] - total[-1], weight**2)
        losses[np.isinf(found.losses)] = np.inf
        return Search(losses, found.lost, total if by_direction else None)

    def rare(self, train: Moments, scored: Moments | None, fold: int | None = None) -> Ints:
        settings = self._settings
        if (
            not (scored and settings.ridge == "auto" and settings.standardize)
            or settings.probe == "rbf"
        ):
            return np.arange(0)
        blocks = [each for at, own in enumerate(self._blocks) if at != fold for each in own]
        return rare_features(train, blocks, scored)

    def cross_validate(self, penalties: Sequence[Penalties]) -> tuple[Residuals, list[Fit]]:
        def fit_and_score(fold: int) -> tuple[Fit, list[list[Floats]]]:
            own = penalties[fold % len(penalties)]
            fitted = self.fit(fold, own, self._rare.get(fold))
            return fitted, [fitted.errors(part) for part in self._blocks[fold]]

        done = list(self._executor.map(fit_and_score, range(len(self._blocks))))
        blocks = [block for fold in self._blocks for block in fold]
        errors = [error for _, fold_errors in done for error in fold_errors]
        return Residuals.of(blocks, *zip(*errors, strict=True)), [fitted for fitted, _ in done]


def _pooled(n_rows: int, blocks: Sequence[Moments]) -> Moments:
    """A fold that is kept as rows is multiplied here, once, if the probes will want a square."""
    fold = pool(blocks)
    if isinstance(fold, Dense) or fold.qr:
        return fold
    columns = len(fold.mean)
    least = _SQUARE_FROM * columns if columns <= _MOST_SPARE_COLUMNS else columns
    worth_it = n_rows - fold.count >= least and _MOST_GROWTH * fold.count >= columns
    return dense(fold) if worth_it else fold


def inverse_lengths(moments: Moments) -> Floats:
    lengths: Floats = np.sqrt(moments.squares)
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def _copies(moments: Moments) -> tuple[tuple[int, int], ...]:
    if moments.count < _LEAST_ROWS_FOR_A_COPY:
        return ()
    unit = inverse_lengths(moments)
    shared = (moments.cross() * unit[moments.features, None] * unit[moments.factors]) ** 2
    shared = shared[: moments.controls.start]
    copied = np.flatnonzero(shared.max(axis=0) > 1 - _COPY_LOSS)
    return tuple((int(shared[:, factor].argmax()), int(factor)) for factor in copied)


def _check_folds(count: int) -> None:
    if count < 2:
        raise InputError(
            "All rows fall in one fold, so none can be held out; give at least 2 different fold "
            "labels or groups."
        )


def _check_factors_vary(moments: Moments, kind: str) -> None:
    if not moments.squares[moments.factors].any():
        raise InputError(
            f"Every {kind}factor is constant, so there is no task to score; give at least one "
            "factor that varies."
        )
