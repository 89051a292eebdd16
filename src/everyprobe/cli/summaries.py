"""What the terminal shows of a result."""

from rich.console import Console

from everyprobe.api.audit import class_wording, slice_wording, tables
from everyprobe.api.audit.result import Audit
from everyprobe.api.compare import wording
from everyprobe.api.compare.result import Comparison
from everyprobe.api.layers.result import LayerComparison
from everyprobe.api.result import Table, table_of, verdict_of
from everyprobe.cli import terminal
from everyprobe.core.errors import counted
from everyprobe.report import phrases
from everyprobe.report.phrases import figure

_MOST_FACTORS, _MOST_COLUMNS = 12, 6


def show_audit(console: Console, result: Audit, classification: bool) -> None:
    terminal.show_verdict(console, verdict_of(result))
    if result._is_of_classes and len(result.classes) == 1:
        _show_first_rows(console, class_wording.level_table(*result.classes.values()), "level")
    elif result.classes:
        _show_first_rows(console, class_wording.score_table(result.classes), "factor")
    _show_first_rows(console, table_of(result), "factor")
    if result._outcome.slices:
        _show_first_rows(console, slice_wording.table(result), "subgroup")
    if result._outcome.linear and result.blind_spots:
        header, spots = tables.blind_spot_table(result)
        console.print(terminal.table(header, spots[:_MOST_FACTORS]), "")
    if classification:
        if result._classification.classes:
            console.print(terminal.table(*tables.class_table(result._classification)), "")
        thresholds = terminal.table(*tables.threshold_table(result._classification))
        console.print(thresholds, terminal.text(tables.THRESHOLD_NOTE), "")
    console.print(
        terminal.text(
            f"Worst loss {figure(result.worst_loss)}, expected loss {figure(result.expected_loss)}"
            f". {phrases.loss(result.scale)} "
            f"{counted(result.n_features, 'feature')}; ridge {tables.penalty(result)}."
        )
    )


def _show_first_rows(console: Console, table: Table, noun: str) -> None:
    header, rows = table
    console.print(terminal.table(header, rows[:_MOST_FACTORS]))
    if len(rows) > _MOST_FACTORS:
        rest = counted(len(rows) - _MOST_FACTORS, f"more {noun}")
        console.print(terminal.text(f"... and {rest}; --report and --json list them all."))
    console.print()


def show_comparison(console: Console, result: Comparison) -> None:
    terminal.show_verdict(console, verdict_of(result))
    console.print(terminal.table(*table_of(result)), "")
    if not (isinstance(result, LayerComparison) or result._ranks_classes):
        header, rows = wording.factor_table(result, result.ranking[:_MOST_COLUMNS])
        console.print(terminal.table(header, rows[:_MOST_FACTORS]), "")
    if result.slices and len(result.audits) <= _MOST_COLUMNS + 1:
        _show_first_rows(console, wording.slice_table(result), "subgroup")
    console.print(terminal.text(f"Scored on {tables.evaluation(result._any)}."))
