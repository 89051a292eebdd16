"""An audit's verdict in plain words."""

import math
from collections import Counter

import numpy as np

from everyprobe.api.audit import carryover_wording, class_wording, slice_wording, tables
from everyprobe.api.audit.result import Audit
from everyprobe.api.audit.task_wording import terms
from everyprobe.api.result import verdict_of
from everyprobe.checks.outcome_checks import GOOD_R2
from everyprobe.core.errors import counted, listing
from everyprobe.core.options import spelled_both_ways
from everyprobe.probes.choice import nonlinear_probe
from everyprobe.report.phrases import factor_label, figure, fixed, span
from everyprobe.report.verdict import Tone, Verdict, cautioned

_FAIR_R2 = 0.5
_SMALL_LEAK = 0.05  # in R²
_BLIND_SPOT_GAP = 0.2  # below the mean factor's R²
_CHOOSING_MATTERS = 0.05  # in R², between the worst task and the confirmed figure
_SOME_SKILL = 0.1  # in R²
NEIGHBOURS_REMEDY = f"{spelled_both_ways('probe', 'knn')} scores every task in that way."
_SERVED: dict[Tone, str] = {"good": "well", "fair": "in part", "poor": "poorly"}


@verdict_of.register
def verdict(audit: Audit) -> Verdict:
    """What becomes of the probe on other rows, and in subgroups, comes before all else."""
    whole, leak = _of_all_rows(audit), audit.settings.leak
    tone, headline = whole.tone, whole.headline
    points = carryover_wording.points(audit) | slice_wording.points(audit)
    if abroad := carryover_wording.headline(audit):
        tone, headline = "poor" if audit.transfer in ("inverted", "lost") else "fair", abroad
        if audit._outcome.shows_skill:
            points = {"As it stands": whole.headline} | points
    if weaker := slice_wording.warning_of(audit):
        tone, headline = "fair" if tone == "good" else tone, f"{headline} {weaker}"
    warnings = audit.rescale("whitened").warnings
    return cautioned(
        Verdict(tone, headline, points | whole.points), warnings, "high" if leak else "good"
    )


def _of_all_rows(audit: Audit) -> Verdict:
    whitened = audit.rescale("whitened")
    codes = {finding.code for finding in whitened.warnings}
    if audit.settings.leak:
        tone, headline = of_leak(audit)
        points = leak_points(audit) | class_wording.beside_numbers(audit) | label_points(audit)
        return Verdict(tone, headline, points)
    if audit._is_of_classes:
        return _of_classes(whitened, codes)
    points = {"How good": _how_good(audit)} | class_wording.beside_numbers(audit)
    if audit._outcome.evidence.shows_skill() and len(whitened.spectrum) > 1:
        points["Blind spot"] = _blind_spot(whitened, "unstable_worst_task" in codes)
    points |= _beyond_linear(audit) | label_points(audit)
    points["How sure"] = _how_sure(whitened)
    if audit.scale != "whitened":
        points[f"{audit.scale.capitalize()} scale"] = (
            f"The largest loss, {figure(audit.worst_loss)}, falls on "
            f"{terms(audit.worst_task_standardized, audit)}; its R² is "
            f"{fixed(audit.worst_task_r2)}."
        )
    tone, headline = _headline(whitened)
    return Verdict(tone, headline, points)


def _of_classes(audit: Audit, codes: set[str]) -> Verdict:
    """It answers in accuracy, and the worst task follows."""
    points = class_wording.points(audit)
    if audit._outcome.evidence.shows_skill() and len(audit.spectrum) > 1:
        r2 = f"has R² {fixed(audit.worst_r2)} ({span(audit.worst_r2_ci)})"
        if audit._outcome.whitened.outnumbered:
            r2 = "has R² 0 at best, as there are fewer features than classes"
        points["Worst task"] = (
            f"{class_wording.contrast(audit, audit._outcome.scores.tasks[:, 0])} {r2}. All the "
            f"classes together have R² {fixed(audit.mean_r2)}."
        )
        if "unstable_worst_task" in codes:
            points["Worst task"] += " Other tasks are about as weak."
    points |= _beyond_linear(audit)
    if gaps := _gaps(audit):
        points["Gaps"] = gaps
    points["How sure"] = f"{class_wording.how_sure(audit)} Scored on {tables.evaluation(audit)}."
    return Verdict(*class_wording.headline(audit), points)


