"""Which checks an audit gets, and on which rows: all of them in memory, and otherwise a sample."""

from collections.abc import Iterator, Sequence

import numpy as np

from everyprobe.checks.duplicate_rows import chance_of_a_twin, duplicate_rows, suspects
from everyprobe.checks.moment_checks import absent_classes, faint_features
from everyprobe.checks.near_duplicates import near_duplicates
from everyprobe.checks.outcome_checks import respelled_labels
from everyprobe.checks.outliers import rows_carry_score
from everyprobe.checks.row_sample import OPENING_ROWS
from everyprobe.checks.serial_correlation import (
    dependent_rows,
    serial_correlations,
    spread,
)
from everyprobe.checks.values import examine_values
from everyprobe.core.errors import Finding
from everyprobe.core.options import Settings
from everyprobe.core.types import Floats
from everyprobe.rows import Batch, Source
from everyprobe.run.state import State
from everyprobe.scores.summary import Scores


class Checks:
    """Each list has an entry for the training rows and, where there is one, for the test set."""

    def __init__(self, states: Sequence[State], sources: Sequence[Source]) -> None:
        self._states, self._number = states, sources[-1].number if sources else int
        self._samples = [each.sample for each in states if each.sample]
        schemas = states[0].features, states[0].factors
        self._rows: Sequence[Batch | None]  # None where a state was saved, and so has no rows
        if self._samples:
            self._rows = self._few = [each.rows for each in self._samples]
            self._values = [each.values(*schemas) for each in self._samples]
        else:
            self._rows = [each.whole for each in sources]
            few = [each.whole.take(spread(len(each), OPENING_ROWS)) for each in sources]
            self._few, self._values = [*few], [examine_values(each, *schemas) for each in few]

    @property
    def rounding(self) -> Floats:
        """The variance that each of the scored factors has from being rounded."""
        found = dict(self._values[-1].rounding)
        return np.array([found.get(name, 0.0) for name in self._states[0].factors.names])

    def findings(self, scores: Scores) -> Iterator[Finding]:
        train, *test = self._states
        for state, values in zip(self._states, self._values, strict=True):
            yield from (*state.findings, *values.findings)
        yield from respelled_labels(train.factors)
        yield from faint_features(scores, train.moments)
        if not scores.settings.in_sample:
            yield from self._leaks(scores.settings)
            yield from absent_classes(scores, train.moments, test[0].moments if test else None)
        if (few := self._few[-1]) and not train.controls.names:
            yield from rows_carry_score(scores, few)

    def of_features(self, settings: Settings) -> Iterator[Finding]:
        """Where the factors are no labels, but another embedding."""
        yield from (each for each in self._values[0].findings if each.code == "packed_bits")
        yield from self._leaks(settings)

    def _leaks(self, settings: Settings) -> Iterator[Finding]:
        samples, rows = self._samples, [each for each in self._rows if each]
        sizes, number = [each.n_rows for each in self._states], self._number
        remedy = "remove the copies" + ", or keep them together with groups" * (
            not settings.grouped
        )
        remedy = "take them out of one of the two sets" if settings.test_set else remedy
        if samples:
            hashes = [each.hashes(min(own.limit for own in samples)) for each in samples]
            yield from duplicate_rows(hashes, sizes, samples[0].twin_chance, number, remedy)
        else:
            hashes, x = list(suspects(rows)), rows[0].features
            yield from duplicate_rows(hashes, sizes, lambda: chance_of_a_twin(x), number, remedy)
        if len(rows) == len(sizes):
            yield from near_duplicates(rows, number, remedy)
        if settings.cross_validated:
            found = samples[0].correlations() if samples else serial_correlations(rows[0])
            per_row = len(self._states[0].features.names) / sizes[0]
            yield from dependent_rows(found, per_row, settings.grouped) if found else ()
