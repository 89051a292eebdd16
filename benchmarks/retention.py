"""How well `retention` foretells what real labels keep, and what it costs.

Usage: python retention.py [DATA_FOLDER [--models]]

Without a folder, it measures the cost. The folder holds words/glasgow_norms.csv and
banking/banking77.csv, each beside its embeddings as .npy files. With --models, three more
embeddings are made of those texts, which needs the 'models' extra.
"""

import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from timing import machine, median_seconds

import everyprobe as ep

TRIED = "int8,int4,binary,first:256,first:128,first:32,pca:256,pca:128,pca:32,pca:1"
FACTORS = "Arousal,Valence,Dominance,Concreteness,Imageability,Familiarity,AOA,Size,Gender"
NEAR = 0.05  # to the range


def foretold_and_real(x, labels, tried=TRIED):
    """For each compression, the figures and the advice without labels, and what the labels keep."""
    result = ep.retention(x, compress=tried, factors=labels, decide_by="kept")
    table = result.to_frame("pandas").set_index("candidate").rename(columns={"kept_labels": "real"})
    table["outside"] = (
        table.real - table.real.clip(table.kept_range_low, table.kept_range_high)
    ).abs()
    return table[["kept", "kept_range_low", "kept_range_high", "passes", "real", "outside"]]


def cases(folder, with_models):
    """Each embedding's name, its rows and its labels."""
    words = pd.read_csv(folder / "words/glasgow_norms.csv", keep_default_na=False)
    questions = pd.read_csv(folder / "banking/banking77.csv")
    ratings, intents = words[FACTORS.split(",")], questions[["category"]]
    for model in ("minilm", "e5_small", "distilgpt2_layer3"):
        yield f"words, {model}", np.load(folder / f"words/{model}.npy"), ratings
    yield "intents, minilm", np.load(folder / "banking/minilm.npy"), intents
    if not with_models:
        return
    yield "words, distilbert", last_layer("distilbert/distilbert-base-uncased", words.Word), ratings
    for model in ("intfloat/e5-small-v2", "distilbert/distilgpt2"):
        yield f"intents, {model}", last_layer(model, questions.text[::2]), intents[::2]


def last_layer(model, texts):
    (features,) = ep.embed(model, [*texts], layers=[-1]).values()
    return np.asarray(features)


def with_loud_columns(x):
    """The most that `kept` moves when every embedding gains two columns 1,000 times as loud."""
    x = x.astype(np.float32)
    loud = 1_000 * x.std(axis=0).mean() * np.random.default_rng(0).normal(size=(len(x), 2))
    others = {"signs": np.sign(x), "first 128": x[:, :128], "first 32": x[:, :32]}
    before = ep.retention(x, others).kept
    after = ep.retention(np.c_[x, loud], {name: np.c_[y, loud] for name, y in others.items()}).kept
    return max(abs(after[name] - before[name]) for name in others)


def accuracy(folder, with_models):
    tables = []
    for name, x, labels in cases(folder, with_models):
        tables.append(foretold_and_real(x, labels))
        print(name, tables[-1].round(3).to_string(), sep="\n", flush=True)
    cells = pd.concat(tables)
    print(f"Within {NEAR} of the range: {(cells.outside <= NEAR).sum()} of {len(cells)}")
    print(f"Farthest from it: {cells.outside.max():.3f}")
    print(f"Mean error of kept: {(cells.kept - cells.real).abs().mean():.3f}")
    print(f"{cells.passes.sum()} pass 0.95, and keep {cells.real[cells.passes].min():.3f} or more")
    moved = with_loud_columns(np.load(folder / "words/minilm.npy"))
    print(f"Two loud columns move kept by at most {moved:.4f}")


def costs():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200_000, 384), np.float32) * np.linspace(2, 0.1, 384, dtype=np.float32)
    others = {str(at): x + rng.standard_normal(x.shape, np.float32) for at in range(5)}
    both, tried = np.hstack([x, x], dtype=np.float64), "int8,int4,binary,first:128,pca:128"
    sides = {
        "five Gram products": lambda: [both.T @ both for _ in range(5)],
        "five candidates": lambda: ep.retention(x, others),
        "five compressions": lambda: ep.retention(x, compress=tried),
        "the same with 1,000 queries": lambda: ep.retention(x, compress=tried, queries=x[:1000]),
    }
    seconds = median_seconds(sides, 3)
    print(machine())
    for name, taken in seconds.items():
        print(f"{name}: {taken:.1f} s, {taken / seconds['five Gram products']:.2f}")
    for rows in (100_000, 200_000):
        tracemalloc.start()
        ep.retention(x[:rows], {"other": others["0"][:rows]}, compress="int8")
        print(
            f"{rows:,} rows: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB beyond the inputs"
        )
        tracemalloc.stop()


if __name__ == "__main__":
    if sys.argv[1:]:
        accuracy(Path(sys.argv[1]), with_models="--models" in sys.argv)
    else:
        costs()
