"""The study of pretext tasks: self-supervised against supervised error, on known examples."""

import itertools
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
from everyprobe.report.verdict import Tone, Verdict
from everyprobe.study import store, wording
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
    "example",
    "dial",
    "pairs",
    "learner",
    "seed",
    "labels",
    "status",
    "self_supervised_error",
    "supervised_error",
    "population_error",
    "learned_error",
    "self_supervised_accuracy",
    "supervised_accuracy",
    "bayes_accuracy",
    "seconds",
    "note",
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
    seeds = dict.fromkeys(study.seeds)
    examples = dict.fromkeys(sweep.examples)
    dials = dict.fromkeys(sweep.dials)
    check_fit_count(len(learners) * len(seeds) * len(examples) * len(dials))
    for name, learner in learners.items():
        if unused := sorted(learner.model_fields_set - {"estimator", "settings"}):
            raise InputError(f"learners.{name}.{unused[0]} means nothing here; leave it out.")
        check_estimator(name, learner, "predict")
    labels = tuple(sorted(set(sweep.labels)))
    codes = {name: source_digest(learner) for name, learner in learners.items()}
    cells = [Setting(example, dial, sweep.pairs, labels) for example in examples for dial in dials]
    return [
        PretextFit(name=name, cell=cell, learner=learners[name], seed=seed, code=codes[name])
        for seed, cell, name in itertools.product(seeds, cells, learners)
    ]


def run_fit(fit: PretextFit, folder: Path) -> None:
    cell, seed = fit.cell, fit.seed
    is_classes = cell.example == "classification"
    if is_classes:
        example = pretext.classification_example(cell.dial, random_state=seed)
    else:
        example = pretext.regression_example(cell.dial)
    unlabelled_x1, unlabelled_x2, _ = example.sample(cell.pairs, 3 * seed)
    x, _, y = example.sample(max(cell.labels), 3 * seed + 1)
    test, _, truth = example.sample(_TEST_ROWS, 3 * seed + 2)
    f = example.f(test)
    labels = np.eye(f.shape[1])[y] if is_classes else y  # a few rows may lack a class
    learner = pretext.TwoStepRegressor(build(fit.learner, seed))
    with watching() as facts:
        learner.pretrain(unlabelled_x1, unlabelled_x2)
    limits = {
        "population_error": pretext.approximation_error(f, example.psi(test)),
        "learned_error": pretext.approximation_error(f, learner.transform(test)),
        "bayes_accuracy": np.mean(f.argmax(axis=1) == truth) if is_classes else None,
    }
    models: dict[str, Any] = {
        "self_supervised": learner,
        "supervised": pretext.Smoother(random_state=seed),
    }
    rows = []
    for count in cell.labels:
        row: dict[str, Any] = {"labels": count} | limits
        for name, model in models.items():
            predictions = model.fit(x[:count], labels[:count]).predict(test)
            row[f"{name}_error"] = pretext.excess_risk(f, predictions)
            if is_classes:
                row[f"{name}_accuracy"] = np.mean(predictions.argmax(axis=1) == truth)
        rows.append(row)
    store.write(folder, fit, Record(facts, rows))


def conclude(folder: Path, outcomes: Mapping[PretextFit, Record]) -> Report:
    """Write the table."""
    rows = []
    for fit, record in outcomes.items():
        about = {"cell": fit.cell, "learner": fit.name, "seed": fit.seed, "key": fit.key}
        scores = record.rows or [{"labels": count} for count in fit.cell.labels]
        rows += [asdict(fit.cell) | about | record.facts | row for row in scores]
    results = Table(rows)
    write_rows(folder / "results.csv", _COLUMNS, results.rows)
    scored = results.having("supervised_error")
    cells = scored.where(learner=results.rows[0]["learner"]).groups("cell", "labels").values()
    wins = sum(map(_wins, cells))
    tone: Tone = "good" if wins == len(cells) else "fair"  # the dial is meant to make it lose
    headline = f"Pretraining beats the supervised smoother in {wins} of {len(cells)} settings."
    tables = [_errors(results, name) for name in ("self_supervised_error", "supervised_error")]
    note = "Figures are medians over seeds, ± half their range."
    section = Section(
        name="pretext",
        overview=_overview(results),
        figures=list(figures(scored)),
        tables=tables,
        table_note=note,
    )
    return Report(
        verdict=wording.of_fits(results, Verdict(tone, headline, {})),
        method=_METHOD,
        sections=[section],
        results=results,
    )


def _wins(seeds: Table) -> bool:
    return seeds.median("self_supervised_error") < seeds.median("supervised_error")


def _overview(results: Table) -> Summary:
    lines = []
    for (learner, cell), rows in results.groups("learner", "cell").items():
        ahead = [count for count, seeds in rows.by("labels").items() if _wins(seeds)]
        errors = [with_spread(rows, name) for name in ("population_error", "learned_error")]
        lines.append([f"{learner} on {cell}", *errors, ", ".join(map(str, ahead)) or "none"])
    header = ["Cell", "Population error", "Learned error", "Labels at which it wins"]
    return Summary("Medians over seeds", header, lines)


def _errors(results: Table, column: str) -> Summary:
    counts = results.distinct("labels")
    lines = [
        [f"{learner} on {cell}", *(with_spread(rows.where(labels=n), column) for n in counts)]
        for (learner, cell), rows in results.groups("learner", "cell").items()
    ]
    title = column.replace("self_", "self-").replace("_", " ").capitalize()
    return Summary(title, ["Cell", *(f"{count:,} labels" for count in counts)], lines)
