"""What the terminal shows of a result."""

from rich.console import Console

from everyprobe.api.audit import label_wording as labels
from everyprobe.api.audit.class_tables import ASSUMPTION
from everyprobe.api.audit.result import Audit
from everyprobe.api.compare import wording as ranking
from everyprobe.api.compare.result import Comparison
from everyprobe.api.layers import wording as layers
from everyprobe.api.layers.result import LayerComparison
from everyprobe.cli import terminal
from everyprobe.core.errors import counted
from everyprobe.report import phrases, verdict
from everyprobe.report.phrases import figure

_MOST_FACTORS, _MOST_COLUMNS = 12, 6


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
            f"Worst loss {figure(result.worst_loss)}, expected loss {figure(result.expected_loss)}"
            f". {phrases.loss(result.scale)} "
            f"{counted(result.n_features, 'feature')}; ridge {phrases.penalty(result)}."
        )
    )


def show_comparison(console: Console, result: Comparison) -> None:
    if isinstance(result, LayerComparison):
        terminal.show_verdict(console, layers.verdict(result, result.baseline))
        console.print(terminal.table(*layers.table(result, result.baseline)), "")
    else:
        terminal.show_verdict(console, ranking.verdict(result))
        console.print(terminal.table(*ranking.ranking_table(result)), "")
        header, rows = ranking.factor_table(result, result.ranking[:_MOST_COLUMNS])
        console.print(terminal.table(header, rows[:_MOST_FACTORS]), "")
    own = result._any
    console.print(terminal.text(f"Scored on {phrases.evaluation(own)}."))
