"""What folds must not do to the classes: leave them out of the rows that fit their probe."""

from collections.abc import Iterator

import numpy as np

from everyprobe.core.types import AnyArray, Ints
from everyprobe.rows import Schema
from everyprobe.rows.matrices import pieces
from everyprobe.rows.sample import Sample

_UNEVEN = 0.1  # the share of a fold's rows that would have to change their class
_MOST_JOINT_CLASSES = 8
_SMALL_CLASS = 0.01  # of the rows
_MOST_OF_A_CLASS = 0.6  # that one group may hold


def class_columns(values: AnyArray, schema: Schema) -> Iterator[list[int]]:
    """The columns of each category, of any one-hot set, and of each other flag of 0 and 1."""
    for name in dict.fromkeys(schema.categories.values()):
        yield schema.members[name]
    numbers = np.nan_to_num(values[:, schema.plain])
    is_flag = ((numbers == 0) | (numbers == 1)).all(axis=0) & numbers.any(axis=0)
    flags = np.array(schema.plain, int)[is_flag].tolist()
    if flags and np.count_nonzero(numbers[:, is_flag], axis=1).max() == 1:
        yield flags
    else:
        yield from ([at] for at in flags)


def class_codes(values: AnyArray, columns: list[int]) -> Ints:
    """Each row's class, counted from 1. A row that has none gets 0."""
    held = values[:, columns] == 1
    return np.asarray(np.where(held.any(axis=1), held.argmax(axis=1) + 1, 0))


def uneven_classes(sample: Sample, n_folds: int) -> Ints | None:
    """Each source row's class, if stretches would hold the classes in clearly other shares.

    The most uneven category counts, and further ones while they make few classes together.
    """
    stretch = np.arange(len(sample)) * n_folds // max(len(sample), 1)
    source, uneven = sample.source, []
    parts = [(sample.factors, source.factors), (sample.controls, source.columns.controls)]
    for values, part in parts:
        for columns in class_columns(values, part.schema) if part is not None else ():
            codes = class_codes(values, columns)
            if (unevenness := _unevenness(codes, stretch)) > _UNEVEN and part is not None:
                uneven.append((unevenness, codes, part.matrix, columns))
    joint: Ints | None = None
    sampled: Ints = np.zeros(len(sample), np.int64)
    for _, codes, matrix, columns in sorted(uneven, key=lambda entry: -entry[0]):
        together = _joint(sampled, codes)
        if joint is None or together.max() < _MOST_JOINT_CLASSES:
            of_all = np.concatenate([class_codes(piece, columns) for piece in pieces(matrix)])
            joint, sampled = of_all if joint is None else _joint(joint, of_all), together
    return joint


def held_by_one_group(sample: Sample, groups: Ints) -> list[int]:
    """The factors' columns whose classes would not each have several of these sampled groups."""
    groups, held = np.unique(groups, return_inverse=True)[1], []
    for columns in class_columns(sample.factors, sample.source.factors.schema):
        codes = class_codes(sample.factors, columns)
        sizes = np.bincount(codes)
        pairs, counts = np.unique(codes * len(groups) + groups, return_counts=True)
        largest = np.zeros_like(sizes)
        np.maximum.at(largest, pairs // len(groups), counts)
        in_one = (largest > _MOST_OF_A_CLASS * sizes) & (sizes > 1)
        if sizes[in_one].sum() > _SMALL_CLASS * len(groups):
            held += columns
    return held


def _unevenness(codes: Ints, stretch: Ints) -> float:
    """The total variation between a stretch's shares and the whole's, beyond that of chance."""
    counts = np.zeros((stretch.max() + 1, codes.max() + 1))
    np.add.at(counts, (stretch, codes), 1)
    expected = np.outer(counts.sum(axis=1), counts.mean(axis=0)) * len(counts) / len(codes)
    by_chance = np.minimum(np.sqrt(expected / 2), expected)
    # A class that is nearly absent from the other stretches cannot be learned, however small.
    alone = counts.max(axis=0) > np.maximum(0.9 * counts.sum(axis=0), 5)
    moved = (np.abs(counts - expected) - by_chance).sum(axis=1) / 2 / counts.sum(axis=1).clip(1)
    return float(moved.max() + 2 * _UNEVEN * alone.any())


def _joint(first: Ints, second: Ints) -> Ints:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
