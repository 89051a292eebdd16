"""The results of `check`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from everyprobe.io.paths import PathLike, write_text
from everyprobe.pretext import wording
from everyprobe.pretext.gap import Gap, Ruling
from everyprobe.pretext.structure import Structure
from everyprobe.report import export

_FIELDS = (
    *("gap", "gap_ci", "verdict", "explanation"),
    *("probe_r2", "unscreened_r2", "smoother_r2", "target_r2"),
    *("nonseparability", "redundancy_rank", "label_retention", "task", "n_classes", "n_rows"),
    *("n_unlabelled", "n_dropped", "n_columns", "n_directions", "random_state", "inputs"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """One target against one label."""

    _gap: Gap
    n_classes: int | None
    n_rows: int  # labelled
    n_unlabelled: int
    n_dropped: int
    n_columns: int  # of the target
    n_directions: int  # of the target, that the input predicts
    target_r2: float  # the share of the standardized target that the input predicts
    unscreened_r2: float  # as probe_r2, but with the columns that the input does not predict
    random_state: int
    inputs: Mapping[str, str]
    _structure: Structure | None

    @property
    def task(self) -> str:
        return "regression" if self.n_classes is None else "classification"

    @property
    def gap(self) -> float:
        """The share of the predictable label that is lost. NaN where none is predictable."""
        return self._gap.value

    @property
    def gap_ci(self) -> tuple[float, float]:
        """A 95% interval over the scored rows. It leaves out what the smoother cannot fit."""
        return self._gap.interval

    @property
    def verdict(self) -> Ruling:
        return self._gap.ruling

    @property
    def explanation(self) -> str:
        """The verdict and its reasons, in words."""
        return str(wording.of_check(self))

    @property
    def probe_r2(self) -> float:
        """The label's R² from a linear probe on the predicted target."""
        return self._gap.probe_r2

    @property
    def smoother_r2(self) -> float:
        """The label's R² from the smoother on the input, with no pretraining."""
        return self._gap.smoother_r2

    @property
    def nonseparability(self) -> float | None:
        """The share of the target's predictable part in which input and class interact."""
        return self._structure.nonseparability if self._structure else None

    @property
    def redundancy_rank(self) -> int | None:
        """In how many directions the target depends on the input within a class."""
        return self._structure.redundancy_rank if self._structure else None

    @property
    def label_retention(self) -> float | None:
        """What is left of the weakest contrast between classes, outside those directions."""
        return self._structure.label_retention if self._structure else None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        return export.document(**{name: getattr(self, name) for name in _FIELDS})

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline."""
        write_text(path, wording.page({"the target": self}))

    def __repr__(self) -> str:
        return f"Check(gap={self.gap:.3g}, verdict={self.verdict!r})"

    def __str__(self) -> str:
        return self.explanation


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Several targets against one label."""

    checks: Mapping[str, Check]  # the smallest gap first

    @property
    def ranking(self) -> list[str]:
        return list(self.checks)

    @property
    def explanation(self) -> str:
        return str(wording.of_ranking(self.checks))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        checks = {name: each.to_dict() for name, each in self.checks.items()}
        return export.document(explanation=self.explanation, ranking=self.ranking, checks=checks)

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline."""
        write_text(path, wording.page(self.checks))

    def __repr__(self) -> str:
        return f"Ranking({self.ranking})"

    def __str__(self) -> str:
        lines = (
            f"{name}: gap {wording.gap_of(each)}, {each.verdict}"
            for name, each in self.checks.items()
        )
        return "\n".join([self.explanation, *lines])
