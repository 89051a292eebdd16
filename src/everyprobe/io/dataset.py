"""Features, factors, groups and ids, taken from files and lined up row by row."""

from dataclasses import dataclass, replace

import numpy as np

from everyprobe.core.columns import Columns, check_same_rows
from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.labels import label_codes
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.tables import Table


@dataclass(frozen=True)
class Selection:
    """Which columns play which part, as the user typed them."""

    features: str | None = None
    factors: str | None = None
    groups: str | None = None
    id: str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Columns
    factors: Columns
    groups: AnyArray | None
    ids: AnyArray | None


def assemble(features: Table, factors: Table, wanted: Selection) -> Dataset:
    """Rows come in the factor table's order. The two tables may be one and the same."""
    feature_columns, factor_columns = _choose_columns(features, factors, wanted)
    z = factors.numbers(factor_columns, "--factor-columns")
    x = features.numbers(feature_columns, "--feature-columns")
    ids = None
    order: Ints | slice = slice(None)
    if wanted.id is not None:
        ids = factors.labels(factors.require(wanted.id))
        if features is not factors and (position := _find(features, wanted.id)) is not None:
            order = _join(features.labels(position), ids, features, factors)
            x = replace(x, values=x.values[order])
        elif features is not factors and features.named:
            features.notes.append(
                f"{features.path} has no column {wanted.id!r}, so rows were paired by position."
            )
    check_same_rows(x, z)
    groups = None
    if wanted.groups is not None:
        if _find(factors, wanted.groups) is None and _find(features, wanted.groups) is not None:
            groups = features.labels(features.require(wanted.groups))[order]
        else:
            groups = factors.labels(factors.require(wanted.groups))
    return Dataset(x, z, groups, ids)


def _find(table: Table, name: str | None) -> int | None:
    return table.find(name) if name is not None and table.named else None


def _choose_columns(
    features: Table, factors: Table, wanted: Selection
) -> tuple[list[int], list[int]]:
    labels = [name for name in (wanted.groups, wanted.id) if name is not None]
    reserved = [factors.find(name) for name in labels]
    if features is not factors:
        feature_columns = features.select(wanted.features, [_find(features, n) for n in labels])
        return feature_columns, factors.select(wanted.factors, reserved)
    if wanted.factors is None:
        raise InputError(
            "There is one file and no factors; give a second file, or name the factors in this "
            "one with --factor-columns."
        )
    factor_columns = factors.select(wanted.factors, reserved)
    feature_columns = features.select(wanted.features, [*reserved, *factor_columns])
    if shared := [factors.names[at] for at in factor_columns if at in feature_columns]:
        raise InputError(
            f"Column {listing(shared)} is both a feature and a factor; list it only once."
        )
    return feature_columns, factor_columns


def _join(feature_ids: AnyArray, factor_ids: AnyArray, features: Table, factors: Table) -> Ints:
    """For each row of the factors, the row of the features with the same id."""
    ours, theirs = _unique_codes(feature_ids, features), _unique_codes(factor_ids, factors)
    absent = ~np.isin(theirs, ours)
    if absent.any():
        raise InputError(
            f"{features.path} lacks {counted(absent.sum(), 'id')} of {factors.path} "
            f"({listing(factor_ids[absent].tolist(), 3)}); add those rows, or drop them from "
            "the factors."
        )
    if len(ours) > len(theirs):
        features.notes.append(
            f"Left out {counted(len(ours) - len(theirs), 'row')} of {features.path} with ids "
            f"that are not in {factors.path}."
        )
    by_code = np.argsort(ours)
    return by_code[np.searchsorted(ours, theirs, sorter=by_code)]


def _unique_codes(ids: AnyArray, table: Table) -> Ints:
    codes = label_codes(ids, "The id column", len(ids))
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"Ids repeat in {table.path} ({listing(ids[first_rows[counts > 1]].tolist(), 3)}), "
            "so rows cannot be joined; give each row its own id."
        )
    return codes
