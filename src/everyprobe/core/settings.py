"""The choices that define an audit, checked once."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal, get_args

import numpy as np

from everyprobe.core.errors import InputError, listing
from everyprobe.core.limits import MAX_LANDMARKS, check_fold_count

Scale = Literal["whitened", "standardized", "raw"]
Split = Literal["shuffled", "blocked"]
Missing = Literal["error", "drop"]
ProbeKind = Literal["linear", "rbf"]
FactorMap = Literal["squares", "quadratic"]
Precision = Literal["exact", "fast"]
Bandwidth = float | Literal["auto"]
Ridge = float | Literal["auto"]

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Settings:
    cv: int | Literal["labels"] | None = DEFAULT_FOLDS
    split: Split = "shuffled"
    grouped: bool = False
    test_set: bool = False
    ridge: Ridge = "auto"
    intercept: bool = True
    scale: Scale = "whitened"
    random_state: int = 0
    missing: Missing = "error"
    probe: ProbeKind = "linear"
    bandwidth: Bandwidth = "auto"
    n_landmarks: int | None = None
    factor_map: FactorMap | None = None
    precision: Precision = "exact"

    def __post_init__(self) -> None:
        check_choice("split", self.split, get_args(Split))
        check_choice("scale", self.scale, get_args(Scale))
        check_choice("missing", self.missing, get_args(Missing))
        check_choice("probe", self.probe, get_args(ProbeKind))
        check_choice("precision", self.precision, get_args(Precision))
        if self.precision == "fast" and self.probe == "rbf":
            raise InputError("The rbf probe needs float64; leave precision at 'exact'.")
        if self.factor_map is not None:
            check_choice("factor_map", self.factor_map, get_args(FactorMap))
        # NumPy scalars become plain ones, so that the settings can be written as JSON.
        plain: dict[str, object] = {
            "intercept": true_or_false("intercept", self.intercept),
            "random_state": whole_number("random_state", self.random_state, least=0),
            "ridge": _checked_ridge(self.ridge),
        }
        if self.cv not in (None, "labels"):
            plain["cv"] = n_folds = whole_number("cv", self.cv, least=2)
            check_fold_count(n_folds)
        for name, value in (plain | self._kernel_settings()).items():
            object.__setattr__(self, name, value)

    def _kernel_settings(self) -> dict[str, object]:
        given: dict[str, object] = {}
        if not (isinstance(self.bandwidth, str) and self.bandwidth == "auto"):
            given["bandwidth"] = real_number("bandwidth", self.bandwidth, least=1e-6)
        if self.n_landmarks is not None:
            given["n_landmarks"] = count = whole_number("n_landmarks", self.n_landmarks, least=1)
            if count > MAX_LANDMARKS:
                raise InputError(f"n_landmarks is {count:,}; give at most {MAX_LANDMARKS:,}.")
        if given and self.probe != "rbf":
            raise InputError(f"{next(iter(given))} belongs to the rbf probe; set probe to 'rbf'.")
        return given

    def as_linear(self) -> "Settings":
        return replace(self, probe="linear", bandwidth="auto", n_landmarks=None)

    @property
    def in_sample(self) -> bool:
        return self.cv is None and not self.test_set

    @property
    def cross_validated(self) -> bool:
        return self.cv is not None and not self.test_set

    @property
    def n_folds(self) -> int:
        """Rows are dealt into folds even in sample: the penalty and the intervals need them."""
        return self.cv if isinstance(self.cv, int) else DEFAULT_FOLDS


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {listing(choices)}.")


def check_test_pair(test: object) -> None:
    if test is not None and (
        not isinstance(test, tuple | list) or len(test) != 2 or any(part is None for part in test)
    ):
        raise InputError("test is not a pair; pass test=(test_features, test_factors).")


def true_or_false(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}; pass True or False.")
    return bool(value)


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number of {least} or more.")
    return int(value)


def real_number(name: str, value: object, least: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} is {value!r}; give a finite number.")
    if float(value) < least:
        raise InputError(f"{name} is {value!r}; give a number of {least:g} or more.")
    return float(value)


def _checked_ridge(ridge: object) -> Ridge:
    if isinstance(ridge, str) and ridge == "auto":
        return "auto"
    if isinstance(ridge, bool) or not isinstance(ridge, Real) or not 0 <= float(ridge) < math.inf:
        raise InputError(f"ridge is {ridge!r}; give 'auto' or a finite number of 0 or more.")
    return float(ridge)
