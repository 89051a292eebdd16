"""A comparison's report."""

from typing import Any

from everyprobe.api.audit import tables
from everyprobe.api.audit.composer import composer
from everyprobe.api.audit.page import weight_bars
from everyprobe.api.compare import wording
from everyprobe.api.compare.differences import Difference
from everyprobe.api.compare.result import Comparison
from everyprobe.api.result import page_of
from everyprobe.core.errors import listing
from everyprobe.report.charts import Axis
from everyprobe.report.pages import render


@page_of.register
def page(compared: Comparison) -> str:
    ranked, pairs = compared._ranked, compared._against_leader
    presets = {f"Worst for {name}": audit.worst_task_standardized for name, audit in ranked.items()}
    for name, advantage in pairs[0].advantages.items():
        presets[f"Best for {name}"] = advantage.task_standardized
    return render(
        "comparison.html",
        ranked=ranked,
        subject=listing(ranked, 4, str),
        warnings=compared.warnings,
        tables=tables,
        ranking=wording.ranking_table(compared),
        factors=wording.factor_table(compared, compared.ranking),
        verdict=wording.verdict(compared),
        duels=[_duel(pair, compared._any.scale) for pair in pairs],
        slices=wording.slice_table(compared) if compared.slices else None,
        composer=composer(ranked, presets),
    )


def _duel(pair: Difference, scale: str) -> dict[str, Any]:
    gains = -pair.spectrum[::-1]
    return {
        "pair": pair,
        "points": wording.of_difference(pair, scale),
        "gains": gains,
        "axis": Axis.around([0, *gains], padding=0.05),
        "tasks": {
            name: (weight_bars(advantage.task_standardized), wording.holds(advantage))
            for name, advantage in pair.advantages.items()
        },
    }
