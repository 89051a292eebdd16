"""Users' arrays and frames as checked float64 matrices, and their labels as classes or numbers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_level_count
from everyprobe.core.types import Floats, Ints
from everyprobe.io.sources.arrays import as_columns
from everyprobe.rows import Columns, Standard

Task = Literal["auto", "classification", "regression"]

_MOST_GUESSED_CLASSES = 20


def matrix(data: Any, role: str) -> Floats:
    columns = as_columns(data, role)
    if not len(columns):
        raise InputError(f"There are no rows in {role}; give some.")
    columns.check_finite()
    return np.asarray(columns.values, np.float64)


def discretise(y: Any, n_bins: int) -> Ints:
    """Cut a continuous label into classes that are about equally full.

    Args:
        y: The label of each row.
        n_bins: How many classes to make. Equal values share a class, so there may be fewer.

    Returns:
        The class of each row, numbered from 0.

    Example:
        >>> import everyprobe as ep
        >>> ep.pretext.discretise([0.1, 5.0, 0.2, 7.0], 2).tolist()
        [0, 1, 0, 1]
    """
    values = matrix(y, "y")
    if values.shape[1] != 1:
        raise InputError(f"y has {values.shape[1]} columns; discretise one at a time.")
    count = whole_number("n_bins", n_bins, least=2)
    check_level_count("y", count, len(values))
    edges = np.quantile(values, np.arange(1, count) / count)
    return np.unique(np.searchsorted(edges, values[:, 0]), return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Label:
    values: Floats  # one-hot classes, and standardized numbers
    classes: Ints | None  # where the label is one category

    @classmethod
    def of(cls, columns: Columns, task: Task) -> "Label":
        values = np.asarray(columns.values, np.float64)
        schema = columns.schema
        if not np.ptp(values, axis=0).any():
            raise InputError("The label has one value throughout; give one that varies.")
        if task == "regression" and schema.categories:
            raise InputError("The label holds text or categories; leave the task at 'auto'.")
        classes = None if task == "regression" else _classes(values, task)
        if classes is not None:
            check_level_count("The label", classes.max() + 1, len(values))
            return cls(np.eye(classes.max() + 1)[classes], classes)
        if task == "classification":
            raise InputError("Classes need one column, or one-hot rows; choose one label.")
        levels = [name in schema.categories for name in schema.names]
        return cls(np.where(levels, values, Standard.of(values)(values)), None)


def _classes(values: Floats, task: Task) -> Ints | None:
    """The class of each row, or None for a label that is numbers."""
    if values.shape[1] > 1:
        one_hot = np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()
        return np.unique(values.argmax(axis=1), return_inverse=True)[1] if one_hot else None
    distinct, classes = np.unique(values[:, 0], return_inverse=True)
    if task == "classification" and 2 * len(distinct) > len(values):
        raise InputError(
            f"The label has {len(distinct):,} classes in {len(values):,} rows; take it as a "
            "regression, or discretise it."
        )
    few_whole = len(distinct) <= _MOST_GUESSED_CLASSES and (distinct == distinct.round()).all()
    return classes if task == "classification" or few_whole else None


def as_pair(unlabelled: Any) -> tuple[Any, Any]:
    if not isinstance(unlabelled, tuple | list) or len(unlabelled) != 2:
        raise InputError("unlabelled must be a pair; give unlabelled=(x1, x2).")
    return unlabelled[0], unlabelled[1]
