"""What becomes of a probe on rows of another kind than those that fitted it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtr

from everyprobe.core.types import Floats
from everyprobe.probes.residuals import Residuals
from everyprobe.scores.rare_classes import RareClasses
from everyprobe.scores.spectrum import spectrum_of
from everyprobe.scores.uncertainty import (
    CROSS_FIT_ALLOWANCE,
    Estimate,
    confirmed_losses,
    factor_losses,
)

Fate = Literal["inverted", "lost", "shifted", "transfers", "unclear"]
FATES: tuple[Fate, ...] = ("inverted", "lost", "shifted", "transfers", "unclear")  # gravest first

KEPT = 0.8  # the share of its R² that a probe must keep to count as transferring
_LEAST_OF_HOME = 0.25  # where the scored rows' own probe is weaker than this, the factor is lost
_LARGER_ERRORS = 1.5  # times the mean squared error at home, which still counts as about the same
_SOME_SKILL, _FAINT_SKILL = 0.02, 0.05  # in R²
_LEVEL = 0.05


class Carried(NamedTuple):
    """One factor, pooled over any levels."""

    fate: Fate
    r2: float
    recalibrated_r2: float  # with the best offset and slope for the scored rows
    correlation: float  # of the predictions with the labels
    slope: float  # of the labels on the predictions
    offset: float  # by which the predictions are too high, in the labels' deviations
    reference_r2: float
    goal: float  # the R² that it is held against


class CarriedTask(NamedTuple):
    task: Floats  # in the factors' own units, with a variance of 1 on the scored rows
    r2: float
    reference_r2: float
    holds: bool  # whether such tasks, chosen on half of the rows, clearly lose on the rest

    @property
    def drop(self) -> float:
        return float(np.nan_to_num(self.reference_r2 - self.r2))


@dataclass(frozen=True, eq=False)
class Carryover:
    by_factor: Mapping[str, Carried]  # those that vary here, and that the probe shows a skill in
    residuals: Residuals
    reference: Residuals  # a probe of the scored rows themselves, or else this one at home

    @classmethod
    def of(
        cls,
        residuals: Residuals,
        at_home: Residuals | None,
        native: Residuals | None,
        members: Mapping[str, list[int]],
    ) -> "Carryover":
        """A factor's goal is the lower of two R²: the probe's at home, and the native one's."""
        references = [one for one in (at_home, native) if one is not None]
        known = [factor_losses(one, members.values()) for one in references]
        here, by_factor = factor_losses(residuals, members.values()), {}
        for place, (name, columns) in enumerate(members.items()):
            if not (columns := [at for at in columns if residuals.varying[at]]):
                continue
            line = _Line.of(residuals, columns, _LEVEL / len(members))
            learned, r2 = known[0][place], 1 - here[place].value
            has_skill = learned.value < 1 - _SOME_SKILL and learned.chance_of(1) < _LEVEL
            # A probe of noise points somewhere too, so it must show at least a faint skill at home.
            may_have_skill = at_home is None or learned.value < 1 - _FAINT_SKILL
            if not (has_skill or (may_have_skill and line.sign)):
                continue
            scores = np.nan_to_num([1 - losses[place].value for losses in known])
            goal = float(max(scores.min(), _LEAST_OF_HOME * scores[0], 0))
            enough = KEPT * goal
            if at_home is not None:
                enough = min(enough, 1 - _tolerable_error(at_home, columns) / line.variance)
            by_factor[name] = Carried(
                fate=_fate(line, here[place], goal, enough),
                r2=r2,
                recalibrated_r2=line.r2,
                correlation=float(np.sign(line.slope) * np.sqrt(max(line.r2, 0))),
                slope=line.slope,
                offset=line.offset,
                reference_r2=1 - known[-1][place].value,
                goal=goal,
            )
        return cls(by_factor, residuals, references[-1])

    @property
    def fate(self) -> Fate | None:
        """The gravest of any factor. None if the probe shows no skill on either side."""
        fates = {carried.fate for carried in self.by_factor.values()}
        return next((fate for fate in FATES if fate in fates), None)

    def worst_task(self, rare: RareClasses | None) -> CarriedTask:
        """The one whose loss most exceeds that under the reference."""
        residuals, reference = self.residuals, self.reference
        usual = residuals.masses[:, None, None] * reference.matrix
        excess = replace(residuals, errors=residuals.errors - usual)
        task = spectrum_of(excess, "whitened", rare).tasks[:, 0]
        confirmed, _ = confirmed_losses(excess, "whitened", rare)

        def r2(scored: Residuals) -> float:
            variance = float(task @ scored.covariance @ task)
            return 1 - float(task @ scored.matrix @ task) / variance if variance > 0 else np.nan

        holds = confirmed.interval(CROSS_FIT_ALLOWANCE)[0] > 0
        return CarriedTask(task, r2(residuals), r2(reference), holds)


