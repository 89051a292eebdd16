"""The checks that look at rows: at all of them if they are in memory, and else at a sample."""

from collections.abc import Iterator, Sequence

import numpy as np

from everyprobe.checks.duplicate_rows import chance_of_a_twin, duplicate_rows, suspects
from everyprobe.checks.moment_checks import absent_classes, faint_features
from everyprobe.checks.near_duplicates import near_duplicates
from everyprobe.checks.outcome_checks import respelled_labels
from everyprobe.checks.outliers import rows_carry_score
from everyprobe.checks.row_sample import OPENING_ROWS, RowSample
from everyprobe.checks.serial_correlation import dependent_rows, serial_correlations, spread
from everyprobe.checks.values import examine_values
from everyprobe.core.errors import Finding
from everyprobe.core.types import Floats
from everyprobe.rows import Batch, FoldPlan, Rows
from everyprobe.run.state import State
from everyprobe.scores.outcome import Outcome


class RowChecks:
    """Each sequence has an entry for the training rows and, where there is one, the test set."""

    def __init__(self, sets: Sequence[Rows], states: Sequence[State]) -> None:
        self._sets, self._states = sets, states
        self._samples = [state.sample for state in states if state.sample]
        features, factors = states[0].features, states[0].factors
        self._few: Sequence[Batch | None]  # None where a state was saved, and so has no rows
        if self._samples:
            self._few = [sample.rows for sample in self._samples]
            self._values = [sample.values(features, factors) for sample in self._samples]
        else:
            few = [rows.filled.batch.take(spread(len(rows), OPENING_ROWS)) for rows in sets]
            self._few = few
            self._values = [examine_values(batch, features, factors) for batch in few]

    @property
    def rounding(self) -> Floats:
        """The variance that each of the scored factors has from being rounded."""
        by_name = dict(self._values[-1].rounding)
        return np.array([by_name.get(name, 0.0) for name in self._states[0].factors.names])

    def findings(self, outcome: Outcome) -> Iterator[Finding]:
        train, *test = self._states
        for state, values in zip(self._states, self._values, strict=True):
            yield from state.findings
            yield from values.findings
        yield from respelled_labels(train.factors)
        yield from faint_features(outcome, train.moments)
        if not outcome.plan.in_sample:
            yield from copies(self._sets, self._samples, outcome.plan)
            yield from self._neighbours(outcome.plan)
            yield from absent_classes(outcome, train.moments, test[0].moments if test else None)
        if (few := self._few[-1]) and not train.controls.names:
            yield from rows_carry_score(outcome, few)

    def _neighbours(self, plan: FoldPlan) -> Iterator[Finding]:
        if not plan.cross_validated:
            return
        rows = self._sets[0]
        if self._samples:
            correlations = self._samples[0].correlations()
        else:
            correlations = serial_correlations(rows.filled.batch)
        if correlations:
            features_per_row = len(rows.representation.schema.names) / len(rows)
            yield from dependent_rows(correlations, features_per_row, plan.grouped)


def copies(sets: Sequence[Rows], samples: Sequence[RowSample], plan: FoldPlan) -> Iterator[Finding]:
    """Scored rows that a probe has seen, or all but seen. Rows in memory need no samples."""
    if plan.on_test_set:
        remedy = "take them out of one of the two sets"
    elif plan.grouped:
        remedy = "remove the copies"
    else:
        remedy = "remove the copies, or keep them together with groups"

    def number(position: int) -> int:
        return int(sets[-1].numbers(np.array(position)))

    def twin_chance() -> float:
        return samples[0].twin_chance() if samples else chance_of_a_twin(batches[0].features)

    if samples:
        batches = [sample.rows for sample in samples if sample.rows]
        limit = min(sample.limit for sample in samples)
        hashes = [sample.hashes(limit) for sample in samples]
    else:
        batches = [rows.batch for rows in sets]
        hashes = list(suspects(batches))
    yield from duplicate_rows(hashes, [len(rows) for rows in sets], twin_chance, number, remedy)
    if len(batches) == len(sets):
        yield from near_duplicates(batches, number, remedy)
