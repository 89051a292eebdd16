"""How well `retention` foretells real losses, and what it costs.

Usage: python retention.py [WORDS_FOLDER]
"""

import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from timing import machine, median_seconds

import everyprobe as ep

TRIED = ["int8", "int4", "binary", "first:128", "first:32", "pca:128", "pca:32"]
FACTORS = "Arousal,Valence,Dominance,Concreteness,Imageability,Familiarity,AOA,Size,Gender"


def foretold_and_real(x, z):
    """For each compression: kept, the real share of the mean R², worst drop, and the real fall."""
    # Left to choose, the whole embedding would take blocked folds, and a narrow one shuffled folds.
    result, whole = ep.retention(x, compress=TRIED), ep.audit(x, z, split="blocked")
    for name in TRIED:
        own = ep.audit(result.adapter(name).compress(x), z, split="blocked")
        fall = max(whole.r2[each] - own.r2[each] for each in own.r2)
        yield result.kept[name], own.mean_r2 / whole.mean_r2, result.worst_drop[name], fall


def costs():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200_000, 384), np.float32) * np.linspace(2, 0.1, 384, dtype=np.float32)
    others = {str(at): x + rng.standard_normal(x.shape, np.float32) for at in range(5)}
    both = np.hstack([x, x], dtype=np.float64)
    sides = {
        "five Gram products": lambda: [both.T @ both for _ in range(5)],
        "five candidates": lambda: ep.retention(x, others),
        "five compressions": lambda: ep.retention(x, compress="int8,int4,binary,first:128,pca:128"),
    }
    seconds = median_seconds(sides, 3)
    print(machine())
    for name, each in seconds.items():
        print(f"{name}: {each:.1f} s, {each / seconds['five Gram products']:.2f}")
    for rows in (100_000, 200_000):
        tracemalloc.start()
        ep.retention(x[:rows], {"other": others["0"][:rows]}, compress="int8")
        print(
            f"{rows:,} rows: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB beyond the inputs"
        )
        tracemalloc.stop()


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        z = pd.read_csv(folder / "glasgow_norms.csv")[FACTORS.split(",")]
        for model in ("minilm", "e5_small"):
            found = np.array([*foretold_and_real(np.load(folder / f"{model}.npy"), z)])
            print(
                model,
                pd.DataFrame(found, TRIED, ["kept", "real", "drop", "fall"]).round(3),
                sep="\n",
            )
            print(f"Mean error: {np.abs(found[:, 0] - found[:, 1]).mean():.3f}")
    if not sys.argv[1:]:
        costs()
