"""Where a result goes: the terminal, files and the exit status."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from everyprobe.api.audit.probe_weights import check_probe_name
from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.result import Comparison
from everyprobe.api.result import Result, Table, table_of, verdict_of
from everyprobe.cli import gates, summaries, terminal
from everyprobe.cli.destinations import check_destinations
from everyprobe.core.errors import InputError
from everyprobe.io import predictions
from everyprobe.io.paths import write_text

_STDOUT = Path("-")


@dataclass(frozen=True)
class Outputs:
    json_path: Path | None = None
    report: Path | None = None
    predictions: Path | None = None
    fail_below: float | None = None
    recovery: bool = False
    classification: bool = False
    fail_above: float | None = None
    saved: Path | None = None
    probe: Path | None = None
    classifier: Path | None = None

    def check(self, inputs: Iterable[Path | None] = ()) -> None:
        if self.fail_below is not None and not -math.inf < self.fail_below <= 1:
            raise InputError(f"--fail-below is {self.fail_below}; give an R² of at most 1.")
        if self.fail_above is not None and not 0 <= self.fail_above <= 1:
            raise InputError(f"--fail-above is {self.fail_above}; give an R² from 0 to 1.")
        if self.predictions:
            predictions.check_format(self.predictions)
        for path in filter(None, (self.probe, self.classifier)):
            check_probe_name(path)
        if self.recovery and not self.report:
            raise InputError("--recovery adds its scores to the report; give --report too.")
        if self.report == _STDOUT:
            raise InputError("The report cannot go to standard output; give --report a file name.")
        check_destinations(self._files(), inputs)

    def deliver(self, result: Audit | Comparison) -> int:
        """Write and print an audit or a comparison, and return the exit status."""
        if isinstance(result, Audit):
            self._deliver_audit(result)
        else:
            if self.report:
                with terminal.working("Writing the report"):
                    result.report(self.report)
            console = self.write_json(result.to_dict() if self.json_path else {})
            summaries.show_comparison(console, result)
        self.announce()
        terminal.show_warnings(result.warnings)
        return gates.status(result, self.fail_below, self.fail_above)

    def _deliver_audit(self, audit: Audit) -> None:
        if self.report:
            with terminal.working("Writing the report"):
                audit.report(
                    self.report, recovery=self.recovery, classification=self.classification
                )
        if self.predictions:
            with terminal.working("Writing the predictions"):
                audit.save_predictions(self.predictions)
        if self.probe:
            audit.save_probe(self.probe)
        if self.probe and audit._is_of_classes and not self.classifier:
            terminal.aside(
                "Note: ",
                "That probe has the R²; --save-classifier writes the one with the accuracy.",
            )
        if self.classifier:
            with terminal.working("Fitting the classifier"):
                audit.save_probe(self.classifier, classifier=True)
        document = audit.to_dict(classification=self.classification) if self.json_path else {}
        summaries.show_audit(self.write_json(document), audit, self.classification)

    def show(self, result: Result, *more: Table) -> None:
        """Write and print a result that is a verdict and a table, and any more tables."""
        if self.report:
            result.report(self.report)
        if self.saved:
            result.save(self.saved)
        console = self.write_json(result.to_dict())
        terminal.show_verdict(console, verdict_of(result))
        console.print(terminal.table(*table_of(result)))
        for table in more:
            console.print("", terminal.table(*table))
        self.announce()
        terminal.show_warnings(result.warnings)

    def write_json(self, document: dict[str, Any]) -> Console:
        """Returns the console that is free for the summary."""
        text = json.dumps(document, indent=2, allow_nan=False)
        if self.json_path == _STDOUT:
            print(text)
        elif self.json_path:
            write_text(self.json_path, text + "\n")
        return terminal.console(stderr=self.json_path == _STDOUT)

    def announce(self) -> None:
        for path in self._files():
            terminal.aside("Wrote ", path)

    def _files(self) -> list[Path]:
        paths = (
            self.json_path,
            self.report,
            self.predictions,
            self.saved,
            self.probe,
            self.classifier,
        )
        return [path for path in paths if path and path != _STDOUT]
