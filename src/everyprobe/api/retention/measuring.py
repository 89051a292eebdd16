"""Each candidate's audit against the reference. One pass serves both directions."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from everyprobe.api.retention.backward import kept_back
from everyprobe.api.retention.components import Components
from everyprobe.api.retention.compressions import Compressed, Compression, column_ranges
from everyprobe.api.retention.ends import rows_at_the_ends
from everyprobe.api.retention.figures import UNRELATED, Candidate, Figures
from everyprobe.api.retention.rare_columns import (
    column_by_column,
    has_unseen_directions,
    of_a_copy,
    steadied,
)
from everyprobe.checks.codes import CODES, Subject
from everyprobe.checks.outcome_checks import on_features, on_rows
from everyprobe.core.errors import Finding, InputError, first_of_each
from everyprobe.core.types import Floats
from everyprobe.moments import BlockMoments, Dense, pool
from everyprobe.moments.comoments import inverse_lengths
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.equations import Objective
from everyprobe.probes.ridge.probe import fit_moments
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.rows import DROP_REMEDY, Block, Columns, Schema
from everyprobe.rows.sample import spread
from everyprobe.run.finish import finish
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner, loaded

_SAMPLE = 5_000  # rows
_MOST_FITS = 5  # of the principal axes. More folds than this share them
_ROWS_PER_COLUMN = 5


@dataclass(frozen=True, eq=False)
class _Map:
    """From a candidate to the reference."""

    model: LinearModel
    residuals: Residuals
    of_copy: Residuals | None  # the errors that such a map would make from a copy of the reference
    kept_back: float = 1.0


class Reference:
    """The reference is the factors of the rows, and their features without a name.

    A part is one or more folds. Principal axes are fitted without each part, to serve that part.
    """

    def __init__(self, prepared: Prepared, runner: Runner) -> None:
        self._prepared, self._runner = prepared, runner
        self._rows = rows = prepared.train
        weights = rows.columns.weights
        self.n_rows = len(rows) if weights is None else int(np.count_nonzero(weights))
        self.sample = spread(self.n_rows, _SAMPLE)
        if weights is not None:
            self.sample = np.flatnonzero(weights)[self.sample]
        sampled = rows.factors.take(self.sample).in_memory()
        sampled.check_finite(DROP_REMEDY)
        if (sampled.values == sampled.values[0]).all():
            raise InputError("The reference is constant, so there is nothing to keep; check it.")
        folds = [fold for fold, _ in rows.layout.blocks]
        self._part_of_block = np.unique(folds, return_inverse=True)[1] % _MOST_FITS
        self._parts = range(int(self._part_of_block.max()) + 1)
        self._moments: dict[Block, Dense] = {}  # of the reference alone
        self._of_copy: Residuals | None = None  # where even a copy of the reference has errors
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

    @cached_property
    def units(self) -> Floats:
        """What gives each of the reference's columns a variance of 1, and 0 for a constant one."""
        rows = pool(self.blocks)
        return inverse_lengths(rows) * math.sqrt(rows.mass)

    def measure(
        self, given: Sequence[str], made: Mapping[str, Compression]
    ) -> dict[str, Candidate]:
        candidates = {name: self._given(name) for name in given}
        # Principal components come last, since they need only the moments of an earlier pass.
        for name in sorted(made, key=lambda name: made[name].kind == "pca"):
            measure = self._principal_components if made[name].kind == "pca" else self._compressed
            candidates[name] = measure(name, made[name])
        for name, ends in rows_at_the_ends(self._rows, self._worst_tasks).items():
            with_ends = replace(candidates[name].figures, worst_rows=ends)
            candidates[name] = replace(candidates[name], figures=with_ends)
        for name, candidate in candidates.items():
            schema = self._rows.features[name if name in given else ""].schema
            left_out = tuple(schema.left_out)
            candidates[name] = replace(candidate, left_out=left_out, packed=schema.packed)
        return {name: candidates[name] for name in (*given, *made)}

    def _given(self, name: str) -> Candidate:
        features = self._rows.features[name]
        fitted = self._audit(name, features, about=("rows", "features", "fit"))
        figures = self._figures(name, fitted, features.bytes_per_row)
        if figures.kept < UNRELATED:
            message = f"{name} keeps next to nothing; check that its rows are in the same order."
            self._candidate_findings.append(Finding("no_skill", message))
        columns = features.schema.names if features.schema.named else None
        return Candidate(figures, fitted.model, columns, compression=None)

    def _compressed(self, name: str, kind: Compression) -> Candidate:
        compression = kind.with_range(*self._ranges) if kind.has_steps else kind
        fitted = self._audit_compressed(name, compression)
        figures = self._figures(name, fitted, kind.bytes_per_row)
        return Candidate(figures, fitted.model, columns=None, compression=compression)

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
        figures = self._figures(name, _Map(model, residuals, self._of_copy), kind.bytes_per_row)
        return Candidate(figures, model, columns=None, compression=whole)

    @cached_property
    def _ranges(self) -> tuple[Floats, Floats]:
        return column_ranges(self._rows.factors.matrix, self._rows.columns.weights)

    @cached_property
    def _components(self) -> Components:
        return Components.of(pool(self.blocks), self._rows.factors.number_type)

    @cached_property
    def _standardized_components(self) -> Components:
        return Components.standardized(pool(self.blocks), self._rows.factors.number_type)

    @cached_property
    def _principal_axes(self) -> list[tuple[Floats, Floats]]:
        """The mean and the axes without each part, and then those of all the rows."""
        if not self._moments:  # the cheapest pass that gives them
            first_column = Compression("first", 1, self._rows.factors.matrix.dtype)
            self._audit_compressed("pca", first_column)
        axes = []
        for part in (*self._parts, None):
            rows = pool([m for block, m in self._moments.items() if self._part_of(block) != part])
            axes.append((rows.mean, np.linalg.eigh(rows.scatter)[1][:, ::-1]))
        return axes

    def _audit_compressed(self, name: str, compression: Compression) -> _Map:
        reference = self._rows.factors
        matrix = Compressed(reference.matrix, compression)
        schema = Schema(reference.schema.names[: matrix.shape[1]], named=False)
        # Rows that a compression makes equal, and columns that it flattens, are no fault of theirs.
        features = Columns(matrix, schema, reference.role, name, reference.place)
        return self._audit(name, features, about=["fit"], is_part=compression.kind == "first")

    def _audit(
        self, name: str, features: Columns, about: Collection[Subject], is_part: bool = False
    ) -> _Map:
        """`is_part` says that the features are some of the reference's own columns."""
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
        moments, objective = runner.state(rows).moments, Objective.of(settings)
        if not self._moments:
            self._moments = {block: part.of_factors() for block, part in moments.items()}
            if has_unseen_directions(moments):
                self._of_copy = self._refit(of_a_copy(moments))[1]
        fitted = _Map(LinearModel.of(outcome.probe.fitted.model), outcome.residuals, self._of_copy)
        if steadied(objective, moments) is not objective:
            fitted = self._beside_rare_columns(moments)
        if not outcome.n_live_features:
            back = math.nan
        elif is_part:
            back = 1.0
        else:
            back = kept_back(moments, objective, plan, features.number_type)
        return replace(fitted, kept_back=back)

    def _beside_rare_columns(self, moments: BlockMoments) -> _Map:
        """The better of the maps that those do not upset."""
        maps = [_Map(*self._refit(moments), of_copy=self._of_copy)]
        if simple := column_by_column(moments):
            maps.append(_Map(*simple, of_copy=None))
        return max(maps, key=lambda one: self._components.kept(one.residuals, one.of_copy).share)

    def _refit(self, moments: BlockMoments) -> tuple[LinearModel, Residuals]:
        objective = steadied(Objective.of(self._prepared.settings), moments)
        fit = fit_moments(objective, self._prepared.plan, moments)
        return LinearModel.of(fit.model), fit.residuals_from(moments)

    def _figures(self, name: str, fitted: _Map, n_bytes: int) -> Figures:
        self._check_row_count(n_columns=max(fitted.model.weights.shape))
        kept = self._components.kept(fitted.residuals, fitted.of_copy)
        # In mixed units the plain components follow the units, which no task heeds.
        unit_free = self._standardized_components.narrow_share(fitted.residuals, fitted.of_copy)
        worst_drop, worst_task = self._components.worst_drop(fitted.residuals, fitted.of_copy)
        if worst_task is not None:  # one more pass finds the ends of all the candidates' tasks
            self._worst_tasks[name] = worst_task
        return Figures(
            bytes_per_row=n_bytes,
            kept=kept.share,
            kept_ci=kept.interval,
            kept_range=(min(*kept.by_task, unit_free), max(*kept.by_task, unit_free)),
            kept_back=fitted.kept_back,
            worst_drop=worst_drop,
        )

    def _check_row_count(self, n_columns: int) -> None:
        n_needed = _ROWS_PER_COLUMN * n_columns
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

    def _part_of(self, block: Block) -> int:
        return int(self._part_of_block[self._rows.layout.blocks.index(block)])
