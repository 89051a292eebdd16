"""The figures for real labels: noise ceilings, controls, and the best task with its limit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats
from everyprobe.probes.ridge.directions import FACTOR_CUTOFF
from everyprobe.scores.leak_limit import Limit
from everyprobe.scores.spectrum import spectrum_of, standardized
from everyprobe.scores.summary import Scores
from everyprobe.scores.tasks import Task, task_weights

_RELATED_ROWS = {"dependent_rows", "duplicate_rows"}
_DENOISED = Limit(None, "It is for the labels as they are; read it from the plain audit.")


@dataclass(frozen=True, eq=False, repr=False)
class LabelScores(Scores):
    @property
    def ceiling(self) -> dict[str, float] | None:
        """The highest R² that the noise in each factor's labels allows.

        Returns:
            A mapping by name, or None if no noise was given.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, noise=0.1 * data.sources.var(axis=0))
            >>> round(result.ceiling["0"], 3)
            0.9
        """
        if self._noise is None:
            return None
        _, spreads, masses = self._residuals.squares.sum(axis=2)
        return self._shares_left(self._noise.diagonal() * masses, spreads, 0)

    def task_ceiling(self, task: Task) -> float:
        """The highest R² that the noise allows on one task, 1 - b'Sb / b'Cb.

        Args:
            task: A factor's name, a mapping from names to weights, or one weight for each factor.

        Returns:
            The ceiling, or NaN if the task's label is constant.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, noise=0.1 * data.sources.var(axis=0))
            >>> round(result.task_ceiling(result.worst_task), 1)
            0.9
        """
        if self._noise is None:
            raise InputError("A ceiling needs the labels' noise; audit with noise= or repeats=.")
        weights, own = task_weights(task, self.factor_names), self._residuals
        variance = float(weights @ own.covariance @ weights)
        if variance <= FACTOR_CUTOFF * np.sum((weights * own.deviation) ** 2):
            return math.nan
        return max(1 - float(weights @ self._noise @ weights) / variance, 0.0)

    @property
    def denoised(self) -> Self | None:
        """The same audit, in which every R² is a share of what the labels' noise allows.

        Returns:
            A result that holds no rows. It is None if no noise was given, or if all is noise.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, noise=0.1 * data.sources.var(axis=0))
            >>> round(result.denoised.r2["0"] * 0.9 / result.r2["0"], 6)
            1.0
        """
        return self._denoised

    @cached_property
    def _denoised(self) -> Self | None:
        if (noise := self._noise) is None:
            return None
        own, linear = (
            each and replace(each, residuals=each.residuals.without_noise(noise), limit=_DENOISED)
            for each in (self._solution, self._linear)
        )
        if not (own and len(spectrum_of(own.residuals, "whitened").losses)):
            return None
        return replace(self, _solution=own, _linear=linear, _noise=None)._detached()

    def _detached(self) -> Self:
        return self

    @property
    def controls_r2(self) -> dict[str, float] | None:
        """The held-out R² of each factor from the controls alone.

        Returns:
            A mapping by name, or None if there are no controls.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x[:, 1:], data.sources, controls=data.x[:, 0])
            >>> result.controls_r2["0"] < ep.audit(data.x, data.sources).r2["0"]
            True
        """
        if (own := self._residuals).totals is None:
            return None
        _, left, masses = own.squares.sum(axis=2)
        noise = 0 if own.noise is None else own.noise.diagonal() * masses
        return self._shares_left(left, own.totals.sum(axis=0) - noise, -math.inf)

    @property
    def best_r2(self) -> float:
        """The highest R² of any task. It errs upward, since the task was chosen on these rows.

        Returns:
            The R², which is the same in every scale.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> round(ep.audit(data.x, data.sources).best_r2, 1)
            0.9
        """
        return 1 - float(self.rescale("whitened").spectrum[-1])

    @property
    def best_task(self) -> dict[str, float]:
        """The task with the highest R², which is what the features leak most.

        Returns:
            A weight for each factor, in the factors' own units.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.task_r2(result.best_task) - result.best_r2, 9) == 0
            True
        """
        return self._by_name(self.rescale("whitened")._spectrum.tasks[:, -1])

    @property
    def best_r2_limit(self) -> float | None:
        """A 95% upper limit on the R² that any linear probe could reach with unlimited rows.

        Returns:
            The limit, or None where these rows give none. `best_r2_limit_reason` then says why.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.best_r2_limit > result.best_r2
            True
        """
        if (value := self._limit.value) is None or self.settings.in_sample:
            return value
        return max(value, self.linear.best_r2)

    @property
    def best_r2_limit_reason(self) -> str | None:
        """Why there is no `best_r2_limit`.

        Returns:
            The cause and the remedy, or None where there is a limit.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.audit(data.x[:20], data.sources[:20]).best_r2_limit_reason
            'These columns need 26 rows or more; add rows.'
        """
        return self._limit.reason

    @property
    def _limit(self) -> Limit:
        own = self._solution.limit
        if own.value is not None and _RELATED_ROWS & {each.code for each in self._row_findings}:
            return Limit(None, "Related rows lie in different folds; use groups or blocked folds.")
        return own

    @property
    def _best_task_standardized(self) -> dict[str, float]:
        return self._by_name(standardized(np.array([*self.best_task.values()]), self._residuals))

    @property
    def _share_labelled(self) -> dict[str, float]:
        shares = self._residuals.squares[2].sum(axis=1) / self._residuals.masses.sum()
        return {name: float(shares[own[0]]) for name, own in self._factors.members.items()}

    def _shares_left(self, taken: Floats, of: Floats, least: float) -> dict[str, float]:
        return {
            name: max(1 - float(taken[own].sum() / of[own].sum()), least)
            if of[own].sum() > 0
            else math.nan
            for name, own in self._factors.members.items()
        }
