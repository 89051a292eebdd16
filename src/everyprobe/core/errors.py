"""Our errors and warnings, and the phrases that messages share."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from typing import Literal

# Remedies name flags while a command runs, and keywords otherwise.
on_command_line = ContextVar("on_command_line", default=False)


class InputError(ValueError):
    """Input that cannot be used. The message gives the cause and the remedy.

    Example:
        >>> import everyprobe as ep
        >>> try:
        ...     ep.audit([[1.0]], [1.0])
        ... except ep.InputError as error:
        ...     print(error)
        Found 1 row and an audit needs at least 2; add rows.
    """


class TrainingError(RuntimeError):
    """Training that diverged. The message gives the cause and the remedy.

    Example:
        >>> import everyprobe as ep
        >>> issubclass(ep.TrainingError, RuntimeError)
        True
    """


class MissingExtra(ImportError):
    """An optional dependency that is not installed."""


class Settled(Warning):
    """Marks a warning about a fit that more steps would not change."""


@dataclass(frozen=True)
class Finding:
    """A warning that travels with a result. docs/warnings.md lists the codes."""

    code: str
    message: str
    rank: Literal["warning", "note"] = "warning"  # a note changes nothing about what to believe
    ambiguous: bool = False  # two readings give different answers, and the user must choose

    def __str__(self) -> str:
        return self.message


def first_of_each(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(finding.code, finding)
    return tuple(first.values())


def by_rank(findings: Iterable[Finding]) -> tuple[list[Finding], str]:
    """The warnings, and all the notes as one line."""
    findings = list(findings)
    notes = dict.fromkeys(finding.message for finding in findings if finding.rank == "note")
    return [finding for finding in findings if finding.rank != "note"], " ".join(notes)


def with_findings(verdict: str, findings: Iterable[Finding]) -> str:
    warnings, notes = by_rank(findings)
    closing = [f"Notes: {notes}"] if notes else []
    return "\n".join([verdict, *(f"Warning: {finding}" for finding in warnings), *closing])


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        try:
            import_module(module)
        except ImportError as error:
            raise MissingExtra(
                f"This needs {module}, from the '{extra}' extra; run pip install '.[{extra}]' in "
                "everyprobe's folder."
            ) from error


def listing(names: Iterable[object], most: int = 5, show: Callable[[object], str] = repr) -> str:
    quoted = [*map(show, names)]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(wanted: object, names: Sequence[str]) -> str:
    """The remedy for a name that is not among `names`."""
    folded = {name.casefold(): name for name in names}
    close = get_close_matches(str(wanted).casefold(), folded, n=1)
    return f"did you mean {folded[close[0]]!r}?" if close else f"choose from {listing(names, 12)}."