def _beyond_linear(audit: Audit) -> dict[str, str]:
    if audit._outcome.linear and (probe := nonlinear_probe(audit.settings)):
        return {"Nonlinear": _nonlinear(audit, probe.noun)}
    if audit._outcome.neighbours is None:
        return {}
    missed = f"A linear probe misses much in R²: {of_neighbours(audit)}."
    return {"Neighbours": f"{missed} {NEIGHBOURS_REMEDY}"}


def of_neighbours(audit: Audit) -> str:
    found = audit._outcome.neighbours
    assert found is not None
    text = (
        f"the nearest rows give a mean R² of {fixed(found.mean_r2)}, against {fixed(audit.mean_r2)}"
    )
    theirs, ours = found.accuracy, audit.accuracy
    if theirs is not None and ours is not None and theirs > ours:
        text += f", and an accuracy of {fixed(theirs, 3)}, against {fixed(ours, 3)}"
    return text if found.n_rows == audit.n_rows else f"on {found.n_rows:,} rows, {text}"


def _headline(audit: Audit) -> tuple[Tone, str]:
    """It claims only what holds over the whole of the worst task's interval."""
    outcome, worst = audit._outcome, audit.worst_r2
    if not outcome.evidence.shows_skill():
        return "poor", _no_skill(audit)
    where = " in sample" if outcome.plan.in_sample else ""
    average = f"the factors average R² {fixed(audit.mean_r2)}{where}"
    if outcome.whitened.outnumbered:
        return "poor", (
            f"There is a blind spot: with {counted(outcome.n_live_features, 'usable feature')} for "
            f"{len(audit.spectrum):,} independent factors, the worst task has R² 0 at best. Alone, "
            f"{average}."
        )
    low, high = audit.worst_r2_ci
    if math.isnan(low):
        low = high = worst
    tone = _grade(low) if _grade(low) == _grade(high) else "fair"
    within = f"lies within {span((low, high))}{where} (95% interval)"
    only = len(audit.spectrum) == 1
    choosing_matters = _choosing_matters(audit) and low < high
    if not only and audit.mean_r2 - worst >= _BLIND_SPOT_GAP and audit.mean_r2 > high:
        gets = f"'s R² {within}" if choosing_matters else f" gets {fixed(worst)}"
        return tone, f"There is a blind spot: {average}, but the worst task{gets}."
    task = "The only task" if only else "The worst task"
    if choosing_matters or (_grade(low), _grade(high)) == ("poor", "good"):
        return tone, f"{task} is uncertain: its R² {within}."
    if _grade(low) != _grade(high):
        return tone, (
            f"{task} is served {_SERVED[_grade(high)]} or {_SERVED[_grade(low)]}: its R² reads "
            f"{fixed(worst)}, and {within}."
        )
    if only:
        return tone, f"The only task is served {_SERVED[tone]}: it has R² {fixed(worst)}{where}."
    if tone == "good":
        return tone, f"Every linear task is served well: the worst has R² {fixed(worst)}{where}."
    quality = (
        "Every linear task is served in part" if tone == "fair" else "The representation is weak"
    )
    return tone, f"{quality}: {average}, and the worst task gets {fixed(worst)}."


def _grade(r2: float) -> Tone:
    if r2 >= GOOD_R2:
        return "good"
    return "fair" if r2 >= _FAIR_R2 else "poor"


