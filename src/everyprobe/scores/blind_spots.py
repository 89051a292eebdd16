"""Whether what a linear probe misses is absent from the features, or only not linear in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from everyprobe.probes.residuals import Residuals
from everyprobe.scores.rare_classes import RareClasses
from everyprobe.scores.spectrum import spectrum_of, standardized

Kind = Literal["missing", "partly nonlinear", "nonlinear"]

_BLIND_BELOW, _WEAK_BELOW = 0.5, 0.9  # linear R²; the second is for the worst direction
_LITTLE, _MOST = 0.15, 0.5  # of the linear loss, that the nonlinear probe removes


@dataclass(frozen=True)
class BlindSpot:
    task: dict[str, float]  # weights on standardized factors
    linear_r2: float
    nonlinear_r2: float
    kind: Kind


def blind_spots(
    linear: Residuals, nonlinear: Residuals, names: Sequence[str], rare: RareClasses | None
) -> tuple[BlindSpot, ...]:
    """The most missing first."""
    spectrum = spectrum_of(linear, "whitened", rare)
    count = max((spectrum.losses > 1 - _BLIND_BELOW).sum(), spectrum.losses[0] > 1 - _WEAK_BELOW)
    blind = spectrum.tasks[:, : int(count)]
    # Two equally blind directions can be any blend of a missing one and a nonlinear one. The
    # nonlinear probe's own directions part them.
    losses, turn = np.linalg.eigh(blind.T @ nonlinear.matrix @ blind)
    spots = []
    for task, loss in zip((blind @ turn).T[::-1], losses[::-1].tolist(), strict=True):
        linear_loss = float(task @ linear.matrix @ task)
        weights = standardized(task, linear)
        weights *= np.sign(weights[np.abs(weights).argmax()])
        named = dict(zip(names, (weights + 0.0).tolist(), strict=True))
        kind = _kind(loss / min(linear_loss, 1))
        spots.append(BlindSpot(named, linear_r2=1 - linear_loss, nonlinear_r2=1 - loss, kind=kind))
    return tuple(spots)


def _kind(share_of_loss_left: float) -> Kind:
    if share_of_loss_left > 1 - _LITTLE:
        return "missing"
    return "nonlinear" if share_of_loss_left < 1 - _MOST else "partly nonlinear"
