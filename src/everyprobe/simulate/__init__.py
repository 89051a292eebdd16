"""Known sources behind a known mixing, to test a learner against. Everything is seeded."""

from everyprobe.simulate.mixings import Mixing, mixing
from everyprobe.simulate.sources import Simulation, autocorrelated, segments, sphere_pairs

__all__ = ["Mixing", "Simulation", "autocorrelated", "mixing", "segments", "sphere_pairs"]
