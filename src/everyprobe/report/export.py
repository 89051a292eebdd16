"""Results as strict JSON values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from typing import Any, get_args

import numpy as np

from everyprobe._version import __version__
from everyprobe.api.compare.differences import Difference
from everyprobe.api.compare.standings import Standings
from everyprobe.report import verdict
from everyprobe.scores.distribution import IntervalMethod
from everyprobe.scores.labels import LabelScores

FORMAT_VERSION = 1
TASK_LEVEL = 0.99

_STAMP = {"format_version": FORMAT_VERSION, "everyprobe_version": __version__}
_FIELDS = (
    "scale",
    "worst_loss",
    "worst_loss_ci",
    "worst_loss_confirmed",
    "expected_loss",
    "loss_variance",
    "spectrum",
    "worst_r2",
    "worst_task_r2",
    "mean_r2",
    "r2",
    "r2_ci",
    "level_r2",
    "worst_task",
    "worst_task_standardized",
    "best_r2",
    "best_task",
    "best_r2_limit",
    "best_r2_limit_reason",
    "ceiling",
    "controls_r2",
    "ridge",
    "penalties",
    "n_rows",
    "n_dropped",
    "n_features",
    "factor_names",
    "warnings",
    "settings",
    "inputs",
)


def of_audit(scores: LabelScores) -> dict[str, Any]:
    intervals = {name: scores.task_interval(TASK_LEVEL, name) for name in get_args(IntervalMethod)}
    return document(
        verdict=str(verdict.of_audit(scores)),
        **{name: getattr(scores, name) for name in _FIELDS},
        denoised=scores.denoised and of_audit(scores.denoised),
        weighted=scores._residuals.weights is not None,
        share_labelled=scores._share_labelled,
        task_interval={"level": TASK_LEVEL, **intervals},
        **(_nonlinear(scores) if scores.settings.probe == "rbf" else {}),
    )


def _nonlinear(scores: LabelScores) -> dict[str, Any]:
    linear = of_audit(scores.linear)
    return {"bandwidth": scores.bandwidth, "blind_spots": scores.blind_spots, "linear": linear}


def of_comparison(
    compared: Standings[LabelScores], pairs: Sequence[Difference], words: str
) -> dict[str, Any]:
    derived, measures = ("winner", "dominant", "directions_won"), ("mean", "worst")
    return document(
        verdict=words,
        rank_by=compared.rank_by,
        ranking=compared.ranking,
        best={by: compared.best(by) for by in measures},
        tied={by: compared.tied(by) for by in measures},
        winners=compared.winners,
        differences=[asdict(pair) | {key: getattr(pair, key) for key in derived} for pair in pairs],
        audits={name: of_audit(scores) for name, scores in compared._ranked.items()},
    )


def document(**fields: Any) -> dict[str, Any]:
    return _STAMP | {name: plain(value) for name, value in fields.items()}


def plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
