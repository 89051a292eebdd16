"""A model's layers in words, as a table and as a page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from everyprobe.api.audit import label_wording as labels
from everyprobe.api.audit.composer import composer
from everyprobe.api.compare import wording as ranking
from everyprobe.api.compare.standings import Standings, loss_by
from everyprobe.api.compare.wording import Compared, Table, r2_by, subject
from everyprobe.core.errors import Finding, listing
from everyprobe.report import charts, pages, phrases
from everyprobe.report.charts import Axis
from everyprobe.report.phrases import fixed
from everyprobe.report.verdict import Tone, Verdict, cautioned, of_leak
from everyprobe.scores.labels import LabelScores

Audits = Mapping[str, LabelScores]

_MOST_TICKS = 8


def verdict(compared: Compared, baseline: Audits | None) -> Verdict:
    audits, by = compared.audits, compared.rank_by
    if compared._any.settings.leak:
        most = max(audits, key=lambda name: audits[name].best_r2)
        own, headline = of_leak(audits[most])
        points = labels.leak_points(audits[most])
        return Verdict(own, f"Layer {most} comes closest to the factors. {headline}", points)

    def best(by: str) -> str:
        first, *tied = compared.tied(by)
        found = f"Layer {first} is best on {subject(by)}, with R² {r2_by(audits[first], by)}."
        tied = [name for name in audits if name in tied]
        rest = f" Layer{'s' * (len(tied) > 1)} {listing(tied, 12, str)} cannot be told from it."
        return found + rest * bool(tied)

    # Worst tasks that cannot be told apart would put a layer first by chance.
    by = "mean" if by == "worst" and len(compared.tied(by)) > 1 else by
    tone: Tone = "poor" if ranking.has_no_skill(compared) else "good"
    headline = "There is no skill in any layer." if tone == "poor" else best(by)
    first, points = compared.best(by), {}
    if len(audits[first].spectrum) > 1:
        points = {own.capitalize(): best(own) for own in ("mean", "worst") if own != by}
        points["Blind spot"] = (
            f"In layer {first}, {phrases.task(audits[first].worst_task_standardized)}."
        )
    points |= ranking.winners(compared, "layer ")
    if baseline:
        blank = Standings(baseline).best("mean")
        pair = Standings({"trained": audits[compared.best("mean")], "untrained": baseline[blank]})
        clear = pair.tied("mean") == ["trained"]
        tone = "fair" if tone == "good" and not clear else tone
        gain = "clearly adds to" if clear else "adds nothing clear to"
        points["Untrained"] = (
            f"With random weights, the best layer is {blank}, at a mean R² of "
            f"{r2_by(baseline[blank], 'mean')}. Training {gain} that."
        )
    points |= ranking.shared_points(compared)
    return cautioned(Verdict(tone, headline, points), ranking.codes(compared))


def table(compared: Compared, baseline: Audits | None) -> Table:
    columns = ranking.table(compared, [*compared.audits], "Layer")
    if gaps := columns.pop("Behind the first by", None):
        columns["Behind the best by"] = gaps
    if baseline:
        columns["Untrained mean"] = [fixed(baseline[name].mean_r2, 3) for name in compared.audits]
    return ranking.as_rows(columns)


def warnings(audits: Audits) -> list[Finding]:
    """Each kind once, with the layers that have it."""
    found: dict[tuple[str, str], dict[str, Finding]] = {}
    for name, scores in audits.items():
        for each in scores.warnings:
            found.setdefault((each.code, each.rank), {})[name] = each
    firsts = (([*own], next(iter(own.values()))) for own in found.values())
    return [replace(own, message=f"{_where(names, len(audits))}: {own}") for names, own in firsts]


def page(compared: Compared, baseline: Audits | None) -> str:
    audits, names = compared.audits, [*compared.audits]
    across, best = Axis(-0.5, len(names) - 0.5), audits[compared.best("mean")]
    lines = {"Mean R²": _line(audits, "mean"), "Worst R²": _line(audits, "worst")}
    untrained = [_line(baseline, by)[0] for by in ("mean", "worst")] if baseline else []
    values = [each for own in (*untrained, *(line for line, *_ in lines.values())) for each in own]
    up, x = Axis(charts.r2_axis(values).low, min(max(*values, 0.05) * 1.15, 1)), range(len(names))
    r2 = [each.r2 | each.level_r2 for each in audits.values()]
    presets = {"Worst task of the best layer": best.worst_task_standardized}
    presets["Its best task"] = best._best_task_standardized
    return pages.render(
        "layers.html",
        verdict=verdict(compared, baseline),
        scores=best,
        subject=phrases.subject(best.inputs, "model"),
        table=table(compared, baseline),
        axis=up,
        places=[across.at(at) for at in x],
        ticks=[(across.at(at), names[at]) for at in x[:: math.ceil(len(names) / _MOST_TICKS)]],
        lines={name: _drawn(own, across, up) for name, own in lines.items()},
        untrained=[charts.polyline(x, each, across, up) for each in untrained],
        names=names,
        heat={
            factor: ([each[factor] for each in r2], winner)
            for factor, winner in compared.winners.items()
        },
        composer=composer(audits, presets),
        warnings=warnings(audits),
    )


def _where(names: Sequence[str], count: int) -> str:
    if len(names) == 1:
        return f"In layer {names[0]}"
    own = "every layer" if len(names) == count else f"layers {listing(names, 8, str)}"
    return f"In {own} (as in layer {names[0]})"


def _line(audits: Audits, by: str) -> list[list[float]]:
    """The R² of each layer, and the two ends of their intervals."""

    def of(scores: LabelScores) -> tuple[float, ...]:
        if by == "worst":
            return scores.worst_r2, *phrases.worst_r2_interval(scores)
        return scores.mean_r2, *(1 - end for end in loss_by(scores, by).interval(scores._allowance))

    return [[*each] for each in zip(*map(of, audits.values()), strict=True)]


def _drawn(own: list[list[float]], across: Axis, up: Axis) -> Any:
    (line, low, high), x = own, [*range(len(own[0]))]
    ends = [*low, *high[::-1]]
    band = "" if any(map(math.isnan, ends)) else charts.polyline([*x, *x[::-1]], ends, across, up)
    return {"line": charts.polyline(x, line, across, up), "band": band, "values": line}
