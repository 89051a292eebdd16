"""Point-wise, pooled and learned features of windows, on real instruments behind four layers."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import everyprobe as ep
from everyprobe.io.sources.instruments import read_instruments
from everyprobe.simulate.scenes import RATE
from everyprobe.study.windows import EXTREMES, TASKS, WINDOW

SEGMENT, HOP = 2_000, 100


def scene(sound: np.ndarray, n_segments: int, rng: np.random.Generator) -> np.ndarray:
    """Each segment has its own excerpt and gain of each instrument."""
    n = sound.shape[1]
    starts = rng.integers(len(sound) - SEGMENT, size=(n_segments, 1, n))
    excerpts = sound[starts + np.arange(SEGMENT)[:, None], np.arange(n)]
    return (excerpts * rng.uniform(size=(n_segments, 1, n))).reshape(-1, n)


def measure(sound: np.ndarray, seed: int) -> dict[str, list[float]]:
    rng, mixing = (
        np.random.default_rng(seed),
        ep.simulate.mixing("thesis", 4, n_layers=4, random_state=seed),
    )
    sources = scene(sound[: 6 * RATE], 256, rng), scene(sound[6 * RATE :], 128, rng)
    x = [mixing(each) for each in sources]
    poolers = [ep.WindowPooler(WINDOW, HOP, cv=len(each) // SEGMENT) for each in x]
    segments = poolers[0].folds(len(x[0]))
    point = ep.learn.TCL(n_layers=4, max_steps=15_000, random_state=seed).fit(
        x[0], np.arange(len(x[0])) // SEGMENT
    )
    whole = ep.learn.TCL(20, random_state=seed).fit(poolers[0].windows(x[0]), segments)
    kinds = {
        "Point-wise: TCL at the window's middle": lambda p, x: point.transform(x)[
            p.starts(len(x)) + WINDOW // 2
        ],
        "Pooled: the sensors": lambda p, x: p.transform(x),
        "Pooled: point-wise TCL": lambda p, x: p.transform(point.transform(x)),
        "Learned: TCL on windows": lambda p, x: whole.transform(p.windows(x)),
    }
    windows = [p.windows(z) for p, z in zip(poolers, sources, strict=True)]
    labels = [np.hstack([task(each) for task in TASKS.values()]) for each in windows]
    loudest = [np.array([*"abcd"])[TASKS["RMS"](each).argmax(axis=1)] for each in windows]
    extreme, figures = np.repeat([name in EXTREMES for name in TASKS], 4), {}
    for name, make in kinds.items():
        train, test = (make(p, each) for p, each in zip(poolers, x, strict=True))
        tasks, classes = (
            ep.audit(train, y[0], groups=segments, test=(test, y[1])) for y in (labels, loudest)
        )
        r2 = np.array([*tasks.r2.values()])
        figures[name] = [
            r2[~extreme].mean(),
            r2[extreme].mean(),
            classes.classify(probe="logistic").accuracy,
        ]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instruments", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    options = parser.parse_args()
    sound = np.column_stack([*read_instruments(options.instruments, RATE, 9 * RATE).values()])
    warnings.simplefilter("always", ConvergenceWarning)
    runs = [measure(sound / sound.std(axis=0), seed) for seed in options.seeds]
    print("R² of the three averages, R² of the two extremes, accuracy on the loudest instrument")
    for name in runs[0]:
        figures = np.array([run[name] for run in runs]).T
        print(
            f"{name:40}", *(f"{np.median(f):.2f} ({f.min():.2f} to {f.max():.2f})" for f in figures)
        )


if __name__ == "__main__":
    main()
