"""Whether the noise and the controls that were given fit the labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from everyprobe.core.errors import Finding, InputError, counted, listing
from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.rows import Schema
from everyprobe.scores.spectrum import spectrum_of
from everyprobe.scores.uncertainty import confirmed_loss

if TYPE_CHECKING:
    from everyprobe.scores.summary import Scores

_NOTHING_LEFT = 1e-6  # of a factor's variance
_CLEAR_ERRORS, _CLEAR_EXCESS = 3, 0.02


def left_by_controls(residuals: Residuals, factors: Schema) -> Residuals:
    """A level that the controls determine counts as constant. A whole factor is an error."""
    if residuals.totals is None:
        return residuals
    variances, (_, left, masses) = residuals.variances, residuals.squares.sum(axis=2)
    kept = (left / masses > _NOTHING_LEFT * variances) & (variances > 0)
    for name, own in factors.members.items():
        if variances[own].any() and not kept[own].any():
            raise InputError(
                f"Factor {name!r} is also a control, or follows from the controls, so nothing of "
                "it is left to predict; take it out of one of the two."
            )
    return residuals if kept.all() else residuals.keeping(kept)


def checked_noise(noise: Floats, scores: "Scores", estimated: bool) -> Floats:
    """An estimate from repeats may pass the variance of a factor that is all noise, by chance."""
    variances = scores._residuals.variances
    for at in np.flatnonzero((noise.diagonal() > (1 + 1e-6) * variances) & (variances > 0)):
        if not estimated:
            raise InputError(
                f"The noise of factor {scores.factor_names[at]!r} has the variance "
                f"{noise[at, at]:.4g}, which is more than the factor's own, {variances[at]:.4g}; "
                "give variances in the factors' units and order, and for a mean of ratings divide "
                "by their count."
            )
    varying = scores._residuals.varying
    return np.asarray(noise * np.outer(varying, varying))


def on_noise(scores: "Scores") -> Iterator[Finding]:
    own = scores._residuals
    if scores._noise is None and own.noise is None:
        return
    less = own if scores._noise is None else own.without_noise(scores._noise)
    assert less.noise is not None
    plain = own if own.noise is None else replace(own.without_noise(-less.noise), noise=None)
    left = len(spectrum_of(less, "whitened").losses)
    if (lost := len(spectrum_of(plain, "whitened").losses) - left) > 0:
        whole = [scores.factor_names[at] for at in np.flatnonzero(plain.varying & ~less.varying)]
        yield Finding(
            "noise_direction",
            f"The labels are all but pure noise in {counted(lost, 'direction')}"
            f"{f' ({listing(whole)})' if whole else ''}, which the denoised figures leave out; no "
            "features could predict that, so measure those labels better if they matter.",
        )
    best = confirmed_loss(replace(plain, errors=less.errors), "whitened", -1)
    if best.value + _CLEAR_ERRORS * best.standard_error < -_CLEAR_EXCESS:
        yield Finding(
            "noise_overstated",
            f"The probes pass the ceiling of some task by {-best.value:.2f} of R², so the "
            "denoised figures are too good; check that the noise is "
            "that of the labels themselves, and not of single ratings.",
        )
