"""Checks of single arguments. Each returns the plain Python value, which JSON can hold."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from everyprobe.core.errors import InputError, listing


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {listing(choices)}.")


def check_test_pair(test: object) -> None:
    if test is not None and (
        not isinstance(test, tuple | list) or len(test) != 2 or any(part is None for part in test)
    ):
        raise InputError("test is not a pair; pass test=(test_features, test_factors).")


def split_test(test: Any) -> tuple[tuple[Any, Any] | None, dict[str, Any]]:
    """The test features and factors, and any mapping of what else goes with those rows."""
    has_more = isinstance(test, tuple | list) and len(test) == 3 and isinstance(test[2], Mapping)
    check_test_pair(test[:2] if has_more else test)
    if test is None:
        return None, {}
    return (test[0], test[1]), dict(test[2]) if has_more else {}


def true_or_false(name: str, value: object) -> bool:
    if type(value).__name__ != "bool":  # NumPy's has this name too, and is slow to import
        raise InputError(f"{name} is {value!r}; pass True or False.")
    return bool(value)


def whole_number(name: str, value: object, least: float, otherwise: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give {otherwise}a whole number of {least} or more.")
    return int(value)


def real_number(name: str, value: object, least: float = -math.inf, otherwise: str = "") -> float:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not real or not math.isfinite(number := float(value)) or number < least:  # type: ignore[arg-type]
        bound = f" of {least:g} or more" if least > -math.inf else ""
        raise InputError(f"{name} is {value!r}; give {otherwise}a finite number{bound}.")
    return number
