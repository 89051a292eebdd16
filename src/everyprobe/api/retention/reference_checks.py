"""Warnings about a retention's reference, which hold whatever the candidates are."""

from collections.abc import Iterator, Sequence

import numpy as np

from everyprobe.checks.codes import CODES
from everyprobe.checks.outliers import dominant_among, worth_a_pass
from everyprobe.checks.row_sample import RowSample
from everyprobe.core.errors import Finding, counted, listing
from everyprobe.core.types import Floats
from everyprobe.moments import Dense, pool
from everyprobe.rows import FoldPlan, Rows
from everyprobe.run.row_checks import RowChecks
from everyprobe.run.state import State

_MOST_OF_KEPT = 0.9  # from here, the usual goal of 0.95 is met with half of the rest lost


def of_rows(rows: Rows, plan: FoldPlan) -> list[Finding]:
    """What the audit of a candidate that was given would have shown of the rows."""
    rows = rows.only("")
    state = State.of(rows, "smallest")
    if rows.streamed:
        state.sample = RowSample.empty(n_rows=len(rows))
        for chunk in rows.batch.chunks():
            state.sample = state.sample.with_batch(chunk)
    findings = RowChecks([rows], [state]).of_rows_alone(plan)
    return [finding for finding in findings if CODES[finding.code].about == "rows"]


def of_variance(rows: Rows, blocks: Sequence[Dense]) -> list[Finding]:
    """Whether a few rows, or one column, hold most of it."""
    whole = pool(blocks)
    return [*_dominant_rows(rows, blocks, whole.mean), *_dominant_column(rows, whole.scatter)]


def _dominant_column(rows: Rows, scatter: Floats) -> Iterator[Finding]:
    """`kept` weighs each direction by its variance squared, so one large column can decide it."""
    covariance = scatter / scatter.trace()
    at = int(covariance.diagonal().argmax())
    share = covariance[at, at] ** 2 / np.sum(covariance**2)
    if share > _MOST_OF_KEPT and len(covariance) > 1:
        yield Finding(
            "dominant_column",
            f"Column {rows.factors.schema.names[at]!r} of the reference is so large that it "
            f"decides {share:.0%} of what is kept; leave it out if it is no feature, or else "
            "scale the columns.",
        )


def _dominant_rows(rows: Rows, blocks: Sequence[Dense], mean: Floats) -> Iterator[Finding]:
    """A few spikes can hold most of the variance, and then every figure is about them."""
    by_block = np.array([[block.products_about(mean).trace()] for block in blocks])
    masses = np.array([block.mass for block in blocks])
    if not worth_a_pass(rows.factors.matrix.size, by_block, masses).any():
        return
    distances = (
        (chunk, np.square(np.asarray(chunk.factors) - mean).sum(axis=1)[None])
        for chunk in rows.only("").batch.chunks()
    )
    if dominant := dominant_among(distances, by_block.sum(axis=0), len(rows)):
        numbers = rows.numbers(dominant.positions).tolist()
        yield Finding(
            "dominant_rows",
            f"{dominant.share:.0%} of the reference's variance lies in "
            f"{counted(len(numbers), 'row')} ({listing(numbers)}, counting from 0), so the figures "
            "are mostly about those; look there for a spike, a large weight or a typing error.",
        )
