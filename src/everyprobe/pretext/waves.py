"""Random Fourier features: ridge regression on them is the smoother."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.rows import Standard

COUNT = 400
FREQUENCY = 2.0  # its root mean square, along a standardized input


@dataclass(frozen=True, eq=False)
class Waves:
    """The features sqrt(2 / count) cos(x W + b), whose products approximate a Gaussian kernel."""

    standard: Standard
    directions: Floats
    phases: Floats

    @classmethod
    def of(cls, x: Floats, seed: int, count: int = COUNT, frequency: float = FREQUENCY) -> "Waves":
        rng = np.random.default_rng(seed)
        standard = Standard.of(x)
        n_varying = max(np.isfinite(standard.size).sum(), 1)
        directions = rng.normal(0, frequency / np.sqrt(n_varying), (x.shape[1], count))
        return cls(standard, directions, rng.uniform(0, 2 * np.pi, count))

    def __call__(self, x: Floats) -> Floats:
        angles = self.standard(x) @ self.directions + self.phases
        return np.asarray(np.sqrt(2 / len(self.phases)) * np.cos(angles))
