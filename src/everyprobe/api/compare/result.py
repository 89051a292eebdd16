"""The result of `compare`."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar, Self

from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.differences import Difference, all_blind, check_paired, difference
from everyprobe.api.compare.measures import (
    OF_CLASSES,
    checked_measure,
    is_of_classes,
    loss_by,
    usual_measure,
)
from everyprobe.api.result import Result
from everyprobe.core.errors import Finding, InputError, suggestion
from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.report import export
from everyprobe.rows.subgroups import Label
from everyprobe.scores.classes import ALLOWANCE, LabelScores
from everyprobe.scores.uncertainty import Interval

_TIE = 1e-9  # in R²


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Audits of several representations on the same rows and folds.

    `compare` makes one. Audits that were made apart are refused unless they scored the same rows,
    in the same folds and in the same scale.

    Args:
        audits: A mapping from names to results of `audit`.
        rank_by: "worst" for the worst task, "mean" for the mean R², "accuracy", "auroc", or a
            factor or a level. By default it is "worst", or "accuracy" for one factor of classes.
            Where none has any skill on its worst task, the expected loss stands in for "worst".
            With `leak=True`, "worst" puts first the one whose best task has the lowest R².

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> every, two = (ep.audit(data.x[:, :width], data.sources) for width in (3, 2))
        >>> ep.Comparison({"all": every, "two": two}).ranking
        ['all', 'two']
    """

    _KIND = "comparison"
    audits: Mapping[str, Audit]
    _USUAL_MEASURE: ClassVar[str] = "worst"  # unless the only factor is classes
    rank_by: str = ""

    def __post_init__(self) -> None:
        for first, second in combinations(self.audits, 2):
            check_paired((first, second), self.audits[first], self.audits[second])
        for audit in self.audits.values():
            self._files_read.update(audit._files_read)
        if self.audits:
            by = self.rank_by or usual_measure(self.audits.values(), self._USUAL_MEASURE)
            object.__setattr__(self, "rank_by", self._measure(by))
            object.__setattr__(self, "_frame_kind", self._any._frame_kind)

    @property
    def ranking(self) -> list[str]:
        """The names in the order of `rank_by`, the best first."""
        if self.rank_by != "worst":
            return self._order(self.rank_by)
        if self._any.settings.leak:
            return sorted(self.audits, key=lambda name: self.audits[name].best_r2)
        if all_blind(self.audits.values()):  # chance would settle the order of their worst tasks
            return sorted(self.audits, key=lambda name: self.audits[name].expected_loss)
        return self._order("worst")

    @cached_property
    def winners(self) -> dict[str, str]:
        """The best representation for each factor and each level that is not constant."""
        r2 = {name: audit.r2 | audit.level_r2 for name, audit in self.audits.items()}
        varying = [
            factor for factor, value in next(iter(r2.values())).items() if not math.isnan(value)
        ]
        return {
            factor: max(r2, key=lambda name: round(r2[name][factor] / _TIE)) for factor in varying
        }

    @cached_property
    def slices(self) -> dict[Label, "Comparison"]:
        """The comparison in each subgroup of `by`, by the mean R² unless it is by classes."""
        shared = [
            key
            for key in self._any.slices
            if all(key in one.slices for one in self.audits.values())
        ]
        by_key = {
            key: {name: one.slices[key] for name, one in self.audits.items()} for key in shared
        }
        return {key: Comparison(audits, self._in_slices(audits)) for key, audits in by_key.items()}

    @cached_property
    def reversals(self) -> dict[Label, str]:
        """The subgroups in which another representation clearly beats the best, with its name."""
        n_tried, found = len(self.slices) * (len(self.audits) - 1), {}
        for key, within in self.slices.items():
            by = within.rank_by
            leader, ahead = self.best(by), within.best(by)
            if ahead != leader and within._gap(ahead, leader, by, n_rivals=2 * n_tried)[0] > _TIE:
                found[key] = ahead
        return found

    @property
    def split(self) -> str:
        """The kind of folds that all the representations share, as for an `Audit`."""
        return self._any.split

    @property
    def split_reason(self) -> str:
        """Why they have those folds."""
        return self._any.split_reason

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """Those of the audits. One that all have comes once, and the others say whose they are."""
        shared = set.intersection(*({*audit.warnings} for audit in self.audits.values()))
        findings = (
            finding if finding in shared else replace(finding, message=f"{name}: {finding}")
            for name, audit in self.audits.items()
            for finding in audit.warnings
        )
        return tuple(dict.fromkeys(findings))

    def best(self, by: str = "mean") -> str:
        """The representation that scores highest by one measure.

        Args:
            by: Any measure that `rank_by` takes.

        Returns:
            Its name.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources).best("mean")
            'all'
        """
        return self._order(self._measure(by))[0]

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
        by = self._measure(by)
        best, *others = self._order(by)
        return [best, *(name for name in others if not self._gap(best, name, by)[0] > _TIE)]

    def lead(self, first: str, second: str, by: str | None = None) -> Interval:
        """A paired 95% interval for how far one representation is ahead of another.

        Args:
            first: A representation's name. A positive lead favours it.
            second: Another's name.
            by: As for `best`. By default, it is `rank_by`.

        Returns:
            The two ends of the interval, in the unit of the measure.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> compared = ep.compare({"all": data.x, "one": data.x[:, :1]}, data.sources > 0)
            >>> compared.lead("all", "one", "accuracy")[0] > 0
            True
        """
        self._check_names(first, second)
        return self._gap(first, second, self._measure(by or self.rank_by), n_rivals=1)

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
        self._check_names(first, second)
        pair = first, second
        if pair not in self._differences:
            self._differences[pair] = difference(pair, self.audits[first], self.audits[second])
        return self._differences[pair]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(ranking={self.ranking})"

    def _document(self) -> dict[str, Any]:
        pairs = [self.difference(*pair) for pair in combinations(self.ranking, 2)]
        return self._document_of(self.ranking, pairs)

    def _document_of(self, names: list[str], pairs: list[Difference]) -> dict[str, Any]:
        derived, measures = ("winner", "dominant", "directions_won"), ["mean", "worst"]
        if self._have_classes:
            measures += OF_CLASSES
        return export.document(
            verdict=self.verdict,
            settled=self.settled,
            split=self.split,
            split_reason=self.split_reason,
            rank_by=self.rank_by,
            ranking=self.ranking,
            best={by: self.best(by) for by in measures},
            tied={by: self.tied(by) for by in measures},
            winners=self.winners,
            reversals={str(key): name for key, name in self.reversals.items()},
            warnings=self.warnings,
            differences=[
                asdict(pair) | {key: getattr(pair, key) for key in derived} for pair in pairs
            ],
            audits={name: self.audits[name].to_dict() for name in names},
        )

    def _columns(self) -> dict[str, list[Any]]:
        return {"representation": self.ranking, **self._figures_of(self.ranking)}

    def _figures_of(self, names: list[str]) -> dict[str, list[Any]]:
        audits, ranking = [self.audits[name] for name in names], self.ranking
        intervals, of_classes = [audit.worst_r2_ci for audit in audits], {}
        if self._have_classes:
            labels = [LabelScores(audit.classes) for audit in audits]
            of_classes = {
                "accuracy": [scores.accuracy for scores in labels],
                "accuracy_low": [scores.accuracy_ci[0] for scores in labels],
                "accuracy_high": [scores.accuracy_ci[1] for scores in labels],
                "auroc": [scores.auroc for scores in labels],
            }
        return {
            "rank": [ranking.index(name) + 1 for name in names],
            **of_classes,
            "mean_r2": [audit.mean_r2 for audit in audits],
            "worst_r2": [audit.worst_r2 for audit in audits],
            "worst_r2_low": [low for low, _ in intervals],
            "worst_r2_high": [high for _, high in intervals],
            "best_r2": [audit.best_r2 for audit in audits],
        }

    def _pack(self) -> tuple[Header, Arrays]:
        headers, arrays = pack_audits(self.audits, prefix="")
        return {"audits": headers, "rank_by": self.rank_by}, arrays

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        return cls(
            unpack_audits(header["audits"], arrays, prefix=""), header.get("rank_by", "worst")
        )

    @cached_property
    def _differences(self) -> dict[tuple[str, str], Difference]:
        return {}

    def _in_slices(self, audits: Mapping[str, Audit]) -> str:
        """A worst task is too uncertain in a subgroup, and there a factor may be constant."""
        if self.rank_by == "worst" or math.isnan(
            loss_by(next(iter(audits.values())), self.rank_by).value
        ):
            return "mean"
        return self.rank_by

    @property
    def _any(self) -> Audit:
        return next(iter(self.audits.values()))

    @property
    def _ranked(self) -> dict[str, Audit]:
        return {name: self.audits[name] for name in self.ranking}

    @property
    def _against_leader(self) -> list[Difference]:
        leader, *others = self.ranking
        return [self.difference(leader, other) for other in others]

    def _check_names(self, *names: str) -> None:
        for name in names:
            if name not in self.audits:
                raise InputError(
                    f"There is no representation {name!r}; {suggestion(name, list(self.audits))}"
                )

    def _measure(self, by: str) -> str:
        by = checked_measure(by, self._any._outcome.factors)
        if by in OF_CLASSES:
            for audit in self.audits.values():
                loss_by(audit, by)  # which refuses one that has no classes
        return by

    @property
    def _have_classes(self) -> bool:
        return all(audit.classes for audit in self.audits.values())

    @property
    def _ranks_classes(self) -> bool:
        return is_of_classes(self.rank_by, self._any)

    def _order(self, by: str) -> list[str]:
        def loss(name: str) -> float:
            audit = self.audits[name]
            return audit.worst_loss if by == "worst" else round(loss_by(audit, by).value, 9)

        return sorted(self.audits, key=loss)

    def _gap(self, first: str, second: str, by: str, n_rivals: int = 0) -> Interval:
        """By how much the first is ahead. It allows for its having been picked from many."""
        if by == "worst":
            low, high = self.difference(first, second).worst_loss_ci
            return -high, -low
        gap = loss_by(self.audits[second], by) - loss_by(self.audits[first], by)
        allowance = ALLOWANCE if is_of_classes(by, self._any) else 1.0
        return gap.interval(allowance, level=1 - 0.1 / max(n_rivals or len(self.audits) - 1, 2))


def pack_audits(audits: Mapping[str, Audit], prefix: str) -> tuple[list[Header], Arrays]:
    headers, arrays = [], Arrays()
    for place, (name, audit) in enumerate(audits.items()):
        header, audit_arrays = audit._pack()
        headers.append({"name": name, **header})
        arrays |= prefixed(f"{prefix}{place}", audit_arrays)
    return headers, arrays


def unpack_audits(headers: list[Header], arrays: Arrays, prefix: str) -> dict[str, Audit]:
    return {
        header["name"]: Audit._unpack(header, under(f"{prefix}{place}", arrays))
        for place, header in enumerate(headers)
    }
