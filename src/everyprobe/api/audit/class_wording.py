"""What an audit says of its classes, in words and as tables."""

import math
from collections.abc import Mapping

import numpy as np

from everyprobe.api.audit.result import Audit
from everyprobe.api.audit.task_wording import terms
from everyprobe.api.result import Table
from everyprobe.core.errors import counted, listing
from everyprobe.core.types import Floats
from everyprobe.probes.classifiers.targets import ONE_HOT
from everyprobe.report.phrases import factor_label, fixed, span
from everyprobe.report.verdict import Tone
from everyprobe.scores.classes import ClassScores, LabelScores
from everyprobe.scores.spectrum import standardized

_GOOD_ACCURACY = 0.9
_SOME_AUROC = 0.52
_LEAST_ROWS = 5  # of a class, for its recall to mean anything
_SHOWN = 3
_CLASSIFIERS = {
    "softmax": "a softmax on the ridge probe's predictions",
    "ridge": "the class that the probe predicts highest",
    "logistic": "a tuned logistic regression",
    "knn": "a vote of the nearest rows",
}


def headline(audit: Audit) -> tuple[Tone, str]:
    """For an audit whose every factor is classes."""
    labels = LabelScores(audit.classes)
    (low, high), floor = labels.accuracy_ci, labels.commonest_share
    figure = f"{fixed(labels.accuracy, 3)}{' in sample' if audit._outcome.plan.in_sample else ''}"
    if len(audit.classes) > 1:
        subject = f"The {len(audit.classes):,} factors' classes are told apart with a mean accuracy"
        more = f", and a mean average precision of {fixed(labels.average_precision, 3)}"
    else:
        ((name, scores),) = audit.classes.items()
        of = "" if name == ONE_HOT or name.isdigit() else f" of {name}"
        n_scored = np.count_nonzero(scores.confusion.any(axis=1))
        subject = f"The {n_scored:,} classes{of} are told apart with an accuracy"
        more = ""
    if low > floor or (math.isnan(low) and labels.accuracy > floor):
        half_the_errors = 1 - low < (1 - floor) / 2
        tone: Tone = "good" if low >= _GOOD_ACCURACY and half_the_errors else "fair"
        return (
            tone,
            f"{subject} of {figure}, against {fixed(floor, 3)} for the commonest class{more}.",
        )
    if len(audit.classes) == 1 and len(_judged(scores)) < 2 <= len(scores.levels):
        return "poor", (
            f"These rows cannot tell the classes apart: fewer than two of them have {_LEAST_ROWS} "
            "rows or more, so add rows of the rare ones."
        )
    standing = "not clearly better than" if high > floor else "no better than"
    text = f"The accuracy, {figure}, is {standing} the commonest class's {fixed(floor, 3)}."
    if not audit._outcome.shows_skill:
        return "poor", f"These rows show no clear skill. {text}"
    if not labels.auroc > _SOME_AUROC:
        return "poor", text
    return (
        "poor",
        f"{text} The features still say something: the AUROC is {fixed(labels.auroc, 3)}.",
    )


def points(audit: Audit) -> dict[str, str]:
    """They follow the `headline`."""
    if len(audit.classes) > 1:
        return {"Weakest": f"{_weakest_factors(audit.classes)}."}
    (scores,) = audit.classes.values()
    if len(scores.levels) == 2 and len(_judged(scores)) == 2:
        recalls = " and ".join(
            f"{fixed(share)} for {level}" for level, share in scores.recall.items()
        )
        return {
            "Each class": f"The recall is {recalls}. The AUROC is {fixed(scores.auroc, 3)}, and "
            f"the average precision for {scores.levels[1]} is {fixed(scores.average_precision, 3)}."
        }
    found = {"Weakest": _weakest_classes(scores), "Most confused": _most_confused(scores)}
    return {name: text for name, text in found.items() if text}


def how_sure(audit: Audit) -> str:
    labels = LabelScores(audit.classes)
    scores = next(iter(audit.classes.values()))
    classifier = f"The classifier is {_CLASSIFIERS[scores.probe]}"
    if not all(one.converged for one in audit.classes.values()):
        classifier += ", which had not quite converged"
    if scores.n_rows < audit.n_rows and audit._residuals.observed is None:
        classifier += f", scored on a sample of {scores.n_rows:,} rows"
    if math.isnan(labels.accuracy_ci[0]):
        return f"{classifier}."
    return f"The accuracy lies within {span(labels.accuracy_ci, 3)} (95% interval). {classifier}."


def beside_numbers(audit: Audit) -> dict[str, str]:
    """For an audit whose verdict opens with something else."""
    figures = [
        f"{fixed(scores.accuracy, 3)} for {factor_label(name)} (the commonest class gets "
        f"{fixed(scores.commonest_share, 3)})"
        for name, scores in audit.classes.items()
    ]
    return {"Classes": f"The accuracy is {listing(figures, _SHOWN, str)}."} if figures else {}


