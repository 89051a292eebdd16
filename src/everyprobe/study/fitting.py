"""One fit, from its cell to its record. This is what a worker runs."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import FastICA

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Floats
from everyprobe.io.sources.arrays import as_columns
from everyprobe.metrics import mcc
from everyprobe.rows import Standard
from everyprobe.study import store
from everyprobe.study.datasets import Dataset, Rows, dataset
from everyprobe.study.estimators import build, watching
from everyprobe.study.plan import Fit
from everyprobe.study.scoring import WATCHED, Features, score
from everyprobe.study.spec import SENSORS
from everyprobe.study.store import Record

_ICA_ROWS = 100_000
_MOST_MOVEMENT = 0.02  # of a steady score
# How much of the signals a record keeps, for the report to play and to draw.
_HEARD_SEGMENTS = 4
_DRAWN_SEGMENTS = 8
_DRAWN_CHANNELS = 10
_DRAWN_POINTS = 512


def run_fit(fit: Fit, folder: Path) -> None:
    data = dataset(fit.cell, fit.seed, fit.sound)
    ours = fit.learner.estimator.startswith("everyprobe.learn.")
    resuming = {"checkpoint": store.checkpoint_path(folder, fit)} if ours else {}
    estimator = build(fit.learner, fit.seed, **resuming)
    with watching() as facts:
        estimator.fit(*_inputs(fit, data.train))
    if ours:
        estimator.save(store.learner_path(folder, fit))
        facts["steps"] = int(estimator.history_["step"][-1])
    record = _scored(fit, data, estimator)
    if earlier := getattr(estimator, "_earlier", lambda: None)():
        for row, before in zip(record.rows, _scored(fit, data, earlier).rows, strict=True):
            row |= {f"{name}_earlier": before[name] for name in WATCHED}
        if is_steady(record):
            facts["status"] = "steady"
    store.write(folder, fit, replace(record, facts=facts))


def is_steady(record: Record) -> bool:
    """Whether no score on z moved in the last quarter of the steps, though the loss still fell."""
    return all(
        abs(row[name] - row[f"{name}_earlier"]) < _MOST_MOVEMENT
        for row in record.rows
        if row["target"] == "z"
        for name in WATCHED
    )


def _scored(fit: Fit, data: Dataset, estimator: Any) -> Record:
    on_training_rows = _transformed(estimator, data.train.x)
    finish = _ica(on_training_rows, fit.seed) if fit.learner.ica else np.asarray

    def features(rows: Rows) -> Features:
        learned = on_training_rows if rows is data.train else _transformed(estimator, rows.x)
        return Features(rows, learned, finish(learned))

    record = Record()
    train = features(data.train)
    classifies_segments = (
        hasattr(estimator, "accuracy_")
        and fit.learner.fit_with == "segments"
        and not fit.learner.stretch
    )
    for split, rows in data.tests.items():
        score(record, fit.cell, fit.seed, split, train, features(rows))
        if classifies_segments:
            accuracy = estimator.score(rows.x, rows.segments)
            for row in record.rows:
                row.setdefault("accuracy", accuracy)
    if fit.name == SENSORS:
        drawn = data.whole.where(data.whole.segments < _DRAWN_SEGMENTS)
        record.arrays |= {"drawn/sources": _outline(drawn.sources), "drawn/x": _outline(drawn.x)}
    if fit.cell.instruments:
        excerpt = data.whole.where(data.whole.segments < _HEARD_SEGMENTS)
        record.arrays |= _heard(fit, features(excerpt))
    return record


def _inputs(fit: Fit, train: Rows) -> tuple[AnyArray, ...]:
    """Copies, since an estimator may work in place."""
    x = train.x.copy()
    if fit.learner.fit_with == "pairs":
        # Sources without pairs of their own pair each row with the next.
        return x, np.roll(x, -1, axis=0) if train.x_paired is None else train.x_paired
    if fit.learner.fit_with == "nothing":
        return (x,)
    per_segment = len(x) // fit.cell.segments
    stretches = max(per_segment // (fit.learner.stretch or per_segment), 1)
    return x, np.arange(len(x)) * stretches // per_segment  # the segments are equal, and in order


def _transformed(estimator: Any, x: Floats) -> Floats:
    columns = as_columns(estimator.transform(x.copy()), "the learner's features")
    if len(columns) != len(x):
        raise InputError(f"transform gave {len(columns):,} rows for {len(x):,}; give one for each.")
    columns.check_finite()
    return np.asarray(columns.values, np.float64)


def _ica(features: Floats, seed: int) -> Callable[[Floats], Floats]:
    sample = features[np.random.default_rng(seed).permutation(len(features))[:_ICA_ROWS]]
    standard = Standard.of(sample)
    live = np.isfinite(standard.size)
    if not live.any():
        return np.copy
    scaled = standard(sample)
    ica = FastICA(int(np.linalg.matrix_rank(scaled)), max_iter=1000, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # near-Gaussian features have no preferred rotation
        ica.fit(scaled[:, live])
    return lambda rows: ica.transform(standard(rows)[:, live])


def _outline(signals: Floats) -> Floats:
    """The lowest and highest value in each short stretch, (points, 2, channels)."""
    stretches = np.array_split(signals[:, :_DRAWN_CHANNELS], min(_DRAWN_POINTS, len(signals)))
    return np.array([(part.min(axis=0), part.max(axis=0)) for part in stretches], np.float32)


def _heard(fit: Fit, excerpt: Features) -> dict[str, AnyArray]:
    """The sound for the report. A learner's features stand in the order of their sources."""
    if fit.name == SENSORS:
        sounds = {"heard/sources": excerpt.rows.sources, "heard/features": excerpt.final}
    else:
        matches = mcc(excerpt.final, excerpt.rows.sources, "rdc", random_state=fit.seed).matches
        matched = np.zeros_like(excerpt.rows.sources)
        matched[:, [*map(int, matches)]] = excerpt.final[:, [*matches.values()]]
        sounds = {"heard/features": matched}
    return {name: _at_full_scale(sound) for name, sound in sounds.items()}


def _at_full_scale(sound: Floats) -> AnyArray:
    centred = sound - sound.mean(axis=0)
    return np.asarray(centred / np.maximum(np.abs(centred).max(axis=0), 1e-300), np.float16)
