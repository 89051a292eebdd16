"""The results of `check`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from everyprobe.api.result import Result, verdict_of
from everyprobe.core.errors import Finding, with_findings
from everyprobe.io.saved import container
from everyprobe.pretext.gap import Gap, Ruling
from everyprobe.pretext.structure import Structure
from everyprobe.report import export
from everyprobe.report.phrases import fixed, span

_JSON_KEYS = (
    "gap",
    "gap_ci",
    "verdict",
    "explanation",
    "probe_r2",
    "unscreened_r2",
    "smoother_r2",
    "target_r2",
    "nonseparability",
    "redundancy_rank",
    "label_retention",
    "task",
    "n_classes",
    "n_rows",
    "n_unlabelled",
    "n_dropped",
    "n_columns",
    "n_directions",
    "random_state",
    "inputs",
    "warnings",
)


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """How well pretraining on one target would serve one label. `check` makes one.

    Attributes:
        n_classes: How many classes the label has, or None for a regression.
        n_rows: How many labelled rows there were.
        n_unlabelled: How many more pairs there were.
        n_dropped: How many rows were left out.
        n_columns: How many columns the target has.
        n_directions: In how many directions the input predicts the target.
        target_r2: The share of the standardized target that the input predicts.
        unscreened_r2: As `probe_r2`, but with the columns that the input does not predict too.
        random_state: The seed.
        inputs: A description of each input.

    Example:
        >>> import everyprobe as ep
        >>> x1, x2, y = ep.pretext.regression_example().sample(200)
        >>> result = ep.pretext.check(x1, x2, y)
        >>> result.verdict, result.gap < 0.1
        ('no mismatch', True)
    """

    _KIND = "pretext-check"

    n_classes: int | None
    n_rows: int
    n_unlabelled: int
    n_dropped: int
    n_columns: int
    n_directions: int
    target_r2: float
    unscreened_r2: float
    random_state: int
    inputs: Mapping[str, str]
    _gap: Gap
    _structure: Structure | None

    @property
    def task(self) -> str:
        """How the label was taken: "regression" or "classification"."""
        return "regression" if self.n_classes is None else "classification"

    @property
    def gap(self) -> float:
        """The share of the predictable label that the probe loses; NaN if none is predictable."""
        return self._gap.value

    @property
    def gap_ci(self) -> tuple[float, float]:
        """A 95% interval of the gap, as far as the smoother can fit the label and the target."""
        return self._gap.interval

    @property
    def verdict(self) -> Ruling:
        """The gap in short: "no mismatch", "partial", "mismatch" or "undetermined"."""
        return self._gap.ruling

    @property
    def explanation(self) -> str:
        """The verdict and its reasons, in a few lines of text."""
        return str(verdict_of(self))

    @property
    def warnings(self) -> tuple[Finding, ...]:
        if not self.n_dropped:
            return ()
        message = (
            f"Left out {self.n_dropped:,} of the rows for a missing value; check that they are "
            "not of a different kind."
        )
        return (Finding("rows_dropped", message),)

    @property
    def probe_r2(self) -> float:
        """The leave-one-out R² of the label, from a linear probe on the predicted target."""
        return self._gap.probe_r2

    @property
    def smoother_r2(self) -> float:
        """The leave-one-out R² of the label, from the smoother on the input with no pretraining."""
        return self._gap.smoother_r2

    @property
    def nonseparability(self) -> float | None:
        """The predictable target's share where input and class interact; None without classes."""
        return self._structure.nonseparability if self._structure else None

    @property
    def redundancy_rank(self) -> int | None:
        """The target's directions that depend on the input within a class; None without classes."""
        return self._structure.redundancy_rank if self._structure else None

    @property
    def label_retention(self) -> float | None:
        """The weakest class contrast's share outside those directions; None without classes."""
        return self._structure.label_retention if self._structure else None

    def _document(self) -> dict[str, Any]:
        return export.document(**{key: getattr(self, key) for key in _JSON_KEYS})

    def _columns(self) -> dict[str, list[Any]]:
        return {
            "gap": [self.gap],
            "gap_low": [self.gap_ci[0]],
            "gap_high": [self.gap_ci[1]],
            "probe_r2": [self.probe_r2],
            "unscreened_r2": [self.unscreened_r2],
            "smoother_r2": [self.smoother_r2],
            "target_r2": [self.target_r2],
            "verdict": [self.verdict],
        }

    def _pack(self) -> tuple[container.Header, container.Arrays]:
        figures = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        structure = asdict(self._structure) if self._structure else None
        return {"figures": figures, "gap": asdict(self._gap), "structure": structure}, {}

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> Self:
        gap = Gap(**header["gap"] | {"interval": tuple(header["gap"]["interval"])})
        structure = Structure(**header["structure"]) if header["structure"] else None
        return cls(**header["figures"], _gap=gap, _structure=structure)

    def __repr__(self) -> str:
        return f"Check(gap={self.gap:.3g}, verdict={self.verdict!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """Several targets, checked against one label. `check` makes one.

    Targets are ranked by their gap. Mismatches after the first place go by `unscreened_r2` instead,
    since fits to noise can serve a probe better than those targets do.

    Attributes:
        checks: The `Check` of each target by name, in the order of `ranking`.

    Example:
        >>> import everyprobe as ep
        >>> x1, x2, y = ep.pretext.regression_example().sample(200)
        >>> ep.pretext.check(x1, {"both": x2, "first": x2[:, 0]}, y).ranking
        ['both', 'first']
    """

    _KIND = "pretext-ranking"

    checks: Mapping[str, Check]

    @property
    def ranking(self) -> list[str]:
        """The targets' names, the best first."""
        return list(self.checks)

    @property
    def explanation(self) -> str:
        """Which target to pretrain on, and why. It is the same text as `verdict`."""
        return self.verdict

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return self.checks[self.ranking[0]].warnings  # every target has the same rows

    def _document(self) -> dict[str, Any]:
        return export.document(
            explanation=self.explanation,
            ranking=self.ranking,
            checks={name: check.to_dict() for name, check in self.checks.items()},
            verdict=self.verdict,
            warnings=self.warnings,
        )

    def _columns(self) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {"target": self.ranking}
        for check in self.checks.values():
            for name, values in check._columns().items():
                columns.setdefault(name, []).extend(values)
        return columns

    def _pack(self) -> tuple[container.Header, container.Arrays]:
        return {"checks": {name: check._pack()[0] for name, check in self.checks.items()}}, {}

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> Self:
        return cls({name: Check._unpack(saved, {}) for name, saved in header["checks"].items()})

    def __repr__(self) -> str:
        return f"Ranking({self.ranking})"

    def __str__(self) -> str:
        targets = [
            f"{name}: gap {fixed(check.gap)} ({span(check.gap_ci)}), {check.verdict}"
            for name, check in self.checks.items()
        ]
        return with_findings("\n".join([self.explanation, *targets]), self.warnings)
