"""The linear probe itself: its weights, the direction of a task, and a file for PyTorch."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from everyprobe.api.audit import classifying
from everyprobe.api.audit.predictions import HeldRows
from everyprobe.core.errors import InputError
from everyprobe.core.options import spelled
from everyprobe.core.types import Floats
from everyprobe.io.saved import container
from everyprobe.probes.interface import Model
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.probes.whitening import FACTOR_CUTOFF
from everyprobe.run.classifying import trained, usual_classifier
from everyprobe.run.runner import Runner
from everyprobe.scores.outcome import Outcome
from everyprobe.scores.tasks import Task, task_weights

Direction = Literal["weights", "pattern"]


def coef_and_intercept(outcome: Outcome, model: Model | None = None) -> tuple[Floats, Floats]:
    """Of the audit's own probe, or of another model of the same features."""
    model = model or outcome.probe.fitted.model
    if not isinstance(model, LinearModel):
        raise InputError(
            f"The {outcome.settings.probe} probe has no weights on the features; take those of "
            "result.linear, or audit with the linear probe."
        )
    n_inputs = len(model.weights)
    intercept = model.centre[n_inputs:] - model.centre[:n_inputs] @ model.weights
    return _with_left_out(model.weights, outcome).T, intercept


def direction(outcome: Outcome, task: Task, kind: Direction) -> Floats:
    factors, n_features = outcome.factors, len(outcome.features.names)
    if isinstance(task, str) and len(levels := factors.members.get(task, [])) > 1:
        if len(levels) > 2:
            raise InputError(
                f"Factor {task!r} has {len(levels):,} classes; name one, as in "
                f"{factors.names[levels[0]]!r}, or weigh two against each other."
            )
        task = factors.names[levels[1]]
    weights = task_weights(task, factors.names)
    if kind == "weights":
        coef = coef_and_intercept(outcome)[0]
        return np.asarray(weights @ coef[:, : coef.shape[1] - len(outcome.controls.names)])
    if outcome.covariances is None:
        raise InputError(
            "This result does not hold the features' covariances; audit complete rows again."
        )
    among_factors = outcome.covariances[-len(weights) :]
    variance = weights @ among_factors @ weights
    if not variance > FACTOR_CUTOFF * weights**2 @ among_factors.diagonal():
        raise InputError("This task's label is constant, so it has no pattern; give another.")
    return _with_left_out(outcome.covariances[:n_features] @ weights / variance, outcome)


def save_probe(outcome: Outcome, path: Path) -> None:
    _write(path, *coef_and_intercept(outcome), outcome.factors.names)


def save_classifier(outcome: Outcome, held: HeldRows, path: Path) -> None:
    """The audit's classifiers each lack a fold, so one is fitted on all the training rows."""
    coef_and_intercept(outcome)  # which refuses a nonlinear probe
    targets = classifying.targets_named(outcome, held.sets(outcome), [*outcome.classes])
    train = held.training
    if not targets:
        raise InputError(
            f"This audit has no accuracy, and so no classifier; name a factor of classes in "
            f"{spelled('categorical')} and leave out any controls, or save the probe."
        )
    classifier = usual_classifier(targets, outcome, train)
    on_all = replace(outcome, plan=outcome.plan.for_test_set())
    parts, names = [], list[str]()
    for one in trained(targets, classifier, on_all, train, Runner(), on_all_rows=False):
        coef, intercept = coef_and_intercept(outcome, one.fitted.model)
        both = np.column_stack([coef, intercept])
        parts += [both] if one.gives_logits else [t.scores_as_weights(both) for t in one.targets]
        names += [f"{target.name}={level}" for target in one.targets for level in target.levels]
    both = np.vstack(parts)
    _write(path, both[:, :-1], both[:, -1], tuple(names))


def check_probe_name(path: Path) -> None:
    if path.suffix.lower() in (".pt", ".pth", ".pkl", ".npy", ".npz"):
        raise InputError(
            f"A probe is saved as safetensors; name it {path.with_suffix('.safetensors')}."
        )


def _write(path: Path, coef: Floats, intercept: Floats, outputs: tuple[str, ...]) -> None:
    """In float64, which `load_state_dict` rounds to the module's own type."""
    check_probe_name(path)
    container.write(path, "probe", {"outputs": outputs}, {"weight": coef, "bias": intercept})


def _with_left_out(by_feature: Floats, outcome: Outcome) -> Floats:
    """With zeros for the columns that the audit left out, so that it fits the input as given."""
    places = np.array(outcome.features.left_out_at, int)
    return np.insert(by_feature, places - np.arange(len(places)), 0.0, axis=0)
