"""The exit status that `--fail-below` and `--fail-above` ask for."""

from collections.abc import Iterable, Iterator

from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.result import Comparison
from everyprobe.api.result import Result
from everyprobe.cli import terminal

FAILED = 1


def status(result: Audit | Comparison, below: float | None, above: float | None) -> int:
    if isinstance(result, Audit):
        audits = {"": result}
    else:
        audits = {f"{name}: ": audit for name, audit in result.audits.items()}
    return announced(
        label + text for label, audit in audits.items() for text in _failures(audit, below, above)
    )


def announced(failures: Iterable[str]) -> int:
    """Print the reasons for which a gate fails, and return the exit status."""
    messages = list(failures)
    for message in messages:
        terminal.aside("Failed: ", message, "bold red")
    return FAILED if messages else 0


def unsettled(result: Result) -> Iterator[str]:
    if not result.settled:
        codes = dict.fromkeys(finding.code for finding in result.warnings if finding.ambiguous)
        yield f"the answer is not settled; see the warning on {' and '.join(codes)}."


def _failures(result: Audit, below: float | None, above: float | None) -> Iterator[str]:
    if below is not None or above is not None:
        yield from unsettled(result)
    if below is not None and not result.worst_r2 >= below:
        yield f"the worst R², {result.worst_r2:.6g}, is below {below:g}."
    if above is None:
        return
    limit = result.best_r2_limit
    if limit is None:
        yield f"there is no limit on the best R². {result.best_r2_limit_reason}"
        return
    if result.settings.probe != "linear":  # the limit holds for linear probes only
        limit = max(limit, result.best_r2)
    if limit > above:
        yield f"the best R² could be {limit:.6g}, which is above {above:g}."
