"""`audit` and `assign_folds`."""

from typing import Any

from everyprobe.api.plan import Plan, with_folds
from everyprobe.api.result import Audit
from everyprobe.core.data.folds import lay_out
from everyprobe.core.errors import InputError
from everyprobe.core.settings import (
    DEFAULT_FOLDS,
    Bandwidth,
    FactorMap,
    Missing,
    Precision,
    ProbeKind,
    Ridge,
    Scale,
    Settings,
    Split,
    check_test_pair,
    whole_number,
)
from everyprobe.core.types import Ints
from everyprobe.io.sources.arrays import as_features, as_label_codes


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
    missing: Missing = "error",
    random_state: int = 0,
    ids: Any = None,
    probe: ProbeKind = "linear",
    bandwidth: Bandwidth = "auto",
    n_landmarks: int | None = None,
    factor_map: FactorMap | None = None,
    precision: Precision = "exact",
) -> Audit:
    """Score the linear probe of every task `factors @ b`, in one pass over the rows.

    Args:
        features: The representation: an array, data frame, tensor or Dask array. Rows are samples.
        factors: What it should encode, for the same rows. Text and categories become one-hot.
        cv: A count of folds, one fold label per row, or None to score in sample.
        split: "blocked" keeps neighbouring rows together, as time series need.
        groups: One label per row. Rows with the same label share a fold.
        test: Features and factors to score on, in place of the folds.
        ridge: The penalty on standardized features. "auto" chooses it by held-out loss.
        intercept: Whether the probes fit a constant.
        scale: Which tasks count as being of unit size.
        missing: "drop" leaves out the rows that lack a value, and says how many.
        random_state: The seed of the shuffled and grouped folds.
        ids: A name for each scored row, shown in the report.
        probe: "rbf" is kernel ridge regression. The result then holds the linear audit too.
        bandwidth: The kernel's, on standardized features. "auto" chooses it on training folds.
        n_landmarks: The rows that stand in for the kernel. Default: at least 1,024.
        factor_map: Also score the factors' "squares", or with "quadratic" their products too.
        precision: "fast" multiplies in float32, and falls back on float64 where that is too coarse.
    """
    settings = Settings(
        split=split,
        ridge=ridge,
        intercept=intercept,
        scale=scale,
        missing=missing,
        random_state=random_state,
        probe=probe,
        bandwidth=bandwidth,
        n_landmarks=n_landmarks,
        factor_map=factor_map,
        precision=precision,
    )
    check_test_pair(test)
    held = None if test is None else ({"": test[0]}, test[1])
    x = as_features(features, "the features")
    return Plan.of({"": x}, factors, held, settings, cv, groups, ids).run("")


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
    settings = with_folds(Settings(split=split, random_state=random_state), cv, groups)
    folds = as_label_codes(cv if settings.cv == "labels" else None, "cv", n_rows)
    return lay_out(n_rows, settings, folds, as_label_codes(groups, "groups", n_rows)).folds
