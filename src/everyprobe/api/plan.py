"""From rows to an audit, for one representation or for several on the same folds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Any

import numpy as np

from everyprobe.api.result import Audit
from everyprobe.api.sample import Sample
from everyprobe.core.data.columns import Columns
from everyprobe.core.data.device_arrays import OnDevice
from everyprobe.core.data.factor_maps import expanded
from everyprobe.core.data.folds import Layout, lay_out, lay_out_test
from everyprobe.core.data.lazy import OPENING_ROWS, any_lazy, opening
from everyprobe.core.diagnostics.duplicate_rows import duplicate_rows, sampled_duplicates
from everyprobe.core.diagnostics.findings import Finding, respelled_labels
from everyprobe.core.diagnostics.outliers import dominant_rows
from everyprobe.core.diagnostics.precision import fell_back, single_precision_error
from everyprobe.core.diagnostics.serial_correlation import dependent_rows
from everyprobe.core.errors import InputError
from everyprobe.core.limits import MAX_QR_COLUMNS, check_factor_count
from everyprobe.core.moments.accumulate import Form
from everyprobe.core.moments.comoments import pool
from everyprobe.core.probes.cross_validation import Solution, solve
from everyprobe.core.probes.kernel_selection import Side, solve_rbf
from everyprobe.core.probes.ridge import Probe
from everyprobe.core.scores.predictions import ScoredRows
from everyprobe.core.settings import Settings, whole_number
from everyprobe.core.sweep import Digest
from everyprobe.engine.execution import Course
from everyprobe.io.sources.arrays import as_factors, as_features

_WANTED_ROUNDING = 1e-10  # in R²


@dataclass(frozen=True, eq=False)
class Plan:
    train: Sample
    test: Sample | None
    settings: Settings
    layout: Layout
    scored_layout: Layout
    course: Course = field(default_factory=Course)

    @classmethod
    def of(
        cls,
        features: Mapping[str, Columns],
        factors: Any,
        test: tuple[Mapping[str, Any], Any] | None,
        settings: Settings,
        cv: Any,
        groups: Any,
        ids: Any,
    ) -> "Plan":
        settings = with_folds(replace(settings, test_set=test is not None), cv, groups)
        z, missing = as_factors(factors, "the factors", in_place=True), settings.missing
        folds = cv if settings.cv == "labels" else None
        train = Sample.of(features, z, missing, cv=folds, groups=groups, ids=None if test else ids)
        _check_some_left(train)
        train = replace(train, factors=train.factors.without_empty_levels())
        schema = train.factors.schema
        check_factor_count(len(schema.names))
        layout = lay_out(len(train.factors), settings, train.codes("cv"), train.codes("groups"))
        if test is None:
            train = _loaded(train, settings)
            return cls(_mapped(train, train, settings), None, settings, layout, layout)
        held = {
            name: as_features(test[0][name], "the test features").aligned_to(own.schema)
            for name, own in features.items()
        }
        z = as_factors(test[1], "the test factors", schema, in_place=True)
        scored = Sample.of(held, z, missing, ids=ids)
        _check_some_left(scored)
        scored = replace(scored, factors=scored.factors.aligned_to(schema))
        train, scored = _loaded(train, settings), _loaded(scored, settings)
        train, scored = (_mapped(each, train, settings) for each in (train, scored))
        return cls(train, scored, settings, layout, lay_out_test(len(scored.factors), settings))

    def run(self, name: str) -> Audit:
        x, z, scored = self.train.features[name], self.train.factors, self.test or self.train
        solution, fold_probes, digests, findings = self._solve_well(name)
        inputs = {"features": x.describe(), "factors": z.describe()}
        if self.test:
            inputs["test features"] = self.test.features[name].describe()
            inputs["test factors"] = self.test.factors.describe()
        rows = ScoredRows(
            scored.features[name].values,
            scored.factors.values,
            self.scored_layout,
            fold_probes,
            scored.labels.get("ids"),
            scored.kept,
            (x.values, z.values) if self.test else None,
        )
        n_dropped = self.train.n_dropped + (self.test.n_dropped if self.test else 0)
        settings = self.settings.as_linear()
        result = Audit(solution, x.schema, z.schema, settings, inputs, n_dropped, _rows=rows)
        findings += self._examine(result, rows, digests)
        result = replace(result, _row_findings=tuple(findings))
        return self._with_kernel(result, rows, x) if self.settings.probe == "rbf" else result

    def _with_kernel(self, linear: Audit, rows: ScoredRows, x: Columns) -> Audit:
        """What is amiss with the rows and features stays as the linear probe found it."""
        test = Side(rows.features, rows.factors, rows.layout) if self.test else None
        train = Side(x.values, self.train.factors.values, self.layout)
        solution, fold_probes = solve_rbf(train, test, self.settings)
        return replace(
            linear,
            _solution=replace(solution, diagnostics=linear._solution.diagnostics),
            _linear=linear._solution,
            _rows=replace(rows, fold_probes=fold_probes),
            settings=self.settings,
        )

    def _solve_well(
        self, name: str
    ) -> tuple[Solution, dict[int, Probe], list[Digest], list[Finding]]:
        """In the cheapest arithmetic that carries the answer."""
        x, findings = self.train.features[name], list[Finding]()
        if self.settings.precision == "fast" and not isinstance(x.values, OnDevice):
            solution, probes, digests = self._solve(name, "single")
            whole = pool(list(digests[0].moments.values()))
            every = [solution.probe, *probes.values()]
            error = single_precision_error(whole, solution, every, self.settings)
            if not (findings := list(fell_back(error))):
                found = replace(solution.diagnostics, rounding=error)
                return replace(solution, diagnostics=found), probes, digests, []
        solved = self._solve(name, "smallest")
        if _needs_qr(solved[0], x) and sum(solved[0].probe.weights.shape) <= MAX_QR_COLUMNS:
            solved = self._solve(name, "qr")
        return *solved, findings

    def _solve(self, name: str, form: Form) -> tuple[Solution, dict[int, Probe], list[Digest]]:
        sides = [(self.train.features[name], self.train.factors, self.layout)]
        if self.test:
            sides.append((self.test.features[name], self.test.factors, self.scored_layout))
        digests = self.course.digest(sides, form)
        train, test = digests[0].moments, digests[1].moments if self.test else None
        return *solve(train, test, self.settings.as_linear()), digests

    def _examine(self, result: Audit, rows: ScoredRows, digests: list[Digest]) -> Iterator[Finding]:
        yield from respelled_labels(self.train.factors.respelled)
        rows, training = rows.in_stored_order(), rows.training and rows.training[0]
        streamed = any_lazy(rows.features, rows.factors, *(rows.training or ()))
        if streamed and not self.settings.in_sample:
            fitted = (training, digests[0].hashes) if self.test else None
            yield from sampled_duplicates(rows, digests[-1].hashes, fitted)
        elif not self.settings.in_sample:
            yield from duplicate_rows(rows, training)
        if self.settings.cross_validated:
            x, z, layout = rows.features, rows.factors, rows.layout
            if streamed:
                x, z, layout = opening(x), opening(z), layout.cut(0, OPENING_ROWS)
            if layout.parts_neighbours:
                yield from dependent_rows(x, z, result.n_features / result.n_rows)
        if not self.course.is_remote(rows.features):
            yield from dominant_rows(result, rows)


def _loaded(sample: Sample, settings: Settings) -> Sample:
    """Kernels and factor maps go through the rows many times, and in any order."""
    if settings.probe == "rbf":
        features = {name: each.in_memory() for name, each in sample.features.items()}
        sample = replace(sample, features=features)
    if settings.probe == "rbf" or settings.factor_map:
        sample = replace(sample, factors=sample.factors.in_memory())
    return sample


def _mapped(sample: Sample, train: Sample, settings: Settings) -> Sample:
    if settings.factor_map is None:
        return sample
    return replace(sample, factors=expanded(sample.factors, settings.factor_map, train.factors))


def with_folds(settings: Settings, cv: Any, groups: Any) -> Settings:
    if hasattr(cv, "get_n_splits"):
        raise InputError("cv is a scikit-learn splitter; give a count, or one fold label per row.")
    if isinstance(cv, str):
        whole_number("cv", cv, least=2)
    by_label = cv is not None and not isinstance(cv, Number | np.bool_)
    return replace(settings, cv="labels" if by_label else cv, grouped=groups is not None)


def _needs_qr(solution: Solution, features: Columns) -> bool:
    found, kind = solution.diagnostics, features.values.dtype
    # In single precision, a direction that the moments lose is the rounding of the values.
    fine_grained = kind.itemsize > 4 or kind.kind != "f"
    return (
        not found.well_conditioned
        or found.rounding > _WANTED_ROUNDING
        or bool(found.dropped_directions or (found.unsearched_directions and fine_grained))
    )


def _check_some_left(sample: Sample) -> None:
    if sample.n_dropped and not len(sample.factors):
        raise InputError(
            f"All {sample.n_dropped:,} rows lack a value, so none is left; leave out the columns "
            "that are mostly empty."
        )
