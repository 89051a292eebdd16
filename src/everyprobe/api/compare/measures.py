"""What representations can be ranked by: "worst", "mean", a factor or a level."""

from everyprobe.api.audit.result import Audit
from everyprobe.core.errors import InputError, suggestion
from everyprobe.rows import Schema, positions_in
from everyprobe.scores.uncertainty import Estimate, factor_losses, mean_of

_GENERAL = ["worst", "mean"]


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


def loss_by(audit: Audit, by: str) -> Estimate:
    """1 - R² of the mean factor, of one factor or of one level."""
    losses = audit._outcome.factor_losses
    if by == "mean":
        return mean_of(losses.values())
    if by in losses:
        return losses[by]
    return factor_losses(audit._residuals, [[audit.factor_names.index(by)]])[0]