def _choosing_matters(audit: Audit) -> bool:
    """Whether the worst task owes much of its loss to having been picked on these rows."""
    gap = audit.worst_loss - audit.worst_loss_confirmed
    return len(audit.spectrum) > 1 and gap > _CHOOSING_MATTERS


def _no_skill(audit: Audit) -> str:
    highs = {name: high for name, (_, high) in audit.r2_ci.items() if high > _SOME_SKILL}
    if not highs or audit._outcome.plan.in_sample:
        return (
            "There is no skill: on new rows, no task is clearly predicted better than by its mean."
        )
    name = max(highs, key=highs.__getitem__)
    return (
        f"These rows show no clear skill, though there may be some: the R² of "
        f"{factor_label(name)} reads {fixed(audit.r2[name])}, and lies within "
        f"{span(audit.r2_ci[name])} (95% interval)."
    )


def of_leak(audit: Audit) -> tuple[Tone, str]:
    limit, best, evidence = audit.best_r2_limit, fixed(audit.best_r2, 3), audit._outcome.evidence
    beyond = " beyond the controls" if audit._outcome.controls.names else ""
    if evidence.shows_leak():
        small = limit is not None and limit <= _SMALL_LEAK and audit.best_r2 <= _SMALL_LEAK
        tone: Tone = "fair" if small else "poor"
        opening = f"The features leak{' a little' if small else ''}{beyond}"
        if evidence.shows_skill():
            return tone, f"{opening}: the best task has R² {best}."
        return tone, (
            f"{opening}: an F test gives p = {evidence.f_test:.2g}, though a probe fitted on so "
            f"few rows gains nothing certain (the best task has R² {best})."
        )
    if limit is None:
        return "fair", f"No leak shows{beyond}, but these rows cannot rule one out."
    if limit > _SMALL_LEAK:
        return (
            "fair",
            f"No leak shows{beyond}, but one of up to R² {tables.limit(audit)} could hide.",
        )
    return "good", f"No leak shows{beyond}: no linear probe can pass R² {tables.limit(audit)}."


def _how_good(audit: Audit) -> str:
    r2 = {name: value for name, value in audit.r2.items() if not math.isnan(value)}
    low, high = min(r2, key=r2.__getitem__), max(r2, key=r2.__getitem__)
    if len(r2) == 1 and audit.level_r2:
        return f"The only factor, {low}, has R² {fixed(r2[low])} over its levels."
    if len(r2) == 1:
        return f"The only task, {factor_label(low)}, has R² {fixed(r2[low])}."
    but_rare = ", rare classes aside" if audit._outcome.rare else ""
    return (
        f"Single factors range from R² {fixed(r2[low])} ({factor_label(low)}) to "
        f"{fixed(r2[high])} ({factor_label(high)}). No mix of them falls below "
        f"{fixed(audit.worst_r2)} on these rows{but_rare}."
    )


def _blind_spot(audit: Audit, unstable: bool) -> str:
    task = f"{terms(audit.worst_task_standardized, audit)} (on standardized factors)."
    if audit.worst_r2_ci[0] >= GOOD_R2:
        task = f"None to speak of. The weakest task is {task}"
    return f"{task} Other directions are about as weak." if unstable else task


def _nonlinear(audit: Audit, noun: str) -> str:
    kinds = Counter(spot.kind for spot in audit.blind_spots)
    spots = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    linear = audit.linear
    return (
        f"These figures are {noun}'s. A linear probe's worst R² is {fixed(linear.worst_r2)} and "
        f"its mean {fixed(linear.mean_r2)}. Its blind spots: {spots or 'none'}."
    )


