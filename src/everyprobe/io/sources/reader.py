"""Features, factors, groups and ids, taken from files and lined up row by row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.data.columns import DROP_REMEDY, Columns
from everyprobe.core.data.hashing import unlabelled
from everyprobe.core.data.lazy import any_lazy
from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.types import AnyArray, Ints
from everyprobe.io.tables.decoding import Reading, decode, labels
from everyprobe.io.tables.joining import check_in_step, join
from everyprobe.io.tables.table import Table

_FACTORS = Reading("choose the factors with --factor-columns", "name it in --categorical")


@dataclass(frozen=True)
class Selection:
    """Which columns play which part, as the user typed them."""

    features: str | None = None
    factors: str | None = None
    groups: str | None = None
    id: str | None = None
    categorical: str | None = None
    drop: bool = False
    features_flag: str = "--feature-columns"  # for messages

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "Selection":
        parts = flags["feature_columns"], flags["factor_columns"], flags.get("groups")
        return cls(*parts, flags["id_column"], flags["categorical"], flags["missing"] == "drop")

    @property
    def reading(self) -> Reading:
        return Reading(f"choose the features with {self.features_flag}, or name the ids with --id")


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Columns
    factors: Columns
    groups: AnyArray | None
    ids: AnyArray | None


def assemble(
    features: Table, factors: Table, wanted: Selection, like: Dataset | None = None
) -> Dataset:
    """Rows come in the factor table's order. The two tables may be one and the same.

    A test set is read `like` its training set, and needs no groups.
    """
    feature_columns, factor_columns = _choose_columns(features, factors, wanted)
    declared = factors.select(wanted.categorical) if wanted.categorical else []
    if like:
        known = set(like.factors.schema.categories.values())
        declared += [at for name in known if (at := factors.find(name)) is not None]
    z = decode(factors, factor_columns, replace(_FACTORS, declared=declared), _short(factors))
    x = decode(features, feature_columns, wanted.reading, _short(features))
    ids = order = groups = None
    if wanted.id is not None:
        ids = _labels(factors, wanted.id, wanted.drop)
    if features is not factors:
        order = _pair(features, factors, feature_columns, ids, wanted)
    x = _in_order(x, order)
    if wanted.groups is not None and like is None:
        apart = factors.find(wanted.groups) is None and features.find(wanted.groups) is not None
        groups = _labels(features if apart else factors, wanted.groups, wanted.drop)
        groups = groups[order] if apart and order is not None else groups
    return Dataset(x, z, groups, ids)


def pair_up(
    first: Table, ours: Selection, second: Table, theirs: Selection
) -> tuple[Columns, Columns]:
    """Two sets of features without factors, in the first table's order."""

    def chosen(table: Table, wanted: Selection) -> list[int]:
        labels = [_find(table, name.strip()) for name in (wanted.factors or "").split(",") if name]
        return _feature_columns(table, wanted, [_find(table, wanted.id), *labels])

    x1 = decode(first, chosen(first, ours), ours.reading, _short(first))
    x2 = decode(second, in_use := chosen(second, theirs), theirs.reading, _short(second))
    if first is second:
        return x1, x2
    ids = None if _find(first, ours.id) is None else _labels(first, str(ours.id), ours.drop)
    return x1, _in_order(x2, _pair(second, first, in_use, ids, theirs))


def _in_order(x: Columns, order: Ints | None) -> Columns:
    """A row at -1 is missing."""
    if order is None:
        return x
    x = x.take(order)
    if (order < 0).any() and not any_lazy(x.values):
        x = replace(x, values=np.where(order[:, None] < 0, np.float16("nan"), x.values))
    return x


def _short(table: Table) -> str:
    """A report names the file, and not the folders above it."""
    return Path(table.source).name


def _pair(
    features: Table, factors: Table, in_use: list[int], ids: AnyArray | None, wanted: Selection
) -> Ints | None:
    """The row of the features for each row of the factors, or None where they are in step."""
    if wanted.id is not None and ids is not None:
        if _find(features, wanted.id) is not None:
            return join(features, _labels(features, wanted.id, True), factors, ids, wanted.drop)
        taken = {*in_use, _find(features, wanted.groups)}
        spare = [n for at, n in enumerate(features.names) if at not in taken and not n.isdigit()]
        if spare := [name for name in spare if name not in features.index_names]:
            raise InputError(
                f"{features.source} has no column {wanted.id!r} to join on, and the ids need the "
                f"same name in both tables; {suggestion(wanted.id, spare)}"
            )
        features.notes.append(
            f"{features.source} has no column {wanted.id!r}, so rows were paired by position."
        )
    check_in_step(features, factors, in_use)
    return None


def _labels(table: Table, name: str, may_lack: bool) -> AnyArray:
    position = table.require(name)
    values = labels(table, position)
    if not may_lack and (absent := unlabelled(values)).any():
        raise InputError(
            f"Column {table.names[position]!r} of {table.source} has no value "
            f"{table.place(int(absent.argmax()))}; {DROP_REMEDY}."
        )
    return values


def _find(table: Table, name: str | None) -> int | None:
    """A number names a column of the factors, and never one of a plain array of features."""
    return None if name is None or (name.isdigit() and not table.named) else table.find(name)


def _choose_columns(
    features: Table, factors: Table, wanted: Selection
) -> tuple[list[int], list[int]]:
    names = [name for name in (wanted.groups, wanted.id) if name is not None]
    if features is factors and wanted.factors is None:
        raise InputError(
            "There is one file and no factors; give a second file, or name the factors in this "
            "one with --factor-columns."
        )
    reserved = [factors.find(name) for name in names]
    factor_columns = factors.select(wanted.factors, reserved)
    if features is not factors:
        reserved = [_find(features, name) for name in names]
        return _feature_columns(features, wanted, reserved), factor_columns
    feature_columns = _feature_columns(features, wanted, [*reserved, *factor_columns])
    if shared := sorted(set(factor_columns) & set(feature_columns)):
        raise InputError(
            f"Column {listing(factors.names[at] for at in shared)} is both a feature and a "
            "factor; list it only once."
        )
    return feature_columns, factor_columns


def _feature_columns(table: Table, wanted: Selection, reserved: list[int | None]) -> list[int]:
    """Beside a column of vectors, the other columns are taken to describe the rows."""
    chosen = table.select(wanted.features, reserved)
    vectors = [at for at in chosen if table.holds_vectors(at)] if wanted.features is None else []
    if len(vectors) > 1:
        raise InputError(
            f"{table.source} has several columns of vectors "
            f"({listing(table.names[at] for at in vectors)}); choose with {wanted.features_flag}."
        )
    if vectors and len(chosen) > 1:
        table.notes.append(
            f"The features are the vectors in column {table.names[vectors[0]]!r} of "
            f"{table.source}; {wanted.features_flag} chooses others."
        )
    return vectors or chosen
