"""Choosing the features, the factors and the labels among tables' columns, row by row."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everyprobe.core.errors import Finding, InputError, listing, suggestion
from everyprobe.core.options import Names, Reading, spelled
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.index_order import same_labels
from everyprobe.io.tables.decoding import Decoding, decode, labels
from everyprobe.io.tables.joining import check_in_step, join
from everyprobe.io.tables.table import Table, listed
from everyprobe.rows import DROP_REMEDY, Columns, Lazy, Matrix, Schema
from everyprobe.rows.hashing import unlabelled
from everyprobe.rows.sparse import Sparse

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Wanted(NamedTuple):
    """What goes with the features and the factors, by keyword."""

    labels: Mapping[str, str]  # the name of a column, such as that of the groups
    columns: Mapping[str, Names]  # the names of columns of numbers, such as the weights
    tables: Mapping[str, tuple[Table, Given]]  # the same, where they come in their own table
    like: Schema | None  # earlier factors
    like_controls: Schema | None
    drop: bool
    whole: bool
    embedding: Given | None  # where one stands in for the factors


def assemble(
    features: Mapping[str, tuple[Table, Given]], factors: Table, reading: Reading, wanted: Wanted
) -> tuple[
    dict[str, Columns], Columns, dict[str, AnyArray], dict[str, Columns], tuple[Finding, ...]
]:
    """The features, factors, labels and other columns, in the order of the factors' rows."""
    one_table = not wanted.embedding and any(table is factors for table, _ in features.values())
    if one_table and reading.factor_columns is None:
        raise InputError(
            "There is one table and no factors; give a second one, or name the factors in this "
            f"one with {spelled('factor_columns')}."
        )
    for table in (factors, *(table for table, _ in features.values())):
        for name in _reserved(reading):
            table.expose_index(name)
    tables, drop = [factors, *(table for table, _ in features.values())], wanted.drop
    homes = {kind: _home(names, tables) for kind, names in wanted.columns.items()}
    beside = {kind: homes[kind].select(names) for kind, names in wanted.columns.items()}
    reserved = [*_reserved(reading), *wanted.labels.values()]

    def taken(table: Table) -> list[int]:
        return [at for kind, own in beside.items() if homes[kind] is table for at in own]

    def decoding(table: Table, kind: str) -> Decoding:
        if kind not in ("factors", "controls"):
            return Decoding(f"give {spelled(kind)} numbers")
        choice = spelled("factor_columns" if kind == "factors" else kind)
        own = [each for each in declared if each[0] is table]
        return Decoding(
            f"choose the {kind} with {choice}",
            f"name it in {spelled('categorical')}",
            [at for _, name in own for at in table.select([name])],
            wanted.like if kind == "factors" else wanted.like_controls,
            wanted.whole,
        )

    holding = [factors, *homes.values(), *(table for table, _ in wanted.tables.values())]
    classes = reading.categorical or []
    classes = (
        [classes] if isinstance(classes, str) and factors.find(classes) is not None else classes
    )
    declared = [(_home([name], holding), name) for name in listed(classes)]
    if wanted.embedding:
        chosen = _feature_columns(factors, wanted.embedding, reserved, [])
    else:
        others = [*map(factors.find, reserved), *taken(factors)]
        chosen = factors.select(reading.factor_columns, others)
    own_way = _plain(wanted.embedding) if wanted.embedding else decoding(factors, "factors")
    z, x = decode(factors, chosen, own_way), {}
    holders: list[tuple[Table, Ints | None]] = [(factors, None)]
    for name, (table, given) in features.items():
        own = _feature_columns(
            table, given, reserved, [*taken(table), *chosen * (one_table and table is factors)]
        )
        if one_table and table is factors and (shared := sorted(set(chosen) & set(own))):
            raise InputError(
                f"Column {listing(factors.names[at] for at in shared)} is both a feature and a "
                "factor; list it only once."
            )
        how = (
            replace(reading, ids=None) if given.option == "layers" else reading
        )  # they are in step
        if given is wanted.embedding:
            x[name] = z
            continue
        x[name], order = _in_order(table, own, _plain(given), factors, how, drop, taken(table))
        holders.append((table, order))
    found, more = {}, {}
    for kind, own in beside.items():
        more[kind] = decode(homes[kind], own, decoding(homes[kind], kind))
        order = next(order for table, order in holders if table is homes[kind])
        more[kind] = more[kind] if order is None else more[kind].take(order)
    for kind, (table, given) in wanted.tables.items():
        own = _feature_columns(table, given, reserved, [])
        more[kind], order = _in_order(table, own, decoding(table, kind), factors, reading, drop)
        holders.append((table, order))
    for kind, name in wanted.labels.items():
        table, order = next(
            (each for each in holders if each[0].find(name) is not None), holders[0]
        )
        values = _labels(factors if kind == "ids" else table, name, drop)
        if kind in ("groups", "repeats") and all(
            _WHOLE.fullmatch(each or "") for each in set(values.tolist())
        ):
            values = values.astype(np.int64)  # a splitter then orders them as numbers
        found[kind] = values if order is None or kind == "ids" else values[order]
    paired = (table for table, order in holders[1:] if order is None and table is not factors)
    findings = next(filter(None, (_index_order(each, factors) for each in paired)), ())
    return x, z, found, more, findings


