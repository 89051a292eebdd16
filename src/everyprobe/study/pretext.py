"""The study of pretext tasks: self-supervised against supervised error, on known examples."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe import pretext
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_fit_count
from everyprobe.io.safe_csv import write_rows
from everyprobe.study import store, summaries
from everyprobe.study.estimators import build, check_estimator, source_digest, watching
from everyprobe.study.figures.pretext import figures
from everyprobe.study.page import Report, Section
from everyprobe.study.recipes import PRETEXT_REVISION, recipe_of
from everyprobe.study.results import Table
from everyprobe.study.spec import LearnerSpec, PretextSweep, Study
from everyprobe.study.store import Record
from everyprobe.study.summaries import Summary, with_spread

_SMOOTHER = {"smoother": LearnerSpec(estimator="everyprobe.pretext.Smoother")}
_TEST_ROWS = 10_000
_COLUMNS = (
    *("example", "dial", "pairs", "learner", "seed", "labels", "status"),
    *("self_supervised_error", "supervised_error", "population_error", "learned_error"),
    *("self_supervised_accuracy", "supervised_accuracy", "bayes_accuracy", "seconds", "note"),
)
_METHOD = (
    "An error is the mean squared distance from E[Y | X1] on new rows, as a share of its variance. "
    "The population error is that of the best probe on the true E[X2 | X1], and the learned error "
    "that of the best probe on the learned one. The supervised model is the smoother, on the "
    "labelled rows alone."
)


@dataclass(frozen=True)
class Setting:
    example: str
    dial: float
    pairs: int
    labels: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.example}, dial {self.dial:g}"


@dataclass(frozen=True, eq=False)
class PretextFit:
    name: str
    cell: Setting
    learner: LearnerSpec
    seed: int
    code: str

    @cached_property
    def key(self) -> str:
        recipe = recipe_of(self.learner, PRETEXT_REVISION)
        return store.key_of(asdict(self.cell), self.learner, self.seed, self.code, recipe)

    @property
    def n_rows(self) -> int:
        return self.cell.pairs

    def __str__(self) -> str:
        return f"{self.name} on {self.cell}, seed {self.seed}"


def plan(study: Study, sweep: PretextSweep) -> list[PretextFit]:
    learners = study.learners or _SMOOTHER
    axes: list[Any] = [dict.fromkeys(each) for each in (study.seeds, sweep.examples, sweep.dials)]
    check_fit_count(len(learners) * math.prod(map(len, axes)))
    for name, learner in learners.items():
        if unused := sorted(learner.model_fields_set - {"estimator", "settings"}):
            raise InputError(f"learners.{name}.{unused[0]} means nothing here; leave it out.")
        check_estimator(name, learner, "predict")
    labels = tuple(sorted(set(sweep.labels)))
    codes = {name: source_digest(each) for name, each in learners.items()}
    return [
        PretextFit(name, Setting(example, dial, sweep.pairs, labels), each, seed, codes[name])
        for seed, example, dial in itertools.product(*axes)
        for name, each in learners.items()
    ]


def run_fit(fit: PretextFit, folder: Path) -> None:
    cell, seed, classes = fit.cell, fit.seed, fit.cell.example == "classification"
    example = pretext.regression_example(cell.dial)
    if classes:
        example = pretext.classification_example(cell.dial, random_state=seed)
    sizes = cell.pairs, max(cell.labels), _TEST_ROWS
    pairs, (x, _, y), (test, _, truth) = (
        example.sample(n, 3 * seed + at) for at, n in enumerate(sizes)
    )
    f = example.f(test)
    labels = np.eye(f.shape[1])[y] if classes else y  # a few rows may lack a class
    learner = pretext.TwoStepRegressor(build(fit.learner, seed))
    with watching() as facts:
        learner.pretrain(*pairs[:2])
    limits = {
        "population_error": pretext.approximation_error(f, example.psi(test)),
        "learned_error": pretext.approximation_error(f, learner.transform(test)),
        "bayes_accuracy": np.mean(f.argmax(axis=1) == truth) if classes else None,
    }
    models: dict[str, Any] = {"self_supervised": learner}
    models["supervised"] = pretext.Smoother(random_state=seed)
    rows = []
    for count in cell.labels:
        row: dict[str, Any] = {"labels": count} | limits
        for name, model in models.items():
            predictions = model.fit(x[:count], labels[:count]).predict(test)
            row[f"{name}_error"] = pretext.excess_risk(f, predictions)
            if classes:
                row[f"{name}_accuracy"] = np.mean(predictions.argmax(axis=1) == truth)
        rows.append(row)
    store.write(folder, fit, Record(facts, rows))


def conclude(folder: Path, outcomes: Mapping[PretextFit, Record]) -> Report:
    """Write the table."""
    results = Table(
        [
            asdict(fit.cell)
            | {"cell": fit.cell, "learner": fit.name, "seed": fit.seed, "key": fit.key}
            | record.facts
            | row
            for fit, record in outcomes.items()
            for row in record.rows or [{"labels": count} for count in fit.cell.labels]
        ]
    )
    write_rows(folder / "results.csv", _COLUMNS, results.rows)
    scored = results.having("supervised_error")
    cells = scored.where(learner=results.rows[0]["learner"]).groups("cell", "labels").values()
    wins = sum(map(_wins, cells))
    headline = f"Pretraining beats the supervised smoother in {wins} of {len(cells)} settings."
    tables = [_errors(results, name) for name in ("self_supervised_error", "supervised_error")]
    note = "Figures are medians over seeds, ± half their range."
    section = Section("pretext", _overview(results), list(figures(scored)), tables, note)
    return Report(summaries.of_fits(results, headline, {}), _METHOD, [section], results)


def _wins(seeds: Table) -> bool:
    return seeds.median("self_supervised_error") < seeds.median("supervised_error")


def _overview(results: Table) -> Summary:
    lines = []
    for (learner, cell), own in results.groups("learner", "cell").items():
        ahead = [count for (count,), seeds in own.groups("labels").items() if _wins(seeds)]
        errors = [with_spread(own, name) for name in ("population_error", "learned_error")]
        lines.append([f"{learner} on {cell}", *errors, ", ".join(map(str, ahead)) or "none"])
    header = ["Cell", "Population error", "Learned error", "Labels at which it wins"]
    return Summary("Medians over seeds", header, lines)


def _errors(results: Table, column: str) -> Summary:
    counts = results.distinct("labels")
    lines = [
        [f"{learner} on {cell}", *(with_spread(own.where(labels=n), column) for n in counts)]
        for (learner, cell), own in results.groups("learner", "cell").items()
    ]
    title = column.replace("self_", "self-").replace("_", " ").capitalize()
    return Summary(title, ["Cell", *(f"{count:,} labels" for count in counts)], lines)
