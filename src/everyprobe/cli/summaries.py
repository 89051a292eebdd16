"""What the terminal shows of a result."""

import math

from rich.console import Console

from everyprobe.api.comparison import Comparison
from everyprobe.api.result import Audit
from everyprobe.cli import terminal
from everyprobe.core.errors import counted
from everyprobe.report import phrases, verdict
from everyprobe.report.classification import ASSUMPTION
from everyprobe.report.phrases import figure, fixed, span

_MOST_FACTORS = 12


def show_audit(console: Console, result: Audit, classification: bool) -> None:
    terminal.show_verdict(console, verdict.of_audit(result))
    r2, intervals = result.r2, result.r2_ci
    names = sorted(r2, key=lambda name: math.inf if math.isnan(r2[name]) else r2[name])
    rows = [
        (
            phrases.factor_label(name),
            fixed(r2[name], 3),
            span(intervals[name]),
            phrases.weight(result, name),
        )
        for name in names[:_MOST_FACTORS]
    ]
    console.print(terminal.table(["Factor", "R²", "95% interval", "Weight in worst task"], rows))
    if len(names) > _MOST_FACTORS:
        rest = counted(len(names) - _MOST_FACTORS, "more factor")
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
    header = [
        "Representation",
        "Worst R²",
        "95% interval",
        "Mean R²",
        "Worst loss",
        "Behind the first by",
    ]
    gaps = ["", *(span((-pair.worst_loss_ci[1], -pair.worst_loss_ci[0]), 3) for pair in pairs)]
    rows = [
        (
            f"{place}. {name}",
            fixed(each.worst_r2, 3),
            span(phrases.worst_r2_interval(each)),
            fixed(each.mean_r2, 3),
            figure(each.worst_loss),
            gap,
        )
        for place, ((name, each), gap) in enumerate(zip(ranked.items(), gaps, strict=True), 1)
    ]
    console.print(terminal.table(header, rows))
    leader = ranked[pairs[0].first]
    console.print()
    console.print(terminal.text(f"Scored on {phrases.evaluation(leader)}; {leader.scale} scale."))
