"""What an audit says of its subgroups, in words and as a table."""

import math

from everyprobe.api.audit.result import Audit
from everyprobe.api.audit.task_wording import terms
from everyprobe.api.result import Table
from everyprobe.core.errors import counted, listing
from everyprobe.report import phrases
from everyprobe.report.phrases import factor_label, fixed, span
from everyprobe.rows.subgroups import LEAST_SCORED
from everyprobe.scores.classes import LabelScores
from everyprobe.scores.outcome import Slice
from everyprobe.scores.spectrum import standardized
from everyprobe.scores.weak_slices import Weakness, within_r2

_CLEAR_DROP = 0.1  # in R²


def points(audit: Audit) -> dict[str, str]:
    if not audit._outcome.slices:
        return {}
    found = {
        "Subgroups": _weakest(audit) if audit._weaknesses else _range(audit),
        "Within subgroups": _within(audit),
        "Not scored": _unscored(audit),
    }
    return {name: text for name, text in found.items() if text}


def warning_of(audit: Audit) -> str:
    """What the headline adds, so that a good average does not hide a subgroup."""
    for weakness in audit._weaknesses:
        if weakness.gap >= _CLEAR_DROP / (2 if audit._is_of_classes else 1):
            name = audit._outcome.slices[weakness.place].name
            return f"It is clearly weaker for {name}."
    return ""


def _weakest(audit: Audit) -> str:
    first, *others = audit._weaknesses
    part = audit._outcome.slices[first.place]
    figures = f"{fixed(first.score, 3)}, against {fixed(first.others, 3)} in the others"
    opening = f"The weakest is {part.name} ({counted(part.n_rows, 'row')})"
    if audit._is_of_classes:
        text = f"{opening}, with an accuracy of {figures}.{_weakest_class(part)}"
    else:
        text = f"{opening}, where {_task(audit, first)} has R² {figures}.{_cause(first)}"
    names = [audit._outcome.slices[other.place].name for other in others]
    return f"{text} Also clearly weaker: {listing(names, 3, str)}." if names else text


def _task(audit: Audit, weakness: Weakness) -> str:
    if weakness.task is not None:
        weights = audit._by_name(standardized(weakness.task, audit._residuals))
        subgroup = audit.slices[audit._key_of(audit._outcome.slices[weakness.place])]
        return f"the task {terms(phrases.leading_positive(weights), audit, [subgroup])}"
    return factor_label(weakness.factor) if weakness.factor else "the average factor"


def _cause(weakness: Weakness) -> str:
    without = weakness.without_cause
    if weakness.cause is None:
        return ""
    if weakness.cause == "offset":
        return f" That is mostly a constant offset: without it, the R² would be {fixed(without)}."
    return (
        " That is mostly because its labels vary little: with the others' variance, the same "
        f"errors would give {fixed(without)}."
    )


def _weakest_class(part: Slice) -> str:
    """The one that costs most errors there."""
    if len(part.classes) > 1:
        name = min(part.classes, key=lambda name: part.classes[name].accuracy)
        return f" It is lowest for {factor_label(name)}: {fixed(part.classes[name].accuracy, 3)}."
    (scores,) = part.classes.values()
    errors = scores.confusion.sum(axis=1) - scores.confusion.diagonal()
    level = scores.levels[errors.argmax()]
    return (
        f" The class with the most errors there is {level}, with {errors.max() / errors.sum():.0%} "
        f"of them and a recall of {fixed(scores.recall[level])}."
    )


def _range(audit: Audit) -> str:
    scores = {part.name: _score(audit, part) for part in audit._outcome.slices}
    scores = {name: score for name, score in scores.items() if math.isfinite(score)}
    if len(scores) < 2:
        return "There are not two to compare."
    measure = "accuracy" if audit._is_of_classes else "mean R²"
    low, high = min(scores.values()), max(scores.values())
    ends = f"Their {measure} ranges from {span((low, high), 3)}"
    if audit.settings.leak:
        return f"{ends}, and is highest for {max(scores, key=scores.__getitem__)}."
    if len(scores) == 2:
        return f"Neither of the two is clearly weaker. {ends}."
    return f"None of the {len(scores):,} is clearly weaker than the others. {ends}."


def _score(audit: Audit, part: Slice) -> float:
    """It is infinite where there is none, which sorts last."""
    if audit._is_of_classes:
        return LabelScores(part.classes).accuracy if part.classes else math.inf
    own = audit.slices.get(audit._key_of(part))
    return own.mean_r2 if own else math.inf


def _within(audit: Audit) -> str:
    """A probe can owe its R² to telling the subgroups apart."""
    if audit._is_of_classes:
        return ""
    outcome = audit._outcome
    columns = dict.fromkeys(part.column for part in outcome.slices if part.residuals)
    by_column = {column: within_r2(outcome, column) for column in columns}
    lower = {name: r2 for name, r2 in by_column.items() if r2 < audit.mean_r2 - _CLEAR_DROP}
    if not lower:
        return ""
    column = min(lower, key=lower.__getitem__)
    return (
        f"Within the subgroups{f' of {column}' if column else ''}, the mean R² is only "
        f"{fixed(lower[column])}. The rest of the {fixed(audit.mean_r2)} lies in how their means "
        "differ."
    )


def _unscored(audit: Audit) -> str:
    parts = [part for part in audit._outcome.slices if part.residuals is None]
    small = [part.name for part in parts if part.n_rows < LEAST_SCORED]
    constant = [part.name for part in parts if part.n_rows >= LEAST_SCORED]
    sentences = []
    if small:
        sentences.append(f"Too small, with under {LEAST_SCORED} rows: {listing(small, 5, str)}.")
    if constant:
        sentences.append(f"No R², as the labels do not vary there: {listing(constant, 5, str)}.")
    return " ".join(sentences)


def table(audit: Audit) -> Table:
    """The weakest first, and those that have no score last."""
    header = ["Subgroup", "Rows", "Mean R²", "95% interval", "Worst R²", "Weakest factor"]
    if audit.classes:
        header = [*header[:2], "Accuracy", "Its interval", "Mean R²", "Worst R²"]
    rows, weak = [], audit.weak_slices
    for part in sorted(audit._outcome.slices, key=lambda part: _score(audit, part)):
        cells, own = [part.name, f"{part.n_rows:,}"], audit.slices.get(audit._key_of(part))
        if audit.classes and part.classes:
            labels = LabelScores(part.classes)
            cells += [fixed(labels.accuracy, 3), span(labels.accuracy_ci, 3)]
        elif audit.classes:
            cells += ["", ""]
        if own and audit.classes:
            cells += [fixed(own.mean_r2, 3), fixed(own.worst_r2, 3)]
        elif own:
            r2 = {name: value for name, value in own.r2.items() if not math.isnan(value)}
            cells += [fixed(own.mean_r2, 3), span(own._mean_r2_ci), fixed(own.worst_r2, 3)]
            cells.append(factor_label(min(r2, key=r2.__getitem__)))
        if part.n_rows < LEAST_SCORED:
            cells[2:] = ["too small"]
        cells += [""] * (len(header) - len(cells))
        if weak:
            key = audit._key_of(part)
            cells.append(weak[key] or "yes" if key in weak else "")
        rows.append(cells)
    return [*header, "Clearly weak"] if weak else header, rows
