"""A comparison in words and as tables, the same in the terminal and on the page."""

import math
from collections.abc import Mapping
from typing import Literal

from everyprobe.api.audit import class_wording, tables
from everyprobe.api.audit.result import Audit
from everyprobe.api.audit.task_wording import terms
from everyprobe.api.audit.wording import NEIGHBOURS_REMEDY, label_points, of_leak, of_neighbours
from everyprobe.api.compare.differences import Advantage, Difference, all_blind
from everyprobe.api.compare.measures import has_one_task, is_of_classes, loss_by, plainly
from everyprobe.api.compare.result import Comparison
from everyprobe.api.result import Table, table_of, verdict_of
from everyprobe.core.errors import listing
from everyprobe.report.phrases import factor_label, figure, fixed, span
from everyprobe.report.verdict import Tone, Verdict, cautioned
from everyprobe.scores.classes import LabelScores
from everyprobe.scores.evidence import Evidence
from everyprobe.scores.uncertainty import CROSS_FIT_ALLOWANCE

Columns = dict[str, list[str]]  # cells, by heading

_WHAT_IS_PAIRED = (
    "A paired interval is of the difference on the same rows, so it can leave out 0 where their "
    "separate intervals overlap."
)


@verdict_of.register
def verdict(compared: Comparison) -> Verdict:
    ranked, lead = compared._ranked, compared._against_leader[0]
    first, second = ranked[lead.first], ranked[lead.second]
    if first.settings.leak:
        points = {name: of_leak(audit)[1] for name, audit in ranked.items()}
        return cautioned(Verdict(*_least_leak(ranked), points), compared.warnings, too="high")
    worst = _against(first.scale, first.worst_loss, second.worst_loss)
    tone: Tone = "good"
    if has_no_skill(compared):
        tone, headline = "poor", "There is no skill in any of these, so the ranking means nothing."
    elif doubt := by_chance(ranked, "skill"):
        tone, headline = "poor", doubt
    elif not (lead.advantages or compared._ranks_classes):
        tone = "fair"
        headline = f"{lead.first} and {lead.second} score the same on every linear task."
    elif compared.rank_by != "worst":
        tone, headline = _by_measure(compared, compared.rank_by, "ranks first")
    elif has_one_task(first):
        tone, headline = _by_measure(compared, "mean", "ranks first")
    elif all_blind(ranked.values()):
        tone = "fair"
        standing = "ahead of" if lead.expected_loss_ci[1] < 0 else "but not clearly ahead of"
        headline = (
            f"{lead.first} ranks first, {standing} {lead.second} on the average task: "
            f"{_against(first.scale, first.expected_loss, second.expected_loss)}. None of these "
            "shows any skill on its worst task."
        )
    elif lead.winner:
        headline = (
            f"{lead.first} ranks first, clearly ahead of {lead.second} on the worst task: {worst}."
        )
    else:
        tone, headline = _by_measure(compared, "mean", "is best")
        headline += (
            f" On the worst task, the lead of {lead.first} over {lead.second} is within sampling "
            f"noise: {worst}."
        )
    points = of_difference(lead, compared) | winners(compared)
    if compared._ranks_classes:
        points = of_classes(first, lead.first) | {
            "By R²": _by_measure(compared, "mean", "is best")[1]
        }
    points |= shared_points(compared)
    return cautioned(Verdict(tone, headline, points), compared.warnings)


def _least_leak(audits: Mapping[str, Audit]) -> tuple[Tone, str]:
    leaking = {name: audit._outcome.evidence.shows_leak() for name, audit in audits.items()}
    least, other = sorted(audits, key=lambda name: (leaking[name], audits[name].best_r2))[:2]
    tone = of_leak(audits[least])[0]
    if not any(leaking.values()):
        return tone, "No leak shows in any of these."
    if doubt := by_chance(audits, "leak"):
        return "fair", doubt
    headline = (
        f"{least} leaks least: its best task has R² {fixed(audits[least].best_r2, 3)}, against "
        f"{fixed(audits[other].best_r2, 3)} for {other}."
    )
    ours, theirs = (audits[name]._outcome.every_task.confirmed_best for name in (least, other))
    if not (ours - theirs).interval(CROSS_FIT_ALLOWANCE)[0] > 0:
        headline += " That lead is within sampling noise."
    return tone, headline


