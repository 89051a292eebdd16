"""The closed forms by brute force (Figures 3.1 and 3.2), from probes that are fitted apart."""

import numpy as np

from everyprobe.core.types import Floats

STARTS = 10
ASCENT_STEPS = np.unique(np.geomspace(1, 2_000, 60).astype(int))
TASK_COUNTS = np.unique(np.geomspace(1, 100_000, 200).astype(int))


def refitted_residuals(train: tuple[Floats, Floats], test: tuple[Floats, Floats]) -> Floats:
    """R, such that task b has the test loss b'Rb."""
    x, z = train
    test_x, test_z = test
    coefficients = np.linalg.lstsq(x - x.mean(axis=0), z - z.mean(axis=0))[0]
    residuals = test_z - z.mean(axis=0) - (test_x - x.mean(axis=0)) @ coefficients
    return np.asarray(residuals.T @ residuals / len(residuals))


def ascent(matrix: Floats, rng: np.random.Generator) -> Floats:
    """The loss along projected gradient ascent, (ASCENT_STEPS, STARTS)."""
    tasks = _on_sphere(rng.normal(size=(STARTS, len(matrix))))
    losses = []
    rate = len(matrix) / (np.trace(matrix) or 1)  # so that units do not set the pace
    for _ in range(ASCENT_STEPS[-1]):
        losses.append(_losses(matrix, tasks))
        tasks = _on_sphere(tasks + rate * 2 * tasks @ matrix)
    return np.asarray(np.take(losses, ASCENT_STEPS - 1, axis=0))


def running_mean(matrix: Floats, rng: np.random.Generator) -> Floats:
    """The mean loss of the first TASK_COUNTS random tasks."""
    sizes = np.diff(TASK_COUNTS, prepend=0)
    draws = (_on_sphere(rng.normal(size=(size, len(matrix)))) for size in sizes)
    return np.asarray(np.cumsum([_losses(matrix, tasks).sum() for tasks in draws]) / TASK_COUNTS)


def _losses(matrix: Floats, tasks: Floats) -> Floats:
    return np.asarray((tasks @ matrix * tasks).sum(axis=1))


def _on_sphere(tasks: Floats) -> Floats:
    return np.asarray(tasks / np.linalg.norm(tasks, axis=1, keepdims=True))
