"""Whether a few rows decide a score."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from everyprobe.checks.outcome_checks import NEGLIGIBLE_LOSS
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.types import Floats, Ints, Mask
from everyprobe.rows import Batch, Rows
from everyprobe.scores.outcome import Outcome
from everyprobe.scores.uncertainty import factor_losses

_FEW = 10  # rows
_EXTREME = 30  # times the mean squared error: 5.5 deviations
_LARGE_SHARE = 1 / 3  # of a loss
_QUICK_VALUES = 2**24  # up to this many, a second pass costs next to nothing
_UNEVEN = 1.15  # a block's loss against the mean, from which a larger input gets that pass
_FAR_SHARE = 0.03  # of the rows
_LARGE_RISE = 0.4  # in R²


class Dominant(NamedTuple):
    at: int  # which of the sums
    share: float
    positions: Ints


def dominant_rows(outcome: Outcome, rows: Rows) -> Iterator[Finding]:
    """It looks at the worst task and at each number. A rare level's loss always has few rows."""
    residuals, names = outcome.residuals, outcome.factors.names
    worst, mass = outcome.whitened.tasks[:, 0], residuals.masses.sum()
    plain = [at for at in outcome.factors.plain if residuals.varying[at]]
    by_block = np.column_stack(
        [residuals.errors @ worst @ worst, residuals.errors[:, plain, plain]]
    )
    totals = by_block.sum(axis=0)
    suspect = totals > NEGLIGIBLE_LOSS * mass * np.append(1, residuals.deviation[plain] ** 2)
    suspect &= worth_a_pass(rows.representation.matrix.size, by_block, residuals.masses)
    if not suspect.any():
        return
    tasks = np.column_stack([worst, np.eye(len(names))[:, plain]])[:, suspect]
    subjects = np.array(["the worst task", *(f"factor {names[at]!r}" for at in plain)])[suspect]
    squared_errors = (
        (chunk, (tasks.T @ np.nan_to_num(predicted - np.asarray(chunk.factors)).T) ** 2)
        for chunk, predicted in outcome.probe.fitted.predictions(rows)
    )
    if dominant := dominant_among(squared_errors, totals[suspect], residuals.n_rows):
        numbers = rows.numbers(dominant.positions).tolist()
        weighty = "" if residuals.weights is None else ", a large weight"
        yield Finding(
            "dominant_rows",
            f"{dominant.share:.0%} of the loss on {subjects[dominant.at]} falls on "
            f"{counted(len(numbers), 'row')} ({listing(numbers)}, counting from 0); look there "
            f"for a typing error, a spike{weighty} or a code such as -999.",
        )


def worth_a_pass(n_values: int, by_block: Floats, masses: Floats) -> Mask:
    """For each of the sums in `by_block`, (blocks, sums). A dominant row lifts its own block."""
    if n_values <= _QUICK_VALUES:
        return np.ones(by_block.shape[1], bool)
    overall = by_block.sum(axis=0) / masses.sum()
    return np.asarray((by_block / masses[:, None] > _UNEVEN * overall).any(axis=0))


def dominant_among(
    terms: Iterable[tuple[Batch, Floats]], totals: Floats, n_rows: int
) -> Dominant | None:
    """The first sum that a few rows carry. A chunk comes with its terms, (sums, rows)."""
    largest = np.empty((len(totals), 0))
    positions = np.empty((len(totals), 0), np.int64)
    for chunk, unweighted in terms:
        weighted = unweighted if chunk.weights is None else unweighted * chunk.weights
        places = np.argpartition(-weighted, min(_FEW, len(chunk) - 1))[:, :_FEW]
        largest = np.hstack([largest, np.take_along_axis(weighted, places, 1)])
        positions = np.hstack([positions, chunk.position_array[places]])
    for at, total in enumerate(totals):
        few = np.argsort(-largest[at])[:_FEW]
        extreme = few[largest[at, few] > _EXTREME * total / n_rows]
        share = float(largest[at, extreme].sum() / total)
        if share > _LARGE_SHARE:
            return Dominant(at, share, positions[at, extreme])
    return None


def rows_carry_score(outcome: Outcome, sample: Batch) -> Iterator[Finding]:
    """Far rows that the probe predicts make a factor's variance large, and so its R² high."""
    if len(sample) < 3 * _FEW:
        return
    residuals, factors = outcome.residuals, np.asarray(sample.factors, np.float64)
    distances = np.abs(factors - np.median(factors, axis=0))
    usual = distances <= np.quantile(distances, 1 - max(_FAR_SHARE, 4 / len(factors)), axis=0)
    variances = factors.var(axis=0, where=usual)
    suspects = np.flatnonzero((variances > 0) & (variances < residuals.deviation**2 / 10))
    if not len(suspects):
        return
    errors = factors - outcome.probe.fitted.model.predict(sample.features)
    losses = factor_losses(residuals)
    for at in suspects:
        r2 = 1 - losses[at].value
        usual_r2 = max(1 - np.mean(errors[:, at] ** 2, where=usual[:, at]) / variances[at], 0)
        if r2 - usual_r2 > _LARGE_RISE:
            yield Finding(
                "rows_carry_score",
                "A few rows with extreme values carry the score of factor "
                f"{outcome.factors.names[at]!r}: its R² is {r2:.2f}, but {usual_r2:.2f} on the "
                "others; look among its largest values for a typing error, a spike or a code such "
                "as -999.",
            )
            return
