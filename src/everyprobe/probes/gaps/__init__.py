"""Labels with gaps that are missing at random, by EM. docs/method.md gives the rule."""

from everyprobe.probes.gaps.filling import check_overlap, stand_ins
from everyprobe.probes.gaps.fitting import solve_with_gaps

__all__ = ["check_overlap", "solve_with_gaps", "stand_ins"]
