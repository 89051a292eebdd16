"""Scikit-learn's splitters, and lists of index pairs, as a fold label for each row."""

from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, counted
from everyprobe.core.limits import check_fold_count
from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows.coded import level_numbers
from everyprobe.rows.columns import Columns

_WHY = "An audit scores each row once, with a probe that was fitted on all the other folds"
_REMEDY = (
    'use KFold, GroupKFold or the like, split="blocked" for a time series, or test= for one split'
)


def is_splitter(cv: Any) -> bool:
    return hasattr(cv, "split") and hasattr(cv, "get_n_splits")


def as_pairs(cv: Any) -> Iterable[Any] | None:
    """`cv` if it lists (training rows, test rows), and None if it holds labels."""
    first = cv[0] if isinstance(cv, list | tuple) and cv else None
    is_pair = isinstance(first, list | tuple) and len(first) == 2 and isinstance(first[0], Sized)
    return cv if is_pair or isinstance(cv, Iterator) else None


def split_by(cv: Any, n_rows: int, factors: Columns | None, groups: AnyArray | None) -> Ints:
    name = type(cv).__name__
    classes = None if factors is None else _classes(factors)
    try:
        return folds_of(cv.split(np.empty((n_rows, 0)), classes, groups), n_rows, name)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} cannot split these rows ({str(error).rstrip('.')}); give it the groups= or "
            "the one factor of classes that it needs, or pass list(cv.split(x, y)) as cv."
        ) from error


def folds_of(pairs: Iterable[Any], n_rows: int, name: str = "cv") -> Ints:
    all_rows, folds = np.arange(n_rows), np.full(n_rows, -1)
    for fold, pair in enumerate(pairs):
        check_fold_count(fold + 1)
        try:
            train, test = (all_rows[np.asarray(rows)] for rows in pair)
        except (IndexError, TypeError, ValueError):
            raise InputError(
                f"Split {fold} of {name} is not two lists of rows from 0 to {n_rows - 1:,}; give "
                "(training rows, test rows) for each fold."
            ) from None
        if (folds[test] >= 0).any() or len(np.unique(test)) < len(test):
            raise InputError(f"The test sets of {name} overlap. {_WHY}; {_REMEDY}.")
        folds[test] = fold
        if not np.array_equal(np.sort(train), all_rows[folds != fold]):
            raise InputError(
                f"Split {fold} of {name} does not train on exactly the rows outside its test "
                f"set. {_WHY}; {_REMEDY}."
            )
    if unscored := int((folds < 0).sum()):
        raise InputError(
            f"{name} leaves {counted(unscored, 'row')} in no test set. {_WHY}; {_REMEDY}."
        )
    return folds


def _classes(factors: Columns) -> AnyArray:
    """What a stratified splitter balances: the categories, or else the factors as they are."""
    schema = factors.schema
    categories = [schema.members[name] for name in dict.fromkeys(schema.categories.values())]
    if categories:
        codes = np.column_stack([level_numbers(factors.matrix, levels) for levels in categories])
        return np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    values = factors.values
    if values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        return np.asarray(values.argmax(axis=1))
    return values[:, 0] if values.shape[1] == 1 else values