def by_chance(audits: Mapping[str, Audit], sign: Literal["skill", "leak"], prefix: str = "") -> str:
    """A headline where some show a sign, but none more clearly than one of so many may by luck."""
    shows = Evidence.shows_skill if sign == "skill" else Evidence.shows_leak
    evidence = {name: audit._outcome.evidence for name, audit in audits.items()}
    showing = [name for name, of_one in evidence.items() if shows(of_one)]
    by_rank = sign == "skill" and any(
        one._outcome.ranks_classes(len(audits)) for one in audits.values()
    )
    if by_rank or not showing or any(shows(of_one, len(audits)) for of_one in evidence.values()):
        return ""
    return (
        f"These rows cannot tell: a faint {sign} shows in {prefix}{listing(showing, 6, str)}, as "
        f"it can by chance among {len(audits)}."
    )


def holds(advantage: Advantage) -> bool:
    """Whether a win is clear on rows that did not choose its task."""
    return advantage.r2_gain_ci[0] > 0


def has_no_skill(compared: Comparison) -> bool:
    return not any(audit._outcome.shows_skill for audit in compared.audits.values())


def figure_by(audit: Audit, by: str) -> str:
    return fixed(audit.worst_r2 if by == "worst" else 1 - loss_by(audit, by).value, 3)


def subject(by: str, audit: Audit) -> str:
    by = plainly(by, audit)
    general = {"mean": "the mean of the factors", "worst": "the worst task", "auroc": "the AUROC"}
    return general.get(by, factor_label(by))


def title(by: str, audit: Audit) -> str:
    """A measure's name, as it stands within a sentence."""
    by = plainly(by, audit)
    if is_of_classes(by, audit):
        return "AUROC" if by == "auroc" else by
    return f"{by} R²" if by in ("mean", "worst") else f"R² of {factor_label(by)}"


def heading(by: str, audit: Audit) -> str:
    name = title(by, audit)
    return name[0].upper() + name[1:]


def ranked_factor(compared: Comparison) -> str | None:
    """The factor or the level that decides the ranking, if one does."""
    is_general = compared.rank_by in ("mean", "worst") or compared._ranks_classes
    return None if is_general else compared.rank_by


def unit(by: str, audit: Audit) -> str:
    """What stands before a figure of this measure."""
    return "" if is_of_classes(by, audit) else "R² "


def of_classes(audit: Audit, name: str) -> dict[str, str]:
    """What the leader's own verdict says of its classes."""
    floor = fixed(LabelScores(audit.classes).commonest_share, 3)
    points = {"To beat": f"Always naming the commonest class has an accuracy of {floor}."}
    if (labels := LabelScores(audit.classes)).accuracy_ci[0] <= labels.commonest_share:
        points["To beat"] += f" The accuracy of {name} is not clearly higher."
    return points | {f"{key} in {name}": text for key, text in class_wording.points(audit).items()}


def _by_measure(compared: Comparison, by: str, verb: str) -> tuple[Tone, str]:
    first, *tied = compared.tied(by)
    second = tied[0] if tied else compared._order(by)[1]
    figures = " against ".join(figure_by(compared.audits[name], by) for name in (first, second))
    figures = unit(by, compared._any) + figures
    standing = f"{first} {verb} on {subject(by, compared._any)}"
    if tied:
        doubt = f"but its lead over {second} is within sampling noise"
        return "fair", f"{standing}, {doubt}: {figures}."
    return "good", f"{standing}, clearly ahead of {second}: {figures}."


def winners(compared: Comparison, prefix: str = "") -> dict[str, str]:
    if len(compared.winners) < 2:
        return {}
    won: dict[str, list[str]] = {name: [] for name in compared.audits}
    for factor, name in compared.winners.items():
        won[name].append(factor_label(factor))
    lists = [
        f"{prefix}{name} for {listing(factors, 6, str)}" for name, factors in won.items() if factors
    ]
    return {"By factor": f"The highest R² is that of {'; '.join(lists)}."}


def shared_points(compared: Comparison, prefix: str = "") -> dict[str, str]:
    """What holds for the labels, whatever the features, and what neighbours would find."""
    points = (
        _reversals(compared, prefix) | _neighbours(compared, prefix) | label_points(compared._any)
    )
    worst = [
        f"{fixed(audit.denoised.worst_r2, 3)} for {prefix}{name}"
        for name, audit in compared._ranked.items()
        if audit.denoised
    ]
    if worst:
        points["Label noise"] = (
            f"Of what can be predicted, the worst R² is {listing(worst, 3, str)}."
        )
    return points


