"""The result of an audit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Unpack, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from everyprobe.api.audit import classifying, probe_weights, saving, thresholds
from everyprobe.api.audit.classifying import Classification
from everyprobe.api.audit.loss_bound import loss_bounds
from everyprobe.api.audit.predictions import HeldRows, Predictions, predict_chunks, predict_rows
from everyprobe.api.audit.probe_weights import Direction
from everyprobe.api.audit.thresholds import ThresholdErrors
from everyprobe.api.result import Result, page_of
from everyprobe.checks.outcome_checks import examine
from everyprobe.core.arguments import check_choice
from everyprobe.core.errors import Finding, InputError
from everyprobe.core.keywords import FeatureKeywords
from everyprobe.core.options import Scale, Settings, accepts
from everyprobe.core.types import Floats
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved.container import Arrays, Header
from everyprobe.io.sources.arrays import as_columns, as_factors, is_vector
from everyprobe.io.sources.reader import read_features, read_with_controls
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.whitening import FACTOR_CUTOFF
from everyprobe.report import export
from everyprobe.rows import check_same_rows
from everyprobe.rows.recoding import like_earlier
from everyprobe.rows.subgroups import Label
from everyprobe.run.classifying import Classifier
from everyprobe.scores import distribution, uncertainty
from everyprobe.scores.blind_spots import BlindSpot, blind_spots
from everyprobe.scores.carryover import Fate
from everyprobe.scores.classes import ClassScores, LabelScores
from everyprobe.scores.distribution import IntervalMethod
from everyprobe.scores.leak_limit import Limit
from everyprobe.scores.outcome import Outcome, Slice
from everyprobe.scores.spectrum import standardized
from everyprobe.scores.tasks import Task, Tasks, checked_moment, prior_moment, task_weights
from everyprobe.scores.uncertainty import Interval
from everyprobe.scores.weak_slices import Cause, Weakness, weaknesses

_BESIDE_THE_USUAL: tuple[Classifier, ...] = ("ridge", "logistic")  # under `classification`
_IN_A_SUMMARY = (
    *("n_rows", "mean_r2", "r2", "r2_ci", "worst_r2", "worst_r2_ci"),
    *("worst_task", "worst_task_standardized", "accuracy"),
)
_IN_JSON = (
    "verdict",
    "settled",
    "scale",
    "worst_loss",
    "worst_loss_ci",
    "worst_loss_confirmed",
    "expected_loss",
    "loss_variance",
    "spectrum",
    "worst_r2",
    "worst_task_r2",
    "mean_r2",
    "accuracy",
    "r2",
    "r2_ci",
    "level_r2",
    "worst_task",
    "worst_task_standardized",
    "best_r2",
    "best_task",
    "best_r2_limit",
    "best_r2_limit_reason",
    "ceiling",
    "controls_r2",
    "ridge",
    "penalties",
    "split",
    "split_reason",
    "n_rows",
    "n_dropped",
    "n_features",
    "factor_names",
    "warnings",
    "settings",
    "inputs",
)


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    """The loss of every linear task under one representation. `audit` makes one.

    A task is a weighted sum of the factors, with weights b. Its loss is the mean squared error of
    its probe, b'Rb, where R holds the mean products of the probes' errors on the single factors.
    Its R² is 1 - b'Rb / b'Cb, where C is the factors' covariance.

    Attributes:
        inputs: A description of each input.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> result = ep.audit(data.x, data.sources)
        >>> round(result.worst_r2, 2), round(result.r2["0"], 2)
        (0.55, 0.71)
    """

    _KIND = "audit"
    _outcome: Outcome
    inputs: Mapping[str, str]
    _rows: HeldRows | None = None

    # What was audited, and how.

    @property
    def settings(self) -> Settings:
        """The options that it was made with."""
        return self._outcome.settings

    @property
    def scale(self) -> Scale:
        """Which tasks count as having unit size: "whitened", "standardized" or "raw"."""
        return self.settings.scale

    @property
    def split(self) -> str:
        """The kind of folds that it took, such as "shuffled", "blocked" or "grouped"."""
        return self._outcome.plan.kind

    @property
    def split_reason(self) -> str:
        """Why it took those folds."""
        return self._outcome.plan.reason

    @property
    def n_rows(self) -> int:
        """How many rows were scored. With a test set, those are the test rows."""
        return self._residuals.n_rows

    @property
    def n_dropped(self) -> int:
        """How many rows were left out for a missing value."""
        return self._outcome.n_dropped

    @property
    def n_features(self) -> int:
        """How many features the probes had, with any constant ones."""
        return len(self._outcome.features.names)

    @property
    def factor_names(self) -> tuple[str, ...]:
        """The columns that a task weighs. A category has one for each level."""
        return self._outcome.factors.names

    @property
    def ridge(self) -> float:
        """The penalty that all directions share or, under "auto", that of the best direction."""
        return self._outcome.tuning.ridge

    @property
    def penalties(self) -> Floats:
        """Each direction's penalty in `predict`, from the smallest. Infinity predicts the mean."""
        by_direction = self._outcome.tuning.by_direction
        if len(by_direction):
            return by_direction
        return np.full(len(self._outcome.every_task.losses), self.ridge)

    @property
    def bandwidth(self) -> float | None:
        """The width of the kernel in `predict`, on standardized features. None without a kernel."""
        return getattr(self._outcome.probe.fitted.model, "bandwidth", None)

    @cached_property
    def warnings(self) -> tuple[Finding, ...]:
        """What to know before trusting the figures, each with a `code` and a `message`."""
        return (*self._outcome.row_findings, *examine(self._outcome))

    # The losses of all tasks.

    @property
    def spectrum(self) -> Floats:
        """The loss along each independent direction of the factors, the worst first."""
        return self._outcome.scores.losses

    @property
    def worst_loss(self) -> float:
        """The largest loss of any task of unit size. In the whitened scale it is 1 - `worst_r2`."""
        return self._outcome.scores.worst_loss

    @property
    def worst_loss_ci(self) -> Interval:
        """A 95% interval for the worst loss."""
        scores = self._outcome.scores
        if len(scores.losses) == 1:  # no task was chosen, so there is no bias to allow for
            low, high = scores.estimate(0).interval(self._outcome.allowance)
        else:
            low, high = uncertainty.worst_loss_bracket(
                self._residuals, self.scale, scores.estimate(0), scores.confirmed, scores.rare
            )
        low, high = np.maximum([low, high], scores.least_worst_loss).tolist()
        return self._as_evidence_allows((low, high)) if self.scale == "whitened" else (low, high)

    @property
    def worst_loss_confirmed(self) -> float:
        """The loss of each half's worst task on the other half. As other tasks, they err low."""
        return float(np.maximum(self._outcome.scores.confirmed.value, 0))

    @property
    def expected_loss(self) -> float:
        """The mean loss of a random task of unit size, which is the mean of `spectrum`."""
        return float(self.spectrum.mean())

    @property
    def loss_variance(self) -> float:
        """The variance of the loss between such tasks: 2 var(spectrum) / (directions + 2)."""
        return distribution.variance(self.spectrum)

    @property
    def worst_r2(self) -> float:
        """The lowest R² of any task, which is the same in every scale."""
        return 1 - self._outcome.whitened.worst_loss

    @property
    def worst_r2_ci(self) -> Interval:
        """A 95% interval for `worst_r2`."""
        low, high = self.rescale("whitened").worst_loss_ci
        return 1 - high, 1 - low

    @property
    def worst_task(self) -> dict[str, float]:
        """The task with the largest loss, as a weight for each factor in the factors' own units."""
        return self._by_name(self._outcome.scores.tasks[:, 0])

    @property
    def worst_task_standardized(self) -> dict[str, float]:
        """The same on standardized factors, with length 1 and the largest weight positive."""
        return self._by_name(standardized(self._outcome.scores.tasks[:, 0], self._residuals))

    @property
    def worst_task_r2(self) -> float:
        """The R² of `worst_task`. Outside the whitened scale, it can be higher than `worst_r2`."""
        return self.task_r2(self._outcome.scores.tasks[:, 0])

    @property
    def best_r2(self) -> float:
        """The highest R² of any task. It errs upward, since the task was chosen on these rows."""
        return 1 - float(self._outcome.every_task.losses[-1])

    @property
    def best_task(self) -> dict[str, float]:
        """The task with the highest R², which the features leak most, in the factors' own units."""
        return self._by_name(self._outcome.every_task.tasks[:, -1])

    @property
    def arithmetic(self) -> str:
        """In which type the features were multiplied: "float32" or "float64"."""
        return "float32" if self._outcome.diagnostics.single else "float64"

    @property
    def best_r2_limit(self) -> float | None:
        """A 95% limit on any linear probe's R² with unlimited rows, or None if there is none."""
        if self._limit.value is None or self._outcome.plan.in_sample:
            return self._limit.value
        return max(self._limit.value, self.linear.best_r2)

    @property
    def best_r2_limit_reason(self) -> str | None:
        """Why there is no `best_r2_limit`, and what to do. None where there is one."""
        return self._limit.reason

    # The single factors.

    @property
    def r2(self) -> dict[str, float]:
        """The R² of each factor. A category is pooled over its levels, and a constant gets NaN."""
        return {name: 1 - loss.value for name, loss in self._outcome.factor_losses.items()}

    @property
    def r2_ci(self) -> dict[str, Interval]:
        """A 95% interval for each factor's R²."""
        intervals = {}
        for name, loss in self._outcome.factor_losses.items():
            low, high = self._as_evidence_allows(loss.interval(self._outcome.allowance))
            intervals[name] = 1 - high, float(np.minimum(1 - low, 1))
        return intervals

    @property
    def mean_r2(self) -> float:
        """The mean of `r2`, without any constant factors."""
        return self._outcome.mean_r2

    @property
    def level_r2(self) -> dict[str, float]:
        """The R² of each level of the categories. It is empty if no factor is a category."""
        levels = self._outcome.factors.categories
        losses = zip(self.factor_names, uncertainty.factor_losses(self._residuals), strict=True)
        return {name: 1 - loss.value for name, loss in losses if name in levels}

    @property
    def classes(self) -> Mapping[str, ClassScores]:
        """What `classify` gives for each category, and for each factor of two values."""
        return self._outcome.classes

    @property
    def accuracy(self) -> float | None:
        """The held-out accuracy of the classes, or its mean over several factors. Else None."""
        return self._labels.accuracy if self._labels else None

    @property
    def ceiling(self) -> dict[str, float] | None:
        """The highest R² that each factor's noise allows, or None if no noise was given."""
        if self._outcome.noise is None:
            return None
        sums = self._residuals.by_factor
        noise = self._outcome.noise.diagonal() * sums.masses.sum(axis=1)
        return self._shares_left(noise, sums.spreads.sum(axis=1), least=0)

    @property
    def controls_r2(self) -> dict[str, float] | None:
        """Each factor's held-out R² from the controls alone, or None if there are no controls."""
        residuals = self._residuals
        if residuals.totals is None:
            return None
        sums, totals = residuals.by_factor, residuals.totals.sum(axis=0)
        if residuals.noise is not None:
            totals = totals - residuals.noise.diagonal() * sums.masses.sum(axis=1)
        return self._shares_left(sums.spreads.sum(axis=1), totals, least=-math.inf)

    # Subgroups, and rows of another kind.

    @cached_property
    def slices(self) -> dict[Label, "Audit"]:
        """The audit of each subgroup of `by`. With several columns, a key is "column=value"."""
        return {
            self._key_of(part): replace(self, _outcome=self._outcome.of_slice(place), _rows=None)
            for place, part in enumerate(self._outcome.slices)
            if part.residuals is not None
        }

    @property
    def unscored_slices(self) -> dict[Label, int]:
        """The rows of each subgroup that is too small to score, or whose labels do not vary."""
        parts = (part for part in self._outcome.slices if part.residuals is None)
        return {self._key_of(part): part.n_rows for part in parts}

    @property
    def weak_slices(self) -> dict[Label, Cause | None]:
        """Those clearly behind the others, weakest first, with any "offset" or "narrow labels"."""
        slices = self._outcome.slices
        return {self._key_of(slices[weak.place]): weak.cause for weak in self._weaknesses}

    @property
    def weakest_slice(self) -> Label | None:
        """The subgroup that falls furthest behind the others, or None if none clearly does."""
        return next(iter(self.weak_slices), None)

    @property
    def transfer(self) -> Fate | None:
        """On a test set: "transfers", "shifted", "inverted", "lost" or "unclear". Else None."""
        return self._outcome.carryover.fate if self._outcome.carryover else None

    @property
    def worst_transfer_task(self) -> dict[str, float] | None:
        """On a test set, the task that loses most, in the factors' own units. Else None."""
        worst = self._outcome.worst_carried
        return None if worst is None else self._by_name(worst.task)

    # The probe itself.

    @property
    def coef(self) -> Floats:
        """The weights of `predict`, of (factors, features). Those of any controls come last."""
        return probe_weights.coef_and_intercept(self._outcome)[0]

    @property
    def intercept(self) -> Floats:
        """The constant term of each factor: `predict` gives `features @ coef.T + intercept`."""
        return probe_weights.coef_and_intercept(self._outcome)[1]

    def direction(self, task: Task, kind: Direction = "weights") -> Floats:
        """One task's vector among the features, in their own units.

        Args:
            task: As `loss` takes it. A factor of two classes stands for the second.
            kind: "weights" reads the task out. "pattern" is how the features move with it: their
                covariance with its label, over the label's variance. For two classes that is the
                difference of their means.

        Returns:
            A value for each feature.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.audit(data.x, data.sources).direction({"0": 1, "2": -1}, "pattern").shape
            (3,)
        """
        check_choice("kind", kind, get_args(Direction))
        return probe_weights.direction(self._outcome, task, kind)

    def save_probe(self, path: PathLike, *, classifier: bool = False) -> None:
        """Write `coef` and `intercept` as safetensors that a `torch.nn.Linear` loads.

        Args:
            path: The file to write.
            classifier: Whether to write, in their place, the classifier that `accuracy` scores. It
                is fitted on all the training rows, and gives a score for each class.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.audit(data.x, data.sources).save_probe("probe.safetensors")
        """
        if classifier:
            probe_weights.save_classifier(self._outcome, self._held_rows(), self._destination(path))
        else:
            probe_weights.save_probe(self._outcome, self._destination(path))

    # Other views of the same audit.

    @cached_property
    def denoised(self) -> Self | None:
        """The audit in shares of what the noise allows. None if none was given, or all is noise."""
        outcome = self._outcome.denoised()
        return None if outcome is None else replace(self, _outcome=outcome).without_rows()

    @property
    def linear(self) -> Self:
        """The linear probe's audit on the same folds. Beside another probe, it holds no rows."""
        if self._outcome.linear is None:
            return self
        return replace(self, _outcome=self._outcome.of_linear_probe(), _rows=None)

    @cached_property
    def blind_spots(self) -> tuple[BlindSpot, ...]:
        """The linear probe's weakest tasks: each `task`, `linear_r2`, `nonlinear_r2` and `kind`."""
        if self._outcome.linear is None:
            raise InputError("Telling them apart takes a nonlinear probe; audit with probe='rbf'.")
        linear, rare = self._outcome.linear.residuals, self._outcome.rare
        return blind_spots(linear, self._residuals, self.factor_names, rare)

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
        if settings == self.settings:
            return self
        return replace(self, _outcome=replace(self._outcome, settings=settings))

    def without_rows(self) -> Self:
        """Drop the references to the input, so that its memory can be freed.

        Returns:
            A copy with the same scores, which cannot give `predictions`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.without_rows().worst_r2 == result.worst_r2
            True
        """
        probe = replace(self._outcome.probe, fitted=self._outcome.probe.fitted.without_folds())
        return replace(self, _outcome=replace(self._outcome, probe=probe), _rows=None)

    # Tasks of your own.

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
        weights, residuals = task_weights(task, self.factor_names), self._residuals
        variance = float(weights @ residuals.covariance @ weights)
        least = FACTOR_CUTOFF * np.sum((weights * residuals.deviation) ** 2)
        if residuals.noise is not None:
            least += residuals.least_ceiling * float(variance + weights @ residuals.noise @ weights)
        if variance <= max(least, 0):
            return math.nan
        return 1 - self.loss(weights) / variance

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
        if self._outcome.noise is None:
            raise InputError("A ceiling needs the labels' noise; audit with noise= or repeats=.")
        weights, residuals = task_weights(task, self.factor_names), self._residuals
        variance = float(weights @ residuals.covariance @ weights)
        if variance <= FACTOR_CUTOFF * np.sum((weights * residuals.deviation) ** 2):
            return math.nan
        return max(1 - float(weights @ self._outcome.noise @ weights) / variance, 0.0)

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

    def task_interval(self, level: float = 0.99, method: IntervalMethod = "exact") -> Interval:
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

    def loss_bound(self, labels: Any, factors: Any = None) -> float | Floats:
        """An upper bound on the in-sample loss of any label, whether linear in the factors or not.

        Args:
            labels: A vector, or a matrix with a label in each column.
            factors: The audited factors. They are needed only if this result does not hold its
                rows.

        Returns:
            A bound for each label.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources, cv=None)
            >>> round(result.loss_bound(abs(data.sources[:, 0])), 1)
            0.6
        """
        if self.settings.probe != "linear" or (factors is not None and self.settings.factor_map):
            raise InputError("This bound is for linear probes of the factors as given; audit so.")
        if factors is None and self._rows is None:
            raise InputError("This result does not hold its rows; pass the factors as well.")
        given = self._held_rows().scored.factors if factors is None else factors
        schema = self._outcome.factors
        z = like_earlier(as_factors(given, "the factors", schema), schema).aligned_to(schema)
        y = as_columns(labels, "the labels")
        check_same_rows(y, z)
        y.check_finite()
        bounds = loss_bounds(self._outcome, z.values, y.values)
        return float(bounds[0]) if is_vector(labels) else bounds

    # Single rows.

    @accepts
    def predict(
        self, features: Any, *, controls: Any = None, **options: Unpack[FeatureKeywords]
    ) -> Floats:
        """Predict the factors of new rows, with the probe that was fitted on all the training rows.

        Args:
            features: Rows with the same columns as those that were audited.
            controls: Those of the same rows, if the audit had any: values, or names of columns.

        Returns:
            An array of (rows, factors), in the order of `factor_names`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.predict(data.x[:2]).shape
            (2, 3)
        """
        outcome = self._outcome
        if controls is None and outcome.controls.names:
            raise InputError("This audit's probe has controls; pass controls=.")
        if controls is not None and not outcome.controls.names:
            raise InputError("This audit's probe has no controls; leave out controls=.")
        if controls is None:
            x, control_matrix = read_features(features, "the features", options), None
        else:
            x, given = read_with_controls(features, controls, outcome.controls, options)
            given = given.aligned_to(outcome.controls)
            given.check_finite()
            control_matrix = given.matrix
        x = like_earlier(x, outcome.features).aligned_to(outcome.features)
        x.check_finite()
        return outcome.probe.fitted.model.predict(x.matrix, control_matrix)

    def predictions(self) -> Predictions:
        """What the probes predict for each scored row. It reads the rows again.

        Returns:
            For each row, the predicted factors as `values`, and the worst task's label, prediction
            and error.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.predictions().values.shape
            (800, 3)
        """
        return predict_rows(self._outcome, self._held_rows().scored)

    def save_predictions(self, path: PathLike) -> None:
        """Write `predictions` to a table, without holding them all in memory.

        Args:
            path: A name that ends in .csv or .parquet.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.save_predictions("predictions.csv")
        """
        from everyprobe.io.predictions import write_predictions  # Arrow is slow to import

        chunks = predict_chunks(self._outcome, self._held_rows().scored)
        tables = (chunk.columns(self.factor_names) for chunk in chunks)
        write_predictions(self._destination(path), tables)

    def classify(
        self, factor: str | None = None, probe: Classifier | None = None
    ) -> ClassScores | LabelScores:
        """Score classes as a classifier does, on this audit's folds.

        Args:
            factor: A category, or a factor of booleans or whole numbers. By default, it is every
                factor of classes.
            probe: "softmax" is a softmax on a ridge probe's predictions, and "ridge" takes the
                class that this audit's probe predicts highest. "logistic" is a tuned logistic
                regression, and "knn" a vote of the nearest rows. By default it is "softmax", or
                "logistic" with under 1,000 rows or fewer features than classes.

        Returns:
            The accuracy, the other scores and the confusions. Several factors give their means,
            with the scores of each in `by_factor`.

        Example:
            >>> import everyprobe as ep
            >>> from sklearn.datasets import load_iris
            >>> iris = load_iris()
            >>> result = ep.audit(iris.data, {"species": iris.target_names[iris.target]})
            >>> result.classify().hardest_pair
            ('versicolor', 'virginica')
        """
        if probe is not None:
            check_choice("probe", probe, get_args(Classifier))
        factors = classifying.chosen_factors(self._outcome, factor)
        known = {name: one for name, one in self.classes.items() if probe in (None, one.probe)}
        if wanted := [name for name in factors if name not in known]:
            known |= classifying.classify(self._outcome, self._held_rows(), wanted, probe)
        if len(factors) == 1:
            return known[factors[0]]
        return LabelScores({name: known[name] for name in factors})

    def threshold_errors(self, tasks: Sequence[Task] | None = None) -> ThresholdErrors:
        """The error in telling whether a task's label lies above its mean.

        Args:
            tasks: A list of tasks. By default, the worst task and then 200 random ones.

        Returns:
            For each task, the `measured` error and the `gaussian` one that its correlation implies.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.threshold_errors(["0", {"1": 1, "2": -1}]).measured.shape
            (2,)
        """
        if tasks is None:
            weights = thresholds.worst_and_sampled(self._outcome)
        elif isinstance(tasks, str | Mapping) or not len(tasks):
            raise InputError("tasks must list one or more tasks; put a single one in a list.")
        else:
            weights = np.array([task_weights(task, self.factor_names) for task in tasks])
        rows = self._held_rows().scored
        return thresholds.threshold_errors(rows, self.predictions().values, weights)

    # Output.

    def to_dict(self, *, classification: bool = False) -> dict[str, Any]:
        """The result as `--json` writes it.

        Args:
            classification: Whether to add two more classifiers, and `threshold_errors`.

        Returns:
            Plain values that `json.dumps` takes, with None in place of NaN.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.to_dict()["n_rows"]
            800
        """
        more = self._classification.fields() if classification else {}
        return self._document() | export.document(**more)

    def report(
        self, path: PathLike, *, recovery: bool = False, classification: bool = False
    ) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.
            recovery: Whether to add the scores of `ep.metrics`, which take far longer than the
                audit.
            classification: Whether to add two more classifiers, and `threshold_errors`.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit(data.x, data.sources)
            >>> result.report("report.html")
        """
        page = page_of(self, recovery=recovery, classification=classification)
        write_text(self._destination(path), page)

    def __repr__(self) -> str:
        return (
            f"Audit(worst_r2={self.worst_r2:.4g}, mean_r2={self.mean_r2:.4g}, "
            f"scale={self.scale!r}, warnings={[finding.code for finding in self.warnings]})"
        )

    def _document(self) -> dict[str, Any]:
        level = export.TASK_LEVEL
        intervals = {way: self.task_interval(level, way) for way in get_args(IntervalMethod)}
        fields = {name: getattr(self, name) for name in _IN_JSON}
        fields["denoised"] = self.denoised.to_dict() if self.denoised else None
        fields["classes"] = {
            factor: {scores.probe: classifying.as_json(scores)}
            for factor, scores in self.classes.items()
        }
        fields["mean_average_precision"] = self._labels.average_precision if self._labels else None
        fields["neighbours"] = self._outcome.neighbours and self._outcome.neighbours._asdict()
        fields["weighted"] = self._residuals.weights is not None
        fields["share_labelled"] = self._share_labelled
        fields["task_interval"] = {"level": level, **intervals}
        if self._outcome.slices:
            fields["slices"] = {str(key): one._summary() for key, one in self.slices.items()}
            fields["unscored_slices"] = {str(key): n for key, n in self.unscored_slices.items()}
            fields["weakest_slice"] = self.weakest_slice
            fields["weak_slices"] = {str(key): cause for key, cause in self.weak_slices.items()}
        if self._outcome.carryover:
            fields |= self._of_transfer()
        if self._outcome.linear:
            fields["bandwidth"] = self.bandwidth
            fields["blind_spots"] = self.blind_spots
            fields["linear"] = self.linear.to_dict()
        return export.document(**fields)

    def _summary(self) -> dict[str, Any]:
        """What the JSON has of one audit among very many."""
        fields = {name: getattr(self, name) for name in _IN_A_SUMMARY}
        return fields | {"accuracy_ci": self._labels.accuracy_ci if self._labels else None}

    def _of_transfer(self) -> dict[str, Any]:
        by_factor = self._outcome.carryover.by_factor if self._outcome.carryover else {}
        figures = {name: carried._asdict() for name, carried in by_factor.items()}
        fields = {name: getattr(self, name) for name in ("transfer", "worst_transfer_task")}
        return fields | {"transfer_by_factor": figures}

    def _columns(self) -> dict[str, list[Any]]:
        intervals, task = self.r2_ci.values(), self._task_in_question
        heaviest = [task[self._heaviest_level(task, factor)] for factor in self.r2]
        accuracies = {name: one.accuracy for name, one in self.classes.items() if name in self.r2}
        optional = {
            "accuracy": dict.fromkeys(self.r2, math.nan) | accuracies if accuracies else None,
            "ceiling": self.ceiling,
            "denoised_r2": self.denoised.r2 if self.denoised else None,
            "controls_r2": self.controls_r2,
            "share_labelled": None if self._residuals.observed is None else self._share_labelled,
        }
        return {
            "factor": [*self.r2],
            "r2": [*self.r2.values()],
            "r2_low": [low for low, _ in intervals],
            "r2_high": [high for _, high in intervals],
            **{name: [*by_factor.values()] for name, by_factor in optional.items() if by_factor},
            "best_task_weight" if self.settings.leak else "worst_task_weight": heaviest,
        }

    def _pack(self) -> tuple[Header, Arrays]:
        header, arrays = saving.pack_outcome(self._outcome)
        return header | {"inputs": dict(self.inputs)}, arrays

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        return cls(saving.unpack_outcome(header, arrays), header["inputs"])

    @property
    def _residuals(self) -> Residuals:
        return self._outcome.residuals

    def _key_of(self, part: Slice) -> Label:
        slices = self._outcome.slices
        return part.label if slices[0].column == slices[-1].column else part.name

    @cached_property
    def _weaknesses(self) -> list[Weakness]:
        return [] if self.settings.leak else weaknesses(self._outcome, self._is_of_classes)

    @property
    def _mean_r2_ci(self) -> Interval:
        loss = uncertainty.mean_of(self._outcome.factor_losses.values())
        low, high = loss.interval(self._outcome.allowance)
        return 1 - high, float(np.minimum(1 - low, 1))

    def _as_evidence_allows(self, losses: Interval) -> Interval:
        """An interval of 1 - R². Without skill, one that leaves out 1 is only the luckiest."""
        low, high = losses
        if high < 1 and not self._outcome.evidence.shows_skill():
            return low, 1.0
        return losses

    @property
    def _limit(self) -> Limit:
        limit = self._outcome.limit.settled()
        if limit.value is not None and self._outcome.parts_related_rows:
            return Limit(None, "The rows are related; name their groups with groups=.")
        return limit

    @property
    def _best_task_standardized(self) -> dict[str, float]:
        return self._by_name(standardized(self._outcome.every_task.tasks[:, -1], self._residuals))

    @property
    def _task_in_question(self) -> dict[str, float]:
        """The worst task or, where leaks are the question, the best, on standardized factors."""
        return self._best_task_standardized if self.settings.leak else self.worst_task_standardized

    @property
    def _share_labelled(self) -> dict[str, float]:
        shares = self._residuals.by_factor.masses.sum(axis=1) / self._residuals.masses.sum()
        members = self._outcome.factors.members
        return {name: float(shares[levels[0]]) for name, levels in members.items()}

    @cached_property
    def _classification(self) -> Classification:
        held, by_factor = self._held_rows(), {}
        for name, usual in self.classes.items():
            by_factor[name] = {usual.probe: usual}
            for probe in _BESIDE_THE_USUAL:
                if probe != usual.probe:
                    by_factor[name][probe] = classifying.classify(
                        self._outcome, held, [name], probe
                    )[name]
        return Classification(by_factor, self.threshold_errors())

    @property
    def _labels(self) -> LabelScores | None:
        return LabelScores(self.classes) if self.classes else None

    @property
    def _is_of_classes(self) -> bool:
        """Whether every factor is classes, so that the verdict speaks of accuracy."""
        return bool(self.classes) and not self._outcome.has_quantities

    def _held_rows(self) -> HeldRows:
        if self._rows is None:
            raise InputError(
                "This result does not hold its rows; use one that comes straight from audit()."
            )
        return self._rows

    def _heaviest_level(self, task: Mapping[str, float], factor: str) -> str:
        """The factor's own name, unless it is a category."""
        names = (self.factor_names[at] for at in self._outcome.factors.members[factor])
        return max(names, key=lambda name: abs(task[name]))

    def _shares_left(self, taken: Floats, whole: Floats, least: float) -> dict[str, float]:
        """1 - taken / whole for each factor, pooled over a category's levels."""
        shares = {}
        for name, levels in self._outcome.factors.members.items():
            total = whole[levels].sum()
            shares[name] = (
                max(1 - float(taken[levels].sum() / total), least) if total > 0 else math.nan
            )
        return shares

    def _by_name(self, values: ArrayLike) -> dict[str, float]:
        return dict(zip(self.factor_names, (np.asarray(values) + 0.0).tolist(), strict=True))

    def _over_tasks(
        self, function: Callable[[Floats, float], float], points: ArrayLike
    ) -> float | Floats:
        at = np.asarray(points, dtype=np.float64)
        values = np.array([function(self.spectrum, point) for point in at.ravel().tolist()])
        return values.reshape(at.shape) if at.ndim else float(values[0])
