"""All that is left of an audit once its rows are gone. It is what a saved result holds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np

from everyprobe.core.errors import Finding
from everyprobe.core.options import Scale, Settings
from everyprobe.core.types import Floats
from everyprobe.probes.interface import Fitted, Tuning
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.probe import Diagnostics
from everyprobe.rows import FoldPlan, Schema
from everyprobe.scores.leak_limit import Limit
from everyprobe.scores.scaled import Scores
from everyprobe.scores.uncertainty import Estimate, factor_losses

_DENOISED = Limit(None, "It is for the labels as they are; read it from the plain audit.")


@dataclass(frozen=True, eq=False)
class ScoredProbe:
    fitted: Fitted  # the models of its folds are not saved
    residuals: Residuals
    held_out: Residuals | None = None  # in sample only: what the folds say of the same probe

    @cached_property
    def scores(self) -> dict[Scale, Scores]:
        return {scale: Scores(self.residuals, scale) for scale in get_args(Scale)}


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
    limit: Limit
    n_dropped: int
    fingerprint: int | None  # of the scored rows and their folds
    noise: Floats | None = None  # the covariance of the labels' noise
    row_findings: tuple[Finding, ...] = ()  # those that took the rows or their moments

    @property
    def residuals(self) -> Residuals:
        return self.probe.residuals

    @property
    def scores(self) -> Scores:
        """In the scale of the settings."""
        return self.probe.scores[self.settings.scale]

    @property
    def whitened(self) -> Scores:
        """In the scale in which a loss is 1 - R²."""
        return self.probe.scores["whitened"]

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

    def of_linear_probe(self) -> "Outcome":
        if self.linear is None:
            return self
        return replace(self, probe=self.linear, linear=None, settings=self.settings.as_linear())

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
            limit=_DENOISED,
            noise=None,
        )
        return outcome if len(outcome.whitened.losses) else None
