"""The work that is done once for each fold: pooling the others, the search, and the fit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from everyprobe.core.limits import MAX_OWN_PENALTIES
from everyprobe.core.threads import Workers
from everyprobe.core.types import Floats
from everyprobe.moments.comoments import Complements, Moments, inverse_lengths
from everyprobe.probes.ridge.controls import ControlPenalty, Problem, combined
from everyprobe.probes.ridge.directions import MANY_FACTORS, Penalties
from everyprobe.probes.ridge.equations import Objective, Progress
from everyprobe.probes.ridge.penalty import Search, best_by_direction, best_shared, grid_for, search
from everyprobe.probes.ridge.regression import Regression
from everyprobe.probes.ridge.sharing import Shared
from everyprobe.probes.ridge.solvers import subspace
from everyprobe.probes.ridge.solvers.choice import searches_in_lapack

_MOST_CHOICES = 10  # more folds than this share their choices of penalties
_SCOUTS = 0.2  # the share of the folds that look for a signal in the faintest directions
_KEPT_VALUES = 2**28  # of the Cholesky factors that the folds keep from their searches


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
        shared = Shared.of(blocks, objective, executor)
        self.objective = shared.objective
        self.pooled = shared.parts
        self.whole = shared.pooling(self.pooled)
        self._others = Complements(self.pooled, shared.pooling)
        self._executor = executor
        self._control_penalties = control_penalties
        self._progress: dict[tuple[int | None, float], Progress] = {}  # by fold and controls' ridge

    def train(self, fold: int | None) -> Moments:
        """The rows outside a fold, or all."""
        return self.whole if fold is None else self._others.without(fold)

    def choose_penalties(self, for_folds: bool) -> Choice:
        """Score every penalty of the grid on every fold, and take the best.

        Under "auto" there is one for each direction of the factors, and with `for_folds` each
        fold gets those that the other folds choose. Otherwise all directions share one.
        """
        ridge, n_factors = self.objective.ridge, len(self.whole.mean[self.whole.factors])
        if not isinstance(ridge, str):
            return Choice(Penalties.shared(ridge, n_factors))
        grid = grid_for(self.whole, self.objective)
        by_direction = ridge == "auto" and n_factors <= MAX_OWN_PENALTIES
        n_folds = len(self.pooled)
        n_parts = min(n_folds, _MOST_CHOICES)
        losses, lost = list[Floats](), 0
        matrices: dict[int, Any] = {}  # by part: the sum of its folds' R(p)
        for fold, searched in enumerate(self._searches(grid, by_direction, keep=for_folds)):
            losses.append(searched.losses)
            lost = max(lost, searched.lost)
            if searched.matrices is not None:
                earlier = matrices.get(fold % n_parts)
                matrices[fold % n_parts] = (
                    searched.matrices if earlier is None else searched.matrices + earlier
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

    def fit(self, fold: int | None, choice: Choice) -> Regression:
        """On the rows outside a fold, or on all."""
        train = self.train(fold)
        penalties = choice.overall if fold is None else choice.for_fold(fold)
        fits = [
            Problem.of(train, self.objective, controls.ridge).fit(
                penalties, self._progress.pop((fold, controls.ridge), {})
            )
            for controls in self._control_penalties
        ]
        return combined(fits, self._control_penalties)

    @property
    def _is_thin(self) -> bool:
        """Whether the folds' errors take less room in their parts than as squares."""
        n_factors = len(self.whole.mean[self.whole.factors])
        width = min(self.whole.n_features, self.whole.count)
        return n_factors > max(MANY_FACTORS, 2 * width) and len(self.pooled) <= _MOST_CHOICES

    def _searches(self, grid: Floats, by_direction: bool, keep: bool) -> Iterator[Search]:
        """Those of all the folds, in order. With `keep`, their fits go on from where these end."""
        n_folds, size = len(self.pooled), min(self.whole.count, self.whole.n_features)
        keep = keep and n_folds * len(self._control_penalties) * size**2 <= _KEPT_VALUES
        in_turn = searches_in_lapack(self.whole, len(grid))
        n_scouts = math.ceil(_SCOUTS * n_folds) if subspace.suits(self.whole) else n_folds
        sounding = False
        for scouting, folds in (True, range(n_scouts)), (False, range(n_scouts, n_folds)):
            work = partial(self._search, grid, by_direction, keep, scouting or sounding)
            for start in range(0, len(folds), _MOST_CHOICES):
                some = folds[start : start + _MOST_CHOICES]
                for searched in self._executor.map_evenly(work, some, in_turn):
                    sounding |= searched.went_low
                    yield searched

    def _search(
        self, grid: Floats, by_direction: bool, keep: bool, sounding: bool, fold: int
    ) -> Search:
        train, held_out = self.train(fold), self.pooled[fold]
        factor_weights = inverse_lengths(self.whole)[self.whole.factors]
        several = len(self._control_penalties) > 1
        projected = []
        for controls in self._control_penalties:
            problem = Problem.of(train, self.objective, controls.ridge)
            equations = problem.equations()
            searched = search(
                equations,
                problem.in_its_terms(held_out),
                grid,
                factor_weights,
                with_matrices=by_direction or several,
                sounding=sounding,
                thin=by_direction and not several and self._is_thin,
            )
            if keep:
                self._progress[fold, controls.ridge] = equations.progress
            if not several:
                return searched
            # The errors of directions with different penalties count as uncorrelated.
            assert controls.projection is not None
            assert isinstance(searched.matrices, np.ndarray)
            projected.append(controls.projection.T @ searched.matrices @ controls.projection)
        matrices = np.sum(projected, axis=0)
        losses = np.einsum("pii,i->p", matrices[:-1] - matrices[-1], factor_weights**2)
        losses[np.isinf(searched.losses)] = np.inf
        return Search(losses, searched.lost, matrices if by_direction else None)