def _reversals(compared: Comparison, prefix: str) -> dict[str, str]:
    if not compared.slices:
        return {}
    places = []
    for key, ahead in compared.reversals.items():
        within = compared.slices[key]
        by, leader = within.rank_by, compared.best(within.rank_by)
        figures = " against ".join(figure_by(within.audits[name], by) for name in (ahead, leader))
        places.append(
            f"in {within._any._outcome.part}, where {prefix}{ahead} beats {prefix}{leader} "
            f"on {subject(by, within._any)} ({unit(by, within._any)}{figures})"
        )
    if not places:
        return {
            "Subgroups": f"The ranking clearly reverses in none of the {len(compared.slices):,}."
        }
    more = f", and so it does in {len(places) - 3:,} more" if places[3:] else ""
    return {"Subgroups": f"The ranking reverses {'; '.join(places[:3])}{more}."}


def slice_table(compared: Comparison) -> Table:
    """Each representation's score in each subgroup."""
    names, rows = compared.ranking, []
    for key, within in compared.slices.items():
        figures = (figure_by(within.audits[name], within.rank_by) for name in names)
        rows.append([within._any._outcome.part, *figures, compared.reversals.get(key, "")])
    return ["Subgroup", *names, "Reverses for"], rows


def _neighbours(compared: Comparison, prefix: str) -> dict[str, str]:
    """A representation of few columns may rank last only because it is not linear."""
    sentences, best = [], compared.best("mean")
    for name, audit in compared.audits.items():
        if found := audit._outcome.neighbours:
            sentence = f"{prefix.capitalize()}{name} is not linear: {of_neighbours(audit)}."
            rival = compared.audits[best]
            if name != best and found.mean_r2 > rival.mean_r2:
                passed = fixed(rival.mean_r2)
                sentence += f" That passes the {passed} of a linear probe on {prefix}{best}."
            sentences.append(sentence)
    return {"Neighbours": " ".join([*sentences[:3], NEIGHBOURS_REMEDY])} if sentences else {}


def columns_of(
    compared: Comparison, names: list[str], leader: str, beside_ranking: Columns | None = None
) -> Columns:
    """The figures of these representations, by heading. `leader` is what to call the first.

    The gaps to the leader, and any columns `beside_ranking`, follow the measure of the ranking.
    """
    audits, leak = [compared.audits[name] for name in names], compared._any.settings.leak
    by_measure: dict[str, Columns] = {}
    if factor := ranked_factor(compared):
        figures = [figure_by(audit, factor) for audit in audits]
        by_measure[factor] = {heading(factor, compared._any): figures}
    if compared._have_classes and "accuracy" not in by_measure:
        by_measure["accuracy"] = {"Accuracy": [figure_by(audit, "accuracy") for audit in audits]}
    if compared._ranks_classes:
        intervals = [span(LabelScores(audit.classes).accuracy_ci, 3) for audit in audits]
        by_measure["accuracy"]["Its interval"] = intervals
        by_measure["auroc"] = {"AUROC": [figure_by(audit, "auroc") for audit in audits]}
    if has_one_task(compared._any) and not leak:  # the mean and the worst would be one figure twice
        by = "mean" if compared._ranks_classes else compared.rank_by
        by_measure[by] = _of_worst_task(compared, audits, heading(by, compared._any))
    else:
        means = [fixed(audit.mean_r2, 3) for audit in audits]
        by_measure["mean"] = {heading("mean", compared._any): means}
        by_measure["worst"] = _of_best_task(audits) if leak else _of_worst_task(compared, audits)
    if not leak:
        by_measure[compared.rank_by] |= _gaps(compared, names, leader)
    by_measure[compared.rank_by] |= beside_ranking or {}
    columns = {name: cells for group in by_measure.values() for name, cells in group.items()}
    denoised = [audit.denoised for audit in audits if audit.denoised]
    if len(denoised) == len(audits) and not leak:
        columns["Denoised worst R²"] = [fixed(audit.worst_r2, 3) for audit in denoised]
    return columns


def _of_best_task(audits: list[Audit]) -> Columns:
    return {
        "Best R²": [fixed(audit.best_r2, 3) for audit in audits],
        "95% upper limit": [*map(tables.limit, audits)],
    }


def _of_worst_task(compared: Comparison, audits: list[Audit], name: str = "Worst R²") -> Columns:
    columns = {name: [fixed(audit.worst_r2, 3) for audit in audits]}
    if not compared._ranks_classes:
        columns["Its 95% interval"] = [span(audit.worst_r2_ci) for audit in audits]
    return columns


