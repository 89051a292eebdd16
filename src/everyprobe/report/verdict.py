"""The verdict in plain words, the same in the terminal, the JSON and the report."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from everyprobe.api.audit import label_wording as labels
from everyprobe.checks.outcome_checks import GOOD_R2, LEAKS, has_skill
from everyprobe.report import phrases
from everyprobe.report.phrases import factor_label, figure, fixed, span
from everyprobe.scores.labels import LabelScores

Tone = Literal["good", "fair", "poor"]

_FAIR_R2 = 0.5
_SMALL_LEAK = 0.05  # in R²
_BLIND_SPOT_GAP = 0.2  # below the mean factor's R²


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    points: dict[str, str]

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"{key}: {text}" for key, text in self.points.items())])


def of_audit(scores: LabelScores) -> Verdict:
    whitened = scores.rescale("whitened")
    codes = {finding.code for finding in whitened.warnings}
    if scores.settings.leak:
        own = Verdict(*of_leak(scores), labels.leak_points(scores) | labels.points(scores))
        return cautioned(own, codes, "high")
    points = {"How good": _how_good(scores)}
    if "no_skill" not in codes and len(whitened.spectrum) > 1:
        points["Blind spot"] = _blind_spot(whitened, "unstable_worst_task" in codes)
    if scores.settings.probe == "rbf":
        points["Nonlinear"] = _nonlinear(scores)
    points |= labels.points(scores)
    points["How sure"] = _how_sure(whitened)
    if scores.scale != "whitened":
        points[f"{scores.scale.capitalize()} scale"] = (
            f"The largest loss, {figure(scores.worst_loss)}, falls on "
            f"{phrases.task(scores.worst_task_standardized)}; its R² is "
            f"{fixed(scores.worst_task_r2)}."
        )
    return cautioned(Verdict(*_headline(whitened, codes), points), codes)


def cautioned(verdict: Verdict, codes: set[str], too: str = "good") -> Verdict:
    if not (leaks := [code for code in LEAKS if code in codes]):
        return verdict
    caution = f"These figures may be too {too}; see the warning on {' and '.join(leaks)}."
    tone = "fair" if verdict.tone == "good" else verdict.tone
    return Verdict(tone, verdict.headline, {"Caution": caution, **verdict.points})


def _headline(scores: LabelScores, codes: set[str]) -> tuple[Tone, str]:
    worst, mean = scores.worst_r2, scores.mean_r2
    if "no_skill" in codes:
        return (
            "poor",
            "There is no skill: on new rows, no task is clearly predicted better than by its mean.",
        )
    if "worst_loss_inflated" in codes:
        return "fair", (
            f"The worst task is uncertain: it reads R² {fixed(worst)}, but "
            f"{fixed(1 - scores.worst_loss_confirmed)} on rows that did not choose it."
        )
    where = " in sample" if scores.settings.in_sample else ""
    if len(scores.spectrum) == 1:
        only: Tone = "good" if worst >= GOOD_R2 else "fair" if worst >= _FAIR_R2 else "poor"
        served = {"good": "well", "fair": "in part", "poor": "poorly"}[only]
        return only, f"The only task is served {served}: it has R² {fixed(worst)}{where}."
    if worst >= GOOD_R2:
        return "good", f"Every linear task is served well: the worst has R² {fixed(worst)}{where}."
    tone: Tone = "fair" if worst >= _FAIR_R2 else "poor"
    if mean - worst >= _BLIND_SPOT_GAP:
        return tone, (
            f"There is a blind spot: the factors average R² {fixed(mean)}{where}, but the worst "
            f"task gets {fixed(worst)}."
        )
    quality = (
        "Every linear task is served in part" if tone == "fair" else "The representation is weak"
    )
    return tone, (
        f"{quality}: the factors average R² {fixed(mean)}{where}, and the worst task gets "
        f"{fixed(worst)}."
    )


def of_leak(scores: LabelScores) -> tuple[Tone, str]:
    limit, best = scores.best_r2_limit, fixed(scores.best_r2, 3)
    beyond = " beyond the controls" if scores._controls.names else ""
    if has_skill(scores):
        small = limit is not None and limit <= _SMALL_LEAK and scores.best_r2 <= _SMALL_LEAK
        headline = f"The features leak{' a little' * small}{beyond}: the best task has R² {best}."
        return "fair" if small else "poor", headline
    if limit is None:
        return "fair", f"No leak shows{beyond}, but these rows cannot rule one out."
    if limit > _SMALL_LEAK:
        return (
            "fair",
            f"No leak shows{beyond}, but one of up to R² {labels.limit(scores)} could hide.",
        )
    return "good", f"No leak shows{beyond}: no linear probe can pass R² {labels.limit(scores)}."


def _how_good(scores: LabelScores) -> str:
    r2 = {name: value for name, value in scores.r2.items() if not math.isnan(value)}
    low, high = min(r2, key=r2.__getitem__), max(r2, key=r2.__getitem__)
    if len(r2) == 1 and scores.level_r2:
        return f"The only factor, {low}, has R² {fixed(r2[low])} over its levels."
    if len(r2) == 1:
        return f"The only task, {factor_label(low)}, has R² {fixed(r2[low])}."
    return (
        f"Single factors range from R² {fixed(r2[low])} ({factor_label(low)}) to "
        f"{fixed(r2[high])} ({factor_label(high)}). No mix of them falls below "
        f"{fixed(scores.worst_r2)} on these rows."
    )


def _blind_spot(scores: LabelScores, unstable: bool) -> str:
    task = f"{phrases.task(scores.worst_task_standardized)} (on standardized factors)."
    if scores.worst_r2 >= GOOD_R2:
        task = f"None to speak of. The weakest task is {task}"
    return f"{task} Other directions are about as weak." if unstable else task


def _nonlinear(scores: LabelScores) -> str:
    kinds = Counter(spot.kind for spot in scores.blind_spots)
    found = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    linear = scores.linear
    return (
        f"These figures are a kernel's. A linear probe's worst R² is {fixed(linear.worst_r2)} and "
        f"its mean {fixed(linear.mean_r2)}. Its blind spots: {found or 'none'}."
    )


def _how_sure(scores: LabelScores) -> str:
    interval = phrases.worst_r2_interval(scores)
    basis = f"Scored on {phrases.evaluation(scores)}."
    if math.isnan(interval[0]):
        return f"There are too few independent rows to say. {basis}"
    caveat = " New rows will score lower." if scores.settings.in_sample else ""
    if len(scores.spectrum) == 1:
        return f"The R² lies within {span(interval)} (95% interval). {basis}{caveat}"
    return (
        f"The worst R² lies within {span(interval)} (95% interval), and reads "
        f"{fixed(1 - scores.worst_loss_confirmed)} on rows that did not choose the task. "
        f"{basis}{caveat}"
    )
