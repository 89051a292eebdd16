"""`retention`: what does a cheaper or newer embedding keep of the one I have?"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from everyprobe.api.retention import wording as words
from everyprobe.api.retention.compressions import Compression
from everyprobe.api.retention.figures import Figures, Kept
from everyprobe.api.retention.measuring import Reference
from everyprobe.core.arguments import real_number
from everyprobe.core.errors import Finding, InputError, first_of_each, suggestion, with_findings
from everyprobe.core.keywords import RetentionKeywords
from everyprobe.core.options import Names, Options, accepts, spelled
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved import container, records
from everyprobe.io.sources.reader import Given
from everyprobe.report import export, pages
from everyprobe.run.preparation import prepare
from everyprobe.run.runner import running
from everyprobe.scores.uncertainty import Interval

if TYPE_CHECKING:
    from everyprobe.api.retention.adapter import Adapter

GOAL = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class Retention(Kept):
    """What each candidate keeps of a reference embedding. `retention` makes one.

    Attributes:
        reference_bytes: The room that a row of the reference takes.
        n_rows: How many rows were scored.
        goal: The share that a candidate should keep.
        warnings: What to know before trusting the figures.
        inputs: A description of each input.

    Example:
        >>> import everyprobe as ep
        >>> x = ep.simulate.segments(8, 8, 100).x
        >>> result = ep.retention(x, compress=["int8", "first:2"])
        >>> result.reference_bytes
        64
    """

    @property
    def kept(self) -> dict[str, float]:
        """The share of a linear probe's R² on the reference that is expected to survive.

        Returns:
            A mapping by candidate.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> round(result.kept["int8"], 3)
            1.0
        """
        return {name: each.kept for name, each in self._figures.items()}

    @property
    def kept_ci(self) -> dict[str, Interval]:
        """How far `kept` could move with other rows.

        Returns:
            A 95% interval for each candidate.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.kept_ci["first:2"][1] < 0.95
            True
        """
        return {name: each.kept_ci for name, each in self._figures.items()}

    @property
    def kept_back(self) -> dict[str, float]:
        """What the reference keeps of each candidate. Where it is low, that holds something else.

        Returns:
            A mapping by candidate.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> round(result.kept_back["first:2"], 3)
            1.0
        """
        return {name: each.kept_back for name, each in self._figures.items()}

    @property
    def worst_drop(self) -> dict[str, float]:
        """The loss of R² along the direction that suffers most, of those that are not faint.

        Returns:
            A mapping by candidate. A task on a faint direction can lose more.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.worst_drop["int8"] < 0.05 < result.worst_drop["first:2"]
            True
        """
        return {name: each.worst_drop for name, each in self._figures.items()}

    @property
    def worst_rows(self) -> dict[str, dict[str, list[object]]]:
        """The rows at the two ends of the direction of `worst_drop`.

        Returns:
            For each candidate, five ids or row numbers under "low" and five under "high".

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> len(result.worst_rows["first:2"]["high"])
            5
        """
        return {name: each.worst_rows for name, each in self._figures.items()}

    @property
    def recall(self) -> dict[str, float]:
        """The share of a row's 10 nearest neighbours by cosine that stay so, among 5,000 rows.

        Returns:
            A mapping by candidate.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.recall["int8"] > 0.9
            True
        """
        return {name: each.recall for name, each in self._figures.items()}

    @property
    def bytes_per_row(self) -> dict[str, int]:
        """The room that a row takes.

        Returns:
            A mapping by candidate.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.bytes_per_row["int8"]
            8
        """
        return {name: each.bytes_per_row for name, each in self._figures.items()}

    @property
    def smallest(self) -> str | None:
        """The candidate of fewest bytes that keeps the goal.

        Returns:
            Its name, or None if none does.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.smallest
            'int8'
        """
        return self._smallest

    @property
    def verdict(self) -> str:
        """Which candidate to take, and what it loses.

        Returns:
            A few lines of text.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.verdict.startswith("int8 is the smallest")
            True
        """
        return str(words.verdict(self))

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

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` writes it.

        Returns:
            Plain values that `json.dumps` takes, with None in place of NaN.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.to_dict()["smallest"]
            'int8'
        """
        names = [
            each.name for own in (Figures, Kept) for each in fields(own) if each.name[0] != "_"
        ]
        return export.document(**{k: getattr(self, k) for k in ("verdict", "smallest", *names)})

    def save(self, path: PathLike) -> None:
        """Write the result, with its adapters, to a file that `ep.load` opens.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.save("retention.safetensors")
        """
        header = {k: getattr(self, k) for k in ("reference_bytes", "n_rows", "goal", "inputs")}
        header |= {"warnings": [*map(asdict, self.warnings)], "candidates": {}}
        arrays = container.Arrays()
        for at, (name, each) in enumerate(self._candidates.items()):
            header["candidates"][name], own = records.pack_candidate(each)
            arrays |= container.prefixed(str(at), own)
        container.write(path, "retention", header, arrays)

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> result = ep.retention(x, compress=["int8", "first:2"])
            >>> result.report("keep.html")
        """
        write_text(path, words.page(self))

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> "Retention":
        found = {
            name: records.unpack_candidate(own, container.under(str(at), arrays))
            for at, (name, own) in enumerate(header["candidates"].items())
        }
        sizes = header["reference_bytes"], header["n_rows"], header["goal"]
        return cls(
            found, *sizes, tuple(Finding(**each) for each in header["warnings"]), header["inputs"]
        )

    def __repr__(self) -> str:
        return f"Retention(kept={ {name: round(own, 4) for name, own in self.kept.items()} })"

    def __str__(self) -> str:
        return with_findings(self.verdict, self.warnings)

    def _repr_html_(self) -> str:
        return pages.render(
            "comparison_table.html", ranking=words.table(self), verdict=words.verdict(self)
        )


@accepts
def retention(
    reference: Any,
    candidates: Mapping[str, Any] | None = None,
    *,
    compress: Names = None,
    fail_below: float = GOAL,
    **options: Unpack[RetentionKeywords],
) -> Retention:
    """Say, with no labels, how much of an embedding's probes a cheaper or newer one would keep.

    Every linear task on the reference is a task whose factors are its columns, so this audits each
    candidate against those, on held-out rows.

    Args:
        reference: The embedding that you have, in any form that `audit` takes for features.
        candidates: A mapping from names to other embeddings of the same rows.
        compress: Candidates to make from the reference: "float16", "int8", "int4", "binary",
            "first:N" for its first N columns, and "pca:N" for N principal components.
        fail_below: The goal. The verdict names the smallest candidate that keeps this share.

    Returns:
        What each candidate keeps, and the adapters that carry probes over.

    Example:
        >>> import everyprobe as ep
        >>> x = ep.simulate.segments(8, 8, 100).x
        >>> result = ep.retention(x, compress=["int8", "first:2"])
        >>> result.smallest
        'int8'
    """
    if not isinstance(candidates := {} if candidates is None else candidates, Mapping):
        raise InputError("The candidates have no names; pass a mapping such as {'new': features}.")
    wanted = compress.split(",") if isinstance(compress, str) else compress or ()
    names = [*dict.fromkeys("".join(str(each).lower().split()) for each in wanted)]
    if not (names or candidates):
        raise InputError("There are no candidates; give some, or name compressions to try (--try).")
    for name in {"", *names} & {*map(str, candidates)}:
        raise InputError(f"A candidate cannot be called {name!r} here; give it another name.")
    if not 0 <= (goal := real_number("fail_below", fail_below)) <= 1:
        raise InputError(f"The goal is {goal:g}; give a share from 0 to 1.")
    own = Options.of(options | {"ridge": "shared", "ids": _path_or_name(options.get("ids"))})
    own.settings.check_no_gaps("Retention")
    if own.settings.in_sample:
        raise InputError(f"Retention is for new rows; give {spelled('cv')} a count of folds.")
    columns = own.reading.feature_columns
    given = {str(k): Given(each, f"the candidate {k!r}", columns) for k, each in candidates.items()}
    first = Given(reference, "the reference", columns)
    settings, sources = prepare(({"": first, **given}, first), None, own)
    others = {name: each[0] for name, each in sources.items()}
    source = others.pop("")
    z = source.factors.matrix
    made = {name: Compression.named(name, z.shape[1]) for name in names}
    with running(own.execution, [source, *others.values()]) as runner:
        measured = Reference(source, settings, runner)
        found = measured.measure(others, made)
    findings = [*source.findings, *measured.findings]
    if source.n_dropped:
        message = f"Left out {source.n_dropped:,} rows for a missing value; check what they are."
        findings.append(Finding("rows_dropped", message))
    inputs = {"reference": source.factors.describe()}
    inputs |= {f"candidate {name}": each.features.describe() for name, each in others.items()}
    size = z.shape[1] * z.dtype.itemsize
    return Retention(found, size, len(source), goal, first_of_each(findings), inputs)


def _path_or_name(ids: Any) -> Any:
    """An array has no column of ids, so they may come from a file, as in words.csv:Word."""
    is_file = isinstance(ids, str) and any(
        map(Path.is_file, map(Path, (ids, ids.rpartition(":")[0])))
    )
    return Path(ids) if is_file else ids
