"""The classifiers against a tuned logistic regression: accuracy, time, coverage and memory."""

import argparse
import multiprocessing
import resource
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import machine

import everyprobe as ep


def real_sets(folder: Path | None) -> Iterator[tuple[str, Any, Any]]:
    yield "Digits", *datasets.load_digits(return_X_y=True)
    yield "Breast cancer", *datasets.load_breast_cancer(return_X_y=True)
    if folder is None:
        return
    intents = pd.read_csv(folder / "banking/banking77.csv")["category"]
    yield "Banking77, MiniLM", np.load(folder / "banking/minilm.npy"), intents
    words = pd.read_csv(folder / "words/glasgow_norms.csv")
    quartiles = pd.qcut(words["Concreteness"], 4, labels=False)
    yield "Concreteness, distilgpt2", np.load(folder / "words/distilgpt2_layer3.npy"), quartiles
    yield (
        "First letter, E5",
        np.load(folder / "words/e5_small.npy"),
        words["Word"].str[0].str.lower(),
    )
    voices = pd.read_csv(folder / "parkinsons/parkinsons.csv")
    voices = voices[voices["subject#"] <= 14]
    yield "Speakers", voices.iloc[:, 6:], voices["subject#"]
    with h5py.File(folder / "cells/pbmc.h5ad") as cells:
        yield "Cell types", cells["obsm"][:]["X_pca"], cells["obs"][:]["bulk_labels"]


def against_peer(name: str, features: Any, labels: Any) -> None:
    features, labels = np.asarray(features, np.float32), np.asarray(labels).astype(str)
    start = time.perf_counter()
    result = ep.audit(features, pd.Series(labels, dtype="category"), split="shuffled")
    usual, audited = result.classify(), time.perf_counter()
    logistic, classified = result.classify(probe="logistic"), time.perf_counter()
    peer = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="accuracy", max_iter=1000))
    folds = PredefinedSplit(ep.assign_folds(len(labels)))
    theirs = np.mean(cross_val_predict(peer, features, labels, cv=folds) == labels)
    peer_seconds = time.perf_counter() - classified
    print(
        f"{name}: ridge {result.classify(probe='ridge').accuracy:.4f}, {usual.probe} "
        f"{usual.accuracy:.4f} in {audited - start:.1f} s, logistic {logistic.accuracy:.4f} in "
        f"{classified - audited:.1f} s, peer {theirs:.4f} in {peer_seconds:.1f} s",
        flush=True,
    )


def trial(
    seed: int, n_rows: int, n_groups: int, n_classes: int, signal: float
) -> tuple[Any, float]:
    """An audit, and the accuracy on new rows of logistic regressions with as many rows.

    Each group has one class, and features of its own that say nothing of it.
    """
    rng = np.random.default_rng(seed)
    centres = signal * np.random.default_rng(0).normal(size=(n_classes, 16))

    def drawn(n_rows: int, n_groups: int) -> tuple[Any, Any, Any]:
        group = rng.integers(n_groups, size=n_rows) if n_groups else np.arange(n_rows)
        kind = rng.integers(n_classes, size=n_groups or n_rows)[group]
        own = rng.normal(size=(n_groups or n_rows, 16))[group]
        return centres[kind] + own + 0.5 * rng.normal(size=own.shape), kind, group

    features, kind, group = drawn(n_rows, n_groups)
    labels = np.array([*"abcdefghij"])
    result = ep.audit(features, labels[kind], groups=group if n_groups else None)
    if not signal:
        return result.classify(), 1 / n_classes
    # The same classifier is fitted on the rows that a fold's probe gets, and scored on new ones.
    kept = ep.assign_folds(n_rows, groups=group if n_groups else None) != 0
    new, new_kind, _ = drawn(10_000, 0)
    groups = {"groups": group[kept]} if n_groups else {}
    again = ep.audit(features[kept], labels[kind[kept]], test=(new, labels[new_kind]), **groups)
    return result.classify(), again.classify(probe=result.classify().probe).accuracy


# Rows, groups and classes. With no groups, the rows are independent.
DESIGNS = (200, 0, 2), (1_500, 0, 2), (1_500, 0, 10), (1_500, 20, 2), (1_500, 60, 3), (600, 40, 2)


def coverage(n_trials: int, seed: int) -> None:
    for design in DESIGNS:
        seeds = range(10_000 * seed, 10_000 * seed + n_trials)
        blind = np.mean([trial(one, *design, signal=0)[0].accuracy for one in seeds[:20]])
        trials = [trial(one, *design, signal=0.4) for one in seeds]
        truth = np.mean([accuracy for _, accuracy in trials])
        ends = np.array([scores.accuracy_ci for scores, _ in trials])
        covered = np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))
        print(
            "{:,} rows, {} groups, {} classes:".format(*design),
            f"no signal {blind:.3f} (chance {1 / design[2]:.3f}); accuracy {truth:.3f} is covered "
            f"in {covered:.1%}, width {np.diff(ends).mean():.3f}",
            flush=True,
        )


def write_many_classes(folder: Path) -> None:
    rng = np.random.default_rng(0)
    kind = rng.integers(1_000, size=200_000)
    scales = (np.arange(1, 769) ** -0.5).astype(np.float32)
    centres = 0.17 * rng.standard_normal((1_000, 768), np.float32) * scales
    features = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (200_000, 768))
    for rows in np.split(np.arange(200_000), 20):
        features[rows] = (
            centres[kind[rows]] + rng.standard_normal((len(rows), 768), np.float32) * scales
        )
    pd.DataFrame({"class": [f"c{one}" for one in kind]}).to_parquet(folder / "z.parquet")


def many_classes(folder: Path, by_peer: bool) -> None:
    """It runs in a process of its own, whose peak memory is then its own."""
    start = time.perf_counter()
    if by_peer:
        features, labels = np.load(folder / "x.npy"), pd.read_parquet(folder / "z.parquet")["class"]
        held = ep.assign_folds(len(labels)) == 0
        peer = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
        peer.fit(features[~held], labels[~held])
        name, accuracy = "One LogisticRegression", peer.score(features[held], labels[held])
    else:
        scores = ep.audit(folder / "x.npy", folder / "z.parquet").classify()
        name, accuracy = f"The audit, five folds ({scores.probe})", scores.accuracy
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name}: {accuracy:.4f} in {time.perf_counter() - start:.0f} s and {peak:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["peer", "coverage", "scale"])
    parser.add_argument("--data", type=Path, help="the folder of the real data")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(machine())
    warnings.simplefilter("ignore")  # scikit-learn's, on small classes and its next release
    if options.part == "peer":
        for one in real_sets(options.data):
            against_peer(*one)
    elif options.part == "coverage":
        coverage(options.trials, options.seed)
    else:
        with tempfile.TemporaryDirectory() as folder:
            for job in (write_many_classes,), (many_classes, False), (many_classes, True):
                context = multiprocessing.get_context("spawn")
                process = context.Process(target=job[0], args=(Path(folder), *job[1:]))
                process.start()
                process.join()


if __name__ == "__main__":
    main()
