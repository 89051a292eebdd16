"""Where a result goes: the terminal, files and the exit status."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from everyprobe.api.comparing import Comparison
from everyprobe.api.result import Audit
from everyprobe.cli import summaries, terminal
from everyprobe.core.errors import InputError
from everyprobe.io import predictions
from everyprobe.io.paths import check_writable, write_text

BELOW_THRESHOLD = 1
_STDOUT = Path("-")


def check_destinations(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, what could not be written or would destroy something."""
    read = [path for path in inputs if path and path.exists()]
    taken: set[Path] = set()
    for path in filter(None, outputs):
        check_writable(path)
        if path.exists() and any(path.samefile(other) for other in read):
            raise InputError(f"{path} is an input and would be overwritten; write elsewhere.")
        if path.resolve() in taken:
            raise InputError(f"Two outputs would be written to {path}; give each its own path.")
        taken.add(path.resolve())


@dataclass(frozen=True)
class Outputs:
    json_path: Path | None = None
    report: Path | None = None
    predictions: Path | None = None
    fail_below: float | None = None

    def check(self, inputs: Iterable[Path | None] = ()) -> None:
        if self.fail_below is not None and not -math.inf < self.fail_below <= 1:
            raise InputError(f"--fail-below is {self.fail_below}; give an R² of at most 1.")
        if self.predictions:
            predictions.check_format(self.predictions)
        if self.report == _STDOUT:
            raise InputError("The report cannot go to standard output; give --report a file name.")
        check_destinations(self._files(), inputs)

    def deliver(self, result: Audit | Comparison) -> int:
        if self.report:
            result.report(self.report)
        if self.predictions and isinstance(result, Audit):
            predictions.write_predictions(
                self.predictions, result.predictions(), result.factor_names
            )
        if self.json_path:
            document = json.dumps(result.to_dict(), indent=2, allow_nan=False)
            if self.json_path == _STDOUT:
                print(document)
            else:
                write_text(self.json_path, document + "\n")
        console = terminal.console(stderr=self.json_path == _STDOUT)
        if isinstance(result, Audit):
            summaries.show_audit(console, result)
            audits = {"": result}
        else:
            summaries.show_comparison(console, result)
            audits = {f"{name}: ": each for name, each in result.audits.items()}
        for label, each in audits.items():
            for finding in each.warnings:
                terminal.aside(f"Warning ({finding.code}): ", f"{label}{finding}", "yellow")
        for path in self._files():
            terminal.aside("Wrote ", path)
        return self._status(audits)

    def _status(self, audits: dict[str, Audit]) -> int:
        status = 0
        for label, each in audits.items():
            if self.fail_below is not None and each.worst_r2 < self.fail_below:
                message = f"{label}the worst R², {each.worst_r2:.6g}, is below {self.fail_below:g}."
                terminal.aside("Failed: ", message, "bold red")
                status = BELOW_THRESHOLD
        return status

    def _files(self) -> list[Path]:
        paths = (self.json_path, self.report, self.predictions)
        return [path for path in paths if path and path != _STDOUT]
