"""Subgroups and transfer: how often a subgroup is named, and what both cost beside one audit."""

import argparse
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from planted import N_FEATURES, N_ROWS, rows
from timing import machine, median_seconds

import everyprobe as ep

DESIGNS = "one factor", "five factors", "heavy tails", "groups", "classes"


def trial(seed: int, design: str, n_subgroups: int, drop: float) -> Any:
    """The subgroup that is named among 5,000 rows. The R² of the first is lower by `drop`.

    With several factors, only the first is weaker there.
    """
    rng = np.random.default_rng(seed)
    n_factors = 5 if design in ("five factors", "groups") else 1
    group = np.arange(5_000) // (10 if design == "groups" else 1)
    by = rng.permutation(np.arange(group.max() + 1) % n_subgroups)[group]

    def drawn(width: int) -> Any:
        if design == "heavy tails":
            return (rng.lognormal(size=(5_000, width)) - np.e**0.5) / (np.e**2 - np.e) ** 0.5
        shared = rng.normal(size=(group.max() + 1, width))[group]
        return 0.5 * shared + 0.75**0.5 * rng.normal(size=(5_000, width))

    x, noise = drawn(16), drawn(n_factors)
    noise[by == 0, 0] *= (0.6 / (0.6 - drop) - 0.6) ** 0.5 / 0.4**0.5
    z = 0.6**0.5 * x[:, :n_factors] + 0.4**0.5 * noise
    factors = np.where(z[:, 0] > 0, "yes", "no") if design == "classes" else z
    return ep.audit(x, factors, by=by, groups=group if design == "groups" else None).weakest_slice


def naming(n_trials: int) -> None:
    for design in DESIGNS:
        false = np.mean([trial(seed, design, 20, 0) is not None for seed in range(n_trials)])
        found = np.mean([trial(seed, design, 10, 0.2) == 0 for seed in range(n_trials)])
        print(f"{design}: one of 20 alike is named in {false:.1%}, a weaker one in {found:.1%}")


def cost(n_rounds: int) -> None:
    x, z = rows(N_ROWS, N_FEATURES)
    by = np.random.default_rng(0).integers(50, size=N_ROWS)

    def said(call: Callable[..., Any], *inputs: Any, **options: Any) -> str:
        return str(call(*inputs, **options))

    sides = {
        "One audit": partial(said, ep.audit, x, z),
        "With 50 subgroups": partial(said, ep.audit, x, z, by=by),
        "A transfer between five domains": partial(said, ep.transfer, x, z, by=by % 5),
    }
    seconds = median_seconds(sides, n_rounds)
    for name, taken in seconds.items():
        print(f"{name}: {taken:.2f} s, {taken / seconds['One audit']:.2f} times one audit")
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 4):
            np.save(path := Path(folder, "x.npy"), np.tile(x, (times, 1)))
            factors, subgroups = np.tile(z, (times, 1)), np.tile(by, times)
            for options in ({}, {"by": subgroups}):
                tracemalloc.start()
                ep.audit(path, factors, split="shuffled", **options)
                peak = tracemalloc.get_traced_memory()[1] / 1e6
                tracemalloc.stop()
                which = "with" if options else "without"
                print(f"{times * N_ROWS:,} streamed rows, {which} subgroups: {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["naming", "cost"])
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(machine())
    if options.part == "naming":
        naming(options.trials)
    else:
        cost(options.rounds)


if __name__ == "__main__":
    main()
