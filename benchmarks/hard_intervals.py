"""How often the intervals hold the truth with few groups or heavy tails."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from interval_coverage import Coverage

import everyprobe as ep

ROWS, FEATURES = 600, 8
SLOPES = np.ones(FEATURES) / FEATURES**0.5
POPULATION = 1_000  # data sets' worth of new rows, on which the truth is measured


class Sample(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None = None


Draw = Callable[[np.random.Generator], Sample]


def grouped(
    rng: np.random.Generator, count: int, in_x: float, in_noise: float, uneven: bool = False
) -> Sample:
    """The groups hold the share `in_x` of the features' variance, and `in_noise` of the noise's."""
    sizes = rng.lognormal(size=count) if uneven else np.ones(count)
    groups = np.repeat(np.arange(count), np.ceil(ROWS * sizes / sizes.sum() - 1e-9).astype(int))

    def mixed(share: float, width: int) -> np.ndarray:
        of_group = rng.normal(size=(count, width))[groups]
        return share**0.5 * of_group + (1 - share) ** 0.5 * rng.normal(size=of_group.shape)

    x = mixed(in_x, FEATURES)
    return Sample(x, x @ SLOPES + mixed(in_noise, 1)[:, 0], groups)


def independent(rng: np.random.Generator, label: str) -> Sample:
    x, noise = rng.normal(size=(ROWS, FEATURES)), rng.normal(size=ROWS)
    if label == "heavy signal":
        x *= np.sqrt(5 / rng.chisquare(5, (ROWS, 1)))
    signal = x @ SLOPES
    labels = {
        "lognormal": np.exp(0.8 * signal + 0.6 * noise),
        "very lognormal": np.exp(signal + 0.7 * noise),
        "lognormal signal": np.exp(signal) + 0.5 * noise,
        "lognormal noise": 2 * signal + np.exp(noise),
        "heavy noise": signal + rng.standard_t(4, ROWS),
    }
    return Sample(x, labels.get(label, signal + noise))


CASES: dict[str, Draw] = {
    "Gaussian rows": partial(independent, label="gaussian"),
    "30 groups, in features and noise": partial(grouped, count=30, in_x=0.5, in_noise=0.5),
    "30 groups, in the noise": partial(grouped, count=30, in_x=0, in_noise=0.5),
    "30 groups, in the features": partial(grouped, count=30, in_x=0.8, in_noise=0),
    "30 groups of near copies": partial(grouped, count=30, in_x=0.9, in_noise=0.9),
    "30 uneven groups": partial(grouped, count=30, in_x=0.5, in_noise=0.5, uneven=True),
    "6 groups, in features and noise": partial(grouped, count=6, in_x=0.5, in_noise=0.5),
    "6 groups, in the noise": partial(grouped, count=6, in_x=0, in_noise=0.5),
    "6 groups, in the features": partial(grouped, count=6, in_x=0.8, in_noise=0),
    "6 uneven groups": partial(grouped, count=6, in_x=0.5, in_noise=0.5, uneven=True),
    "Lognormal label": partial(independent, label="lognormal"),
    "Lognormal label, heavier": partial(independent, label="very lognormal"),
    "Lognormal signal": partial(independent, label="lognormal signal"),
    "Lognormal noise": partial(independent, label="lognormal noise"),
    "Student's t noise": partial(independent, label="heavy noise"),
    "Student's t features": partial(independent, label="heavy signal"),
}


def true_r2(draw: Draw, columns: slice = slice(None), fits: int = 100) -> float:
    """The mean R², on new rows and groups, of a probe fitted on four folds of five."""
    rng = np.random.default_rng(0)
    new = [draw(rng) for _ in range(POPULATION)]
    x, y = np.vstack([one.x[:, columns] for one in new]), np.concatenate([one.y for one in new])
    rows = np.column_stack([x, np.ones(len(x)), y])
    products, corners = rows.T @ rows / len(rows), np.eye(x.shape[1] + 1, x.shape[1])
    losses = []
    for _ in range(fits):
        x, label, groups = draw(rng)
        train = ep.assign_folds(len(x), groups=groups) != rng.integers(5)
        groups = None if groups is None else groups[train]
        cv = 5 if groups is None else min(5, len(np.unique(groups)))
        fit = ep.audit(x[train][:, columns], label[train], groups=groups, cv=cv)
        *at_corners, constant = fit.predict(corners)[:, 0]
        error = np.r_[np.array(at_corners) - constant, constant, -1]
        losses.append(error @ products @ error)
    return float(1 - np.mean(losses) / y.var())


def of_r2(draw: Draw, trials: int, seed: int) -> Coverage:
    rng = np.random.default_rng(seed)
    samples = (draw(rng) for _ in range(trials))
    intervals = [ep.audit(x, y, groups=groups).r2_ci["0"] for x, y, groups in samples]
    return Coverage.of(intervals, true_r2(draw))


def of_difference(draw: Draw, trials: int, seed: int) -> Coverage:
    """The paired interval for what half of the features lose against all of them."""
    rng, half, intervals = np.random.default_rng(seed), slice(FEATURES // 2), []
    for _ in range(trials):
        x, y, groups = draw(rng)
        compared = ep.compare({"half": x[:, half], "all": x}, y, groups=groups)
        intervals.append(compared.difference("half", "all").expected_loss_ci)
    return Coverage.of(intervals, true_r2(draw) - true_r2(draw, half))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=2)
    given = parser.parse_args()
    print("Rows | r2_ci: coverage | width | difference: coverage | width")
    for name, draw in CASES.items():
        measured = (measure(draw, given.trials, given.seed) for measure in (of_r2, of_difference))
        print(name, *measured, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
