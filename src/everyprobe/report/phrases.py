"""Numbers and tasks as people read them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product

from everyprobe.core.errors import counted

_TYPE_NAME = re.compile(
    r"ndarray|memmap|list|tuple|dict|Series|\w*(Frame|Tensor|Table|Batch|Array(Impl)?|_array|_matrix)"
)
_MOST_LEADING = 4
_MOST_TERMS = 12  # more cannot be read as a sentence
_DIGITS = 2, 3, 4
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


def task(
    weights: Mapping[str, float], gives_figure: Callable[[Mapping[str, float]], bool] | None = None
) -> str:
    """The leading terms of a task on standardized factors.

    Where factors are correlated, a small weight or a third digit can move the R² far. So terms and
    digits are added until `gives_figure` accepts the weights as they are printed. Without it, no
    visible term is left out.
    """
    terms, n_leading = by_size(weights), len(_leading(weights))
    n_visible = sum(bool(round(weight, _DIGITS[0])) for _, weight in terms)
    for digits, count in product(_DIGITS, range(n_leading, min(len(terms), _MOST_TERMS) + 1)):
        printed = {name: round(weight, digits) for name, weight in terms[:count]}
        if gives_figure(printed) if gives_figure else count >= n_visible:
            return _written(terms, count, digits)
    text = _written(terms, n_leading, _DIGITS[0])
    return f"{text} that the figure needs too" if len(terms) > _MOST_TERMS else text


def _written(terms: Sequence[tuple[str, float]], count: int, digits: int) -> str:
    visible = [term for term in terms if round(term[1], digits)]
    text = " ".join(
        f"{'-' if weight < 0 else '+'} {abs(weight):.{digits}f} × {factor_label(name)}"
        for name, weight in visible[:count]
    ).removeprefix("+ ")
    n_smaller = len(visible[count:])
    return f"{text}, and {counted(n_smaller, 'smaller weight')}" if n_smaller else text


def ends(weights: Mapping[str, float]) -> str:
    """What a high label means."""
    terms = _leading(weights)
    return ", ".join(
        f"{'more' if weight > 0 else 'less'} {factor_label(name)}" for name, weight in terms
    )


def _leading(weights: Mapping[str, float]) -> list[tuple[str, float]]:
    terms = by_size(weights)[:_MOST_LEADING]
    return [term for term in terms if abs(term[1]) >= _SMALL_WEIGHT * abs(terms[0][1])]
