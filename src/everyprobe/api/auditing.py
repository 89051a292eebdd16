"""`audit` and `assign_folds`."""

from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from everyprobe.api.result import Audit
from everyprobe.core.columns import Columns, check_same_rows
from everyprobe.core.errors import InputError
from everyprobe.core.folds import Layout, lay_out, lay_out_test
from everyprobe.core.gather import gather_checked
from everyprobe.core.rows import ScoredRows
from everyprobe.core.settings import DEFAULT_FOLDS, Ridge, Scale, Settings, Split, whole_number
from everyprobe.core.solve import solve
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.arrays import as_columns, as_label_codes, to_numpy


def audit(
    features: Any,
    factors: Any,
    *,
    cv: Any = DEFAULT_FOLDS,
    split: Split = "shuffled",
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    ridge: Ridge = "auto",
    intercept: bool = True,
    scale: Scale = "whitened",
    random_state: int = 0,
    ids: Any = None,
) -> Audit:
    """Score the linear probe of every task `factors @ b`, in one pass over the rows.

    Args:
        features: The representation: an array, data frame or tensor whose rows are samples.
        factors: What it should encode, for the same rows.
        cv: A count of folds, one fold label per row, or None to score in sample.
        split: "blocked" keeps neighbouring rows together, as time series need.
        groups: One label per row. Rows with the same label share a fold.
        test: Features and factors to score on, in place of the folds.
        ridge: The penalty on standardized features. "auto" chooses it by held-out loss.
        intercept: Whether the probes fit a constant.
        scale: Which tasks count as being of unit size.
        random_state: The seed of the shuffled and grouped folds.
        ids: A name for each scored row, shown in the report.
    """
    x, z = as_columns(features, "the features"), as_columns(factors, "the factors")
    check_same_rows(x, z)
    settings = Settings(
        split=split, ridge=ridge, intercept=intercept, scale=scale, random_state=random_state
    )
    test_features, test_factors = unpack_test(test)
    return Plan.of(z, settings, cv, groups, test_factors, ids).run(x, test_features)


def assign_folds(
    n_rows: int,
    *,
    cv: Any = DEFAULT_FOLDS,
    split: Split = "shuffled",
    groups: Any = None,
    random_state: int = 0,
) -> Ints:
    """The fold of each row, as `audit` assigns it for the same keywords."""
    if cv is None:
        raise InputError("cv=None scores in sample and has no folds; give a count of folds.")
    n_rows = whole_number("n_rows", n_rows, least=0)
    return _folds(n_rows, Settings(split=split, random_state=random_state), cv, groups)[1].folds


@dataclass(frozen=True, eq=False)
class Plan:
    """All of an audit but the features, so that several representations can share it."""

    factors: Columns
    test_factors: Columns | None
    settings: Settings
    layout: Layout
    ids: AnyArray | None

    @classmethod
    def of(
        cls, factors: Columns, settings: Settings, cv: Any, groups: Any, test_factors: Any, ids: Any
    ) -> "Plan":
        scored = factors
        if test_factors is not None:
            scored = as_columns(test_factors, "the test factors").aligned_to(factors.schema)
            settings = replace(settings, test_set=True)
        if ids is not None:
            ids = to_numpy(ids, "ids")
            if ids.shape != (len(scored),):
                raise InputError(
                    f"ids has shape {ids.shape} but {len(scored):,} rows are scored; give one "
                    "name for each."
                )
        settings, layout = _folds(len(factors), settings, cv, groups)
        return cls(factors, scored if settings.test_set else None, settings, layout, ids)

    def run(self, features: Columns, test_features: Any) -> Audit:
        inputs = {"features": features.describe(), "factors": self.factors.describe()}
        x, z, layout, test = features, self.factors, self.layout, None
        if self.test_factors is not None:
            x = as_columns(test_features, "the test features").aligned_to(features.schema)
            z = self.test_factors
            check_same_rows(x, z)
            inputs |= {"test features": x.describe(), "test factors": z.describe()}
            layout = lay_out_test(len(z), self.settings)
            test = gather_checked(x, z, layout)
        train = gather_checked(features, self.factors, self.layout)
        solution, fold_probes = solve(train, test, len(features.schema.names), self.settings)
        rows = ScoredRows(x.values, z.values, layout, fold_probes, self.ids)
        return Audit(solution, features.schema, self.factors.schema, self.settings, inputs, rows)


def unpack_test(test: Any) -> tuple[Any, Any]:
    if test is None:
        return None, None
    if not isinstance(test, tuple | list) or len(test) != 2 or any(part is None for part in test):
        raise InputError("test is not a pair; pass test=(test_features, test_factors).")
    return test[0], test[1]


def _folds(n_rows: int, settings: Settings, cv: Any, groups: Any) -> tuple[Settings, Layout]:
    if hasattr(cv, "get_n_splits"):
        raise InputError("cv is a scikit-learn splitter; give a count, or one fold label per row.")
    by_label = cv is not None and not isinstance(cv, Number | str | np.bool_)
    if isinstance(cv, str):
        whole_number("cv", cv, least=2)
    settings = replace(settings, cv="labels" if by_label else cv, grouped=groups is not None)
    folds = as_label_codes(cv, "cv", n_rows) if by_label else None
    return settings, lay_out(n_rows, settings, folds, as_label_codes(groups, "groups", n_rows))
