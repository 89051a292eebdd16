"""Everything that the residual matrix says, read in one scale."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, overload

import numpy as np
from numpy.typing import ArrayLike

from everyprobe.checks.outcome_checks import examine
from everyprobe.core.errors import Finding, InputError
from everyprobe.core.options import Scale, Settings
from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.cross_validation import Solution
from everyprobe.probes.ridge.directions import FACTOR_CUTOFF
from everyprobe.rows.schema import NO_COLUMNS, Schema
from everyprobe.scores import distribution, uncertainty
from everyprobe.scores.blind_spots import BlindSpot, blind_spots
from everyprobe.scores.spectrum import Spectrum, spectrum_of, standardized
from everyprobe.scores.tasks import Task, Tasks, checked_moment, prior_moment, task_weights
from everyprobe.scores.uncertainty import Estimate, Interval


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
    _controls: Schema = NO_COLUMNS
    _noise: Floats | None = None  # the covariance of the labels' noise

    @property
    def scale(self) -> Scale:
        """Which tasks count as having unit size.

        Returns:
            "whitened", "standardized" or "raw".

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.scale
            'whitened'
        """
        return self.settings.scale

    @property
    def ridge(self) -> float:
        """The one penalty that was given, or else the best one for all the factors to share.

        Returns:
            A finite number. Passing it back as `ridge` gives the result of `ridge="shared"`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.audit(data.x, data.sources, ridge=2).ridge
            2.0
        """
        return self._solution.ridge

    @property
    def penalties(self) -> Floats:
        """The penalties of the probe that `predict` uses.

        Returns:
            One for each independent direction of the factors, from the smallest. Where it is
            infinite, the probe predicts the mean. Unless `ridge` was "auto", all are `ridge`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.audit(data.x, data.sources, ridge=2).penalties.tolist()
            [2.0, 2.0, 2.0]
        """
        own = self._solution.penalties
        return own if len(own) else np.full(len(self.rescale("whitened").spectrum), self.ridge)

    @property
    def bandwidth(self) -> float | None:
        """The width of the kernel that `predict` uses.

        Returns:
            The width on standardized features, or None for a linear probe.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, probe="rbf", bandwidth=2, n_landmarks=50)
            >>> result.bandwidth
            2.0
        """
        kernel = self._solution.probe.kernel
        return kernel.bandwidth if kernel else None

    @property
    def linear(self) -> Self:
        """The scores of the linear probe on the same folds.

        Returns:
            These scores, unless their probe is nonlinear.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, probe="rbf", bandwidth=2, n_landmarks=50)
            >>> result.linear.settings.probe
            'linear'
        """
        if self._linear is None:
            return self
        return replace(
            self, _solution=self._linear, _linear=None, settings=self.settings.as_linear()
        )

    @cached_property
    def blind_spots(self) -> tuple[BlindSpot, ...]:
        """The linear probe's weakest tasks, and whether an rbf probe finds them.

        Returns:
            For each, its `task`, `linear_r2`, `nonlinear_r2` and `kind`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, probe="rbf", bandwidth=2, n_landmarks=50)
            >>> result.blind_spots[0].nonlinear_r2 > result.blind_spots[0].linear_r2
            True
        """
        if self._linear is None:
            raise InputError("Telling them apart takes a nonlinear probe; audit with probe='rbf'.")
        return blind_spots(self._linear.residuals, self._residuals, self.factor_names)

    @property
    def n_rows(self) -> int:
        """How many rows were scored.

        Returns:
            The count. With a test set, it is that of the test rows.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.n_rows
            800
        """
        return self._residuals.n_rows

    @property
    def n_features(self) -> int:
        """How many features the probes had.

        Returns:
            The count, with any constant ones.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.n_features
            3
        """
        return len(self._features.names)

    @property
    def factor_names(self) -> tuple[str, ...]:
        """The columns that a task weighs.

        Returns:
            Their names. A category has one for each level.

        Example:
            >>> import everyprobe as ep
            >>> from sklearn.datasets import load_iris
            >>> iris = load_iris()
            >>> result = ep.audit(iris.data, {"species": iris.target_names[iris.target]})
            >>> result.factor_names
            ('species=setosa', 'species=versicolor', 'species=virginica')
        """
        return self._factors.names

    @property
    def spectrum(self) -> Floats:
        """The loss along each independent direction of the factors.

        Returns:
            The eigenvalues of the residual matrix in this scale, the worst first.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.spectrum.round(1).tolist()
            [0.4, 0.3, 0.1]
        """
        return np.maximum(self._spectrum.losses, 0)

    @property
    def worst_loss(self) -> float:
        """The largest loss of any task of unit size.

        Returns:
            The first value of `spectrum`. In the whitened scale it is 1 - `worst_r2`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.worst_loss, 2)
            0.45
        """
        return float(self.spectrum[0])

    @property
    def expected_loss(self) -> float:
        """The mean loss of a random task of unit size.

        Returns:
            The mean of `spectrum`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.expected_loss, 2)
            0.28
        """
        return float(self.spectrum.mean())

    @property
    def loss_variance(self) -> float:
        """How the loss varies between random tasks of unit size.

        Returns:
            Its variance, 2 var(spectrum) / (n + 2) for n directions.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.loss_variance, 3)
            0.007
        """
        return distribution.variance(self.spectrum)

    @property
    def worst_task(self) -> dict[str, float]:
        """The task with the largest loss.

        Returns:
            A weight for each factor, in the factors' own units.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.loss(result.worst_task) - result.worst_loss, 9) == 0
            True
        """
        return self._by_name(self._spectrum.tasks[:, 0])

    @property
    def worst_task_standardized(self) -> dict[str, float]:
        """The worst task as weights on standardized factors, which can be compared with each other.

        Returns:
            A weight for each factor. Together they have length 1, and the largest is positive.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> {name: round(weight, 1) for name, weight in result.worst_task_standardized.items()}
            {'0': 0.7, '1': -0.6, '2': -0.5}
        """
        return self._by_name(standardized(self._spectrum.tasks[:, 0], self._residuals))

    @property
    def worst_task_r2(self) -> float:
        """The R² of this scale's worst task.

        Returns:
            The R². Outside the whitened scale, it can be higher than `worst_r2`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.rescale("raw").worst_task_r2, 2)
            0.57
        """
        return self.task_r2(self._spectrum.tasks[:, 0])

    @property
    def worst_r2(self) -> float:
        """The lowest R² of any task.

        Returns:
            The R², which is the same in every scale.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.worst_r2, 2)
            0.55
        """
        return 1 - self.rescale("whitened").worst_loss

    @property
    def r2(self) -> dict[str, float]:
        """The R² of each factor.

        Returns:
            A mapping by name. A category is pooled over its levels, and a constant gets NaN.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.r2["0"], 2)
            0.71
        """
        return {name: 1 - loss.value for name, loss in self._factor_losses.items()}

    @property
    def level_r2(self) -> dict[str, float]:
        """The R² of each level of the categories.

        Returns:
            A mapping by name, which is empty if no factor is a category.

        Example:
            >>> import everyprobe as ep
            >>> from sklearn.datasets import load_iris
            >>> iris = load_iris()
            >>> result = ep.audit(iris.data, {"species": iris.target_names[iris.target]})
            >>> round(result.level_r2["species=setosa"], 1)
            0.9
        """
        losses = zip(self.factor_names, uncertainty.factor_losses(self._residuals), strict=True)
        return {name: 1 - loss.value for name, loss in losses if name in self._factors.categories}

    @property
    def mean_r2(self) -> float:
        """The mean R² of the factors.

        Returns:
            The mean of `r2`, without any constant factors.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.mean_r2, 2)
            0.72
        """
        return float(np.nanmean(list(self.r2.values())))

    @property
    def r2_ci(self) -> dict[str, Interval]:
        """How far each factor's R² could move with other rows.

        Returns:
            A 95% interval for each factor, by name.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> low, high = result.r2_ci["0"]
            >>> low < result.r2["0"] < high
            True
        """
        ends = (
            (name, loss.interval(self._allowance)) for name, loss in self._factor_losses.items()
        )
        return {name: (1 - high, float(np.minimum(1 - low, 1))) for name, (low, high) in ends}

    @property
    def _allowance(self) -> float:
        """Folds that train and tune on each other vary together, the more so with few rows."""
        if not (len(self._solution.penalties) and self.settings.cross_validated):
            return 1.0
        return min(math.sqrt(1 + self.n_features / self.n_rows), uncertainty.CROSS_FIT_ALLOWANCE)

    @property
    def worst_loss_ci(self) -> Interval:
        """How far the worst loss could move with other rows.

        Returns:
            The two ends of a 95% interval.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> low, high = result.worst_loss_ci
            >>> low < result.worst_loss < high
            True
        """
        if len(self.spectrum) == 1:  # no task was chosen, so there is no bias to allow for
            low, high = self._estimate(0).interval(self._allowance)
            return float(np.maximum(low, 0)), float(np.maximum(high, 0))
        return uncertainty.worst_loss_bracket(
            self._residuals, self.scale, self._estimate(0), self._confirmed
        )

    @property
    def worst_loss_confirmed(self) -> float:
        """The loss of the worst task on rows that did not choose it.

        Returns:
            A loss. Where it is far below `worst_loss`, part of that is chance.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.worst_loss_confirmed, 1)
            0.4
        """
        return float(np.maximum(self._confirmed.value, 0))

    @cached_property
    def warnings(self) -> tuple[Finding, ...]:
        """What to know before trusting the figures.

        Returns:
            Findings, each with a `code` and a `message`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.audit(data.x, data.sources, cv=None).warnings[0].code
            'in_sample'
        """
        return (*self._row_findings, *examine(self))

    def loss(self, task: Task) -> float:
        """The loss of one task, b'Rb for weights b and the residual matrix R.

        Args:
            task: A factor's name, a mapping from names to weights, or one weight for each factor.

        Returns:
            The mean squared error on the label `factors @ task`, in the factors' own units.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.loss({"0": 1, "2": -1}), 1)
            0.5
        """
        weights = task_weights(task, self.factor_names)
        return max(float(weights @ self._residuals.matrix @ weights), 0.0)

    def task_r2(self, task: Task) -> float:
        """The R² of one task.

        Args:
            task: A factor's name, a mapping from names to weights, or one weight for each factor.

        Returns:
            The R², or NaN if the task's label is constant or, once denoised, all noise.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.task_r2([1, 1, 0]), 2)
            0.78
        """
        weights = task_weights(task, self.factor_names)
        variance = float(weights @ self._residuals.covariance @ weights)
        least = FACTOR_CUTOFF * np.sum((weights * self._residuals.deviation) ** 2)
        if (noise := self._residuals.noise) is not None:
            least += self._residuals.least_ceiling * float(variance + weights @ noise @ weights)
        if variance <= max(least, 0):
            return math.nan
        return 1 - self.loss(weights) / variance

    def prior_loss(
        self,
        tasks: Tasks | None = None,
        *,
        weights: ArrayLike | None = None,
        second_moment: ArrayLike | None = None,
    ) -> float:
        """The expected loss over the tasks that you care about.

        Args:
            tasks: A list or a mapping of tasks, each as `loss` takes it.
            weights: How likely each of them is. By default, they are equally likely.
            second_moment: In place of tasks, E[bb'] of any distribution of weights b.

        Returns:
            The mean loss, trace(R E[bb']).

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.prior_loss(["0", {"1": 1, "2": -1}], weights=[3, 1]), 1)
            0.3
        """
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
        """The share of tasks of unit size whose loss is at most `t`.

        Args:
            t: A loss, or an array of them.

        Returns:
            A share from 0 to 1 for each.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.cdf(result.worst_loss)
            1.0
        """
        return self._over_tasks(distribution.cdf, t)

    @overload
    def quantile(self, p: float) -> float: ...
    @overload
    def quantile(self, p: ArrayLike) -> Floats: ...
    def quantile(self, p: ArrayLike) -> float | Floats:
        """The loss that a share of the tasks of unit size stay under.

        Args:
            p: A share from 0 to 1, or an array of them.

        Returns:
            A loss for each.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> round(result.quantile(0.5), 1)
            0.3
        """
        return self._over_tasks(distribution.quantile, p)

    def task_interval(
        self, level: float = 0.99, method: distribution.IntervalMethod = "exact"
    ) -> Interval:
        """The range in which most tasks' losses lie. It is not a sampling interval.

        Args:
            level: The share of the tasks that it holds.
            method: "exact", or the thesis's approximations "gaussian" and "subgaussian".

        Returns:
            The two ends of the range.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> low, high = result.task_interval(0.99)
            >>> low < result.expected_loss < high
            True
        """
        return distribution.interval(self.spectrum, level, method)

    def rescale(self, scale: Scale) -> Self:
        """The same audit in another scale. Nothing is fitted again.

        Args:
            scale: "whitened", "standardized" or "raw".

        Returns:
            A result in that scale.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.rescale("raw").scale
            'raw'
        """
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
