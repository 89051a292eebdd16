"""An audit's report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from everyprobe.api.audit import class_wording, slice_wording, tables, wording
from everyprobe.api.audit.composer import composer
from everyprobe.api.audit.predictions import worst_rows
from everyprobe.api.audit.result import Audit
from everyprobe.api.result import page_of
from everyprobe.report import charts, phrases
from everyprobe.report.charts import Axis, Bar, Bars
from everyprobe.report.export import TASK_LEVEL
from everyprobe.report.pages import render

_CURVE_POINTS = 60
_MOST_WEIGHTS = 200
_MOST_READOUTS = 12


@page_of.register
def page(audit: Audit, recovery: bool = False, classification: bool = False) -> str:
    leak = audit.settings.leak
    ceilings = {name: audit.task_ceiling(name) for name in audit.level_r2 if audit.ceiling}
    return render(
        "audit.html",
        audit=audit,
        whitened=audit.rescale("whitened"),
        tables=tables,
        of_classes=class_wording,
        subject=phrases.subject(audit.inputs),
        warnings=audit.warnings,
        verdict=wording.verdict(audit),
        weights=weight_bars(audit._task_in_question),
        slices=slice_wording.table(audit) if audit._outcome.slices else None,
        failures=_failures(audit),
        recovery=_recovery(audit) if recovery else None,
        classification=audit._classification if classification else None,
        both_spectra=Axis.around([0, 1, 1 - audit.worst_r2, 1 - audit.linear.worst_r2]),
        r2=_r2_bars(audit.r2, audit.r2_ci, audit.ceiling or {}, leak),
        levels=_r2_bars(audit.level_r2, {}, ceilings, leak) if audit.level_r2 else None,
        spectrum_axis=Axis.around([0, audit.worst_loss, 0 if audit.scale == "raw" else 1]),
        spread=_spread(audit),
        composer=composer({"R²": audit, **_some_slices(audit)}, _presets(audit)),
        settings={**audit.inputs, "ridge": tables.penalty(audit), **tables.shared_settings(audit)},
    )


def weight_bars(weights: Mapping[str, float]) -> Bars:
    bars = [
        Bar(phrases.factor_label(name), weight, phrases.signed(weight))
        for name, weight in phrases.by_size(weights)[:_MOST_WEIGHTS]
    ]
    return Bars(charts.symmetric_axis(weights.values()), bars, len(weights) - len(bars))


def _r2_bars(
    r2: Mapping[str, float],
    intervals: Mapping[str, tuple[float, float]],
    ceilings: Mapping[str, float],
    highest_first: bool,
) -> Bars:
    sign = -1 if highest_first else 1
    bars = [
        Bar(
            phrases.factor_label(name),
            r2[name],
            phrases.fixed(r2[name]),
            intervals.get(name),
            ceilings.get(name, np.nan),
        )
        for name in sorted(r2, key=lambda name: np.nan_to_num(sign * r2[name], nan=np.inf))
    ]
    return Bars(charts.r2_axis(r2.values()), bars)


def _failures(audit: Audit) -> dict[str, Any] | None:
    """The rows on which the worst task fails most. Those on a cluster would all be fetched."""
    if audit._rows is None or audit._rows.on_cluster:
        return None
    rows = worst_rows(audit._outcome, audit._rows.scored)
    if audit.settings.leak or not len(rows.rows):
        return None
    errors, total = rows.worst_task_error, audit.worst_loss * audit.n_rows
    share = min(errors @ errors / total, 1) if total > 0 else 0
    return {
        "rows": rows,
        "errors": errors,
        "high": phrases.ends(audit.worst_task_standardized),
        "share": share if audit._residuals.weights is None else None,
    }


def _spread(audit: Audit) -> dict[str, Any]:
    best, worst = audit.spectrum[-1], audit.worst_loss
    across = Axis.around([best, worst], padding=0.04)
    # With many factors the curve is steep in a narrow band, which gets points of its own.
    many = len(audit.spectrum) > _CURVE_POINTS
    n_in_band = _CURVE_POINTS // 3 if many else _CURVE_POINTS
    band = np.linspace(*audit.task_interval(0.9999), n_in_band)
    losses = np.sort(np.r_[band, np.linspace(best, worst, 0 if many else _CURVE_POINTS // 3)])
    curve = charts.polyline(
        [across.low, best, *losses, across.high], [0, 0, *audit.cdf(losses), 1], across, Axis(0, 1)
    )
    intervals = {
        "Exact": audit.task_interval(TASK_LEVEL),
        "Gaussian": audit.task_interval(TASK_LEVEL, "gaussian"),
        "Sub-Gaussian": audit.task_interval(TASK_LEVEL, "subgaussian"),
    }
    return {"axis": across, "curve": curve, "intervals": intervals, "level": TASK_LEVEL}


def _some_slices(audit: Audit) -> dict[str, Audit]:
    """Those that the sliders score too: all of a few, or the weakest."""
    parts = [part for part in audit._outcome.slices if part.residuals is not None]
    by_name = {f"in {part.name}": audit.slices[audit._key_of(part)] for part in parts}
    weakest = sorted(by_name, key=lambda name: by_name[name].mean_r2)[:_MOST_READOUTS]
    return {name: one for name, one in by_name.items() if name in weakest}


def _presets(audit: Audit) -> dict[str, Mapping[str, float]]:
    whitened = audit.rescale("whitened")
    presets: dict[str, Mapping[str, float]] = {"Worst task": audit.worst_task_standardized}
    if audit.scale != "whitened":
        presets["Lowest R²"] = whitened.worst_task_standardized
    best = {"Best task": audit._best_task_standardized}
    return best | presets if audit.settings.leak else presets | best


def _recovery(audit: Audit) -> Any:
    from everyprobe import metrics  # slow to import

    rows, seed = audit._held_rows().scored, audit.settings.random_state
    return metrics.recovery(rows.representation, rows.factors, random_state=seed)