def _home(names: Names, tables: Sequence[Table]) -> Table:
    """The first table that has these columns. If none has, the error is that of the first."""
    for table in tables:
        with suppress(InputError):
            table.select(names)
            return table
    tables[0].select(names)
    return tables[0]


def _index_order(*tables: Table) -> tuple[Finding, ...]:
    ours = tables[0].row_labels() if not tables[0].streaming else None
    theirs = None if ours is None else tables[1].row_labels()
    if ours is None or theirs is None or (type(ours) is type(theirs) and ours.equals(theirs)):
        return ()
    return same_labels(*([str(cell) for cell in each.to_pylist()] for each in (ours, theirs)))


def line_up(tables: Sequence[tuple[Table, Given]], reading: Reading, drop: bool) -> list[Columns]:
    """The same with no factors. Columns that are factors elsewhere are still no features."""
    first, found = tables[0][0], []
    if isinstance(reading.ids, str) and _find(first, reading.ids) is None:
        reading = replace(reading, ids=None)
    for table, given in tables:
        factors = [_find(table, name) for name in listed(reading.factor_columns or [])]
        own = _feature_columns(table, given, _reserved(reading), factors)
        found.append(_in_order(table, own, _plain(given), first, reading, drop)[0])
    return found


def _reserved(reading: Reading) -> list[str]:
    return [
        name
        for name in (reading.groups, reading.ids, reading.input_column)
        if isinstance(name, str)
    ]


def _plain(given: Given) -> Decoding:
    return Decoding(
        f"choose the features with {spelled(given.option)}, or name the ids with {spelled('ids')}"
    )


def _in_order(
    table: Table,
    chosen: list[int],
    how: Decoding,
    leader: Table,
    reading: Reading,
    drop: bool,
    others: Sequence[int] = (),
) -> tuple[Columns, Ints | None]:
    """The columns for each row of the leader, and their rows unless the tables are in step."""
    x = decode(table, chosen, how)
    if table is leader:
        return x, None
    if isinstance(name := reading.ids, str):
        ids = _labels(leader, name, drop)
        if _find(table, name) is not None:
            x = x.take(order := join(table, _labels(table, name, True), leader, ids, drop))
            if (order < 0).any() and not isinstance(x.matrix, Lazy):  # -1 is a missing row
                x = replace(x, matrix=_blanked(x.matrix, order < 0))
            return x, order
        taken = {*chosen, *others, *(_find(table, each) for each in _reserved(reading))}
        spare = [n for at, n in enumerate(table.names) if at not in taken and not n.isdigit()]
        if spare := [each for each in spare if each not in table.index_names]:
            raise InputError(
                f"{table.source} has no column {name!r} to join on, and the ids need the same "
                f"name in both tables; {suggestion(name, spare)}"
            )
        table.notes.append(
            f"{table.source} has no column {name!r}, so rows were paired by position."
        )
    check_in_step(table, leader, chosen)
    return x, None


def _blanked(matrix: Matrix, absent: Mask) -> Matrix:
    if isinstance(matrix, Sparse):
        return matrix.blanked(np.flatnonzero(absent))
    return np.where(absent[:, None], np.float16("nan"), np.asarray(matrix))


def _labels(table: Table, name: str, may_lack: bool) -> AnyArray:
    position = table.require(name)
    values = labels(table, position)
    if not may_lack and (absent := unlabelled(values)).any():
        raise InputError(
            f"Column {table.names[position]!r} of {table.source} has no value "
            f"{table.place(int(absent.argmax()))}; {DROP_REMEDY}."
        )
    return values


def _find(table: Table, name: str) -> int | None:
    """A number names a column of the factors, and never one of a plain array of features."""
    return None if name.isdigit() and not table.named else table.find(name)


def _feature_columns(
    table: Table, given: Given, reserved: list[str], factors: Sequence[int | None]
) -> list[int]:
    """Beside a column of vectors, the other columns are taken to describe the rows."""
    find = table.find if factors else lambda name: _find(table, name)
    chosen = table.select(given.columns, [*map(find, reserved), *factors])
    vectors = [at for at in chosen if table.holds_vectors(at)] if given.columns is None else []
    if len(vectors) > 1:
        raise InputError(
            f"{table.source} has several columns of vectors "
            f"({listing(table.names[at] for at in vectors)}); choose with {spelled(given.option)}."
        )
    if vectors and len(chosen) > 1:
        table.notes.append(
            f"The features are the vectors in column {table.names[vectors[0]]!r} of "
            f"{table.source}; {spelled(given.option)} chooses others."
        )
    return vectors or chosen
