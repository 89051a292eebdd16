"""How a target encodes classes (Definition 3.7). This explains a gap, and never decides one."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from everyprobe.core.types import Floats, Ints
from everyprobe.pretext.ridge import Ridge, sum_of_squares

NONSEPARABLE_ABOVE, RETAINED_ABOVE = 0.02, 0.1
LEAST_CLASS_ROWS = 10
_PERMUTATIONS = 19  # a test at 5%
_LEAST_EIGENVALUE = 0.01


@dataclass(frozen=True)
class Structure:
    nonseparability: float
    redundancy_rank: int
    label_retention: float


class ByClass:
    """A smoother for each class."""

    def __init__(self, waves: Floats, classes: Ints) -> None:
        self.classes = classes
        self._members = [np.flatnonzero(classes == code) for code in range(classes.max() + 1)]
        self._smoothers = [Ridge(waves[rows]) for rows in self._members]

    def residuals(self, values: Floats) -> Floats:
        residuals = np.empty_like(values)
        for rows, smoother in zip(self._members, self._smoothers, strict=True):
            residuals[rows] = smoother.residuals(values[rows])
        return residuals

    def means(self, values: Floats) -> Floats:
        return np.array([values[rows].mean(axis=0) for rows in self._members])

    def shuffled(self, values: Floats, rng: np.random.Generator) -> Floats:
        mixed = np.empty_like(values)
        for rows in self._members:
            mixed[rows] = values[rng.permutation(rows)]
        return mixed


def structure(
    smoother: Ridge, by_class: ByClass, target: Floats, label: Floats, rng: np.random.Generator
) -> Structure:
    """Find the directions in which the input predicts the target within a class.

    Those are the redundant ones: eigenvectors of the explained covariance, with an eigenvalue above
    any that shuffling within classes gives. The retention is the least share of a contrast between
    class means that lies outside them.
    """
    target = target - target.mean(axis=0)
    means = by_class.means(target)
    within = target - means[by_class.classes]

    def explained(values: Floats) -> Floats:
        rest = by_class.residuals(values)
        return np.asarray((values.T @ values - rest.T @ rest) / len(values))

    nulls = (explained(by_class.shuffled(within, rng)) for _ in range(_PERMUTATIONS))
    by_chance = max(np.linalg.eigvalsh(covariance)[-1] for covariance in nulls)
    variances, directions = np.linalg.eigh(explained(within))
    redundant = variances > max(by_chance, _LEAST_EIGENVALUE)
    contrasts = orth((means[1:] - means[0]).T, 1e-8)
    kept = directions[:, ~redundant].T @ contrasts
    # Too few columns cannot hold every contrast between the classes.
    holds_all = contrasts.shape[1] == len(means) - 1
    retention = float(np.clip(np.linalg.eigvalsh(kept.T @ kept)[0], 0, 1)) if holds_all else 0.0
    return Structure(
        nonseparability=_nonseparability(smoother, by_class, target, label),
        redundancy_rank=int(redundant.sum()),
        label_retention=retention,
    )


def _nonseparability(smoother: Ridge, by_class: ByClass, target: Floats, label: Floats) -> float:
    """The share of the target's predictable part that only a smoother for each class explains.

    A separable target is a function of the input plus a function of the class. The smoother takes
    out the first, and a regression on the label's own residuals takes out the second.
    """
    surprise = np.column_stack([smoother.residuals(label)[:, 1:], np.ones(len(label))])
    rest = smoother.residuals(target)
    rest -= surprise @ np.linalg.lstsq(surprise, rest)[0]
    floor = min(sum_of_squares(rest), sum_of_squares(by_class.residuals(rest)))
    room = sum_of_squares(target) - floor
    return min((sum_of_squares(rest) - floor) / room, 1.0) if room > 0 else 0.0
