"""Whether a candidate reaches the goal. The verdict, `smallest` and the gate all ask here."""

import math
from typing import Literal, get_args

from everyprobe.api.retention.figures import Figures
from everyprobe.core.arguments import check_choice
from everyprobe.core.errors import InputError
from everyprobe.core.options import spelled

Measure = Literal["kept", "labels", "accuracy", "recall", "rescored", "ndcg"]

# What a candidate keeps a share of.
KEPT_OF: dict[Measure, str] = {
    "kept": "the reference",
    "labels": "the labels' mean R²",
    "accuracy": "the accuracy gained over the commonest class",
    "recall": "the 10 nearest neighbours",
    "rescored": "the 10 nearest neighbours after rescoring",
    "ndcg": "the nDCG at 10",
}

# How far below the goal broad tasks may fall. Real labels have kept no less than that end of the
# range in benchmarks/retention.py, so a candidate that passes 0.95 leaves them 0.90.
RANGE_SLACK = 0.05


def chosen_measure(given: Measure | None, has_labels: bool, has_judgements: bool) -> Measure:
    if given is None:
        return "labels" if has_labels else "kept"
    check_choice(spelled("decide_by").rstrip("="), given, get_args(Measure))
    if given in ("labels", "accuracy") and not has_labels:
        raise InputError(f"Deciding by {given} needs labels; give them with {spelled('factors')}.")
    if given == "ndcg" and not has_judgements:
        raise InputError(
            f"Deciding by ndcg needs judgements; give {spelled('queries')} and "
            f"{spelled('relevant')}."
        )
    return given


def share_by(measure: Measure, figures: Figures) -> float:
    """The figure that is held against the goal. It is NaN where the reference has no skill."""
    share = {
        "kept": figures.kept,
        "labels": figures.kept_labels,
        "accuracy": figures.kept_accuracy,
        "recall": figures.recall,
        "rescored": figures.recall_rescored,
        "ndcg": figures.kept_ndcg,
    }[measure]
    return math.nan if share is None else share


def shortfall(measure: Measure, figures: Figures, goal: float) -> str | None:
    """Why a candidate does not pass, in words that follow its name, or None if it passes."""
    share, of_what = share_by(measure, figures), KEPT_OF[measure]
    if math.isnan(share):
        return f"keeps no known share of {of_what}, since the reference shows no skill"
    if not _reaches(share, goal):
        return f"keeps {_below(share, goal)} of {of_what}, which is short of {goal:g}"
    if measure == "kept" and (low := figures.kept_range[0]) < goal - RANGE_SLACK:
        least = _below(low, goal - RANGE_SLACK)
        return f"keeps {share:.3f} of {of_what}, but some tasks may keep only {least}"
    if measure == "labels" and not math.isnan(share_by("accuracy", figures)):
        return shortfall("accuracy", figures, goal)
    return None


def _reaches(share: float, goal: float) -> bool:
    return share >= goal - 1e-9  # so that a lossless candidate reaches a goal of 1


def _below(share: float, goal: float) -> str:
    """With enough digits not to look like the goal."""
    return f"{share:z.3f}" if round(share, 3) < round(goal, 3) else f"{share:.9g}"