@dataclass(frozen=True)
class _Line:
    """The best line through one factor's labels against their predictions."""

    slope: float
    offset: float
    variance: float  # of the labels
    r2: float
    highest_r2: float  # the upper end of its interval
    sign: int  # of the correlation, or 0 unless it is clear
    n_rows: float

    @classmethod
    def of(cls, residuals: Residuals, columns: list[int], level: float) -> "_Line":
        """With v the reference's error and u the probe's, the probe predicts p = v - u of v."""
        assert residuals.first_order is not None
        u, v, uv = residuals.first_order[:, :, columns].transpose(1, 0, 2)
        uu, vv, masses = (sums[columns].T for sums in residuals.by_factor)
        mass = masses.sum(axis=0)

        def centred(products: Floats, first: Floats, second: Floats) -> Floats:
            """By block, about the overall means, and summed over the levels."""
            mean_first, mean_second = first.sum(axis=0) / mass, second.sum(axis=0) / mass
            products = products - mean_first * second - mean_second * first
            return np.asarray((products + masses * mean_first * mean_second).sum(axis=1))

        labels, shared = centred(vv, v, v), centred(vv - uv, v, v - u)
        predictions = centred(vv - 2 * uv + uu, v - u, v - u)
        varies = predictions.sum() > 1e-12 * labels.sum()
        slope = float(shared.sum() / predictions.sum()) if varies else 0.0
        left = Estimate.ratio(labels - 2 * slope * shared + slope**2 * predictions, labels)
        r2, n_rows = 1 - left.value, residuals.effective_rows * mass[0] / residuals.masses.sum()
        # The blocks allow for related rows, and Student's t for there being few rows.
        covariance = Estimate.ratio(-np.sign(slope) * shared, labels)
        freedom = max(n_rows - 2, 1)
        by_rows = 2 * stdtr(freedom, -np.sqrt(freedom * max(r2, 0) / max(1 - r2, 1e-12)))
        is_clear = r2 > _SOME_SKILL and by_rows < level / 5 and covariance.chance_of(0) < _LEVEL
        offsets, variance = -u.sum(axis=0) / mass, float(labels.sum() / mass[0])
        offset = offsets[0] if len(columns) == 1 else np.linalg.norm(offsets)
        # Near 0 the blocks cannot show how far a squared correlation may be off. Fisher's z can.
        reach = np.arctanh(np.sqrt(np.clip(r2, 0, 1 - 1e-12))) + 2 / np.sqrt(max(n_rows - 3, 1))
        return cls(
            slope=slope,
            offset=float(offset / np.sqrt(variance)),
            variance=variance,
            r2=r2,
            highest_r2=float(
                np.fmax(1 - left.interval(level=1 - level)[0], np.tanh(reach) ** 2 * varies)
            ),
            sign=int(np.sign(slope)) if is_clear else 0,
            n_rows=float(n_rows),
        )


def _tolerable_error(at_home: Residuals, columns: list[int]) -> float:
    """Labels that vary less get a lower R² from the same errors, which is no fault of the probe."""
    errors, spreads, masses = (sums[columns].sum(axis=1) for sums in at_home.by_factor)
    usual, variance = np.sum(errors / masses), np.sum(spreads / masses)
    return float(min(_LARGER_ERRORS * usual, usual + (1 - KEPT) * max(variance - usual, 0)))


def _fate(line: _Line, loss: Estimate, goal: float, enough: float) -> Fate:
    """The first of these that holds. The R² is `enough` where the errors are about as at home.

    | On the scored rows                                        | Fate      |
    |-----------------------------------------------------------|-----------|
    | Predictions and labels clearly correlate negatively       | inverted  |
    | They clearly correlate, and the R² is 80% of the goal     | transfers |
    | It is clearly less, and another line would mend that      | shifted   |
    | They clearly correlate, and the R² is enough              | transfers |
    | No line could reach 80% of the goal                       | lost      |
    | Otherwise                                                 | unclear   |
    """
    r2, highest_r2 = 1 - loss.value, 1 - loss.interval()[0]
    # An offset and a slope always gain a little on the rows that chose them.
    gains = line.r2 - r2 > (1 - KEPT) * goal / 2 + 4 / line.n_rows
    within_reach = line.highest_r2 >= KEPT * goal
    if line.sign < 0:
        return "inverted"
    if line.sign and r2 >= KEPT * goal:
        return "transfers"
    is_mended = r2 + line.offset**2 >= enough or (within_reach and line.r2 >= goal / 2)
    if line.sign and gains and is_mended and not highest_r2 >= KEPT * goal:
        return "shifted"
    if line.sign and r2 >= enough:
        return "transfers"
    return "unclear" if within_reach or r2 >= enough else "lost"
