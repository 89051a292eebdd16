"""The checks that look at rows: at all of them if they are in memory, and else at a sample."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from everyprobe.checks.codes import Subject
from everyprobe.checks.duplicate_rows import chance_of_a_twin, duplicate_rows, suspects
from everyprobe.checks.moment_checks import absent_classes, faint_features
from everyprobe.checks.near_duplicates import near_duplicates
from everyprobe.checks.outcome_checks import respelled_labels
from everyprobe.checks.outliers import rows_carry_score
from everyprobe.checks.row_sample import OPENING_ROWS
from everyprobe.checks.serial_correlation import dependent_rows, serial_correlations, spread
from everyprobe.checks.values import Values, examine_values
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

    def rounding(self) -> Floats:
        """The variance that each of the scored factors has from being rounded."""
        by_name = dict(self._values[-1].rounding)
        return np.array([by_name.get(name, 0.0) for name in self._states[0].factors.names])

    def findings(self, outcome: Outcome, about: Collection[Subject]) -> Iterator[Finding]:
        train, *test = self._states
        for at, state in enumerate(self._states):
            yield from state.findings
            if "rows" in about:
                yield from self._values[at].findings
        if "labels" in about:
            yield from respelled_labels(train.factors)
            yield from faint_features(outcome, train.moments)
        if "rows" in about and not outcome.plan.in_sample:
            yield from self._copies(outcome.plan)
            yield from self._neighbours(outcome.plan)
        if "labels" in about and not outcome.plan.in_sample:
            yield from absent_classes(outcome, train.moments, test[0].moments if test else None)
        if "labels" in about and self._few[-1] and not train.controls.names:
            yield from rows_carry_score(outcome, self._few[-1])

    def of_rows_alone(self, plan: FoldPlan) -> Iterator[Finding]:
        """What needs no fit: odd values, and copies."""
        yield from self._values[0].findings
        yield from self._copies(plan)

    @cached_property
    def _few(self) -> list[Batch | None]:
        """Some rows of each set. None where a state was saved, and so has no rows."""
        if self._samples:
            return [sample.rows for sample in self._samples]
        return [rows.filled.batch.take(spread(len(rows), OPENING_ROWS)) for rows in self._sets]

    @cached_property
    def _values(self) -> list[Values]:
        features, factors = self._states[0].features, self._states[0].factors
        if self._samples:
            return [sample.values(features, factors) for sample in self._samples]
        return [examine_values(batch, features, factors) for batch in self._few if batch]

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

    def _copies(self, plan: FoldPlan) -> Iterator[Finding]:
        """Scored rows that a probe has seen, or all but seen."""
        sets, samples = self._sets, self._samples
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
