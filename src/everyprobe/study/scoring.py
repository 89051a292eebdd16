"""The scores of one learner's features, under two probes.

The held-out probe has an intercept, and is fitted on the training rows. The thesis's has none,
and is fitted on the test rows that it is scored on.
"""

import itertools
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from everyprobe.api.audit.call import audit
from everyprobe.api.audit.result import Audit
from everyprobe.core.types import AnyArray, Floats
from everyprobe.metrics import mcc
from everyprobe.report.export import TASK_LEVEL
from everyprobe.scores.distribution import IntervalMethod
from everyprobe.study import theory, windows
from everyprobe.study.datasets import Rows, targets_of
from everyprobe.study.plan import Cell
from everyprobe.study.store import Record

HELD_OUT, THESIS = "held-out", "thesis"
PROBE_SCORES = ("worst_r2", "mean_r2", "worst_loss", "worst_task_r2", "expected_loss")
WATCHED = (*PROBE_SCORES, "mcc")  # to tell whether a fit has stopped moving
INTERVALS: tuple[IntervalMethod, ...] = get_args(IntervalMethod)

_BINS = 48
_SPREAD = 4  # deviations of the label that its histogram spans, either way

Pair = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Features:
    rows: Rows
    learned: Floats
    final: Floats  # after ICA, for a learner that asks for it


def score(
    record: Record, cell: Cell, seed: int, split: str, train: Features, test: Features
) -> None:
    """Add to the record a row of scores for each target, and the arrays for its figures."""
    for target in targets_of(cell):
        z, test_z = train.rows.target(target), test.rows.target(target)
        held_out = _held_out((train.final, z), (test.final, test_z))
        in_sample = _in_sample((test.learned, test_z))
        row = (
            {"split": split, "target": target}
            | _figures(held_out)
            | _figures(in_sample, "thesis_{}")
        )
        if train.final is not train.learned:
            before = _held_out((train.learned, z), (test.learned, test_z))
            row |= _figures(before, "{}_before_ica")
        task = np.array([*held_out.worst_task.values()])
        labels, predictions = test_z @ task, held_out.predict(test.final) @ task
        row |= {"label_variance": labels.var(), "prediction_variance": predictions.var()}
        row["mcc"] = mcc(test.final, test_z, "rdc", random_state=seed).score
        row["mcc_pearson"] = mcc(test.final, test_z).score
        arrays = _histograms(labels, predictions) | {
            "source_loss": np.array([held_out.loss(source) for source in np.eye(z.shape[1])]),
            "source_r2": np.array([*held_out.r2.values()]),
        }
        if cell.theory:
            matrix = theory.refitted_residuals((train.final, z), (test.final, test_z))
            rng = np.random.default_rng(seed)
            arrays["ascent"] = theory.ascent(matrix, rng)
            arrays["mean"] = theory.running_mean(matrix, rng)
            row["ascent_worst_loss"] = arrays["ascent"][-1].min()
            row["sampled_expected_loss"] = arrays["mean"][-1]
        record.rows.append(row | {"loss_variance": held_out.loss_variance})
        record.arrays |= {f"{split}/{target}/{name}": array for name, array in arrays.items()}
        if target == "z" and cell.instruments:
            tasks = _window_tasks(cell, train, test, {HELD_OUT: held_out, THESIS: in_sample})
            record.windows += [{"split": split} | window_task for window_task in tasks]


def _held_out(train: Pair, test: Pair) -> Audit:
    return audit(*train, test=test, ridge=0, scale="raw", split="shuffled", as_is="*")


def _in_sample(test: Pair) -> Audit:
    return audit(*test, cv=None, ridge=0, intercept=False, scale="raw", as_is="*")


def _figures(result: Audit, pattern: str = "{}") -> dict[str, Any]:
    return {pattern.format(name): getattr(result, name) for name in PROBE_SCORES}


def _histograms(labels: Floats, predictions: Floats) -> dict[str, AnyArray]:
    edges = labels.mean() + labels.std() * np.linspace(-_SPREAD, _SPREAD, _BINS + 1)
    return {
        "bins": (edges[1:] + edges[:-1]) / 2,
        "labels": np.histogram(labels, edges)[0] / len(labels),
        "predictions": np.histogram(predictions, edges)[0] / len(labels),
    }


def _window_tasks(
    cell: Cell, train: Features, test: Features, on_sources: dict[str, Audit]
) -> list[dict[str, Any]]:
    labels, test_labels = train.rows.window_labels, test.rows.window_labels
    assert labels is not None
    assert test_labels is not None
    on_labels = {
        HELD_OUT: _held_out((train.final, labels), (test.final, test_labels)),
        THESIS: _in_sample((test.learned, test_labels)),
    }
    bounds = np.asarray(on_sources[THESIS].loss_bound(test_labels))
    rows = []
    for probe, linear in on_sources.items():
        limits = {"expected_loss": linear.expected_loss, "worst_loss": linear.worst_loss}
        for method in INTERVALS:
            low, high = linear.task_interval(TASK_LEVEL, method)
            limits |= {f"{method}_low": low, f"{method}_high": high}
        names = itertools.product(windows.TASKS, cell.instruments)
        for at, (task, instrument) in enumerate(names):
            label = np.eye(len(bounds))[at]
            rows.append(
                {
                    "probe": probe,
                    "task": task,
                    "instrument": instrument,
                    "loss": on_labels[probe].loss(label),
                    "r2": on_labels[probe].task_r2(label),
                    **limits,
                    "bound": bounds[at] if probe == THESIS else None,
                }
            )
    return rows
