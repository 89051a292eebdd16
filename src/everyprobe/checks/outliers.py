"""Whether a few rows decide a score."""

from collections.abc import Iterator

import numpy as np

from everyprobe.checks.outcome_checks import NEGLIGIBLE_LOSS
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.types import Floats, Ints
from everyprobe.rows import Batch
from everyprobe.scores.predictions import ScoredRows
from everyprobe.scores.summary import Scores
from everyprobe.scores.uncertainty import factor_losses

_FEW = 10
_EXTREME = 30  # times the mean squared error: 5.5 deviations
_LARGE_SHARE = 1 / 3
_QUICK_VALUES = 2**24  # up to this many, a second pass costs next to nothing
_FEW_SHARE, _LARGE_RISE = 0.03, 0.4
_UNEVEN = 1.15


def dominant_rows(scores: Scores, rows: ScoredRows) -> Iterator[Finding]:
    residuals, names = scores._residuals, scores.factor_names
    whitened = scores.rescale("whitened")
    worst = whitened._spectrum.tasks[:, 0]
    # A rare level's loss always falls on its few rows.
    plain, mass = (
        [at for at in scores._factors.plain if residuals.varying[at]],
        residuals.masses.sum(),
    )
    by_block = np.column_stack(
        [residuals.errors @ worst @ worst, residuals.errors[:, plain, plain]]
    )
    totals = by_block.sum(axis=0)
    felt = totals > NEGLIGIBLE_LOSS * mass * np.append(1, residuals.deviation[plain] ** 2)
    if (
        rows.scored.features.matrix.size > _QUICK_VALUES
    ):  # such rows would lift the loss of their blocks
        felt &= (by_block / residuals.masses[:, None] > _UNEVEN * totals / mass).any(0)
    if not felt.any():
        return
    tasks = np.column_stack([worst, np.eye(len(names))[:, plain]])[:, felt]
    subjects = np.array(["the worst task", *(f"factor {names[at]!r}" for at in plain)])[felt]
    for subject, total, squared, places in zip(
        subjects, totals[felt], *_largest_errors(scores, rows, tasks), strict=True
    ):
        extreme = places[far := squared > _EXTREME * total / scores.n_rows]
        if (share := squared[far].sum() / total) > _LARGE_SHARE:
            weighty = "" if residuals.weights is None else ", a large weight"
            numbers = listing(map(rows.scored.number, extreme.tolist()))
            yield Finding(
                "dominant_rows",
                f"{share:.0%} of the loss on {subject} falls on "
                f"{counted(len(extreme), 'row')} ({numbers}, "
                "counting from 0); look there for a typing error, a spike"
                f"{weighty} or a code such as -999.",
            )
            return


def _largest_errors(scores: Scores, rows: ScoredRows, tasks: Floats) -> tuple[Floats, Ints]:
    """For each task, its few largest weighted squared errors and their rows."""
    largest, places = np.empty((tasks.shape[1], 0)), np.empty((tasks.shape[1], 0), np.int64)
    for positions, _, factors, values in rows.predicted(scores._solution):
        squared = (tasks.T @ np.nan_to_num(values - factors).T) ** 2
        squared *= 1 if rows.scored.weights is None else rows.scored.weights[positions]
        own = np.argpartition(-squared, min(_FEW, len(factors) - 1))[:, :_FEW]
        largest = np.hstack([largest, np.take_along_axis(squared, own, 1)])
        places = np.hstack([places, positions[own]])
    kept = np.argsort(-largest)[:, :_FEW]
    return np.take_along_axis(largest, kept, 1), np.take_along_axis(places, kept, 1)


def rows_carry_score(scores: Scores, sample: Batch) -> Iterator[Finding]:
    """Far rows that the probe predicts make a factor's variance large, and so its R² high."""
    names, residuals = scores.factor_names, scores._residuals
    if len(sample) < 3 * _FEW:
        return
    z = np.asarray(sample.factors, np.float64)
    distances = np.abs(z - np.median(z, axis=0))
    usual = distances <= np.quantile(distances, 1 - max(_FEW_SHARE, 4 / len(z)), axis=0)
    variances, r2 = (
        z.var(axis=0, where=usual),
        [1 - each.value for each in factor_losses(residuals)],
    )
    for at in np.flatnonzero((variances > 0) & (variances < residuals.deviation**2 / 10)):
        errors = z[:, at] - scores._solution.probe.predict(sample.features)[:, at]
        rest = max(1 - np.mean(errors**2, where=usual[:, at]) / variances[at], 0)
        if r2[at] - rest > _LARGE_RISE:
            yield Finding(
                "rows_carry_score",
                f"A few rows with extreme values carry the score of factor {names[at]!r}: its R² "
                f"is {r2[at]:.2f}, but {rest:.2f} on the others; look among its largest values "
                "for a typing error, a spike or a code such as -999.",
            )
            return
