"""How a target encodes classes (Definition 3.7). This explains a gap, and never decides one."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from everyprobe.core.types import Floats, Ints
from everyprobe.pretext.ridge import Ridge, total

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
        self._members = [np.flatnonzero(classes == each) for each in range(classes.max() + 1)]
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
    target = target - target.mean(axis=0)
    means = by_class.means(target)
    within = target - means[by_class.classes]

    def explained(values: Floats) -> Floats:
        rest = by_class.residuals(values)
        return np.asarray((values.T @ values - rest.T @ rest) / len(values))

    nulls = (explained(by_class.shuffled(within, rng)) for _ in range(_PERMUTATIONS))
    null = max(np.linalg.eigvalsh(each)[-1] for each in nulls)
    sizes, directions = np.linalg.eigh(explained(within))
    redundant = sizes > max(null, _LEAST_EIGENVALUE)
    contrasts = orth((means[1:] - means[0]).T, 1e-8)
    kept = directions[:, ~redundant].T @ contrasts
    # Too few columns cannot hold every contrast between the classes.
    whole = contrasts.shape[1] == len(means) - 1
    retention = float(np.clip(np.linalg.eigvalsh(kept.T @ kept)[0], 0, 1)) if whole else 0.0
    return Structure(
        _nonseparability(smoother, by_class, target, label), int(redundant.sum()), retention
    )


def _nonseparability(smoother: Ridge, by_class: ByClass, target: Floats, label: Floats) -> float:
    surprise = np.column_stack([smoother.residuals(label)[:, 1:], np.ones(len(label))])
    rest = smoother.residuals(target)
    rest -= surprise @ np.linalg.lstsq(surprise, rest)[0]
    floor = min(total(rest), total(by_class.residuals(rest)))
    room = total(target) - floor
    return min((total(rest) - floor) / room, 1.0) if room > 0 else 0.0
