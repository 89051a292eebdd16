"""What representations can be ranked by: "worst", "mean", an accuracy, a factor or a level."""

from collections.abc import Collection

from everyprobe.api.audit.result import Audit
from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.options import spelled
from everyprobe.rows import Schema, positions_in
from everyprobe.scores.classes import LabelScores
from everyprobe.scores.uncertainty import Estimate, factor_losses, mean_of

OF_CLASSES = "accuracy", "auroc"
_GENERAL = ["worst", "mean", *OF_CLASSES]


def checked_measure(by: object, factors: Schema) -> str:
    """Its exact name. "Mean" is the mean R², unless a factor is spelled just so."""
    names = [*dict.fromkeys([*factors.members, *factors.names])]
    known = _GENERAL + names
    (place,) = positions_in(_GENERAL, [str(by)])
    if place is None or by in names:
        (place,) = positions_in(known, [str(by)])
    if place is None:
        raise InputError(f"There is nothing to rank by called {by!r}; {suggestion(by, known)}")
    return known[place]


def usual_measure(audits: Collection[Audit], otherwise: str) -> str:
    """Accuracy, where the only factor is classes. The AUROC, if no accuracy shows anything."""
    if not all(len(one.classes) == 1 and one._is_of_classes for one in audits):
        return otherwise
    if any(one.settings.leak for one in audits):
        return otherwise
    labels = [LabelScores(one.classes) for one in audits]
    none_beats = all(one.accuracy_ci[0] <= one.commonest_share for one in labels)
    ranks = any(one._outcome.shows_skill for one in audits) and all(
        one.auroc >= 0 for one in labels
    )
    return "auroc" if none_beats and ranks else "accuracy"


def only_factor(audit: Audit) -> str | None:
    """The factor's name, if there is just one."""
    return next(iter(audit.r2)) if len(audit.r2) == 1 else None


def has_one_task(audit: Audit) -> bool:
    """Whether the worst task, the best and the average are all one factor."""
    return only_factor(audit) is not None and len(audit.spectrum) == 1


def plainly(by: str, audit: Audit) -> str:
    """The factor's name, where the mean or the worst task is nothing but that factor."""
    factor = only_factor(audit)
    is_that_factor = by == "mean" or (by == "worst" and has_one_task(audit))
    # A factor called "accuracy" would be taken for that measure.
    return factor if factor and is_that_factor and factor not in _GENERAL else by


def is_of_classes(by: str, audit: Audit) -> bool:
    """A factor may itself be called "accuracy", and then that is meant unless it has classes."""
    return by in OF_CLASSES and (by not in audit.r2 or by in audit.classes)


def loss_by(audit: Audit, by: str) -> Estimate:
    """1 - R² of the mean factor, of one factor or of one level, or 1 less a score of classes."""
    if is_of_classes(by, audit):
        if not audit.classes:
            raise InputError(
                f"There is no {by} to rank by; name a factor of classes in "
                f"{spelled('categorical')}, and leave out any controls."
            )
        return LabelScores(audit.classes)._loss(by)
    losses = audit._outcome.factor_losses
    if by == "mean":
        return mean_of(losses.values())
    if by in losses:
        return losses[by]
    return factor_losses(audit._residuals, [[audit.factor_names.index(by)]])[0]
