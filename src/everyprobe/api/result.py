"""What every result offers, whichever question it answers.

A result class holds the figures. The `wording` and `page` files beside it import that class, and
register how it reads with `verdict_of`, `table_of` and `page_of`. So no import runs in a circle.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

from everyprobe.core.arguments import check_choice
from everyprobe.core.errors import Finding, InputError, with_findings
from everyprobe.core.files_read import FilesRead, files_read
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved import container
from everyprobe.report.pages import render
from everyprobe.report.verdict import Verdict

FrameKind = Literal["pyarrow", "pandas", "polars"]
Table = tuple[list[str], list[list[str]]]  # a header, and the rows of text under it


@singledispatch
def verdict_of(result: "Result") -> Verdict:
    """The verdict in plain words, the same in the terminal, the JSON and the report."""
    raise NotImplementedError


@singledispatch
def table_of(result: "Result") -> Table:
    """The main table, as the terminal and a notebook show it."""
    raise NotImplementedError


@singledispatch
def page_of(result: "Result", **sections: Any) -> str:
    """The HTML of the report."""
    raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    _KIND: ClassVar[str]  # what a saved file calls it
    _frame_kind: FrameKind = field(default="pyarrow", kw_only=True)
    _files_read: FilesRead = field(default_factory=files_read, kw_only=True)  # by its call

    @property
    def verdict(self) -> str:
        """The answer and how sure it is, in a few lines of text."""
        return str(verdict_of(self))

    @property
    @abstractmethod
    def warnings(self) -> tuple[Finding, ...]:
        """What to know before trusting the figures, each with a `code` and a `message`."""

    @property
    def settled(self) -> bool:
        """Whether the figures stand: false while a warning is `ambiguous`, when no gate passes."""
        return not any(finding.ambiguous for finding in self.warnings)

    @abstractmethod
    def _document(self) -> dict[str, Any]:
        """The result as JSON values."""

    @abstractmethod
    def _columns(self) -> Mapping[str, Sequence[Any]]:
        """The main table, as unrounded values by column."""

    @abstractmethod
    def _pack(self) -> tuple[container.Header, container.Arrays]:
        """What `save` writes."""

    @classmethod
    @abstractmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> Self:
        """The result again, from what `_pack` gave in this release or an earlier one."""

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` writes it.

        Returns:
            Plain values that `json.dumps` takes, with None in place of NaN.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> ep.retention(x, compress=["int8", "first:2"]).to_dict()["smallest"]
            'int8'
        """
        return self._document()

    def to_frame(self, kind: FrameKind | None = None) -> Any:
        """The result's main table, with its figures unrounded.

        Args:
            kind: "pyarrow", "pandas" or "polars". By default, it is the kind of frame that the
                call was given, and an Arrow table if it was given none or the result was loaded.

        Returns:
            A table or a data frame.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.audit(data.x, data.sources).to_frame()["factor"].to_pylist()
            ['0', '1', '2']
        """
        import narwhals

        kind = kind or self._frame_kind
        check_choice("kind", kind, get_args(FrameKind))
        try:
            return narwhals.from_dict(self._columns(), backend=kind).to_native()
        except ModuleNotFoundError as error:
            raise InputError(f"{kind} is not installed; install it, or leave out kind.") from error

    def save(self, path: PathLike) -> None:
        """Write the result to a file that `ep.load` opens.

        It holds no rows of the input, except those that a nonlinear probe predicts from.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.audit(data.x, data.sources).save("audit.safetensors")
        """
        container.write(self._destination(path), self._KIND, *self._pack())

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(8, 8, 100).x
            >>> ep.retention(x, compress="int8").report("report.html")
        """
        write_text(self._destination(path), page_of(self))

    def _destination(self, path: PathLike) -> Path:
        """The path to write, unless the result was made from that file."""
        self._files_read.check(path)
        return Path(path)

    def __str__(self) -> str:
        return with_findings(str(verdict_of(self)), self.warnings)

    def _repr_html_(self) -> str:
        return render(
            "notebook.html", verdict=verdict_of(self), table=table_of(self), warnings=self.warnings
        )


def frame_kind_of(inputs: Iterable[Any]) -> FrameKind:
    """The library of the first data frame or series among a call's inputs."""
    for given in inputs:
        library = type(given).__module__.partition(".")[0]
        if library == "pandas":
            return "pandas"
        if library == "polars":
            return "polars"
    return "pyarrow"
