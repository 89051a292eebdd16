"""From rows to an audit, for one representation or for several on the same folds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from everyprobe.api.result import Audit
from everyprobe.api.sample import Sample
from everyprobe.core.columns import Columns
from everyprobe.core.errors import InputError
from everyprobe.core.factor_maps import expanded
from everyprobe.core.findings import Finding, respelled_labels
from everyprobe.core.folds import Layout, lay_out, lay_out_test
from everyprobe.core.gather import Form, gather_checked
from everyprobe.core.kernel_solve import Side, solve_rbf
from everyprobe.core.limits import MAX_QR_COLUMNS, check_factor_count
from everyprobe.core.neighbours import dependent_rows
from everyprobe.core.outliers import dominant_rows
from everyprobe.core.probes import Probe
from everyprobe.core.rows import ScoredRows
from everyprobe.core.settings import Settings, whole_number
from everyprobe.core.solve import Solution, solve
from everyprobe.core.twins import duplicate_rows
from everyprobe.io.arrays import as_columns, as_factors

_WANTED_ROUNDING = 1e-10  # in R²


@dataclass(frozen=True, eq=False)
class Plan:
    train: Sample
    test: Sample | None
    settings: Settings
    layout: Layout
    scored_layout: Layout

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
        z, missing = as_factors(factors, "the factors"), settings.missing
        folds = cv if settings.cv == "labels" else None
        train = Sample.of(features, z, missing, cv=folds, groups=groups, ids=None if test else ids)
        _check_some_left(train)
        train = replace(train, factors=train.factors.without_empty_levels())
        schema = train.factors.schema
        check_factor_count(len(schema.names))
        layout = lay_out(len(train.factors), settings, train.codes("cv"), train.codes("groups"))
        if test is None:
            return cls(_mapped(train, train, settings), None, settings, layout, layout)
        held = {
            name: as_columns(test[0][name], "the test features").aligned_to(own.schema)
            for name, own in features.items()
        }
        scored = Sample.of(held, as_factors(test[1], "the test factors", schema), missing, ids=ids)
        _check_some_left(scored)
        scored = replace(scored, factors=scored.factors.aligned_to(schema))
        train, scored = (_mapped(each, train, settings) for each in (train, scored))
        return cls(train, scored, settings, layout, lay_out_test(len(scored.factors), settings))

    def run(self, name: str) -> Audit:
        x, z, scored = self.train.features[name], self.train.factors, self.test or self.train
        solution, fold_probes = self._solve(name, "smallest")
        if _needs_qr(solution, x) and sum(solution.probe.weights.shape) <= MAX_QR_COLUMNS:
            solution, fold_probes = self._solve(name, "qr")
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
        result = replace(result, _row_findings=tuple(self._examine(result, rows, x)))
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

    def _solve(self, name: str, form: Form) -> tuple[Solution, dict[int, Probe]]:
        x, test = self.train.features[name], None
        train = gather_checked(x, self.train.factors, self.layout, form)
        if self.test:
            held = self.test.features[name], self.test.factors
            test = gather_checked(*held, self.scored_layout, form)
        return solve(train, test, len(x.schema.names), self.settings.as_linear())

    def _examine(self, result: Audit, rows: ScoredRows, x: Columns) -> Iterator[Finding]:
        yield from respelled_labels(self.train.factors.respelled)
        if not self.settings.in_sample:
            yield from duplicate_rows(rows, x.values if self.test else None)
        if self.settings.cross_validated and self.layout.parts_neighbours:
            yield from dependent_rows(
                rows.features, rows.factors, result.n_features / result.n_rows
            )
        yield from dominant_rows(result, rows)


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
