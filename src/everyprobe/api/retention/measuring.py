"""Each candidate's audit against the reference. One pass serves both directions."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from everyprobe.api.retention import figures
from everyprobe.api.retention.compressions import Compressed, Compression
from everyprobe.api.retention.figures import UNRELATED, Candidate, Figures
from everyprobe.checks.codes import CODES, Subject
from everyprobe.checks.outcome_checks import on_features, on_rows
from everyprobe.core.errors import Finding, InputError, first_of_each
from everyprobe.core.types import AnyArray, Floats
from everyprobe.moments import BlockMoments, Dense, Form, pool
from everyprobe.moments.comoments import by_fold, swapped
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.probe import LinearProbe
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.rows import DROP_REMEDY, Block, Columns, Rows, Schema
from everyprobe.rows.lazy import chunks
from everyprobe.rows.matrices import FeatureMap
from everyprobe.rows.sample import spread
from everyprobe.run.finish import finish
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner, loaded

_SAMPLE, _QUERIES = 5_000, 1_000  # rows
_MOST_FITS = 5  # of a compression. More folds than this share them
_ROWS_PER_COLUMN = 5
_END_ROWS = 5


@dataclass(frozen=True, eq=False)
class _Map:
    """From a candidate to the reference."""

    model: LinearModel
    residuals: Residuals
    kept_back: float


@dataclass(frozen=True, eq=False)
class _Backward:
    """The passes of a candidate's audit, with the reference as the features."""

    runner: Runner
    forward: Rows
    _by_form: dict[Form, BlockMoments] = field(default_factory=dict)

    def moments(self, rows: Rows, form: Form) -> BlockMoments:
        if self.runner.state(self.forward).form == "qr":
            form = "qr"  # which serves for any other
        if form not in self._by_form:
            folds = by_fold(self.runner.moments(self.forward, form)).items()
            self._by_form[form] = {(fold, 0): swapped(pool(blocks)) for fold, blocks in folds}
        return self._by_form[form]

    def mapped_moments(self, rows: Rows, feature_map: FeatureMap) -> BlockMoments:
        raise TypeError("A retention's maps are linear.")


