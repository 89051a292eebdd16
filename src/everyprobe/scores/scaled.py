"""What one set of residuals says of the tasks, read in one scale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everyprobe.core.options import Scale
from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.scores import uncertainty
from everyprobe.scores.rare_classes import RareClasses
from everyprobe.scores.spectrum import Spectrum, spectrum_of
from everyprobe.scores.uncertainty import Estimate


@dataclass(frozen=True, eq=False)
class Scores:
    """It computes each figure once, since they take eigenvectors."""

    residuals: Residuals
    scale: Scale
    rare: RareClasses | None = None  # the classes that take no part
    # Where a linear probe has fewer features than there are directions: the same scores, unbounded.
    unbounded: "Scores | None" = None

    @cached_property
    def _spectrum(self) -> Spectrum:
        if self.unbounded:
            return self.unbounded._spectrum
        return spectrum_of(self.residuals, self.scale, self.rare)

    @property
    def losses(self) -> Floats:
        """Of the directions, the worst first. Rounding cannot take one below 0."""
        return np.maximum(self._spectrum.losses, 0)

    @property
    def tasks(self) -> Floats:
        """(factors, directions), in the same order."""
        return self._spectrum.tasks

    @property
    def worst_loss(self) -> float:
        return float(self.losses[0])

    def estimate(self, place: int) -> Estimate:
        """The loss of one direction, with its uncertainty."""
        return uncertainty.loss_of(self.residuals, self.scale, self.tasks[:, [place]])

    @cached_property
    def confirmed(self) -> Estimate:
        """The loss of the worst tasks of each half of the rows, on the other half. It errs low."""
        confirmed = self._confirmed[0]
        if confirmed.value < self.least_worst_loss:
            return Estimate(self.least_worst_loss, np.zeros_like(confirmed.influence))
        return confirmed

    @property
    def confirmed_best(self) -> Estimate:
        """The same for the best tasks. It errs high."""
        return self._confirmed[1]

    @cached_property
    def _confirmed(self) -> tuple[Estimate, Estimate]:
        if self.unbounded:
            return self.unbounded._confirmed
        return uncertainty.confirmed_losses(self.residuals, self.scale, self.rare)

    @property
    def outnumbered(self) -> bool:
        return self.unbounded is not None

    @property
    def least_worst_loss(self) -> float:
        """Where the features are outnumbered, some task is uncorrelated with them all."""
        return 1.0 if self.outnumbered and self.scale == "whitened" else 0.0
