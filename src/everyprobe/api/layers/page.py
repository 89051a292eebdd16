"""The report of a model's layers."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from everyprobe.api.audit import tables
from everyprobe.api.audit.composer import Presets, composer, leak_presets
from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.measures import has_one_task, is_of_classes, loss_by
from everyprobe.api.compare.wording import heading, ranked_factor, slice_table, title
from everyprobe.api.layers import wording
from everyprobe.api.layers.result import LayerComparison
from everyprobe.api.result import page_of
from everyprobe.report import charts, phrases
from everyprobe.report.charts import Axis
from everyprobe.report.pages import render
from everyprobe.scores.classes import LabelScores

_MOST_TICKS = 8


class _Line(NamedTuple):
    """The R² or another score of each layer, and the two ends of their intervals."""

    r2: list[float]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, audits: Mapping[str, Audit], by: str) -> "_Line":
        line = cls([], [], [])
        for audit in audits.values():
            if by == "worst":
                r2, (low, high) = audit.worst_r2, audit.worst_r2_ci
            elif by == "accuracy" and is_of_classes(by, audit):
                labels = LabelScores(audit.classes)
                r2, (low, high) = labels.accuracy, labels.accuracy_ci
            else:
                loss = loss_by(audit, by)
                least_loss, most_loss = loss.interval(audit._outcome.allowance)
                r2, low, high = 1 - loss.value, 1 - most_loss, 1 - least_loss
            line.r2.append(r2)
            line.low.append(low)
            line.high.append(high)
        return line

    def drawn(self, across: Axis, up: Axis) -> dict[str, Any]:
        places, outline = [*range(len(self.r2))], self.low + self.high[::-1]
        band = ""
        if not any(map(math.isnan, outline)):
            band = charts.polyline(places + places[::-1], outline, across, up)
        return {
            "line": charts.polyline(places, self.r2, across, up),
            "band": band,
            "values": self.r2,
        }


@page_of.register
def page(layers: LayerComparison) -> str:
    audits, names = layers.audits, [*layers.audits]
    measures: tuple[str, ...] = (
        ("mean", "worst") if layers.rank_by in ("mean", "worst") else (layers.rank_by, "mean")
    )
    if has_one_task(layers._any) and not layers._ranks_classes:
        measures = measures[:1]  # the second line would hide the first
    leader = layers.best(measures[0])
    best, places = audits[leader], range(len(names))
    lines = {heading(by, best): _Line.of(audits, by) for by in measures}
    untrained = [_Line.of(layers.baseline, by) for by in measures] if layers.baseline else []
    values = [r2 for line in (*untrained, *lines.values()) for r2 in line.r2]
    control = [*map(layers._score, (layers.control or {}).values())]
    values += control
    across = Axis(-0.5, len(names) - 0.5)
    up = Axis(charts.r2_axis(values).low, min(max(*values, 0.05) * 1.15, 1))
    by_layer = [audit.r2 | audit.level_r2 for audit in audits.values()]
    return render(
        "layers.html",
        verdict=wording.verdict(layers),
        subject=phrases.subject(best.inputs, "model"),
        table=wording.table(layers),
        axis=up,
        places=[across.at(at) for at in places],
        ticks=[(across.at(at), names[at]) for at in places[:: math.ceil(len(names) / _MOST_TICKS)]],
        lines={name: line.drawn(across, up) for name, line in lines.items()},
        untrained=[charts.polyline(places, line.r2, across, up) for line in untrained],
        control=charts.polyline(places, control, across, up) if control else "",
        control_measure=title(layers._beside_control, best),
        names=names,
        heat={
            factor: ([r2[factor] for r2 in by_layer], winner)
            for factor, winner in layers.winners.items()
        },
        slices=slice_table(layers) if layers.slices else None,
        composer=composer(
            audits,
            _presets(layers, best),
            untrained=[layers.baseline[name] for name in names] if layers.baseline else [],
            opening_factor=None if best.settings.leak else ranked_factor(layers),
        ),
        warnings=layers.warnings,
        settings=_settings(leader, best),
    )


def _settings(layer: str, audit: Audit) -> dict[str, str]:
    """Layers differ in their files and widths, so it says whose features these are."""
    own = {"features": f"features of layer {layer}"}
    inputs = {own.get(key, key): text for key, text in audit.inputs.items()}
    return inputs | tables.shared_settings(audit)


def _presets(layers: LayerComparison, best: Audit) -> Presets:
    if best.settings.leak:
        label, task = next(iter(leak_presets(layers.audits, "layer ").items()))
        return {label: task}
    return {
        "Worst task of the best layer": best.worst_task_standardized,
        "Its best task": best._best_task_standardized,
    }
