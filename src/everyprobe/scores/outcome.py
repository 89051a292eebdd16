"""All that is left of an audit once its rows are gone. It is what a saved result holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, get_args

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.core.options import Scale, Settings
from everyprobe.core.types import Floats
from everyprobe.probes.classifiers.targets import ONE_HOT
from everyprobe.probes.interface import Fitted, Tuning
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.probe import Diagnostics
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.rows import FoldPlan, Schema
from everyprobe.rows.subgroups import Label
from everyprobe.scores.carryover import CarriedTask, Carryover
from everyprobe.scores.classes import ALLOWANCE, ClassScores
from everyprobe.scores.evidence import Evidence
from everyprobe.scores.leak_limit import LaterLimit, Limit
from everyprobe.scores.rare_classes import RareClasses, rare_classes
from everyprobe.scores.scaled import Scores
from everyprobe.scores.uncertainty import CROSS_FIT_ALLOWANCE, Estimate, factor_losses

_DENOISED = Limit(None, "It is for the labels as they are; read it from the plain audit.")
_OF_A_PART = Limit(None, "It is for all the rows together; audit this subgroup alone.")
_CLEAR = 0.01  # a p-value
_RELATED_ROWS = {"dependent_rows", "duplicate_rows"}


@dataclass(frozen=True, eq=False)
class ScoredProbe:
    fitted: Fitted  # the models of its folds are not saved
    residuals: Residuals
    held_out: Residuals | None = None  # in sample only: what the folds say of the same probe

    @cached_property
    def scores(self) -> dict[Scale, Scores]:
        """Of all tasks, with any rare classes."""
        return {scale: Scores(self.residuals, scale) for scale in get_args(Scale)}


class Neighbours(NamedTuple):
    """What the nearest rows predict, in an audit of few features."""

    mean_r2: float
    accuracy: float | None  # the mean over any factors of classes
    n_rows: int  # that it rests on


@dataclass(frozen=True, eq=False)
class Slice:
    """The scored rows of one subgroup."""

    column: str  # empty if it has no name
    label: Label
    n_rows: int
    residuals: Residuals | None  # None if it is too small, or its labels do not vary
    classes: Mapping[str, ClassScores] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.column}={self.label}" if self.column else f"subgroup {self.label}"


@dataclass(frozen=True, eq=False)
class Outcome:
    settings: Settings
    plan: FoldPlan
    features: Schema
    factors: Schema
    controls: Schema
    probe: ScoredProbe
    linear: ScoredProbe | None  # beside a nonlinear probe
    diagnostics: Diagnostics
    limit: Limit | LaterLimit
    n_dropped: int
    fingerprint: int | None  # of the scored rows and their folds
    noise: Floats | None = None  # the covariance of the labels' noise
    row_findings: tuple[Finding, ...] = ()  # those that took the rows or their moments
    classes: Mapping[str, ClassScores] = field(default_factory=dict)  # by factor, of `probe`
    neighbours: Neighbours | None = None  # where they do clearly better than the linear probe
    slices: tuple[Slice, ...] = ()
    part: str = ""  # the name of the subgroup or the domain, where only its rows are scored
    # Beside a test set: what folds of the training rows say of the probe and, in a transfer, of a
    # probe of the scored rows themselves.
    at_home: Residuals | None = None
    native: Residuals | None = None
    # (d + n, n): the covariance of the training rows' features and factors with their factors.
    covariances: Floats | None = None

    @property
    def residuals(self) -> Residuals:
        return self.probe.residuals

    @cached_property
    def scores(self) -> Scores:
        """In the scale of the settings, without any rare classes."""
        scale = self.settings.scale
        if scale == "whitened":
            return self.whitened
        return Scores(self.residuals, scale, self.rare) if self.rare else self.probe.scores[scale]

    @cached_property
    def whitened(self) -> Scores:
        """The same in the scale in which a loss is 1 - R²."""
        scores = replace(self.every_task, rare=self.rare) if self.rare else self.every_task
        if self.settings.probe == "linear" and self.n_live_features < len(scores.losses):
            return replace(scores, unbounded=scores)
        return scores

    @property
    def every_task(self) -> Scores:
        """In the whitened scale, with the rare classes too, since those can leak."""
        return self.probe.scores["whitened"]

    @cached_property
    def rare(self) -> RareClasses | None:
        """The classes that are too rare to be learned, if any are."""
        model, means = (self.linear or self.probe).fitted.model, None
        if self.settings.intercept and isinstance(model, LinearModel) and not self.part:
            means = model.centre[-len(self.factors.names) :]
        return rare_classes(self.residuals, self.factors, means, self.diagnostics.n_train)

    @property
    def tuning(self) -> Tuning:
        """The probe's penalties, which are NaN if it is no ridge regression."""
        return self.probe.fitted.tuning or Tuning(np.nan, by_direction=np.empty(0))

    @property
    def n_live_features(self) -> int:
        return len(self.features.names) - len(self.diagnostics.dead_features)

    @cached_property
    def factor_losses(self) -> dict[str, Estimate]:
        """1 - R² of each factor. A category is pooled over its levels."""
        members = self.factors.members
        return dict(zip(members, factor_losses(self.residuals, members.values()), strict=True))

    @property
    def mean_r2(self) -> float:
        return float(np.nanmean([1 - loss.value for loss in self.factor_losses.values()]))

    @property
    def allowance(self) -> float:
        """Folds that train and tune on each other vary together, the more so with few rows."""
        if not (len(self.tuning.by_direction) and self.plan.cross_validated):
            return 1.0
        features_per_row = len(self.features.names) / self.residuals.n_rows
        return min(math.sqrt(1 + features_per_row), CROSS_FIT_ALLOWANCE)

    @property
    def parts_related_rows(self) -> bool:
        """Whether a check found related rows in different folds."""
        unmended = (finding for finding in self.row_findings if finding.rank != "note")
        return any(finding.code in _RELATED_ROWS for finding in unmended)

    @cached_property
    def evidence(self) -> Evidence:
        """Of any skill or leak. It rests on held-out rows, even where the audit is in sample."""
        held_out = self.probe.held_out
        independent = self.plan.kind == "shuffled" and not (
            self.plan.related or self.parts_related_rows
        )
        return Evidence.of(
            held_out=Scores(held_out, "whitened") if held_out else self.every_task,
            members=self.factors.members.values(),
            allowance=self.allowance,
            f_test=self.limit.f_test if independent else None,
        )

    @property
    def has_quantities(self) -> bool:
        """Whether some factor that varies has no accuracy."""
        classified = {
            *self.classes,
            *(self.classes[ONE_HOT].levels if ONE_HOT in self.classes else ()),
        }
        varying = self.residuals.varying
        members = self.factors.members.items()
        return any(varying[columns].any() for name, columns in members if name not in classified)

    @property
    def shows_skill(self) -> bool:
        """In R², or else in ranking classes, which shows it better where one class is rare."""
        return self.evidence.shows_skill() or self.ranks_classes()

    def ranks_classes(self, among: int = 1) -> bool:
        """Whether some AUROC is clearly above chance, `among` so many representations."""
        chances = (one._loss("auroc").chance_of(0.5, ALLOWANCE) for one in self.classes.values())
        least = min(chances, default=1.0) * among * len(self.classes)
        return bool(self.classes) and not self.plan.in_sample and least < _CLEAR

    def of_linear_probe(self) -> "Outcome":
        if self.linear is None:
            return self
        settings = self.settings.as_linear()
        return replace(self, probe=self.linear, linear=None, settings=settings).without_extras()

    def without_extras(self) -> "Outcome":
        """Without what was measured beside the residuals, and so does not follow from them."""
        return replace(self, classes={}, slices=(), at_home=None, native=None)

    def of_slice(self, place: int) -> "Outcome":
        """The same probes, on one subgroup's rows. What unsettles the whole unsettles it too."""
        part = self.slices[place]
        assert part.residuals is not None
        return replace(
            self.without_extras(),
            probe=ScoredProbe(self.probe.fitted, part.residuals),
            linear=None,
            limit=_OF_A_PART,
            n_dropped=0,
            noise=None,
            row_findings=tuple(one for one in self.row_findings if one.rank != "note"),
            classes=part.classes,
            neighbours=None,
            part=part.name,
        )

    @cached_property
    def carryover(self) -> Carryover | None:
        """How the probe fares on rows of another kind than its own, where it is scored on such."""
        if self.at_home is None and self.native is None:
            return None
        return Carryover.of(self.residuals, self.at_home, self.native, self.factors.members)

    @cached_property
    def worst_carried(self) -> CarriedTask | None:
        return self.carryover.worst_task(self.rare) if self.carryover else None

    def denoised(self) -> "Outcome | None":
        """With the noise taken out of R and C. None where none was given, or all is noise."""
        if (noise := self.noise) is None:
            return None

        def denoised(probe: ScoredProbe) -> ScoredProbe:
            return replace(probe, residuals=probe.residuals.without_noise(noise))

        outcome = replace(
            self,
            probe=denoised(self.probe),
            linear=denoised(self.linear) if self.linear else None,
            limit=replace(_DENOISED, f_test=self.limit.f_test),
            noise=None,
            neighbours=None,
        ).without_extras()
        return outcome if len(outcome.whitened.losses) else None