class Reference:
    """The reference is the factors of the rows, and their features without a name.

    A part is one or more folds. A compression is fitted without each part, to serve that part.
    """

    def __init__(self, prepared: Prepared, runner: Runner) -> None:
        self._prepared, self._runner = prepared, runner
        self._rows = rows = prepared.train
        weights = rows.columns.weights
        self.n_rows = len(rows) if weights is None else int(np.count_nonzero(weights))
        self._sample = spread(self.n_rows, _SAMPLE)
        if weights is not None:
            self._sample = np.flatnonzero(weights)[self._sample]
        self._sampled_reference = self._sampled(rows.factors)
        if (self._sampled_reference == self._sampled_reference[0]).all():
            raise InputError("The reference is constant, so there is nothing to keep; check it.")
        folds = [fold for fold, _ in rows.layout.blocks]
        self._part_of_block = np.unique(folds, return_inverse=True)[1] % _MOST_FITS
        self._parts = range(int(self._part_of_block.max()) + 1)
        self._sampled_parts = self._part_of_block[rows.layout.index[self._sample]]
        self._queries = spread(len(self._sample), _QUERIES)
        self._neighbours = figures.neighbours(self._sampled_reference, self._queries)
        self._moments: dict[Block, Dense] = {}  # of the reference alone
        self._worst_tasks: dict[str, Floats] = {}
        self._shared_findings = [*rows.findings]
        self._candidate_findings: list[Finding] = []

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return (*first_of_each(self._shared_findings), *self._candidate_findings)

    @property
    def blocks(self) -> list[Dense]:
        """The reference's own moments, once something has been measured."""
        return [*self._moments.values()]

    def measure(
        self, given: Sequence[str], made: Mapping[str, Compression]
    ) -> dict[str, Candidate]:
        candidates = {name: self._given(name) for name in given}
        # Principal components come last, since they need only the moments of an earlier pass.
        for name in sorted(made, key=lambda name: made[name].kind == "pca"):
            measure = self._principal_components if made[name].kind == "pca" else self._compressed
            candidates[name] = measure(name, made[name])
        for name, ends in zip(self._worst_tasks, self._ends(), strict=True):
            with_ends = replace(candidates[name].figures, worst_rows=ends)
            schema = self._rows.features[name if name in given else ""].schema
            candidates[name] = replace(
                candidates[name],
                figures=with_ends,
                left_out=tuple(schema.left_out),
                packed=schema.packed,
            )
        return {name: candidates[name] for name in (*given, *made)}

    def _given(self, name: str) -> Candidate:
        features = self._rows.features[name]
        fitted = self._audit(name, features, about=("rows", "features", "fit"))
        width = features.matrix.shape[1]
        n_bytes = width // 8 if features.unpacked else width * features.matrix.dtype.itemsize
        figures = self._figures(name, fitted, [self._sampled(features)], n_bytes)
        if figures.kept < UNRELATED:
            message = f"{name} keeps next to nothing; check that its rows are in the same order."
            self._candidate_findings.append(Finding("no_skill", message))
        columns = features.schema.names if features.schema.named else None
        return Candidate(figures, fitted.model, columns, compression=None)

    def _compressed(self, name: str, kind: Compression) -> Candidate:
        sample = self._sampled_reference
        by_part = [kind.with_range(sample[self._sampled_parts != part]) for part in self._parts]
        fitted = self._audit_compressed(name, by_part)
        all_alike = not len(by_part[0].scale)
        samples = [compression(sample) for compression in (by_part[:1] if all_alike else by_part)]
        n_bytes = kind.bytes_per_row(self._rows.factors.matrix.dtype)
        figures = self._figures(name, fitted, samples, n_bytes)
        return Candidate(figures, fitted.model, columns=None, compression=kind.with_range(sample))

    def _principal_components(self, name: str, kind: Compression) -> Candidate:
        """Least squares from principal components is the projection on them."""
        *by_part, whole = (kind.with_axes(mean, axes) for mean, axes in self._principal_axes)
        blocks, errors = sorted(self._moments), []
        for block in blocks:
            compression = by_part[self._part_of(block)]
            axes, spreads = (
                compression.scale,
                self._moments[block].products_about(compression.origin),
            )
            left = spreads - spreads @ axes @ axes.T
            errors.append(left - axes @ (axes.T @ left))
        model = LinearModel(whole.scale.T, np.concatenate([np.zeros(kind.width), whole.origin]))
        residuals = Residuals.of([self._moments[block] for block in blocks], errors)
        samples = [compression(self._sampled_reference) for compression in by_part]
        n_bytes = kind.bytes_per_row(self._rows.factors.matrix.dtype)
        figures = self._figures(name, _Map(model, residuals, kept_back=1.0), samples, n_bytes)
        return Candidate(figures, model, columns=None, compression=whole)

    @cached_property
    def _principal_axes(self) -> list[tuple[Floats, Floats]]:
        """The mean and the axes without each part, and then those of all the rows."""
        if not self._moments:  # the cheapest pass that gives them
            self._audit_compressed("pca", [Compression("first", 1)])
        axes = []
        for part in (*self._parts, None):
            rows = pool([m for block, m in self._moments.items() if self._part_of(block) != part])
            axes.append((rows.mean, np.linalg.eigh(rows.scatter)[1][:, ::-1]))
        return axes

    def _audit_compressed(self, name: str, by_part: Sequence[Compression]) -> _Map:
        reference = self._rows.factors
        matrix = Compressed(reference.matrix, self._rows.layout, by_part, self._part_of_block)
        schema = Schema(reference.schema.names[: matrix.shape[1]], named=False)
        # Rows that a compression makes equal, and columns that it flattens, are no fault of theirs.
        features = Columns(matrix, schema, reference.role, name, reference.place)
        return self._audit(name, features, about=["fit"])

    def _audit(self, name: str, features: Columns, about: Collection[Subject]) -> _Map:
        plan, settings = self._prepared.plan, self._prepared.settings
        rows = replace(self._rows, features={"": features}, findings=())
        rows = rows if self._runner.is_remote(rows) else loaded(rows)
        runner = self._runner.fresh()
        outcome = finish(Prepared(settings, plan, [rows], samples=[]), runner, about)
        for finding in (*outcome.row_findings, *on_rows(outcome), *on_features(outcome)):
            if CODES[finding.code].about == "rows":
                self._shared_findings.append(finding)
            elif CODES[finding.code].about in about:
                self._candidate_findings.append(replace(finding, message=f"{name}: {finding}"))
        if not self._moments:
            blocks = runner.state(rows).moments.items()
            self._moments = {block: moments.of_factors() for block, moments in blocks}
        kept_back = math.nan
        if outcome.n_live_features:
            turned = replace(rows, features={"": rows.factors}, factors=rows.representation)
            backward = LinearProbe(settings).fit(turned, plan, _Backward(runner, rows))
            kept_back = figures.kept(backward.residuals(turned))[0]
        return _Map(LinearModel.of(outcome.probe.fitted.model), outcome.residuals, kept_back)

    def _figures(
        self, name: str, fitted: _Map, samples: Sequence[AnyArray], n_bytes: int
    ) -> Figures:
        """`samples` has the sample as each part's compression leaves it, or else just once."""
        n_needed = _ROWS_PER_COLUMN * max(samples[0].shape[1], self._sampled_reference.shape[1])
        n_rows, there_are = self.n_rows, "There are"
        if (weights := self._rows.columns.weights) is not None:
            shares = weights / weights.sum()  # Kish's effective count
            n_rows, there_are = round(1 / (shares @ shares)), "The weights leave in effect"
        if n_rows < n_needed:
            self._shared_findings.append(
                Finding(
                    "few_rows",
                    f"{there_are} {n_rows:,} rows and these columns need {n_needed:,}, so "
                    "the maps fit poorly and less seems to be kept; add rows.",
                )
            )
        kept, kept_ci = figures.kept(fitted.residuals)
        worst_drop, self._worst_tasks[name] = figures.worst_drop(fitted.residuals)
        return Figures(
            kept=kept,
            kept_ci=kept_ci,
            kept_back=fitted.kept_back,
            worst_drop=worst_drop,
            worst_rows={},  # one more pass finds those of all the candidates
            recall=self._recall(samples),
            bytes_per_row=n_bytes,
        )

    def _recall(self, samples: Sequence[AnyArray]) -> float:
        """Each query counts by its row's weight."""
        queries, neighbours = self._queries, np.empty_like(self._neighbours)
        for part, sample in enumerate(samples):
            served = self._sampled_parts[queries] % len(samples) == part
            neighbours[served] = figures.neighbours(sample, queries[served])
        stayed = (neighbours[:, :, None] == self._neighbours[:, None]).any(axis=2)
        weights = self._rows.columns.weights
        if weights is None:
            return float(stayed.mean())
        return float(np.average(stayed.mean(axis=1), weights=weights[self._sample[queries]]))

    def _part_of(self, block: Block) -> int:
        return int(self._part_of_block[self._rows.layout.blocks.index(block)])

    def _sampled(self, columns: Columns) -> AnyArray:
        sample = columns.take(self._sample).in_memory()
        sample.check_finite(DROP_REMEDY)
        return sample.values

    def _ends(self) -> Iterator[dict[str, list[object]]]:
        """The rows with the lowest and the highest labels of each candidate's worst task."""
        tasks, weights = np.array([*self._worst_tasks.values()]), self._rows.columns.weights
        lowest: AnyArray = np.empty((2 * len(tasks), 0))  # of the labels, and of their negatives
        positions: AnyArray = lowest.astype(np.int64)
        start = 0
        for (chunk,) in chunks(self._rows.factors.matrix):
            values, places = np.asarray(chunk), np.arange(start, start + len(chunk))
            start += len(chunk)
            labels = tasks.astype(np.result_type(values.dtype, np.float32)) @ values.T
            if weights is not None:
                labels, places = labels[:, weights[places] > 0], places[weights[places] > 0]
            lowest = np.hstack([lowest, np.vstack([labels, -labels])])
            positions = np.hstack(
                [positions, np.broadcast_to(places, (len(positions), len(places)))]
            )
            if lowest.shape[1] > _END_ROWS:
                kept = np.argpartition(lowest, _END_ROWS)[:, :_END_ROWS]
                lowest = np.take_along_axis(lowest, kept, axis=1)
                positions = np.take_along_axis(positions, kept, axis=1)
        positions = np.take_along_axis(positions, lowest.argsort(axis=1), axis=1)
        ids = self._rows.columns.labels.get("ids")
        names = self._rows.numbers(positions) if ids is None else ids[positions]
        for low, high in zip(*np.split(names, 2), strict=True):
            yield {"low": [*map(_plain, low.tolist())], "high": [*map(_plain, high.tolist())]}


def _plain(label: object) -> object:
    return label if isinstance(label, int | str) else str(label)
