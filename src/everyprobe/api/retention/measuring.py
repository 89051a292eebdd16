"""Each candidate's one pass beside the reference, whose moments then serve in both directions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from everyprobe.api.retention import figures as retention
from everyprobe.api.retention.compressions import Compressed, Compression
from everyprobe.api.retention.figures import Candidate, Figures
from everyprobe.checks.serial_correlation import spread
from everyprobe.core.errors import Finding, InputError
from everyprobe.core.options import Settings
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.moments.comoments import Dense, pool, swapped
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.cross_validation import blocks_by_fold, solve
from everyprobe.probes.ridge.model import Probe
from everyprobe.rows import DROP_REMEDY, Block, Columns, Schema, Source
from everyprobe.rows.lazy import chunks
from everyprobe.run.row_checks import Checks
from everyprobe.run.runner import Runner, loaded

_SAMPLE, _QUERIES = 5_000, 1_000  # rows
_MOST_FITS = 5  # of a compression. More folds than this share them
_ROWS_PER_COLUMN = 5
_END_ROWS = 5
_UNRELATED = 0.02


class Reference:
    """A source whose factors are the reference."""

    def __init__(self, source: Source, settings: Settings, runner: Runner) -> None:
        self._source, self._settings, self._runner = source, settings, runner
        folds = [fold for fold, _ in source.layout.blocks]
        self._part_of_block = np.unique(folds, return_inverse=True)[1] % _MOST_FITS
        self._sample = spread(len(source), _SAMPLE)
        self._parts = self._part_of_block[source.layout.index[self._sample]]
        self._own = self._sampled(source.factors)
        self._moments: dict[Block, Dense] = {}  # of the reference alone
        self._tasks: dict[str, Floats] = {}
        self.findings: list[Finding] = []

    def measure(
        self, sources: Mapping[str, Source], made: Mapping[str, Compression]
    ) -> dict[str, Candidate]:
        found = {name: self._given(name, each) for name, each in sources.items()}
        # Principal components come last, since they need only the moments of an earlier pass.
        for name, each in sorted(made.items(), key=lambda item: item[1].kind == "pca"):
            found[name] = self._axes(name, each) if each.kind == "pca" else self._made(name, each)
        ends = dict(zip(self._tasks, self._ends(), strict=True))
        return {
            name: replace(found[name], figures=replace(found[name].figures, worst_rows=ends[name]))
            for name in (*sources, *made)
        }

    def _given(self, name: str, source: Source) -> Candidate:
        x = source.features
        residuals, probe, back = self._both_ways(name, source)
        size = x.matrix.shape[1] // 8 if x.unpacked else x.matrix.shape[1] * x.matrix.dtype.itemsize
        figures = self._figures(name, residuals, back, [self._sampled(x)], size)
        if figures.kept < _UNRELATED:
            message = f"{name} keeps next to nothing; check that its rows are in the same order."
            self.findings.append(Finding("no_skill", message))
        return Candidate(figures, probe, x.schema.names if x.schema.named else None, None)

    def _made(self, name: str, kind: Compression) -> Candidate:
        source, z = self._source, self._source.factors
        fitted = [kind.with_range(self._own[self._parts != part]) for part in self._all_parts]
        matrix = Compressed(z.matrix, source.layout, fitted, self._part_of_block)
        x = Columns(matrix, Schema(z.schema.names[: kind.width], False), z.role, name, z.place)
        residuals, probe, back = self._both_ways(name, replace(source, features=x))
        rows = [each(self._own) for each in fitted[: None if len(fitted[0].scale) else 1]]
        figures = self._figures(name, residuals, back, rows, kind.bytes_per_row(z.matrix.dtype))
        return Candidate(figures, probe, None, kind.with_range(self._own))

    def _axes(self, name: str, kind: Compression) -> Candidate:
        """Least squares from principal components is the projection on them."""
        *fitted, whole = (kind.with_axes(*each) for each in self._principal_axes)
        part = dict(zip(self._source.layout.blocks, self._part_of_block, strict=True))
        blocks, errors = sorted(self._moments), []
        for block in blocks:
            own = fitted[part[block]]
            spreads = self._moments[block].products_about(own.origin)
            left = spreads - spreads @ own.scale @ own.scale.T
            errors.append(left - own.scale @ (own.scale.T @ left))
        residuals = Residuals.of([self._moments[each] for each in blocks], errors)
        size = kind.bytes_per_row(self._source.factors.matrix.dtype)
        figures = self._figures(name, residuals, 1.0, [each(self._own) for each in fitted], size)
        probe = Probe(whole.scale.T, np.concatenate([np.zeros(kind.width), whole.origin]))
        return Candidate(figures, probe, None, whole)

    @cached_property
    def _principal_axes(self) -> list[tuple[Floats, Floats]]:
        """The mean and the axes without each part, and then those of all the rows."""
        if not self._moments:
            self._made("", Compression("first", 1))
            del self._tasks[""]
        part = dict(zip(self._source.layout.blocks, self._part_of_block, strict=True))
        kept = (
            [m for b, m in self._moments.items() if part[b] != at] for at in (*self._all_parts, -1)
        )
        return [(own.mean, np.linalg.eigh(own.scatter)[1][:, ::-1]) for own in map(pool, kept)]

    def _both_ways(self, name: str, source: Source) -> tuple[Residuals, Probe, float]:
        source = source if self._runner.is_remote(source) else loaded(source)
        (state,) = self._runner.states([source], "smallest")
        self._moments = self._moments or {b: m.of_factors() for b, m in state.moments.items()}
        if not pool([*self._moments.values()]).squares.any():
            raise InputError("The reference is constant, so there is nothing to keep; check it.")
        solution, back = solve(self._settings, state.moments), math.nan
        if len(solution.diagnostics.dead_features) < len(state.features.names):
            by_fold = blocks_by_fold(state.moments).items()
            turned = {(fold, 0): swapped(pool(own)) for fold, own in by_fold}
            back = retention.kept(solve(self._settings, turned).residuals)[0]
        if source.features.origin != name:  # what is made here has the faults of the reference
            self.findings += Checks([state], [source]).of_features(self._settings)
        return solution.residuals, solution.probe, back

    def _figures(
        self, name: str, residuals: Residuals, back: float, rows: Sequence[AnyArray], size: int
    ) -> Figures:
        """`rows` has the sample as each part's compression leaves it, or else just once."""
        drop, self._tasks[name] = retention.worst_drop(residuals)
        queries, expected = self._neighbours
        found = np.empty_like(expected)
        for at, own in enumerate(rows):
            mine = self._parts[queries] % len(rows) == at
            found[mine] = retention.neighbours(own, queries[mine])
        recall = float((found[:, :, None] == expected[:, None]).any(axis=2).mean())
        needed = _ROWS_PER_COLUMN * max(rows[0].shape[1], self._own.shape[1])
        if len(self._source) < needed:
            self.findings.append(
                Finding(
                    "few_rows_for_columns",
                    f"There are {len(self._source):,} rows and these columns need {needed:,}, so "
                    "the maps fit poorly and less seems to be kept; add rows.",
                )
            )
        return Figures(*retention.kept(residuals), back, drop, {}, recall, size)

    @cached_property
    def _neighbours(self) -> tuple[Ints, Ints]:
        queries = spread(len(self._own), _QUERIES)
        return queries, retention.neighbours(self._own, queries)

    @property
    def _all_parts(self) -> range:
        return range(int(self._part_of_block.max()) + 1)

    def _sampled(self, columns: Columns) -> AnyArray:
        own = columns.take(self._sample).in_memory()
        own.check_finite(DROP_REMEDY)
        return own.values

    def _ends(self) -> Iterator[dict[str, list[object]]]:
        """One more pass, over the reference alone."""
        source, tasks, start = self._source, np.array([*self._tasks.values()]), 0
        values: AnyArray = np.empty((2 * len(tasks), 0))
        rows: AnyArray = values.astype(np.int64)
        for (chunk,) in chunks(source.factors.matrix):
            own = np.asarray(chunk)
            own = tasks.astype(np.result_type(own.dtype, np.float32)) @ own.T
            places = np.arange(start, start := start + len(chunk))
            values = np.hstack([values, np.vstack([own, -own])])
            rows = np.hstack([rows, np.broadcast_to(places, (len(rows), len(places)))])
            kept = np.argpartition(values, min(_END_ROWS, len(values.T) - 1))[:, :_END_ROWS]
            values, rows = (np.take_along_axis(each, kept, 1) for each in (values, rows))
        rows = np.take_along_axis(rows, values.argsort(axis=1), 1)
        names = source.ids if source.ids is not None else source.kept
        for low, high in zip(*np.split(rows if names is None else names[rows], 2), strict=True):
            yield {"low": [*map(_plain, low.tolist())], "high": [*map(_plain, high.tolist())]}


def _plain(label: object) -> object:
    return label if isinstance(label, int | str) else str(label)
