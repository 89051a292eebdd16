"""The result of `retention`."""

from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from everyprobe.api.result import Result
from everyprobe.api.retention.figures import Candidate, Figures
from everyprobe.core.errors import Finding, InputError, suggestion
from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.io.saved.records import unpack_findings
from everyprobe.report import export
from everyprobe.scores.uncertainty import Interval

if TYPE_CHECKING:
    from everyprobe.api.retention.adapter import Adapter


@dataclass(frozen=True, eq=False, repr=False)
class Retention(Result):
    """What each candidate keeps of a reference embedding. `retention` makes one.

    Attributes:
        reference_bytes: The room that a row of the reference takes.
        n_rows: How many rows were scored.
        goal: The share that a candidate should keep.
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
    reference_bytes: int
    n_rows: int
    goal: float
    inputs: dict[str, str]
    _warnings: tuple[Finding, ...]
    split: str
    split_reason: str

    @property
    def kept(self) -> dict[str, float]:
        """The share of a linear probe's R² on the reference that each candidate should keep."""
        return {name: figures.kept for name, figures in self._figures.items()}

    @property
    def kept_ci(self) -> dict[str, Interval]:
        """A 95% interval for each `kept`."""
        return {name: figures.kept_ci for name, figures in self._figures.items()}

    @property
    def kept_back(self) -> dict[str, float]:
        """What the reference keeps of each candidate. If little, the candidate holds more."""
        return {name: figures.kept_back for name, figures in self._figures.items()}

    @property
    def worst_drop(self) -> dict[str, float]:
        """Each one's loss of R² along the direction that suffers most, of those not faint."""
        return {name: figures.worst_drop for name, figures in self._figures.items()}

    @property
    def worst_rows(self) -> dict[str, dict[str, list[object]]]:
        """The five ids or row numbers at the "low" and at the "high" end of that direction."""
        return {name: figures.worst_rows for name, figures in self._figures.items()}

    @property
    def recall(self) -> dict[str, float]:
        """The share of a row's 10 nearest neighbours by cosine that stay so, among 5,000 rows."""
        return {name: figures.recall for name, figures in self._figures.items()}

    @property
    def bytes_per_row(self) -> dict[str, int]:
        """The room that a row of each candidate takes."""
        return {name: figures.bytes_per_row for name, figures in self._figures.items()}

    @property
    def smallest(self) -> str | None:
        """The name of the candidate of fewest bytes that keeps the goal, or None if none does."""
        kept, sizes = self.kept, self.bytes_per_row
        enough = [name for name in kept if kept[name] >= self.goal]
        return min(enough, key=lambda name: (sizes[name], -kept[name]), default=None)

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """What to know of the rows and of each candidate before trusting the figures."""
        return self._warnings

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

    def _document(self) -> dict[str, Any]:
        names = ["verdict", "settled", "smallest", *(figure.name for figure in fields(Figures))]
        names += [
            "reference_bytes",
            "n_rows",
            "goal",
            "split",
            "split_reason",
            "warnings",
            "inputs",
        ]
        values = {name: getattr(self, name) for name in names}
        return export.document(**values, weighted="weights" in self.inputs)

    def _columns(self) -> dict[str, list[Any]]:
        return {
            "candidate": [*self.kept],
            "bytes_per_row": [*self.bytes_per_row.values()],
            "kept": [*self.kept.values()],
            "kept_low": [low for low, _ in self.kept_ci.values()],
            "kept_high": [high for _, high in self.kept_ci.values()],
            "worst_drop": [*self.worst_drop.values()],
            "kept_back": [*self.kept_back.values()],
            "recall": [*self.recall.values()],
        }

    def _pack(self) -> tuple[Header, Arrays]:
        names = "reference_bytes", "n_rows", "goal", "inputs", "split", "split_reason"
        header = {name: getattr(self, name) for name in names}
        header |= {"warnings": [*map(asdict, self.warnings)], "candidates": {}}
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
            reference_bytes=header["reference_bytes"],
            n_rows=header["n_rows"],
            goal=header["goal"],
            inputs=header["inputs"],
            split=header.get("split", "unknown"),
            split_reason=header.get("split_reason", "It was saved without them."),
            _warnings=unpack_findings(header["warnings"]),
        )
