"""Labels with gaps that are missing at random, by EM. docs/method.md gives the rule."""

from everyprobe.core.probes.gaps.fitting import solve_with_gaps
from everyprobe.core.probes.gaps.labels import check_overlap, stand_ins

__all__ = ["check_overlap", "solve_with_gaps", "stand_ins"]
