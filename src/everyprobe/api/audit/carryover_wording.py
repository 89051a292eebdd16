"""Whether a probe transfers, in the same words for a test set and for another domain."""

import numpy as np

from everyprobe.api.audit import class_wording
from everyprobe.api.audit.result import Audit
from everyprobe.api.audit.task_wording import terms
from everyprobe.core.errors import listing
from everyprobe.report import phrases
from everyprobe.report.phrases import factor_label, fixed, signed
from everyprobe.scores.carryover import FATES, KEPT, Carried, Fate
from everyprobe.scores.spectrum import standardized

SAYS: dict[Fate, str] = {
    "inverted": "is inverted",
    "lost": "is lost",
    "shifted": "is only shifted or rescaled",
    "transfers": "transfers",
    "unclear": "may or may not transfer",
}
_CLEAR_LOSS = 0.05  # in R²
_PARTLY = 0.25  # of the goal


def headline(audit: Audit) -> str:
    """Where the plain figures would read as no skill, or as a weak representation."""
    hidden = audit.transfer == "transfers" and not audit._outcome.shows_skill
    if audit.transfer not in ("inverted", "shifted", "lost") and not hidden:
        return ""
    where = f"in {audit._outcome.part}" if audit._outcome.part else "on the test rows"
    return f"The probe {says(audit)} {where}{which(audit)}: {evidence(audit)}."


def points(audit: Audit) -> dict[str, str]:
    if audit.transfer is None:
        return {}
    sentences = (
        [] if headline(audit) else [f"The probe {says(audit)}{which(audit)}: {evidence(audit)}."]
    )
    for fate, names in _by_fate(audit).items():
        if fate != audit.transfer:
            sentences.append(f"It {SAYS[fate]} for {listing(map(factor_label, names), 3, str)}.")
    worst = audit._outcome.worst_carried
    if worst and worst.holds and len(audit.spectrum) > 1 and worst.drop >= _CLEAR_LOSS:
        sentences.append(f"The task that transfers worst is {worst_task(audit)}.")
    return {"Transfer": " ".join(sentences)} if sentences else {}


def says(audit: Audit) -> str:
    assert audit.transfer is not None
    carried = _example(audit)[1]
    if audit.transfer == "lost" and carried.recalibrated_r2 > _PARTLY * carried.goal:
        return "is partly lost"
    return SAYS[audit.transfer]


def which(audit: Audit) -> str:
    """The factors that have the gravest fate, unless all have it."""
    by_fate = _by_fate(audit)
    names = next(iter(by_fate.values()))
    return "" if len(by_fate) == 1 else f" for {listing(map(factor_label, names), 3, str)}"


def evidence(audit: Audit) -> str:
    name, carried = _example(audit)
    of = f" of {factor_label(name)}" if len(audit.r2) > 1 else ""
    r2, reference = fixed(carried.r2), f"against {fixed(carried.reference_r2)} {_reference(audit)}"
    if carried.fate == "inverted":
        return f"its predictions{of} correlate with the labels at {fixed(carried.correlation)}"
    if carried.fate == "shifted":
        return (
            f"the R²{of} is {r2}, but would be {fixed(carried.recalibrated_r2)} with another "
            f"offset and slope (the predictions are off by {signed(carried.offset)} standard "
            f"deviations, and the labels' slope on them is {fixed(carried.slope)})"
        )
    if carried.fate == "lost" and carried.recalibrated_r2 > carried.r2 + _CLEAR_LOSS:
        best = fixed(carried.recalibrated_r2)
        return f"the R²{of} is {r2}, and {best} with the best offset and slope, {reference}"
    if carried.fate == "transfers" and carried.r2 < KEPT * carried.goal:
        return (
            f"the R²{of} is only {r2}, {reference}, but that is because these labels vary less, "
            "and its errors are about as small"
        )
    if carried.fate == "transfers" and of:
        factors = _carryover(audit).values()
        here, there = np.mean([(one.r2, one.reference_r2) for one in factors], axis=0)
        return f"the mean R² is {fixed(here)}, against {fixed(there)} {_reference(audit)}"
    return f"the R²{of} is {r2}, {reference}"


def worst_task(audit: Audit) -> str:
    """The task that loses most against the reference, with both figures."""
    worst = audit._outcome.worst_carried
    assert worst is not None
    weights = audit._by_name(standardized(worst.task, audit._residuals))
    task = terms(phrases.leading_positive(weights), audit)
    if audit._is_of_classes:
        task = class_wording.contrast(audit, worst.task).replace("Telling", "telling", 1)
    return (
        f"{task}, with R² {fixed(worst.r2)} against {fixed(worst.reference_r2)} {_reference(audit)}"
    )


def _reference(audit: Audit) -> str:
    if audit._outcome.native is None:
        return "in folds of the training rows"
    return "for a probe of that domain's own"


def _carryover(audit: Audit) -> dict[str, Carried]:
    assert audit._outcome.carryover is not None
    return dict(audit._outcome.carryover.by_factor)


def _by_fate(audit: Audit) -> dict[Fate, list[str]]:
    """The gravest first."""
    factors = _carryover(audit)
    by_fate = {fate: [name for name in factors if factors[name].fate == fate] for fate in FATES}
    return {fate: names for fate, names in by_fate.items() if names}


def _example(audit: Audit) -> tuple[str, Carried]:
    """Of the factors with the gravest fate, the one that falls furthest."""
    factors = _carryover(audit)
    name = min(
        next(iter(_by_fate(audit).values())), key=lambda at: factors[at].r2 - factors[at].goal
    )
    return name, factors[name]
