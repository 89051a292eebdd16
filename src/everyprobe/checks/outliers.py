"""Whether a few rows decide a score."""

from collections.abc import Iterator

import numpy as np

from everyprobe.checks.outcome_checks import NEGLIGIBLE_LOSS
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.types import Floats, Ints
from everyprobe.probes.interface import Fitted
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
    if rows.representation.matrix.size > _QUICK_VALUES:
        # Such rows would lift the loss of their blocks.
        suspect &= (by_block / residuals.masses[:, None] > _UNEVEN * totals / mass).any(axis=0)
    if not suspect.any():
        return
    tasks = np.column_stack([worst, np.eye(len(names))[:, plain]])[:, suspect]
    subjects = np.array(["the worst task", *(f"factor {names[at]!r}" for at in plain)])[suspect]
    largest, positions = _largest_errors(outcome.probe.fitted, rows, tasks)
    for at, total in enumerate(totals[suspect]):
        extreme = largest[at] > _EXTREME * total / residuals.n_rows
        share = largest[at, extreme].sum() / total
        if share > _LARGE_SHARE:
            numbers = rows.numbers(positions[at, extreme]).tolist()
            weighty = "" if residuals.weights is None else ", a large weight"
            yield Finding(
                "dominant_rows",
                f"{share:.0%} of the loss on {subjects[at]} falls on "
                f"{counted(len(numbers), 'row')} ({listing(numbers)}, counting from 0); look there "
                f"for a typing error, a spike{weighty} or a code such as -999.",
            )
            return


def _largest_errors(fitted: Fitted, rows: Rows, tasks: Floats) -> tuple[Floats, Ints]:
    """For each task, its few largest weighted squared errors and the positions of their rows."""
    largest = np.empty((tasks.shape[1], 0))
    positions = np.empty((tasks.shape[1], 0), np.int64)
    for chunk, predicted in fitted.predictions(rows):
        squared = (tasks.T @ np.nan_to_num(predicted - np.asarray(chunk.factors)).T) ** 2
        if chunk.weights is not None:
            squared *= chunk.weights
        places = np.argpartition(-squared, min(_FEW, len(chunk) - 1))[:, :_FEW]
        largest = np.hstack([largest, np.take_along_axis(squared, places, 1)])
        positions = np.hstack([positions, chunk.position_array[places]])
    kept = np.argsort(-largest)[:, :_FEW]
    return np.take_along_axis(largest, kept, 1), np.take_along_axis(positions, kept, 1)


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
