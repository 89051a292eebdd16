"""Which of several audits is best by some measure, and which cannot be told from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Generic, TypeVar

import numpy as np

from everyprobe.api.compare.differences import Difference, all_blind, check_paired, difference
from everyprobe.core.errors import InputError, suggestion
from everyprobe.rows import Schema, positions_in
from everyprobe.scores.labels import LabelScores
from everyprobe.scores.uncertainty import Estimate, Interval, factor_losses

Own = TypeVar("Own", bound=LabelScores, covariant=True)

_TIE = 1e-9  # in R²


def checked_measure(by: object, factors: Schema) -> str:
    known = ["worst", "mean", *dict.fromkeys([*factors.members, *factors.names])]
    if (place := positions_in(known[:2], [str(by)])[0]) is not None and by not in known[2:]:
        return known[place]
    if (place := positions_in(known, [str(by)])[0]) is None:
        raise InputError(f"There is nothing to rank by called {by!r}; {suggestion(by, known)}")
    return known[place]


def loss_by(scores: LabelScores, by: str) -> Estimate:
    """1 - R² of the mean factor, of one factor or of one level."""
    if by == "mean":
        own = [each for each in scores._factor_losses.values() if not math.isnan(each.value)]
        return Estimate(1 - scores.mean_r2, np.mean([each.influence for each in own], axis=0))
    found = scores._factor_losses.get(by)
    return found or factor_losses(scores._residuals, [[scores.factor_names.index(by)]])[0]


@dataclass(frozen=True, eq=False, repr=False)
class Standings(Generic[Own]):
    audits: Mapping[str, Own]
    rank_by: str = "worst"

    def __post_init__(self) -> None:
        for first, second in combinations(self.audits, 2):
            check_paired((first, second), self.audits[first], self.audits[second])
        if self.audits:
            object.__setattr__(self, "rank_by", checked_measure(self.rank_by, self._any._factors))

    @property
    def ranking(self) -> list[str]:
        """The representations in the order of `rank_by`.

        Where none has any skill on its worst task, as beside a factor of pure noise, chance would
        settle the order of those, and the expected loss takes its place. With `leak=True`, the one
        whose best task has the lowest R² comes first.

        Returns:
            Their names, the best first.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources)
            >>> result.ranking
            ['all', 'two']
        """
        if self.rank_by != "worst":
            return self._order(self.rank_by)
        if self._any.settings.leak:
            return sorted(self.audits, key=lambda name: self.audits[name].best_r2)
        loss = "expected_loss" if all_blind(self.audits.values()) else "worst_loss"
        return sorted(self.audits, key=lambda name: getattr(self.audits[name], loss))

    def best(self, by: str = "mean") -> str:
        """The representation that scores highest by one measure.

        Args:
            by: "mean" for the mean R², "worst" for the worst task, or a factor or a level.

        Returns:
            Its name.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources).best("mean")
            'all'
        """
        return self._order(checked_measure(by, self._any._factors))[0]

    def tied(self, by: str = "mean") -> list[str]:
        """The representations that cannot be told from the best, by paired intervals.

        Args:
            by: As for `best`.

        Returns:
            Their names, with that of the best first.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> three = {"all": data.x, "twice": 2 * data.x, "two": data.x[:, :2]}
            >>> ep.compare(three, data.sources).tied("mean")
            ['all', 'twice']
        """
        best, *others = self._order(by := checked_measure(by, self._any._factors))
        close = [at for at, each in enumerate(others, 1) if not self._gap(best, each, by)[0] > _TIE]
        return [best, *others[: max(close, default=0)]]  # with any that lie between

    @cached_property
    def winners(self) -> dict[str, str]:
        """The best representation for each factor and each class.

        Returns:
            A mapping from the names of factors and levels. A constant one is left out.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources).winners["0"]
            'all'
        """
        r2 = {name: each.r2 | each.level_r2 for name, each in self.audits.items()}
        varying = (name for name, own in next(iter(r2.values())).items() if not math.isnan(own))
        return {own: max(r2, key=lambda name: round(r2[name][own] / _TIE)) for own in varying}

    def difference(self, first: str, second: str) -> Difference:
        """The losses of one representation less those of another, with paired intervals.

        Args:
            first: A representation's name. A negative difference favours it.
            second: Another's name.

        Returns:
            The differences, with the `winner` and the task on which each does best.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources)
            >>> result.difference("all", "two").winner
            'all'
        """
        for name in (first, second):
            if name not in self.audits:
                raise InputError(
                    f"There is no representation {name!r}; {suggestion(name, list(self.audits))}"
                )
        if (pair := (first, second)) not in self._differences:
            self._differences[pair] = difference(pair, self.audits[first], self.audits[second])
        return self._differences[pair]

    @cached_property
    def _differences(self) -> dict[tuple[str, str], Difference]:
        return {}

    @property
    def _any(self) -> Own:
        return next(iter(self.audits.values()))

    @property
    def _ranked(self) -> dict[str, Own]:
        return {name: self.audits[name] for name in self.ranking}

    @property
    def _against_leader(self) -> list[Difference]:
        leader, *others = self.ranking
        return [self.difference(leader, other) for other in others]

    def _order(self, by: str) -> list[str]:
        def loss(name: str) -> float:
            own = self.audits[name]
            return own.worst_loss if by == "worst" else round(loss_by(own, by).value, 9)

        return sorted(self.audits, key=loss)

    def _gap(self, first: str, second: str, by: str) -> Interval:
        """By how much the first is ahead. It allows for its having been picked from many."""
        from scipy.special import stdtrit

        if by == "worst":
            low, high = self.difference(first, second).worst_loss_ci
            return -high, -low
        gap = loss_by(self.audits[second], by) - loss_by(self.audits[first], by)
        level = 1 - 0.05 / max(len(self.audits) - 1, 2)
        reach = float(stdtrit(len(gap.influence) - 1, level)) * gap.standard_error
        return gap.value - reach, gap.value + reach