def contrast(audit: Audit, task: Floats) -> str:
    """A task, as the classes that it asks to tell apart."""
    if len(audit.classes) > 1:
        weights = audit._by_name(standardized(task, audit._residuals))
        return f"{terms(weights, audit)} (on standardized factors)"
    ((name, scores),) = audit.classes.items()
    prefix = "" if name == ONE_HOT else f"{name}="
    by_name = audit._by_name(task)
    values = np.array([by_name[prefix + level] for level in scores.levels])
    shares = scores.confusion.sum(axis=1) / scores.confusion.sum()
    # Each class's part in the label's variance, with the side that it stands on.
    parts = (values - shares @ values) * np.sqrt(shares)
    high, low = (_side(scores.levels, sign * parts) for sign in (1, -1))
    return f"Telling {high} from {low}"


def level_table(scores: ClassScores) -> Table:
    """The lowest recall first."""
    rows, sizes = [], scores.confusion.sum(axis=1)
    mistakes = scores.confusion * (1 - np.eye(len(sizes)))
    recalls = np.array([*scores.recall.values()])
    for at in np.argsort(recalls, kind="stable").tolist():
        other, taken_for = int(mistakes[at].argmax()), ""
        if mistakes[at, other]:
            taken_for = f"{scores.levels[other]}: {mistakes[at, other] / sizes[at]:.0%}"
        rows.append([scores.levels[at], f"{sizes[at]:,.6g}", fixed(recalls[at], 3), taken_for])
    size = "Rows" if scores.confusion.dtype.kind == "i" else "Weight"
    return ["Class", size, "Recall", "Most often taken for"], rows


def pair_table(scores: ClassScores) -> Table:
    rows = [
        [f"{first} and {second}", f"{share:.1%}"] for first, second, share in scores.confused_pairs
    ]
    return ["Pair", "Taken for each other"], rows


def score_table(by_name: Mapping[str, ClassScores], heading: str = "Factor") -> Table:
    rows = [
        [
            factor_label(name),
            fixed(scores.accuracy, 3),
            span(scores.accuracy_ci, 3),
            fixed(scores.balanced_accuracy, 3),
            fixed(scores.auroc, 3),
            fixed(scores.average_precision, 3),
        ]
        for name, scores in by_name.items()
    ]
    return [heading, "Accuracy", "95% interval", "Balanced", "AUROC", "Average precision"], rows


def _judged(scores: ClassScores) -> list[str]:
    """The classes that have enough rows."""
    sizes = scores.confusion.sum(axis=1) * scores.n_rows / scores.confusion.sum()
    return [level for level, size in zip(scores.levels, sizes, strict=True) if size >= _LEAST_ROWS]


def _weakest_classes(scores: ClassScores) -> str:
    judged, recall = _judged(scores), scores.recall
    weak = [level for level in sorted(judged, key=recall.__getitem__)[:_SHOWN] if recall[level] < 1]
    sentences = []
    if weak:
        recalls = ", ".join(f"{fixed(recall[level])} for {level}" for level in weak)
        sentences.append(
            f"The recall is {recalls}, and {fixed(scores.balanced_accuracy)} on average."
        )
    if few := [level for level in scores.levels if level not in judged and recall[level] >= 0]:
        sentences.append(
            f"There are under {_LEAST_ROWS} rows, too few to judge, of {listing(few, _SHOWN, str)}."
        )
    return " ".join(sentences)


def _most_confused(scores: ClassScores) -> str:
    judged = {*_judged(scores)}
    if not (pairs := [pair for pair in scores.confused_pairs if {*pair[:2]} <= judged]):
        return ""
    (first, second, share), *others = pairs[:_SHOWN]
    text = f"{first} and {second} are taken for each other in {share:.1%} of their rows"
    following = "; ".join(f"{one} and {other} in {share:.1%}" for one, other, share in others)
    return f"{text}; {following}." if others else f"{text}."


def _weakest_factors(classes: Mapping[str, ClassScores]) -> str:
    order = sorted(classes, key=lambda name: np.nan_to_num(classes[name].auroc, nan=2))
    return "; ".join(
        f"{factor_label(name)} has an AUROC of {fixed(classes[name].auroc, 3)} and an accuracy of "
        f"{fixed(classes[name].accuracy, 3)}"
        for name in order[:_SHOWN]
    )


def _side(levels: tuple[str, ...], parts: Floats) -> str:
    order = np.argsort(-parts, kind="stable")
    leading = [levels[at] for at in order if parts[at] > max(parts.max() / 3, 0)]
    if len(leading) > 2:
        return f"{', '.join(leading[:2])} and {counted(len(leading) - 2, 'other')}"
    return " and ".join(leading)
