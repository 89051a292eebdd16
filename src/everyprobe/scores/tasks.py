"""Tasks and priors as users write them, turned into weights on the factors."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.types import Floats

Task = str | Mapping[Any, float] | ArrayLike
Tasks = Mapping[Any, Task] | Sequence[Task] | ArrayLike


def task_weights(task: Any, names: Sequence[str]) -> Floats:
    """A factor's name, a mapping from names to weights, or one weight per factor."""
    if isinstance(task, str):
        task = {task: 1.0}
    if hasattr(task, "items"):  # a pandas Series too, whose order may not be ours
        given = {str(name): weight for name, weight in task.items()}
        if unknown := given.keys() - set(names):
            name = min(unknown)
            raise InputError(f"There is no factor {name!r}; {suggestion(name, names)}")
        task = [given.get(name, 0.0) for name in names]
    return _finite(task, (len(names),), "A task", "one weight per factor, or a mapping by name")


def prior_moment(tasks: Any, weights: ArrayLike | None, names: Sequence[str]) -> Floats:
    """E[bb'] over a set of tasks, equally likely unless `weights` says otherwise."""
    if hasattr(tasks, "iterrows"):
        tasks = [row for _, row in tasks.iterrows()]
    members = list(tasks.values() if isinstance(tasks, Mapping) else tasks)
    if not members:
        raise InputError("The set of tasks is empty; give at least one task.")
    if isinstance(tasks, str) or all(isinstance(member, Real) for member in members):
        members = [tasks]  # one task, not a set of them
    rows = np.array([task_weights(member, names) for member in members])
    shares = np.ones(len(rows)) if weights is None else weights
    shares = _finite(shares, (len(rows),), "weights", "one number per task")
    if shares.min() < 0 or not shares.any():
        raise InputError("weights are negative or all 0; give each task's relative probability.")
    return np.asarray((rows.T * shares / shares.sum()) @ rows)


def checked_moment(moment: ArrayLike, n: int) -> Floats:
    matrix = _finite(moment, (n, n), "second_moment", "one row and one column per factor")
    tolerance = 1e-6 * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > tolerance or np.linalg.eigvalsh(matrix)[0] < -tolerance:
        raise InputError(
            "second_moment is not symmetric and positive semidefinite; give E[bb'] of the prior."
        )
    return matrix


def _finite(values: Any, shape: tuple[int, ...], name: str, remedy: str) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} holds something other than numbers; give {remedy}.") from None
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, not {shape}; give {remedy}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity; give finite numbers.")
    return array
