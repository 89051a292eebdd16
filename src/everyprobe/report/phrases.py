"""Numbers and tasks as people read them."""

import math
import re
from collections.abc import Mapping

from everyprobe.core.errors import counted

_TYPE_NAME = re.compile(
    r"ndarray|memmap|list|tuple|dict|Series|\w*(Frame|Tensor|Table|Batch|Array(Impl)?|_array|_matrix)"
)
_MOST_TERMS = 4
_SMALL_WEIGHT = 0.25  # of the largest


def fixed(value: float, digits: int = 2) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:z.{digits}f}" if abs(value) < 1e4 else f"{value:.2g}"


def signed(value: float, digits: int = 2) -> str:
    return ("+" if round(value, digits) > 0 else "") + fixed(value, digits)


def figure(value: float) -> str:
    """A loss, whose size depends on the scale."""
    return "undefined" if math.isnan(value) else f"{value:z.4g}"


def span(ends: tuple[float, float], digits: int = 2) -> str:
    if math.isnan(ends[0]):
        return "undefined"
    return f"{fixed(ends[0], digits)} to {fixed(ends[1], digits)}"


def figure_span(ends: tuple[float, float]) -> str:
    return "undefined" if math.isnan(ends[0]) else f"{figure(ends[0])} to {figure(ends[1])}"


def loss(scale: str) -> str:
    """What a loss is, for wherever one is shown."""
    meaning = {
        "whitened": "every task is scaled to variance 1, so a loss is 1 - R²",
        "raw": "a loss is a mean squared error in the factors' own units",
    }.get(scale, "a loss is a mean squared error on standardized factors")
    return (
        f"In the {scale} scale {meaning}. The expected loss is that of a random mix of the factors."
    )


def subject(inputs: Mapping[str, str], key: str = "features") -> str:
    """What was scored, unless it has no name but its type's."""
    origin = inputs.get(key, "").rsplit(": ", 1)[0]
    return "" if _TYPE_NAME.fullmatch(origin) else origin


def factor_label(name: str) -> str:
    return f"factor {name}" if name.isdigit() else name


def by_size(weights: Mapping[str, float]) -> list[tuple[str, float]]:
    return sorted(weights.items(), key=lambda item: -abs(item[1]))


def leading_positive(weights: Mapping[str, float]) -> dict[str, float]:
    """A task is the same with every sign turned over."""
    sign = math.copysign(1, by_size(weights)[0][1])
    return {name: sign * weight for name, weight in weights.items()}


def task(weights: Mapping[str, float]) -> str:
    """The leading terms of a task on standardized factors."""
    leading = _leading(weights)
    text = " ".join(
        f"{'-' if weight < 0 else '+'} {abs(weight):.2f} × {factor_label(name)}"
        for name, weight in leading
    ).removeprefix("+ ")
    n_smaller = sum(abs(weight) >= 0.005 for _, weight in by_size(weights)[len(leading) :])
    return f"{text}, and {counted(n_smaller, 'smaller weight')}" if n_smaller else text


def ends(weights: Mapping[str, float]) -> str:
    """What a high label means."""
    terms = _leading(weights)
    return ", ".join(
        f"{'more' if weight > 0 else 'less'} {factor_label(name)}" for name, weight in terms
    )


def _leading(weights: Mapping[str, float]) -> list[tuple[str, float]]:
    terms = by_size(weights)[:_MOST_TERMS]
    return [term for term in terms if abs(term[1]) >= _SMALL_WEIGHT * abs(terms[0][1])]
