"""Numbers, tasks and settings as people read them."""

import math
import re
from collections.abc import Mapping

from everyprobe._version import __version__
from everyprobe.core.errors import counted
from everyprobe.scores.summary import Scores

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
    own = {
        "whitened": "every task is scaled to variance 1, so a loss is 1 - R²",
        "raw": "a loss is a mean squared error in the factors' own units",
    }.get(scale, "a loss is a mean squared error on standardized factors")
    return f"In the {scale} scale {own}. The expected loss is that of a random mix of the factors."


def subject(inputs: Mapping[str, str], key: str = "features") -> str:
    """What was scored, unless it has no name but its type's."""
    origin = inputs.get(key, "").rsplit(": ", 1)[0]
    return "" if _TYPE_NAME.fullmatch(origin) else origin


def factor_label(name: str) -> str:
    return f"factor {name}" if name.isdigit() else name


def by_size(weights: Mapping[str, float]) -> list[tuple[str, float]]:
    return sorted(weights.items(), key=lambda item: -abs(item[1]))


def task(weights: Mapping[str, float]) -> str:
    """The leading terms of a task on standardized factors."""
    terms = by_size(weights)
    leading = [
        term for term in terms[:_MOST_TERMS] if abs(term[1]) >= _SMALL_WEIGHT * abs(terms[0][1])
    ]
    text = " ".join(
        f"{'-' if weight < 0 else '+'} {abs(weight):.2f} × {factor_label(name)}"
        for name, weight in leading
    ).removeprefix("+ ")
    rest = sum(abs(weight) >= 0.005 for _, weight in terms[len(leading) :])
    return f"{text}, and {counted(rest, 'smaller weight')}" if rest else text


def ends(weights: Mapping[str, float]) -> str:
    """What a high label means."""
    terms = by_size(weights)[:_MOST_TERMS]
    leading = [(name, own) for name, own in terms if abs(own) >= _SMALL_WEIGHT * abs(terms[0][1])]
    return ", ".join(f"{'more' if own > 0 else 'less'} {factor_label(k)}" for k, own in leading)


def weight(scores: Scores, weights: Mapping[str, float], factor: str) -> str:
    """A factor's weight in a task. A category shows its heaviest level."""
    names = [scores.factor_names[at] for at in scores._factors.members[factor]]
    name = max(names, key=lambda name: abs(weights[name]))
    return signed(weights[name]) + ("" if name == factor else f" ({name[len(factor) + 1 :]})")


def evaluation(scores: Scores) -> str:
    settings, diagnostics = scores.settings, scores._solution.diagnostics
    rows = counted(scores.n_rows, "row" if scores._residuals.weights is None else "weighted row")
    if settings.test_set:
        return f"{rows} of a test set, after fitting on {diagnostics.n_train:,}"
    if settings.in_sample:
        return f"{rows}, in sample"
    kind: str = settings.split
    if settings.cv == "labels":
        kind = "given"
    elif settings.grouped:
        kind = "grouped" if settings.split == "shuffled" else "blocked, grouped"
    return f"{rows}, held out in {diagnostics.n_folds} {kind} folds"


def penalty(scores: Scores) -> str:
    kernel = ""
    if own := scores._solution.probe.kernel:
        ranked = " on normal scores" if own.scaling.knots.size else ""
        kernel = f", rbf bandwidth {own.bandwidth:.3g}{ranked}"
    low, high = (f"{each:g}".replace("inf", "infinite") for each in scores.penalties[[0, -1]])
    chosen = f" ({scores.settings.ridge})" if isinstance(scores.settings.ridge, str) else ""
    controls = (
        f", and {other:g} for the controls" if (other := scores._solution.controls_ridge) else ""
    )
    return f"{low if low == high else f'{low} to {high}'}{chosen}{controls}{kernel}"


def blind_spot_table(scores: Scores) -> tuple[list[str], list[list[str]]]:
    rows = [
        [task(spot.task), fixed(spot.linear_r2), fixed(spot.nonlinear_r2), spot.kind]
        for spot in scores.blind_spots
    ]
    return ["Task", "Linear R²", "Nonlinear R²", "Kind"], rows


def provenance(scores: Scores) -> dict[str, str]:
    """The settings that all the representations of a comparison share."""
    return {
        "scored on": evaluation(scores),
        "intercept": "yes" if scores.settings.intercept else "no",
        "standardized": "yes" if scores.settings.standardize else "no",
        "probe": scores.settings.probe,
        "precision": scores.settings.precision,
        "scale": loss(scores.scale),
        "seed": str(scores.settings.random_state),
        "everyprobe": __version__,
    }


def worst_r2_interval(scores: Scores) -> tuple[float, float]:
    low, high = scores.rescale("whitened").worst_loss_ci
    return 1 - high, 1 - low
