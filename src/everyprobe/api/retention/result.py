"""The result of `retention`."""

import math
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from everyprobe.api.result import Result
from everyprobe.api.retention.advice import Measure, share_by, shortfall
from everyprobe.api.retention.figures import Candidate, Figures, ReferenceScores
from everyprobe.core.errors import Finding, InputError, suggestion
from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.io.saved.records import unpack_findings
from everyprobe.report import export
from everyprobe.scores.uncertainty import Interval

if TYPE_CHECKING:
    from everyprobe.api.retention.adapter import Adapter

_OUTDATED = Finding(
    "outdated_result",
    "It was saved when kept weighed directions by their variance, which can make it far too high; "
    "run the retention again.",
    ambiguous=True,
)
_STORED = "reference_bytes", "n_rows", "goal", "decide_by", "inputs", "split", "split_reason"


@dataclass(frozen=True, eq=False, repr=False)
class Retention(Result):
    """What each candidate keeps of a reference embedding. `retention` makes one.

    Attributes:
        reference_bytes: The room that a row of the reference takes.
        n_rows: How many rows were scored.
        goal: The share that a candidate should keep.
        decide_by: The figure that is held against the goal.
        inputs: A description of each input.
        split: The kind of folds, as for an `Audit`.
        split_reason: Why it has those folds.

    Example:
        >>> import everyprobe as ep
        >>> x = ep.simulate.segments(8, 8, 100).x
        >>> result = ep.retention(x, compress=["int8", "first:2"])
        >>> result.reference_bytes
        64
    """

    _KIND = "retention"
    _candidates: dict[str, Candidate]
    _reference: ReferenceScores
    reference_bytes: int
    n_rows: int
    goal: float
    decide_by: Measure
    inputs: dict[str, str]
    _warnings: tuple[Finding, ...]
    split: str
    split_reason: str

    # The advice.

    @property
    def passes(self) -> dict[str, bool]:
        """Whether each candidate reaches the goal, by the figure of `decide_by`."""
        return {name: reason is None for name, reason in self._shortfalls.items()}

    @property
    def smallest(self) -> str | None:
        """The name of the candidate of fewest bytes that passes, or None if none does."""
        shares, sizes = self._shares, self.bytes_per_row
        enough = [name for name, passes in self.passes.items() if passes]
        return min(enough, key=lambda name: (sizes[name], -shares[name]), default=None)

    @property
    def bytes_per_row(self) -> dict[str, int]:
        """The room that a row of each candidate takes."""
        return self._by_candidate("bytes_per_row")

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """What to know of the rows and of each candidate before trusting the figures."""
        is_outdated = any(math.isnan(low) for low, _ in self.kept_range.values())
        return (_OUTDATED, *self._warnings) if is_outdated else self._warnings

    # With no labels.

    @property
    def kept(self) -> dict[str, float]:
        """The share of a typical linear probe's R² on the reference that each should keep."""
        return self._by_candidate("kept")

    @property
    def kept_range(self) -> dict[str, Interval]:
        """The least and the most that each should keep, from broad tasks to narrow ones."""
        return self._by_candidate("kept_range")

    @property
    def kept_ci(self) -> dict[str, Interval]:
        """A 95% interval for each `kept`. It covers the choice of rows, and not that of tasks."""
        return self._by_candidate("kept_ci")

    @property
    def kept_back(self) -> dict[str, float]:
        """What the reference keeps of each candidate. If little, the candidate holds more."""
        return self._by_candidate("kept_back")

    @property
    def worst_drop(self) -> dict[str, float]:
        """Each one's loss of R² along the direction that suffers most, of those not faint."""
        return self._by_candidate("worst_drop")

    @property
    def worst_rows(self) -> dict[str, dict[str, list[object]]]:
        """Five rows at the "low" and "high" end of that direction, if it holds on other rows."""
        return self._by_candidate("worst_rows")

    # With labels. These are None without them.

    @property
    def kept_labels(self) -> dict[str, float] | None:
        """The share of the reference's mean R² on the labels that each candidate keeps."""
        return self._if_measured("kept_labels", self._reference.mean_r2)

    @property
    def kept_labels_ci(self) -> dict[str, Interval] | None:
        """A 95% interval for each `kept_labels`."""
        return self._if_measured("kept_labels_ci", self._reference.mean_r2)

    @property
    def mean_r2(self) -> dict[str, float] | None:
        """Each candidate's own mean R² on the labels."""
        return self._if_measured("mean_r2", self._reference.mean_r2)

    @property
    def accuracy(self) -> dict[str, float] | None:
        """Each candidate's held-out accuracy, where some of the labels are classes."""
        return self._if_measured("accuracy", self._reference.accuracy)

    @property
    def kept_accuracy(self) -> dict[str, float] | None:
        """The share that each keeps of the reference's accuracy above the commonest class's."""
        return self._if_measured("kept_accuracy", self._reference.accuracy)

    @property
    def worst_task(self) -> dict[str, dict[str, float] | None] | None:
        """The weights of the standardized labels' task that loses most, if that loss is clear."""
        return self._if_measured("worst_task", self._reference.mean_r2)

    @property
    def worst_task_drop(self) -> dict[str, float] | None:
        """The R² that such a task loses, on rows that did not choose it."""
        return self._if_measured("worst_task_drop", self._reference.mean_r2)

    @property
    def reference_mean_r2(self) -> float | None:
        """The reference's mean R² on the labels."""
        return self._reference.mean_r2

    @property
    def reference_accuracy(self) -> float | None:
        """The reference's held-out accuracy, where some of the labels are classes."""
        return self._reference.accuracy

    # For search. Those of nDCG are None without judgements.

    @property
    def recall(self) -> dict[str, float]:
        """The share of the reference's 10 nearest rows by cosine that are among each one's 10."""
        return self._by_candidate("recall")

    @property
    def recall_rescored(self) -> dict[str, float]:
        """The same, once the reference has rescored each candidate's 40 nearest rows."""
        return self._by_candidate("recall_rescored")

    @property
    def ndcg(self) -> dict[str, float] | None:
        """Each candidate's nDCG at 10, as a mean over the judged queries."""
        return self._if_measured("ndcg", self._reference.ndcg)

    @property
    def kept_ndcg(self) -> dict[str, float] | None:
        """Each one's `ndcg` as a share of the reference's."""
        return self._if_measured("kept_ndcg", self._reference.ndcg)

    @property
    def kept_ndcg_ci(self) -> dict[str, Interval] | None:
        """A 95% interval for each `kept_ndcg`."""
        return self._if_measured("kept_ndcg_ci", self._reference.ndcg)

    @property
    def reference_ndcg(self) -> float | None:
        """The reference's nDCG at 10."""
        return self._reference.ndcg

    def adapter(self, name: str) -> "Adapter":
        """The linear map from a candidate to the reference, on which existing probes then run.

        Args:
            name: The candidate's name.

        Returns:
            A fitted scikit-learn transformer.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.adapter("first:2").transform(x[:3, :2]).shape
            (3, 8)
        """
        from everyprobe.api.retention.adapter import Adapter  # scikit-learn is slow to import

        if name not in self._candidates:
            raise InputError(
                f"There is no candidate {name!r}; {suggestion(name, [*self._candidates])}"
            )
        return Adapter(self._candidates[name])

    def __repr__(self) -> str:
        return f"Retention(kept={ {name: round(kept, 4) for name, kept in self.kept.items()} })"

    @property
    def _figures(self) -> dict[str, Figures]:
        return {name: candidate.figures for name, candidate in self._candidates.items()}

    @property
    def _shares(self) -> dict[str, float]:
        """Each candidate's figure that is held against the goal."""
        return {name: share_by(self.decide_by, figures) for name, figures in self._figures.items()}

    @property
    def _shortfalls(self) -> dict[str, str | None]:
        return {
            name: shortfall(self.decide_by, figures, self.goal)
            for name, figures in self._figures.items()
        }

    def _by_candidate(self, figure: str) -> dict[str, Any]:
        return {name: getattr(figures, figure) for name, figures in self._figures.items()}

    def _if_measured(self, figure: str, of_reference: float | None) -> dict[str, Any] | None:
        return None if of_reference is None else self._by_candidate(figure)

    def _document(self) -> dict[str, Any]:
        names = ["verdict", "settled", "smallest", "passes"]
        names += [figure.name for figure in fields(Figures)]
        names += [f"reference_{score.name}" for score in fields(ReferenceScores)]
        values = {name: getattr(self, name) for name in (*names, *_STORED, "warnings")}
        return export.document(**values, weighted="weights" in self.inputs)

    def _columns(self) -> dict[str, list[Any]]:
        optional = {
            "kept_labels": self.kept_labels,
            "accuracy": self.accuracy,
            "kept_accuracy": self.kept_accuracy,
            "worst_task_drop": self.worst_task_drop,
            "ndcg": self.ndcg,
        }
        return {
            "candidate": [*self.kept],
            "bytes_per_row": [*self.bytes_per_row.values()],
            "kept": [*self.kept.values()],
            "kept_low": [low for low, _ in self.kept_ci.values()],
            "kept_high": [high for _, high in self.kept_ci.values()],
            "kept_range_low": [low for low, _ in self.kept_range.values()],
            "kept_range_high": [high for _, high in self.kept_range.values()],
            "worst_drop": [*self.worst_drop.values()],
            "kept_back": [*self.kept_back.values()],
            "recall": [*self.recall.values()],
            "recall_rescored": [*self.recall_rescored.values()],
            **{name: [*values.values()] for name, values in optional.items() if values},
            "passes": [*self.passes.values()],
        }

    def _pack(self) -> tuple[Header, Arrays]:
        header = {name: getattr(self, name) for name in _STORED}
        header["reference"] = asdict(self._reference)
        header |= {"warnings": [*map(asdict, self._warnings)], "candidates": {}}
        arrays = Arrays()
        for place, (name, candidate) in enumerate(self._candidates.items()):
            header["candidates"][name], candidate_arrays = candidate.pack()
            arrays |= prefixed(str(place), candidate_arrays)
        return header, arrays

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        return cls(
            _candidates={
                name: Candidate.unpack(stored, under(str(place), arrays))
                for place, (name, stored) in enumerate(header["candidates"].items())
            },
            _reference=ReferenceScores(**header.get("reference", {})),
            reference_bytes=header["reference_bytes"],
            n_rows=header["n_rows"],
            goal=header["goal"],
            decide_by=header.get("decide_by", "kept"),
            inputs=header["inputs"],
            split=header.get("split", "unknown"),
            split_reason=header.get("split_reason", "It was saved without them."),
            _warnings=unpack_findings(header["warnings"]),
        )