def _gaps(compared: Comparison, names: list[str], leader: str) -> Columns:
    """How far each is behind the leader, after the ranking's measure if no other column has it."""
    audits, first = [compared.audits[name] for name in names], compared.ranking[0]
    by, scale = compared.rank_by, compared._any.scale
    by_average = by == "worst" and all_blind(audits)  # as in `ranking`
    measure, columns = title(by, compared._any), {}
    if by == "worst" and (by_average or scale != "whitened"):
        losses = [audit.expected_loss if by_average else audit.worst_loss for audit in audits]
        measure = f"{'expected' if by_average else 'worst'} {scale} loss"
        columns[measure.capitalize()] = [*map(figure, losses)]

    def gap(name: str) -> str:
        if by_average:
            low, high = compared.difference(first, name).expected_loss_ci
            return span((-high, -low), 3)
        return span(compared._gap(first, name, by), 3)

    gaps = ["" if name == first else gap(name) for name in names]
    return columns | {f"Behind the {leader} by ({measure})": gaps}


@table_of.register
def ranking_table(compared: Comparison) -> Table:
    names = [f"{place}. {name}" for place, name in enumerate(compared.ranking, 1)]
    return as_rows({"Representation": names, **columns_of(compared, compared.ranking, "first")})


def factor_table(compared: Comparison, names: list[str]) -> Table:
    r2 = [compared.audits[name].r2 | compared.audits[name].level_r2 for name in names]
    rows = [
        [factor_label(factor), *(fixed(by_factor[factor], 3) for by_factor in r2), winner]
        for factor, winner in compared.winners.items()
    ]
    return ["Factor", *names, "Highest"], rows


def as_rows(columns: Columns) -> Table:
    return [*columns], [[*row] for row in zip(*columns.values(), strict=True)]


def of_difference(pair: Difference, compared: Comparison) -> dict[str, str]:
    if not pair.advantages:
        return {"Every task": "The two score the same."}
    both = compared.audits[pair.first], compared.audits[pair.second]
    scale = both[0].scale
    if has_one_task(both[0]):  # it was not chosen on these rows, so no other rows need confirm it
        gap = _difference(pair, pair.expected_loss, pair.expected_loss_ci, scale)
        return {"Difference": f"{gap}. {_WHAT_IS_PAIRED}"}
    low, high = pair.expected_loss_ci
    ahead = pair.first if high < 0 else pair.second if low > 0 else None
    won = pair.directions_won
    points = {
        "Worst task": (
            f"{_difference(pair, pair.worst_loss, pair.worst_loss_ci, scale)}. {_WHAT_IS_PAIRED}"
        ),
        "Average task": (
            f"{_difference(pair, pair.expected_loss, pair.expected_loss_ci, scale)}, so on a "
            f"random mix of the factors {f'{ahead} is' if ahead else 'neither is clearly'} better."
        ),
        "Directions": (
            f"{pair.dominant} is at least as good on every linear task on these rows."
            if pair.dominant
            else f"{pair.first} is ahead on {won[pair.first]} of {len(pair.spectrum)} "
            f"independent directions, and {pair.second} on {won[pair.second]}."
        ),
    }
    for name, advantage in pair.advantages.items():
        task = terms(advantage.task_standardized, both[0], both)
        points[f"Best for {name}"] = (
            f"{task}. It gains {fixed(advantage.r2_gain, 3)} "
            "of R² there. Such tasks, chosen on half of the rows, gain "
            f"{fixed(advantage.r2_gain_confirmed, 3)} on the rest "
            f"({span(advantage.r2_gain_ci, 3)})."
            f"{'' if holds(advantage) else ' So this win may be only noise.'}"
        )
    return points


def _against(scale: str, first: float, second: float) -> str:
    if scale == "whitened":
        return f"R² {fixed(1 - first, 3)} against {fixed(1 - second, 3)}"
    return f"{scale} loss {figure(first)} against {figure(second)}"


def _difference(pair: Difference, loss: float, ends: tuple[float, float], scale: str) -> str:
    names = f"{pair.first} minus {pair.second}"
    if scale == "whitened":
        return f"In R², {names} is {-loss:+.3g} ({_paired((-ends[1], -ends[0]))})"
    return f"In {scale} loss, where lower is better, {names} is {loss:+.3g} ({_paired(ends)})"


def _paired(ends: tuple[float, float]) -> str:
    if math.isnan(ends[0]):
        return "too few independent rows for an interval"
    return f"paired 95% interval {ends[0]:+.3g} to {ends[1]:+.3g}"