def _how_sure(audit: Audit) -> str:
    interval = audit.worst_r2_ci
    basis = f"Scored on {tables.evaluation(audit)}."
    if math.isnan(interval[0]):
        return f"There are too few independent rows to say. {basis}"
    caveat = " New rows will score lower." if audit._outcome.plan.in_sample else ""
    if len(audit.spectrum) == 1:
        return f"The R² lies within {span(interval)} (95% interval). {basis}{caveat}"
    within = f"The worst R² lies within {span(interval)} (95% interval)."
    if _choosing_matters(audit):
        within += f" It reads {fixed(audit.worst_r2)}, which errs downward, as these rows chose it."
        if not audit._outcome.whitened.outnumbered:
            within += (
                " Other tasks, each chosen on half of the rows and scored on the rest, read "
                f"{fixed(1 - audit.worst_loss_confirmed)}, which errs upward."
            )
    return f"{within} {basis}{caveat}"


def label_points(audit: Audit) -> dict[str, str]:
    points = {"Label noise": _noise(audit), "Controls": _controls(audit), "Gaps": _gaps(audit)}
    return {name: text for name, text in points.items() if text}


def leak_points(audit: Audit) -> dict[str, str]:
    points = {"Best task": f"{terms(audit._best_task_standardized, audit)}."}
    if len(audit._outcome.every_task.losses) > 1:
        confirmed = 1 - audit._outcome.every_task.confirmed_best.value
        points["Best task"] += (
            " Its R² errs upward, as these rows chose it. Other tasks, each chosen on half of the "
            f"rows and scored on the rest, read {fixed(confirmed, 3)}, which errs downward."
        )
    points["Upper limit"] = f"There is none. {audit.best_r2_limit_reason}"
    if audit.best_r2_limit is not None:
        points["Upper limit"] = (
            f"With unlimited rows, no linear probe would pass R² {tables.limit(audit)} (95% "
            "limit). That says nothing of other probes, or of rows that are out of step."
        )
    return points | {"Scored on": f"{tables.evaluation(audit)}."}


def _noise(audit: Audit) -> str:
    if audit._residuals.noise is not None:
        return "It is taken out: every R² is a share of what the labels' noise allows."
    may_be_noise = audit._outcome.evidence.shows_skill() and audit.worst_r2 < GOOD_R2
    if audit.ceiling is None and (audit.settings.leak or audit._is_of_classes or not may_be_noise):
        return ""
    if audit.ceiling is None:
        return "A worst task may be mostly label noise; noise= (--noise-sd) or repeats tell."
    if (denoised := audit.denoised) is None:
        return "The labels are all but pure noise, so there is nothing to predict."
    if audit.settings.leak:
        return f"Against what the noise allows, the best R² is {fixed(denoised.best_r2, 3)}."
    ceiling = audit.task_ceiling(audit.rescale("whitened").worst_task)
    return (
        f"{1 - ceiling:.0%} of the worst task is noise, so its ceiling is R² {fixed(ceiling)}. "
        f"Of what can be predicted, the factors average {fixed(denoised.mean_r2)} and the worst "
        f"task gets {fixed(denoised.worst_r2)} ({span(denoised.worst_r2_ci)})."
    )


def _controls(audit: Audit) -> str:
    r2, controls = audit.controls_r2, audit._outcome.controls
    if r2 is None:
        return ""
    named = (
        listing(controls.members, 3) if controls.named else counted(len(controls.members), "column")
    )
    best = max(r2, key=lambda name: np.nan_to_num(r2[name], nan=-np.inf))
    reach = f"{fixed(r2[best])} ({factor_label(best)})"
    if len(r2) > 1:
        reach = f"{fixed(float(np.nanmean([*r2.values()])))} on average, and at most {reach}"
    return (
        f"Every R² is a share of what the controls ({named}) leave. Alone, they reach R² {reach}."
    )


def _gaps(audit: Audit) -> str:
    if audit._residuals.observed is None:
        return ""
    return (
        f"{1 - np.mean([*audit._share_labelled.values()]):.1%} of the labels are missing. A "
        "factor's R² is over the rows that have it. That of a mix assumes that gaps fall at random."
    )
