"""The second reading without a few far rows: do they decide the answer?"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from everyprobe.checks.classes import class_columns
from everyprobe.checks.far_rows import Suspect, deviations_of, far_among, suspects
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.options import spelled_both_ways
from everyprobe.core.types import AnyArray, Ints
from everyprobe.moments import BlockMoments
from everyprobe.moments.comoments import variances_of
from everyprobe.rows import Matrix
from everyprobe.rows.lazy import gathered
from everyprobe.rows.matrices import pieces
from everyprobe.rows.sample import LEAST_ROWS, Sample, SampledFeatures, standardized
from everyprobe.run.doubts import CLEAR_CHANGE, Audited, Change
from everyprobe.run.prepared import Stated
from everyprobe.scores.outcome import Outcome

# Of a column's sum of squares: what far rows must hold before they can move an R² much.
_SHARE_OF_A_FEATURE, _SHARE_OF_A_FACTOR = 0.5, 0.1
_WIDE = 256  # features; with fewer, a second audit costs too little to spare it
_SLIGHT = CLEAR_CHANGE / 10
_MOST_DROWNED = 0.05  # of the features
_UNEVEN = 1.5  # a block's loss against the mean, which a far row that the sample lacks causes


class FarRows(NamedTuple):
    places: Ints  # in the sample's source
    columns: list[str]  # in which they are far, or would be, were they among the kept rows
    only_in_features: bool = False


def on_far_rows(audited: Audited, moments: Sequence[BlockMoments]) -> Iterator[Finding]:
    """`moments` are those of each set of rows."""
    prepared, outcome = audited.prepared, audited.outcome
    if any(len(sample) < LEAST_ROWS for sample in prepared.samples):
        return
    found = [
        _in_columns(sample, blocks, prepared.stated)
        for sample, blocks in zip(prepared.samples, moments, strict=True)
    ]
    columns = [*dict.fromkeys(name for far in found for name in far.columns)]
    if not columns and not prepared.stated.as_is:
        found[-1] = FarRows(_in_worst_task(prepared.samples[-1], outcome), [])
    n_far = sum(len(far.places) for far in found)
    if not (n_far or columns) or _are_harmless(audited, found):
        return
    sets = [
        rows.take(np.setdiff1d(np.arange(len(rows)), far.places))
        for rows, far in zip(audited.sources, found, strict=True)
    ]
    first, second = audited.comparable() if n_far else outcome, audited.again(sets)
    if n_far and second.residuals.varying.sum() < first.residuals.varying.sum():
        return  # they are a class of their own
    change = Change.largest(first, second)
    # A sample that lacks the far rows scores lower than all the rows for its size alone.
    if not change.matters(outcome.settings.leak) or (not n_far and change.second < change.first):
        return
    far_in = f" in column {listing(columns, 3)}" if columns else ""
    at = next((at for at, far in enumerate(found) if len(far.places)), 0)
    numbers = listing(audited.sources[at].numbers(found[at].places).tolist())
    which = f"{counted(n_far, 'test row' if at else 'row')} ({numbers}, counting from 0)"
    figures = change.said("with them", "without them" if n_far else "on a sample without them")
    keep = spelled_both_ways("as_is", ",".join(columns) if 0 < len(columns) <= 3 else "*")
    yield Finding(
        "dominant_rows",
        f"The answer turns on {which if audited.is_whole else 'a few rows'}, far from all the "
        f"others{far_in}: {audited.where if n_far else ''}{figures}; mend or remove them if they "
        f"are errors, or keep them with {keep}.",
        ambiguous=True,
    )


def _are_harmless(audited: Audited, found: Sequence[FarRows]) -> bool:
    """Whether a second audit can be spared. Among a wide layer's units, some always fire seldom.

    Rows that are far in a feature do harm by their own errors, or by drowning that feature. The
    other rows' errors then follow it.
    """
    outcome, sample, far = audited.outcome, audited.sample, found[0]
    rows, features = sample.source, sample.representation
    plain = len(found) == 1 and audited.is_whole and rows.columns.weights is None
    if not plain or outcome.settings.leak or rows.has_gaps or not outcome.plan.cross_validated:
        return False
    if len(features.deviation) < _WIDE or not far.only_in_features or not len(far.places):
        return False
    fitted, tasks = outcome.probe.fitted, outcome.every_task.tasks
    of_far = rows.take(far.places)
    far_errors = np.vstack([guess - chunk.factors for chunk, guess in fitted.predictions(of_far)])
    if np.sum((far_errors @ tasks) ** 2, axis=0).max() > _SLIGHT * len(rows):
        return False
    others = sample.as_batch().take(np.flatnonzero(~np.isin(sample.places, far.places)))
    values = np.asarray(others.features)
    far_squares = np.square(gathered(rows.representation.matrix, far.places) - values.mean(axis=0))
    drowned = far_squares.sum(axis=0) > len(rows) * values.var(axis=0)
    if drowned.sum() > _MOST_DROWNED * min(values.shape):
        return False
    errors = (fitted.predict(others) - others.factors) @ tasks
    basis = np.linalg.qr(standardized(values[:, drowned]))[0]
    by_chance = drowned.sum() * np.mean(errors**2, axis=0)
    followed = np.sum((basis.T @ errors) ** 2, axis=0) - by_chance
    return bool(followed.max() < _SLIGHT * len(others))


def _in_matrix(
    matrix: Matrix, found: Sequence[Suspect], least_share: float, counts: AnyArray | None
) -> Ints:
    """It reads all the rows. Those that `counts` gives a weight of 0 are never far."""
    if not found:
        return np.empty(0, np.int64)
    columns, medians = [one.column for one in found], np.array([one.median for one in found])

    def deviations() -> Iterator[tuple[AnyArray, Ints]]:
        start = 0
        for piece in pieces(matrix):
            places = np.arange(start, start + len(piece))
            start += len(piece)
            distances = np.nan_to_num(np.abs(piece[:, columns] - medians)).T
            yield distances if counts is None else distances * (counts[places] > 0), places

    return far_among(deviations(), least_share)


def _in_columns(sample: Sample, blocks: BlockMoments, stated: Stated) -> FarRows:
    rows, variances = sample.source, variances_of([*blocks.values()])
    first = next(iter(blocks.values()))
    factors = SampledFeatures(_without_gaps(sample.factors))
    parts = [
        (rows.representation, sample.representation, variances, _SHARE_OF_A_FEATURE),
        (rows.factors, factors, variances[first.factors], _SHARE_OF_A_FACTOR),
    ]
    if rows.columns.controls is not None:
        controls = SampledFeatures(sample.controls)
        parts.append(
            (rows.columns.controls, controls, variances[first.controls], _SHARE_OF_A_FEATURE)
        )
    places, names = [], []
    for columns, sampled, of_part, least_share in parts:
        found = suspects(sampled, of_part, stated.free(columns.schema), least_share)
        far = _in_matrix(columns.matrix, found, least_share, rows.columns.weights)
        places.append(far)
        if len(far):
            values = gathered(columns.matrix, far)
            found = [one for one in found if _holds_far(values, one, sampled)]
        # An accumulator that was loaded has kept none of its earlier rows, which may just differ.
        spread_over_all = np.ptp(sample.positions) > 0.9 * sample.n_rows
        if len(far) or (spread_over_all and not sample.source_is_whole):
            names += [columns.schema.names[one.column] for one in found]
    return FarRows(np.unique(np.concatenate(places)), names, not any(map(len, places[1:])))


def _holds_far(values: AnyArray, suspect: Suspect, sampled: SampledFeatures) -> bool:
    usual = np.quantile(np.abs(sampled.values[:, suspect.column] - suspect.median), 0.95)
    return bool((np.abs(values[:, suspect.column] - suspect.median) > 3 * usual).any())


def _without_gaps(factors: AnyArray) -> AnyArray:
    lacking = np.isnan(factors)
    if not lacking.any():
        return factors
    medians = np.nanmedian(np.where(lacking.all(axis=0), 0, factors), axis=0)
    return np.where(lacking, medians, factors)


def _in_worst_task(sample: Sample, outcome: Outcome) -> Ints:
    """A value that is usual for its column can be far for a mix, such as a small difference."""
    rows, residuals = sample.source, outcome.residuals
    loss, task = outcome.whitened.worst_loss, outcome.whitened.tasks[:, 0]
    # The errors on a class are large for a few rows whenever it is rare.
    classes = [at for one in class_columns(sample.factors, rows.factors.schema) for at in one]
    task = np.where(np.isin(np.arange(len(task)), classes), 0, task)
    by_block = residuals.errors @ task @ task / residuals.masses
    if loss < CLEAR_CHANGE or by_block.max() <= _UNEVEN * by_block.mean():
        return np.empty(0, np.int64)
    errors = (
        deviations_of(chunk, np.nan_to_num(predicted - np.asarray(chunk.factors)) @ task)
        for chunk, predicted in outcome.probe.fitted.predictions(rows)
    )
    return far_among(errors, min(CLEAR_CHANGE / loss, 0.5))
