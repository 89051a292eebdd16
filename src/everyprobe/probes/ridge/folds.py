"""The work that is done once for each fold: pooling the others, the search, and the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from everyprobe.core.limits import MAX_OWN_PENALTIES
from everyprobe.core.threads import Workers
from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Complements, Dense, Moments, dense, inverse_lengths, pool
from everyprobe.probes.ridge.controls import ControlPenalty, Problem, combined
from everyprobe.probes.ridge.directions import Penalties
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.penalty import Search, best_by_direction, best_shared, grid_for, search
from everyprobe.probes.ridge.rare_features import rare_features
from everyprobe.probes.ridge.regression import Regression
from everyprobe.probes.ridge.solvers.choice import searches_in_lapack

_MOST_CHOICES = 10  # more folds than this share their choices of penalties
# From this many training rows a column, one X'X is quicker than an XX' for each probe.
_SQUARE_FROM = 0.7
_MOST_SPARE_COLUMNS = 8_704  # past this, a square is formed only where the rows fill it
_MOST_GROWTH = 16  # of a fold's memory, when its rows become a square


@dataclass(frozen=True, eq=False)
class Choice:
    overall: Penalties  # for the probe of all the rows
    by_part: Sequence[Penalties] = ()  # each chosen without the folds that it serves
    lost: int = 0  # the most directions of the features that a fold's search lost in rounding

    def for_fold(self, place: int) -> Penalties:
        return self.by_part[place % len(self.by_part)] if self.by_part else self.overall


class FoldMoments:
    """A fold is known here by its place, from 0."""

    def __init__(
        self,
        blocks: Sequence[Sequence[Moments]],
        objective: Objective,
        executor: Workers,
        control_penalties: Sequence[ControlPenalty],
    ) -> None:
        self._blocks = blocks
        self._objective = objective
        self._executor = executor
        self._control_penalties = control_penalties
        n_rows = sum(block.count for fold in blocks for block in fold)
        self.pooled = executor.map_evenly(partial(_pooled, n_rows), blocks)
        self.whole = pool(self.pooled)
        self._others = Complements(self.pooled)
        self._rare_by_fold: dict[int, Ints] = {}

    def train(self, fold: int | None) -> Moments:
        """The rows outside a fold, or all."""
        return self.whole if fold is None else self._others.without(fold)

    def rare(self, train: Moments, scored: Moments | None, fold: int | None = None) -> Ints:
        """The features that a probe of `train` should do without, to score those rows."""
        if scored is None or not self._objective.drops_rare_features:
            return np.arange(0)
        others = (blocks for place, blocks in enumerate(self._blocks) if place != fold)
        return rare_features(train, [block for blocks in others for block in blocks], scored)

    def choose_penalties(self, for_folds: bool) -> Choice:
        """Score every penalty of the grid on every fold, and take the best.

        Under "auto" there is one for each direction of the factors, and with `for_folds` each
        fold gets those that the other folds choose. Otherwise all directions share one.
        """
        ridge, n_factors = self._objective.ridge, len(self.whole.mean[self.whole.factors])
        if not isinstance(ridge, str):
            return Choice(Penalties.shared(ridge, n_factors))
        grid = grid_for(self.whole, self._objective)
        by_direction = ridge == "auto" and n_factors <= MAX_OWN_PENALTIES
        search_fold = partial(self._search, grid=grid, by_direction=by_direction)
        n_folds = len(self._blocks)
        n_parts = min(n_folds, _MOST_CHOICES)
        in_turn = searches_in_lapack(self.whole, len(grid))
        losses, lost = list[Floats](), 0
        matrices: dict[int, Floats] = {}  # by part: the sum of its folds' R(p)
        for start in range(0, n_folds, n_parts):
            folds = range(start, min(start + n_parts, n_folds))
            for part, searched in enumerate(self._executor.map_evenly(search_fold, folds, in_turn)):
                losses.append(searched.losses)
                lost = max(lost, searched.lost)
                if searched.matrices is not None:
                    matrices[part] = (
                        searched.matrices + matrices[part] if start else searched.matrices
                    )
        if not by_direction:
            return Choice(
                Penalties.shared(best_shared(grid, losses, n_factors), n_factors), (), lost
            )
        overall, *by_part = best_by_direction(
            grid,
            matrices=list(matrices.values()),
            counts=[sum(m.effective_count for m in self.pooled[at::n_parts]) for at in matrices],
            allow_zero=bool(np.isfinite(losses)[:, 0].all()),
            without_each=for_folds,
            mapping=self._executor.map,
        )
        return Choice(overall, by_part, lost)

    def fit_all(self, penalties: Penalties, unseen: Moments | None) -> Regression:
        return self._fit(self.whole, penalties, self.rare(self.whole, unseen))

    def fit_without(self, fold: int, choice: Choice) -> Regression:
        return self._fit(self.train(fold), choice.for_fold(fold), self._rare_by_fold.get(fold))

    def _fit(self, train: Moments, penalties: Penalties, without: Ints | None) -> Regression:
        fits = [
            Problem.of(train, self._objective, controls.ridge).fit(penalties, without)
            for controls in self._control_penalties
        ]
        return combined(fits, self._control_penalties)

    def _search(self, fold: int, grid: Floats, by_direction: bool) -> Search:
        train, held_out = self.train(fold), self.pooled[fold]
        rare = self._rare_by_fold[fold] = self.rare(train, held_out, fold)
        factor_weights = inverse_lengths(self.whole)[self.whole.factors]
        several = len(self._control_penalties) > 1
        projected = []
        for controls in self._control_penalties:
            problem = Problem.of(train, self._objective, controls.ridge)
            searched = search(
                problem.equations(rare),
                problem.in_its_terms(held_out),
                grid,
                factor_weights,
                with_matrices=by_direction or several,
            )
            if not several:
                return searched
            # The errors of directions with different penalties count as uncorrelated.
            assert controls.projection is not None
            assert searched.matrices is not None
            projected.append(controls.projection.T @ searched.matrices @ controls.projection)
        matrices = np.sum(projected, axis=0)
        losses = np.einsum("pii,i->p", matrices[:-1] - matrices[-1], factor_weights**2)
        losses[np.isinf(searched.losses)] = np.inf
        return Search(losses, searched.lost, matrices if by_direction else None)


def _pooled(n_rows: int, blocks: Sequence[Moments]) -> Moments:
    """A fold that is kept as rows is multiplied here, once, if the probes will want a square."""
    fold = pool(blocks)
    if isinstance(fold, Dense) or fold.qr:
        return fold
    n_columns = len(fold.mean)
    least_rows = _SQUARE_FROM * n_columns if n_columns <= _MOST_SPARE_COLUMNS else n_columns
    worth_it = n_rows - fold.count >= least_rows and _MOST_GROWTH * fold.count >= n_columns
    return dense(fold) if worth_it else fold
