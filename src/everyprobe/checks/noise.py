"""Whether the noise and the controls that were given fit the labels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from everyprobe.core.errors import Finding, InputError, counted, listing
from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.rows import Schema
from everyprobe.rows.noise import Noise
from everyprobe.scores.outcome import Outcome
from everyprobe.scores.spectrum import spectrum_of
from everyprobe.scores.uncertainty import confirmed_losses

_NOTHING_LEFT = 1e-6  # of a factor's variance
_CLEAR_ERRORS = 3  # standard errors
_CLEAR_EXCESS = 0.02  # in R²


def left_by_controls(residuals: Residuals, factors: Schema) -> Residuals:
    """A level that the controls determine counts as constant. A whole factor is an error."""
    if residuals.totals is None:
        return residuals
    variances, sums = residuals.variances, residuals.by_factor
    left = sums.spreads.sum(axis=1) / sums.masses.sum(axis=1)
    kept = (left > _NOTHING_LEFT * variances) & (variances > 0)
    for name, levels in factors.members.items():
        if variances[levels].any() and not kept[levels].any():
            raise InputError(
                f"Factor {name!r} is also a control, or follows from the controls, so nothing of "
                "it is left to predict; take it out of one of the two."
            )
    return residuals if kept.all() else residuals.keeping(kept)


def checked_noise(noise: Noise, residuals: Residuals, factors: Schema) -> Floats:
    """Its covariance, without the constant factors."""
    covariance, variances = noise.covariance, residuals.variances
    too_large = (covariance.diagonal() > (1 + 1e-6) * variances) & (variances > 0)
    # An estimate from repeats may pass the variance of a factor that is all noise, by chance.
    if too_large.any() and not noise.estimated:
        at = int(too_large.argmax())
        raise InputError(
            f"The noise of factor {factors.names[at]!r} has the variance "
            f"{covariance[at, at]:.4g}, which is more than the factor's own, {variances[at]:.4g}; "
            "give variances in the factors' units and order, and for a mean of ratings divide "
            "by their count."
        )
    return np.asarray(covariance * np.outer(residuals.varying, residuals.varying))


def on_noise(outcome: Outcome) -> Iterator[Finding]:
    residuals = outcome.residuals
    if outcome.noise is not None:
        plain, denoised = residuals, residuals.without_noise(outcome.noise)
    elif residuals.noise is not None:
        plain, denoised = replace(residuals.without_noise(-residuals.noise), noise=None), residuals
    else:
        return
    n_plain, n_left = (len(spectrum_of(one, "whitened").losses) for one in (plain, denoised))
    if n_plain > n_left:
        lost = np.flatnonzero(plain.varying & ~denoised.varying)
        named = f" ({listing(outcome.factors.names[at] for at in lost)})" if len(lost) else ""
        yield Finding(
            "noise_direction",
            f"The labels are all but pure noise in {counted(n_plain - n_left, 'direction')}"
            f"{named}, which the denoised figures leave out; no "
            "features could predict that, so measure those labels better if they matter.",
        )
    _, best = confirmed_losses(replace(plain, errors=denoised.errors), "whitened")
    if best.value + _CLEAR_ERRORS * best.standard_error < -_CLEAR_EXCESS:
        yield Finding(
            "noise_overstated",
            f"The probes pass the ceiling of some task by {-best.value:.2f} of R², so the "
            "denoised figures are too good; check that the noise is "
            "that of the labels themselves, and not of single ratings.",
        )
