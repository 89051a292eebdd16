"""HTML for results: whole pages, and small tables for notebooks."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from everyprobe.api.audit import label_wording as labels
from everyprobe.api.audit.class_tables import ASSUMPTION, Classification
from everyprobe.api.audit.composer import composer
from everyprobe.api.compare import wording as ranking
from everyprobe.api.compare.differences import Difference
from everyprobe.core.errors import by_rank, counted, listing
from everyprobe.report import charts, phrases, verdict
from everyprobe.report.charts import Axis, Bar, Bars
from everyprobe.report.export import TASK_LEVEL
from everyprobe.scores.labels import LabelScores
from everyprobe.scores.predictions import Predictions

if TYPE_CHECKING:
    from jinja2 import Environment

    from everyprobe.metrics import Recovery

_CURVE_POINTS = 60
_MOST_WEIGHTS = 200


def audit_page(
    scores: LabelScores,
    worst_rows: Predictions | None,
    recovery: "Recovery | None",
    classification: Classification | None,
) -> str:
    leak = scores.settings.leak
    ceilings = {name: scores.task_ceiling(name) for name in scores.level_r2 if scores.ceiling}
    return render(
        "audit.html",
        scores=scores,
        subject=phrases.subject(scores.inputs),
        warnings=scores.warnings,
        verdict=verdict.of_audit(scores),
        weights=_weight_bars(
            scores._best_task_standardized if leak else scores.worst_task_standardized
        ),
        limit=labels.limit(scores),
        table=labels.factor_table(scores) if labels.columns(scores) else None,
        failures=_failures(scores, worst_rows)
        if worst_rows and len(worst_rows.rows) and not leak
        else None,
        recovery=recovery,
        classification=classification,
        assumption=ASSUMPTION,
        both_spectra=Axis.around([0, 1, 1 - scores.worst_r2, 1 - scores.linear.worst_r2]),
        r2=_r2_bars(scores.r2, scores.r2_ci, scores.ceiling or {}),
        levels=_r2_bars(scores.level_r2, {}, ceilings) if scores.level_r2 else None,
        spectrum_axis=Axis.around([0, scores.worst_loss, scores.scale != "raw"]),
        spread=_spread(scores),
        whitened=scores.rescale("whitened"),
        composer=composer({"R²": scores}, _audit_presets(scores)),
    )


def comparison_page(compared: ranking.Compared) -> str:
    ranked, pairs = compared._ranked, compared._against_leader
    presets = {f"Worst for {name}": each.worst_task_standardized for name, each in ranked.items()}
    for name, advantage in pairs[0].advantages.items():
        presets[f"Best for {name}"] = advantage.task_standardized
    return render(
        "comparison.html",
        ranked=ranked,
        subject=listing(ranked, 4, str),
        warnings=ranking.warnings(ranked),
        ranking=ranking.ranking_table(compared),
        factors=ranking.factor_table(compared, compared.ranking),
        verdict=ranking.verdict(compared),
        duels=[_duel(pair, compared._any.scale) for pair in pairs],
        composer=composer(ranked, presets),
    )


def audit_table(scores: LabelScores) -> str:
    return render("audit_table.html", scores=scores, verdict=verdict.of_audit(scores))


def comparison_table(compared: ranking.Compared) -> str:
    own = {"ranking": ranking.ranking_table(compared), "verdict": ranking.verdict(compared)}
    return render("comparison_table.html", **own)


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("everyprobe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"say": phrases, "counted": counted, "by_rank": by_rank}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _weight_bars(weights: Mapping[str, float]) -> Bars:
    bars = [
        Bar(phrases.factor_label(name), weight, phrases.signed(weight))
        for name, weight in phrases.by_size(weights)[:_MOST_WEIGHTS]
    ]
    return Bars(charts.symmetric_axis(weights.values()), bars, len(weights) - len(bars))


def _r2_bars(
    r2: Mapping[str, float],
    intervals: Mapping[str, tuple[float, float]],
    ceilings: Mapping[str, float],
) -> Bars:
    bars = [
        Bar(
            phrases.factor_label(name),
            r2[name],
            phrases.fixed(r2[name]),
            intervals.get(name),
            ceilings.get(name, np.nan),
        )
        for name in sorted(r2, key=lambda name: np.nan_to_num(r2[name], nan=np.inf))
    ]
    return Bars(charts.r2_axis(r2.values()), bars)


def _failures(scores: LabelScores, rows: Predictions) -> dict[str, Any]:
    errors, total = rows.worst_task_error, scores.worst_loss * scores.n_rows
    share = min(errors @ errors / total, 1) if total > 0 else 0
    return {
        "rows": rows,
        "errors": errors,
        "high": phrases.ends(scores.worst_task_standardized),
        "share": share if scores._residuals.weights is None else None,
    }


def _spread(scores: LabelScores) -> dict[str, Any]:
    best, worst = scores.spectrum[-1], scores.worst_loss
    across = Axis.around([best, worst], padding=0.04)
    # With many factors the curve is steep in a narrow band, which gets points of its own.
    many = len(scores.spectrum) > _CURVE_POINTS
    band = np.linspace(*scores.task_interval(0.9999), _CURVE_POINTS // (1 + 2 * many))
    losses = np.sort(np.r_[band, np.linspace(best, worst, 0 if many else _CURVE_POINTS // 3)])
    curve = charts.polyline(
        [across.low, best, *losses, across.high], [0, 0, *scores.cdf(losses), 1], across, Axis(0, 1)
    )
    intervals = {
        "Exact": scores.task_interval(TASK_LEVEL),
        "Gaussian": scores.task_interval(TASK_LEVEL, "gaussian"),
        "Sub-Gaussian": scores.task_interval(TASK_LEVEL, "subgaussian"),
    }
    return {"axis": across, "curve": curve, "intervals": intervals, "level": TASK_LEVEL}


def _duel(pair: Difference, scale: str) -> dict[str, Any]:
    gains = -pair.spectrum[::-1]
    return {
        "pair": pair,
        "points": ranking.of_difference(pair, scale),
        "gains": gains,
        "axis": Axis.around([0, *gains], padding=0.05),
        "tasks": {
            name: (_weight_bars(advantage.task_standardized), ranking.holds(advantage))
            for name, advantage in pair.advantages.items()
        },
    }


def _audit_presets(scores: LabelScores) -> dict[str, Mapping[str, float]]:
    whitened = scores.rescale("whitened")
    presets: dict[str, Mapping[str, float]] = {"Worst task": scores.worst_task_standardized}
    if scores.scale != "whitened":
        presets["Lowest R²"] = whitened.worst_task_standardized
    best = {"Best task": scores._best_task_standardized}
    return best | presets if scores.settings.leak else presets | best
