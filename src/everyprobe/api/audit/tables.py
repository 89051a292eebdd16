"""An audit's tables and settings as text, the same in the terminal and on the page."""

import math
from collections.abc import Mapping

import numpy as np

from everyprobe._version import __version__
from everyprobe.api.audit import class_wording
from everyprobe.api.audit.classifying import Classification
from everyprobe.api.audit.result import Audit
from everyprobe.api.audit.task_wording import terms
from everyprobe.api.result import Table, table_of
from everyprobe.core.errors import counted
from everyprobe.report import phrases
from everyprobe.report.phrases import factor_label, fixed, signed, span

THRESHOLD_NOTE = (
    "The task is to tell whether a label lies above its mean. The implied error, arccos(rho) / pi, "
    "assumes that label and prediction are jointly Gaussian; the measured one assumes nothing."
)


@table_of.register
def factor_table(audit: Audit) -> Table:
    """The lowest R² first or, where leaks are the question, the highest."""
    r2, intervals, more = audit.r2, audit.r2_ci, label_columns(audit)
    task, leak = audit._task_in_question, audit.settings.leak

    def order(factor: str) -> float:
        if math.isnan(r2[factor]):
            return math.inf
        return -r2[factor] if leak else r2[factor]

    rows = [
        [
            factor_label(factor),
            fixed(r2[factor], 3),
            span(intervals[factor]),
            *(column[factor] for column in more.values()),
            _weight(audit, task, factor),
        ]
        for factor in sorted(r2, key=order)
    ]
    last = f"Weight in {'best' if leak else 'worst'} task"
    return ["Factor", "R²", "95% interval", *more, last], rows


def label_columns(audit: Audit) -> dict[str, dict[str, str]]:
    """What noise, controls and gaps add to the table of the factors, by heading and by factor."""
    figures = {
        "Ceiling": audit.ceiling,
        "Denoised R²": audit.denoised.r2 if audit.denoised else None,
        "Controls' R²": audit.controls_r2,
    }
    columns = {
        heading: {factor: fixed(r2, 3) for factor, r2 in by_factor.items()}
        for heading, by_factor in figures.items()
        if by_factor
    }
    if audit._residuals.observed is not None:
        columns["Labelled"] = {
            name: f"{share:.0%}" for name, share in audit._share_labelled.items()
        }
    return columns


def blind_spot_table(audit: Audit) -> Table:
    both = audit.linear, audit
    rows = [
        [terms(spot.task, audit, both), fixed(spot.linear_r2), fixed(spot.nonlinear_r2), spot.kind]
        for spot in audit.blind_spots
    ]
    return ["Task", "Linear R²", "Nonlinear R²", "Kind"], rows


def class_table(classification: Classification) -> Table:
    by_name = {
        f"{factor}, {probe}{'' if scores.converged else ' (unconverged)'}": scores
        for factor, by_probe in classification.classes.items()
        for probe, scores in by_probe.items()
    }
    header, rows = class_wording.score_table(by_name, "Factor and probe")
    for row, scores in zip(rows, by_name.values(), strict=True):
        row[-1] = " and ".join(scores.hardest_pair or ())
    return [*header[:-1], "Hardest pair"], rows


def threshold_table(classification: Classification) -> Table:
    errors = classification.thresholds
    by_task = np.column_stack([errors.correlation, errors.gaussian, errors.measured])
    worst, sampled = by_task[0], by_task[1:]
    figures = {
        "The worst task": worst,
        f"Mean of {len(sampled)} sampled tasks": sampled.mean(axis=0),
        "The sampled task with most errors": sampled[errors.measured[1:].argmax()],
    }
    rows = [[name, *(fixed(value, 3) for value in row)] for name, row in figures.items()]
    return ["Thresholded", "Correlation", "Error if Gaussian", "Measured error"], rows


def limit(audit: Audit) -> str:
    """The limit on the best R², rounded up."""
    value = audit.best_r2_limit
    return "none" if value is None else fixed(float(np.ceil(1000 * value)) / 1000, 3)


def evaluation(audit: Audit) -> str:
    plan, diagnostics = audit._outcome.plan, audit._outcome.diagnostics
    rows = counted(audit.n_rows, "row" if audit._residuals.weights is None else "weighted row")
    if part := audit._outcome.part:
        rows += f" of {part}"
    if plan.on_test_set:
        return f"{rows}{'' if part else ' of a test set'}, after fitting on {diagnostics.n_train:,}"
    if plan.in_sample:
        return f"{rows}, in sample"
    return f"{rows}, held out in {diagnostics.n_folds} {plan.kind} folds"


def penalty(audit: Audit) -> str:
    low, high = (f"{ridge:g}".replace("inf", "infinite") for ridge in audit.penalties[[0, -1]])
    text = low if low == high else f"{low} to {high}"
    if np.isnan(audit.ridge):
        text = "none"
    elif isinstance(audit.settings.ridge, str):
        text += f" ({audit.settings.ridge})"
    if controls_ridge := audit._outcome.tuning.controls_ridge:
        text += f", and {controls_ridge:g} for the controls"
    if description := audit._outcome.probe.fitted.model.description:
        text += f", {description}"
    return text


def shared_settings(audit: Audit) -> dict[str, str]:
    """Those that all the representations of a comparison share."""
    settings = audit.settings
    return {
        "scored on": evaluation(audit),
        "folds": audit._outcome.plan.reason,
        "intercept": "yes" if settings.intercept else "no",
        "standardized": "yes" if settings.standardize else "no",
        "probe": settings.probe,
        "precision": settings.precision,
        "scale": phrases.loss(audit.scale),
        "seed": str(settings.random_state),
        "everyprobe": __version__,
    }


def _weight(audit: Audit, task: Mapping[str, float], factor: str) -> str:
    """A factor's weight in a task. A category shows its heaviest level."""
    name = audit._heaviest_level(task, factor)
    return (
        signed(task[name])
        if name == factor
        else f"{signed(task[name])} ({name[len(factor) + 1 :]})"
    )
