"""Whether the features have any skill, and whether they leak.

The verdicts, the warning `no_skill` and the intervals all ask here, so they cannot disagree.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from everyprobe.probes.residuals import Residuals
from everyprobe.scores.scaled import Scores
from everyprobe.scores.uncertainty import CROSS_FIT_ALLOWANCE, Estimate, factor_losses, mean_of

_LEVEL = 0.05
_NO_SKILL = 1 - 1e-6  # a loss, less its rounding
_BEYOND_DOUBT = 1e-6  # a p-value that still counts among thousands of representations


def is_beyond_doubt(held_out: Residuals) -> bool:
    """Whether some column's skill is so clear that no further test could change a verdict."""
    losses = factor_losses(held_out)
    chance = min(loss.chance_of(_NO_SKILL, CROSS_FIT_ALLOWANCE) for loss in losses)
    return chance * len(losses) < _BEYOND_DOUBT


@dataclass(frozen=True)
class Evidence:
    """Each figure is a p-value. In the methods, `among` is how many representations were tried."""

    of_one_task: float  # the least of any held-out task. Under 0.05, its interval lies above 0
    of_any_task: float  # the same, allowing for the number of tasks
    f_test: float | None  # None unless the rows are independent

    @classmethod
    def of(
        cls, held_out: Scores, members: Iterable[list[int]], allowance: float, f_test: float | None
    ) -> "Evidence":
        """It looks at each factor and each level, at their mean, and at the best mix."""
        members = list(members)
        levels = [[at] for columns in members if len(columns) > 2 for at in columns]
        factors = factor_losses(held_out.residuals, members)
        singles: list[Estimate] = factors + factor_losses(held_out.residuals, levels)
        chances = [loss.chance_of(_NO_SKILL, allowance) for loss in singles]
        if len(held_out.losses) == 1:
            return cls(min(chances), min(chances), f_test)
        of_mixes = [
            mean_of(factors).chance_of(_NO_SKILL, allowance),
            held_out.confirmed_best.chance_of(_NO_SKILL, CROSS_FIT_ALLOWANCE),
        ]
        ways = [min(chances) * len(chances), *of_mixes]
        return cls(min(chances + of_mixes), min(ways) * len(ways), f_test)

    def shows_skill(self, among: int = 1) -> bool:
        """One interval of many can lie above 0 by chance. It counts if the F test agrees."""
        if self.of_any_task * among < _LEVEL:
            return True
        return self.of_one_task < _LEVEL and self.passes_f_test(among)

    def shows_leak(self, among: int = 1) -> bool:
        """The F test holds no rows out, so it finds leaks that are too faint for a probe."""
        return self.shows_skill(among) or self.passes_f_test(among)

    def passes_f_test(self, among: int = 1) -> bool:
        return self.f_test is not None and self.f_test * among < _LEVEL
