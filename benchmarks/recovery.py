"""How well each learner recovers known sources, on test rows, beside two baselines."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from sklearn.decomposition import FastICA
from timing import machine

import everyprobe as ep
from everyprobe.learn.symmetrize import Sides
from everyprobe.simulate import Simulation

DEPTHS = ((1, 64), (3, 64), (5, 256))  # layers and segments
Score = Callable[[Callable[[Any], Any], Simulation, Simulation], float]
Case = tuple[str, Callable[[int], Simulation], Callable[[Simulation, int], Any], Score]


def worst_r2(transform: Any, train: Simulation, test: Simulation) -> float:
    held = transform(test.x), test.sources
    return ep.audit(transform(train.x), train.sources, test=held).worst_r2


def spearman_mcc(transform: Any, train: Simulation, test: Simulation) -> float:
    held = transform(test.x), test.sources
    return ep.metrics.mcc(transform(train.x), train.sources, "spearman", test=held).score


def size_mcc(transform: Any, train: Simulation, test: Simulation) -> float:
    held = transform(test.x), np.abs(test.sources)
    return ep.metrics.mcc(transform(train.x), np.abs(train.sources), test=held).score


def segmented(layers: int, segments: int, n: int = 20, **more: Any) -> Callable[[int], Simulation]:
    return lambda seed: ep.simulate.segments(
        n, segments, n_layers=layers, random_state=seed, **more
    )


def fit_flow(train: Simulation, seed: int) -> Any:
    return ep.learn.SegmentFlow(random_state=seed).fit(train.x, train.segments)


def flow_cases() -> Iterator[Case]:
    for layers, segments in DEPTHS:
        yield f"flow, {layers}, {segments}", segmented(layers, segments), fit_flow, worst_r2


def mixing_cases() -> Iterator[Case]:
    for kind in ("linear", "tcl2016", "smooth"):
        yield f"flow, {kind}", segmented(3, 64, 10, mixing=kind), fit_flow, worst_r2
    yield "flow, Gaussian", segmented(3, 64, 10, distribution="gaussian"), fit_flow, worst_r2


def tcl_cases() -> Iterator[Case]:
    for layers, segments in DEPTHS:

        def fit(train: Simulation, seed: int, layers: int = layers) -> Any:
            return ep.learn.TCL(n_layers=layers, random_state=seed).fit(train.x, train.segments)

        yield f"TCL, {layers}, {segments}", segmented(layers, segments), fit, size_mcc


def smoothly_modulated(seed: int) -> Simulation:
    """Log scales follow a continuous vector, which travels in the place of the partner rows."""
    rng = np.random.default_rng([seed, 7])
    auxiliary = rng.uniform(-1, 1, (32_768, 4))
    waves = np.sin(auxiliary @ rng.normal(0, 1.5, (4, 10)) + rng.uniform(0, 6, 10))
    z, mixing = (
        rng.laplace(size=waves.shape) * np.exp(waves),
        ep.simulate.mixing("thesis", 10, n_layers=2, random_state=seed),
    )
    return Simulation(mixing(z), z, z, mixing, x_paired=auxiliary)


def other_cases() -> Iterator[Case]:
    learn, simulate = ep.learn, ep.simulate
    yield (
        "PCL",
        lambda seed: simulate.autocorrelated(random_state=seed),
        lambda train, seed: learn.PCL(random_state=seed).fit(train.x),
        spearman_mcc,
    )
    yield (
        "GCL, segments",
        segmented(2, 64, 10),
        lambda train, seed: learn.GCL(random_state=seed).fit(train.x, train.segments),
        size_mcc,
    )
    yield (
        "GCL, continuous",
        smoothly_modulated,
        lambda train, seed: learn.GCL(random_state=seed).fit(train.x, train.x_paired),
        size_mcc,
    )
    yield (
        "InfoNCE",
        lambda seed: simulate.sphere_pairs(random_state=seed),
        lambda train, seed: learn.InfoNCE(random_state=seed).fit(train.x, train.x_paired),
        worst_r2,
    )


def measure(case: Case, seed: int) -> dict[str, float]:
    _, simulate, fit, score = case
    train, validation, test = simulate(seed).split()
    # A learner holds out its own validation rows.
    arrays = {name: each for name, each in vars(train).items() if isinstance(each, np.ndarray)}
    train = replace(
        train,
        **{name: np.concatenate([own, vars(validation)[name]]) for name, own in arrays.items()},
    )
    jax.clear_caches()  # each fit pays for its compilation
    start = time.perf_counter()
    learner = fit(train, seed)
    seconds = time.perf_counter() - start
    ica = FastICA(random_state=seed, max_iter=1000).fit(train.x)
    sides = Sides.of(ica.transform(train.x))
    finish = np.abs if score is size_mcc else np.asarray
    return {
        "learner": score(learner.transform, train, test),
        "sensors": score(finish, train, test),
        "FastICA": score(lambda x: finish(sides(ica.transform(x))), train, test),
        "seconds": seconds,
    }


def described(figures: dict[str, float]) -> str:
    return ", ".join(f"{key} {value:.3f}" for key, value in figures.items())


def main() -> None:
    suites = {"flow": flow_cases, "mixings": mixing_cases, "tcl": tcl_cases, "others": other_cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    options = parser.parse_args()
    print(f"{machine()}, JAX {jax.__version__} on {jax.default_backend()}")
    for case in suites[options.suite]():
        if options.only not in case[0]:
            continue
        runs = []
        for seed in options.seeds:
            runs.append(measure(case, seed))
            print(f"  seed {seed}: {described(runs[-1])}", flush=True)
        medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        print(f"{case[0]}: median {case[3].__name__}: {described(medians)}", flush=True)
        scores = [run["learner"] for run in runs]
        print(f"  the learner from {min(scores):.3f} to {max(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
