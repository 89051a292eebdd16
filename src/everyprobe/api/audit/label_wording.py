"""What a verdict says of noise, controls and gaps, and of a leak."""

import numpy as np

from everyprobe.checks.outcome_checks import GOOD_R2
from everyprobe.core.errors import counted, listing
from everyprobe.report import phrases
from everyprobe.report.phrases import factor_label, fixed, span
from everyprobe.scores.labels import LabelScores
from everyprobe.scores.uncertainty import confirmed_loss


def points(scores: LabelScores) -> dict[str, str]:
    found = {"Label noise": _noise(scores), "Controls": _controls(scores), "Gaps": _gaps(scores)}
    return {name: text for name, text in found.items() if text}


def leak_points(scores: LabelScores) -> dict[str, str]:
    found = {"Best task": f"{phrases.task(scores._best_task_standardized)}."}
    if len(scores.rescale("whitened").spectrum) > 1:
        confirmed = 1 - confirmed_loss(scores._residuals, "whitened", -1).value
        found["Best task"] += f" It reads R² {fixed(confirmed, 3)} on rows that did not choose it."
    found["Upper limit"] = f"There is none. {scores.best_r2_limit_reason}"
    if scores.best_r2_limit is not None:
        found["Upper limit"] = (
            f"With unlimited rows, no linear probe would pass R² {limit(scores)} (95% limit). "
            "That says nothing of other probes, or of rows that are out of step."
        )
    return found | {"Scored on": f"{phrases.evaluation(scores)}."}


def limit(scores: LabelScores) -> str:
    """Rounded up."""
    value = scores.best_r2_limit
    return "none" if value is None else fixed(float(np.ceil(1000 * value)) / 1000, 3)


def _noise(scores: LabelScores) -> str:
    if scores._residuals.noise is not None:
        return "It is taken out: every R² is a share of what the labels' noise allows."
    if scores.ceiling is None and (scores.settings.leak or scores.worst_r2 >= GOOD_R2):
        return ""
    if scores.ceiling is None:
        return "A worst task may be mostly label noise; noise= (--noise-sd) or repeats tell."
    if (denoised := scores.denoised) is None:
        return "The labels are all but pure noise, so there is nothing to predict."
    if scores.settings.leak:
        return f"Against what the noise allows, the best R² is {fixed(denoised.best_r2, 3)}."
    ceiling = scores.task_ceiling(scores.rescale("whitened").worst_task)
    return (
        f"{1 - ceiling:.0%} of the worst task is noise, so its ceiling is R² {fixed(ceiling)}. "
        f"Of what can be predicted, the factors average {fixed(denoised.mean_r2)} and the worst "
        f"task gets {fixed(denoised.worst_r2)} ({span(phrases.worst_r2_interval(denoised))})."
    )


def _controls(scores: LabelScores) -> str:
    if (r2 := scores.controls_r2) is None:
        return ""
    names, best = scores._controls.members, max(r2, key=lambda n: np.nan_to_num(r2[n], nan=-np.inf))
    own = (
        f"({listing(names, 3)})" if scores._controls.named else f"({counted(len(names), 'column')})"
    )
    mean = f"{fixed(float(np.nanmean([*r2.values()])))} on average, and at most " * (len(r2) > 1)
    return (
        f"Every R² is a share of what the controls {own} leave. Alone, they reach R² {mean}"
        f"{fixed(r2[best])} ({factor_label(best)})."
    )


def _gaps(scores: LabelScores) -> str:
    if scores._residuals.observed is None:
        return ""
    return (
        f"{1 - np.mean([*scores._share_labelled.values()]):.1%} of the labels are missing. A "
        "factor's R² is over the rows that have it. That of a mix assumes that gaps fall at random."
    )


def columns(scores: LabelScores) -> dict[str, dict[str, str]]:
    """What a table of the factors gains, by heading and by factor."""
    denoised = scores.denoised and scores.denoised.r2
    every = {"Ceiling": scores.ceiling, "Denoised R²": denoised, "Controls' R²": scores.controls_r2}
    found = {k: {name: fixed(r2, 3) for name, r2 in own.items()} for k, own in every.items() if own}
    if scores._residuals.observed is not None:
        found["Labelled"] = {name: f"{own:.0%}" for name, own in scores._share_labelled.items()}
    return found


def factor_table(scores: LabelScores) -> tuple[list[str], list[list[str]]]:
    """The lowest R² first or, where leaks are the question, the highest."""
    r2, intervals, more, leak = scores.r2, scores.r2_ci, columns(scores), scores.settings.leak
    task = scores._best_task_standardized if leak else scores.worst_task_standardized
    rows = [
        [
            factor_label(name),
            fixed(r2[name], 3),
            span(intervals[name]),
            *(each[name] for each in more.values()),
            phrases.weight(scores, task, name),
        ]
        for name in sorted(r2, key=lambda n: np.nan_to_num(r2[n] * (-1) ** leak, nan=np.inf))
    ]
    last = f"Weight in {'best' if leak else 'worst'} task"
    return ["Factor", "R²", "95% interval", *more, last], rows
