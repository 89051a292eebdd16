"""What the terminal shows of a result."""

from rich.console import Console

from everyprobe.api.comparison import Comparison
from everyprobe.api.result import Audit
from everyprobe.cli import terminal
from everyprobe.core.errors import counted
from everyprobe.report import labels, phrases, verdict
from everyprobe.report.classification import ASSUMPTION
from everyprobe.report.phrases import figure
from everyprobe.report.ranking import ranking_table

_MOST_FACTORS = 12


def show_audit(console: Console, result: Audit, classification: bool) -> None:
    terminal.show_verdict(console, verdict.of_audit(result))
    header, rows = labels.factor_table(result)
    console.print(terminal.table(header, rows[:_MOST_FACTORS]))
    if len(rows) > _MOST_FACTORS:
        rest = counted(len(rows) - _MOST_FACTORS, "more factor")
        console.print(terminal.text(f"... and {rest}; --report and --json list them all."))
    console.print()
    if result.settings.probe == "rbf" and result.blind_spots:
        header, spots = phrases.blind_spot_table(result)
        console.print(terminal.table(header, spots[:_MOST_FACTORS]), "")
    if classification:
        found = result._classification
        if found.classes:
            console.print(terminal.table(*found.class_table()), "")
        console.print(terminal.table(*found.threshold_table()), terminal.text(ASSUMPTION), "")
    console.print(
        terminal.text(
            f"Worst loss {figure(result.worst_loss)}, expected loss {figure(result.expected_loss)} "
            f"({result.scale}); {counted(result.n_features, 'feature')}; "
            f"ridge {phrases.penalty(result)}."
        )
    )


def show_comparison(console: Console, result: Comparison) -> None:
    ranked, pairs = result._ranked(), result._against_leader()
    terminal.show_verdict(console, verdict.of_comparison(ranked, pairs[0]))
    console.print(terminal.table(*ranking_table(ranked, pairs)))
    leader = ranked[pairs[0].first]
    console.print()
    console.print(terminal.text(f"Scored on {phrases.evaluation(leader)}; {leader.scale} scale."))
