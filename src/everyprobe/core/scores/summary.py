"""Everything that the residual matrix says, read in one scale."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, overload

import numpy as np
from numpy.typing import ArrayLike

from everyprobe.core.data import Schema
from everyprobe.core.diagnostics.findings import Finding, examine
from everyprobe.core.errors import InputError
from everyprobe.core.options import Scale, Settings
from everyprobe.core.probes.cross_validation import Solution
from everyprobe.core.probes.residuals import Residuals
from everyprobe.core.scores import distribution, uncertainty
from everyprobe.core.scores.blind_spots import BlindSpot, blind_spots
from everyprobe.core.scores.spectrum import FACTOR_CUTOFF, Spectrum, spectrum_of, standardized
from everyprobe.core.scores.tasks import Task, Tasks, checked_moment, prior_moment, task_weights
from everyprobe.core.scores.uncertainty import Estimate, Interval
from everyprobe.core.types import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    _solution: Solution
    _features: Schema
    _factors: Schema
    settings: Settings
    inputs: Mapping[str, str]
    n_dropped: int = 0
    _row_findings: tuple[Finding, ...] = ()  # those that the moments cannot tell
    _linear: Solution | None = None  # beside a nonlinear probe
    _fingerprint: int | None = None  # of the scored rows and their folds

    @property
    def scale(self) -> Scale:
        return self.settings.scale

    @property
    def ridge(self) -> float:
        """The penalty that was used."""
        return self._solution.ridge

    @property
    def bandwidth(self) -> float | None:
        """That of the nonlinear probe which `predict` uses."""
        kernel = self._solution.probe.kernel
        return kernel.bandwidth if kernel else None

    @property
    def linear(self) -> Self:
        """The audit of the linear probe on the same folds."""
        if self._linear is None:
            return self
        return replace(
            self, _solution=self._linear, _linear=None, settings=self.settings.as_linear()
        )

    @cached_property
    def blind_spots(self) -> tuple[BlindSpot, ...]:
        """The linear probe's weakest tasks, each as missing or as only not linear."""
        if self._linear is None:
            raise InputError("Telling them apart takes a nonlinear probe; audit with probe='rbf'.")
        return blind_spots(self._linear.residuals, self._residuals, self.factor_names)

    @property
    def n_rows(self) -> int:
        """How many rows were scored."""
        return self._residuals.n_rows

    @property
    def n_features(self) -> int:
        return len(self._features.names)

    @property
    def factor_names(self) -> tuple[str, ...]:
        """What a task weighs. A category gives one name per level, such as "colour=red"."""
        return self._factors.names

    @property
    def spectrum(self) -> Floats:
        """The eigenvalues of the residual matrix in this scale, worst first."""
        return np.maximum(self._spectrum.losses, 0)

    @property
    def worst_loss(self) -> float:
        return float(self.spectrum[0])

    @property
    def expected_loss(self) -> float:
        """The mean loss over tasks on this scale's unit sphere."""
        return float(self.spectrum.mean())

    @property
    def loss_variance(self) -> float:
        """The variance of the loss over tasks on this scale's unit sphere."""
        return distribution.variance(self.spectrum)

    @property
    def worst_task(self) -> dict[str, float]:
        """Weights in the factors' own units, such that `loss(worst_task) == worst_loss`."""
        return self._by_name(self._spectrum.tasks[:, 0])

    @property
    def worst_task_standardized(self) -> dict[str, float]:
        """The worst task as weights on standardized factors: length 1, the largest positive."""
        return self._by_name(standardized(self._spectrum.tasks[:, 0], self._residuals))

    @property
    def worst_task_r2(self) -> float:
        """The R² of this scale's worst task."""
        return self.task_r2(self._spectrum.tasks[:, 0])

    @property
    def worst_r2(self) -> float:
        """The lowest R² of any task, whatever the scale."""
        return 1 - self.rescale("whitened").worst_loss

    @property
    def r2(self) -> dict[str, float]:
        """R² by factor: over all its levels for a category, and NaN for a constant."""
        return {name: 1 - loss.value for name, loss in self._factor_losses.items()}

    @property
    def level_r2(self) -> dict[str, float]:
        """R² by level of the categories."""
        losses = zip(self.factor_names, uncertainty.factor_losses(self._residuals), strict=True)
        return {name: 1 - loss.value for name, loss in losses if name in self._factors.categories}

    @property
    def mean_r2(self) -> float:
        """The mean R² of the factors that vary."""
        return float(np.nanmean(list(self.r2.values())))

    @property
    def r2_ci(self) -> dict[str, Interval]:
        """A 95% sampling interval for each factor's R²."""
        ends = ((name, loss.interval()) for name, loss in self._factor_losses.items())
        return {name: (1 - high, float(np.minimum(1 - low, 1))) for name, (low, high) in ends}

    @property
    def worst_loss_ci(self) -> Interval:
        """A 95% sampling interval for the worst loss."""
        return uncertainty.worst_loss_bracket(
            self._residuals, self.scale, self._estimate(0), self._confirmed
        )

    @property
    def worst_loss_confirmed(self) -> float:
        """The loss of the worst task on rows that did not choose it."""
        return float(np.maximum(self._confirmed.value, 0))

    @cached_property
    def warnings(self) -> tuple[Finding, ...]:
        """What to know before trusting the figures, each with a `code` and a `message`."""
        return (*self._row_findings, *examine(self))

    def loss(self, task: Task) -> float:
        """The mean squared error on the label `factors @ task`, in the factors' own units."""
        weights = task_weights(task, self.factor_names)
        return max(float(weights @ self._residuals.matrix @ weights), 0.0)

    def task_r2(self, task: Task) -> float:
        """The R² of a task. NaN where its label is constant."""
        weights = task_weights(task, self.factor_names)
        variance = float(weights @ self._residuals.covariance @ weights)
        if variance <= FACTOR_CUTOFF * np.sum((weights * self._residuals.deviation) ** 2):
            return math.nan
        return 1 - self.loss(weights) / variance

    def prior_loss(
        self,
        tasks: Tasks | None = None,
        *,
        weights: ArrayLike | None = None,
        second_moment: ArrayLike | None = None,
    ) -> float:
        """The expected loss over a set of tasks, or under any prior with this second moment."""
        if tasks is not None and second_moment is None:
            moment = prior_moment(tasks, weights, self.factor_names)
        elif second_moment is not None and tasks is None and weights is None:
            moment = checked_moment(second_moment, len(self.factor_names))
        else:
            raise InputError("A prior needs one description; give tasks or second_moment.")
        return max(float(np.vdot(self._residuals.matrix, moment)), 0.0)

    @overload
    def cdf(self, t: float) -> float: ...
    @overload
    def cdf(self, t: ArrayLike) -> Floats: ...
    def cdf(self, t: ArrayLike) -> float | Floats:
        """The share of tasks whose loss is at most `t`."""
        return self._over_tasks(distribution.cdf, t)

    @overload
    def quantile(self, p: float) -> float: ...
    @overload
    def quantile(self, p: ArrayLike) -> Floats: ...
    def quantile(self, p: ArrayLike) -> float | Floats:
        """The loss that a share `p` of tasks stay under."""
        return self._over_tasks(distribution.quantile, p)

    def task_interval(
        self, level: float = 0.99, method: distribution.IntervalMethod = "exact"
    ) -> Interval:
        """The range of losses that holds this share of tasks. Not a sampling interval."""
        return distribution.interval(self.spectrum, level, method)

    def rescale(self, scale: Scale) -> Self:
        """The same audit in another scale. Nothing is refitted."""
        settings = replace(self.settings, scale=scale)
        return self if settings == self.settings else replace(self, settings=settings)

    @property
    def _residuals(self) -> Residuals:
        return self._solution.residuals

    @cached_property
    def _spectrum(self) -> Spectrum:
        return spectrum_of(self._residuals, self.scale)

    @cached_property
    def _factor_losses(self) -> dict[str, Estimate]:
        members = self._factors.members
        losses = uncertainty.factor_losses(self._residuals, members.values())
        return dict(zip(members, losses, strict=True))

    @cached_property
    def _confirmed(self) -> Estimate:
        return uncertainty.confirmed_loss(self._residuals, self.scale)

    def _estimate(self, place: int) -> Estimate:
        return uncertainty.loss_of(self._residuals, self.scale, self._spectrum.tasks[:, [place]])

    def _by_name(self, values: ArrayLike) -> dict[str, float]:
        return dict(zip(self.factor_names, (np.asarray(values) + 0.0).tolist(), strict=True))

    def _over_tasks(
        self, function: Callable[[Floats, float], float], points: ArrayLike
    ) -> float | Floats:
        at = np.asarray(points, dtype=np.float64)
        values = np.array([function(self.spectrum, point) for point in at.ravel().tolist()])
        return values.reshape(at.shape) if at.ndim else float(values[0])
