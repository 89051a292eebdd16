"""A comparison's report."""

from typing import Any

from everyprobe.api.audit import tables
from everyprobe.api.audit.composer import Presets, composer, leak_presets
from everyprobe.api.audit.page import weight_bars
from everyprobe.api.compare import wording
from everyprobe.api.compare.differences import Difference
from everyprobe.api.compare.measures import has_one_task
from everyprobe.api.compare.result import Comparison
from everyprobe.api.result import page_of
from everyprobe.core.errors import listing
from everyprobe.report.charts import Axis
from everyprobe.report.pages import render


@page_of.register
def page(compared: Comparison) -> str:
    ranked, leak = compared._ranked, compared._any.settings.leak
    leakiest = max(ranked, key=lambda name: ranked[name].best_r2)
    return render(
        "comparison.html",
        ranked=ranked,
        subject=listing(ranked, 4, str),
        warnings=compared.warnings,
        tables=tables,
        ranking=wording.ranking_table(compared),
        factors=wording.factor_table(compared, compared.ranking),
        verdict=wording.verdict(compared),
        duels=[] if leak else [_duel(pair, compared) for pair in compared._against_leader],
        leak=(leakiest, weight_bars(ranked[leakiest]._task_in_question)) if leak else None,
        slices=wording.slice_table(compared) if compared.slices else None,
        composer=composer(
            ranked,
            leak_presets(ranked) if leak else _presets(compared),
            opening_factor=None if leak else wording.ranked_factor(compared),
        ),
    )


def _presets(compared: Comparison) -> Presets:
    ranked = compared._ranked
    presets = {f"Worst for {name}": audit.worst_task_standardized for name, audit in ranked.items()}
    for name, advantage in compared._against_leader[0].advantages.items():
        presets[f"Best for {name}"] = advantage.task_standardized
    return presets


def _duel(pair: Difference, compared: Comparison) -> dict[str, Any]:
    gains = -pair.spectrum[::-1]
    # The verdict has the points of the leading pair, unless it is about their classes.
    in_verdict = pair.second == compared.ranking[1] and not compared._ranks_classes
    advantages = {} if has_one_task(compared._any) else pair.advantages
    return {
        "pair": pair,
        "points": {} if in_verdict else wording.of_difference(pair, compared),
        "gains": gains,
        "axis": Axis.around([0, *gains], padding=0.05),
        "tasks": {
            name: (weight_bars(advantage.task_standardized), wording.holds(advantage))
            for name, advantage in advantages.items()
        },
    }
