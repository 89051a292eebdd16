"""Choosing the features, the factors and the labels among tables' columns, row by row."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.options import SPACE_AFTER, Names, Reading, spelled
from everyprobe.core.types import AnyArray, Ints, Mask
from everyprobe.io.sources.by_columns import subgroups_in
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.spare_columns import repeating_columns
from everyprobe.io.tables.decoding import Decoding, decode, labels
from everyprobe.io.tables.joining import check_in_step, join
from everyprobe.io.tables.table import Table, listed
from everyprobe.rows import DROP_REMEDY, Columns, Lazy, Matrix, Schema
from everyprobe.rows.hashing import unlabelled
from everyprobe.rows.schema import folded
from everyprobe.rows.sparse import Sparse
from everyprobe.rows.subgroups import Subgroups

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")  # 18 digits fit in an int64


@dataclass(frozen=True)
class Wanted:
    """What goes with the features and the factors. Each mapping's keys are keywords."""

    labels: Mapping[str, str] = field(default_factory=dict)  # a column's name, as for the groups
    columns: Mapping[str, Names] = field(default_factory=dict)  # of numbers, as for the weights
    tables: Mapping[str, tuple[Table, Given]] = field(default_factory=dict)  # or a table of those
    like: Schema | None = None  # earlier factors
    like_controls: Schema | None = None
    drop: bool = False  # whether rows with a missing value will be left out
    whole: bool = True  # False for a batch
    embedding: Given | None = None  # where one stands in for the factors
    spare: bool = False  # whether the columns that are left over are wanted too
    by: Names = None  # the columns of subgroups
    by_table: Table | None = None  # or a table of those
    reads_by: bool = True  # False for training rows, where those columns are only kept aside


class Assembled(NamedTuple):
    """All in the order of the factors' rows."""

    features: dict[str, Columns]
    factors: Columns
    labels: dict[str, AnyArray]
    beside: dict[str, Columns]  # the `columns` and the `tables` that were wanted
    spare: dict[str, Ints]
    by: dict[str, Subgroups]


def assemble(
    features: Mapping[str, tuple[Table, Given]], factors: Table, reading: Reading, wanted: Wanted
) -> Assembled:
    """Choose and decode the columns of each part, and line their rows up with the factors'."""
    assembly = _Assembly([table for table, _ in features.values()], factors, reading, wanted)
    z = assembly.factors()
    x = {
        name: z if given is wanted.embedding else assembly.features(table, given)
        for name, (table, given) in features.items()
    }
    beside = {keyword: assembly.named_columns(keyword) for keyword in wanted.columns}
    beside |= {keyword: assembly.separate_table(keyword) for keyword in wanted.tables}
    labels = {keyword: assembly.labels(keyword) for keyword in wanted.labels}
    spare = assembly.spare_columns() if wanted.spare else {}
    return Assembled(x, z, labels, beside, spare, assembly.subgroups() if wanted.reads_by else {})


class _Assembly:
    """Which columns of the tables are taken, and how each table's rows follow the factors'."""

    def __init__(
        self, of_features: list[Table], of_factors: Table, reading: Reading, wanted: Wanted
    ) -> None:
        self._leader = of_factors
        self._reading = reading
        self._wanted = wanted
        self._one_table = not wanted.embedding and of_factors in of_features
        if self._one_table and reading.factor_columns is None:
            raise InputError(
                "There is one table and no factors; give a second one, or name the factors in this "
                f"one with {spelled('factor_columns')}."
            )
        tables = [of_factors, *of_features]
        for table in tables:
            for name in _reserved(reading):
                table.expose_index(name)
        self._by = _names_in(tables, wanted.by)
        self._reserved = [*_reserved(reading), *wanted.labels.values(), *self._by]
        self._homes = {keyword: _home(names, tables) for keyword, names in wanted.columns.items()}
        self._named_positions = {
            keyword: home.select(wanted.columns[keyword]) for keyword, home in self._homes.items()
        }
        holders = [of_factors, *self._homes.values(), *(pair[0] for pair in wanted.tables.values())]
        categories = of_factors.split_names(reading.categorical or [])
        of_subgroups = {*map(folded, self._by)}
        categories = [
            name
            for name in categories
            if folded(name) not in of_subgroups or of_factors.find(name) is not None
        ]
        self._categories = [(_home([name], holders), name) for name in categories]
        self._factor_positions: list[int] = []
        self._decoded: dict[Table, list[int]] = {}  # the positions of other columns that were read
        # Each table that was read, with its row for each of the factors'. None is in step.
        self._orders: list[tuple[Table, Ints | None]] = [(of_factors, None)]

    def factors(self) -> Columns:
        table = self._leader
        if embedding := self._wanted.embedding:
            taken = self._taken(table)
            self._factor_positions = _feature_columns(table, embedding, self._reserved, taken)
            return decode(table, self._factor_positions, _plain(embedding))
        others = [*map(table.find, self._reserved), *self._taken(table)]
        self._factor_positions = table.select(self._reading.factor_columns, others)
        return decode(table, self._factor_positions, self._decoding(table, "factors"))

    def features(self, table: Table, given: Given) -> Columns:
        taken = self._taken(table)
        factors = self._factor_positions if self._one_table and table is self._leader else []
        positions = _feature_columns(table, given, self._reserved, [*taken, *factors])
        if shared := sorted(set(factors) & set(positions)):
            raise InputError(
                f"Column {listing(table.names[at] for at in shared)} is both a feature and a "
                "factor; list it only once."
            )
        ids = None if given.option == "layers" else self._reading.ids  # layers are in step
        reading = replace(self._reading, ids=ids)
        return self._lined_up(table, positions, _plain(given), reading, taken)

    def named_columns(self, keyword: str) -> Columns:
        home = self._homes[keyword]
        columns = decode(home, self._named_positions[keyword], self._decoding(home, keyword))
        order = next(order for table, order in self._orders if table is home)
        return columns if order is None else columns.take(order)

    def separate_table(self, keyword: str) -> Columns:
        table, given = self._wanted.tables[keyword]
        taken = self._taken(table)
        positions = _feature_columns(table, given, self._reserved, taken)
        decoding = self._decoding(table, keyword)
        return self._lined_up(table, positions, decoding, self._reading, taken)

    def labels(self, keyword: str) -> AnyArray:
        name = self._wanted.labels[keyword]
        holders = ((table, order) for table, order in self._orders if table.find(name) is not None)
        table, order = next(holders, self._orders[0])
        if keyword == "ids":
            return _labels(self._leader, name, self._wanted.drop)
        values = _labels(table, name, self._wanted.drop)
        if keyword in ("groups", "repeats") and _are_whole_numbers(values):
            values = values.astype(np.int64)  # a splitter then orders them as numbers
        return values if order is None else values[order]

    def subgroups(self) -> dict[str, Subgroups]:
        by_name: dict[str, Subgroups] = {}
        for name in self._by:
            home = _home([name], [table for table, _ in self._orders])
            order = next(order for table, order in self._orders if table is home)
            by_name |= _taken(subgroups_in(home, [home.require(name)], self._reading), order)
        if (table := self._wanted.by_table) is not None:
            ids, order = self._reading.ids, None
            position = _find(table, ids) if isinstance(ids, str) else None
            if isinstance(ids, str) and position is not None:
                ours = _labels(self._leader, ids, self._wanted.drop)
                order = join(table, labels(table, position), self._leader, ours, drop=False)
            by_name |= _taken(
                subgroups_in(table, table.select(None, [position]), self._reading), order
            )
        return by_name

    def spare_columns(self) -> dict[str, Ints]:
        """The codes of the columns that nothing has taken, in the factors' order."""
        spare: dict[str, Ints] = {}
        for table, order in dict(self._orders).items():
            taken = {*self._decoded.get(table, ()), *self._taken(table)}
            if table is self._leader:
                taken.update(self._factor_positions)
            for name, codes in repeating_columns(table, taken).items():
                spare[name] = codes if order is None else codes[order]
        return spare

    def _lined_up(
        self,
        table: Table,
        positions: list[int],
        how: Decoding,
        reading: Reading,
        others: Sequence[int] = (),
    ) -> Columns:
        drop = self._wanted.drop
        columns, order = _in_order(table, positions, how, self._leader, reading, drop, others)
        self._orders.append((table, order))
        self._decoded.setdefault(table, []).extend(positions)
        return columns

    def _taken(self, table: Table) -> list[int]:
        """Its columns that a keyword names, even where they are read from another table."""
        taken: list[int | None] = []
        for keyword, home in self._homes.items():
            positions = self._named_positions[keyword]
            if home is table:
                taken += positions
            elif home.named and table.named:
                names = (home.names[at] for at in positions)
                taken += [table.find(name) for name in names if not name.isdigit()]
        return [at for at in taken if at is not None]

    def _decoding(self, table: Table, keyword: str) -> Decoding:
        """Only factors and controls may hold categories."""
        if keyword not in ("factors", "controls"):
            return Decoding(f"give {spelled(keyword)} numbers")
        is_factors = keyword == "factors"
        choice = spelled("factor_columns" if is_factors else keyword)
        categories = [name for home, name in self._categories if home is table]
        return Decoding(
            leave_out=f"choose the {keyword} with {choice}",
            declare=f"name it in {spelled('categorical')}",
            declared=table.select(categories),
            like=self._wanted.like if is_factors else self._wanted.like_controls,
            whole=self._wanted.whole,
        )


def _names_in(tables: Sequence[Table], names: Names) -> list[str]:
    """A column's own name may hold a comma, and an index answers to its name."""
    whole = isinstance(names, str) and any(table.find(names) is not None for table in tables)
    split = [str(names)] if whole else [name.strip() for name in listed(names or [])]
    for name in split:
        if all(table.find(name) is None for table in tables):
            for table in tables:
                table.expose_index(name)
    return split


def _taken(by_name: dict[str, Subgroups], order: Ints | None) -> dict[str, Subgroups]:
    return {name: one if order is None else one.take(order) for name, one in by_name.items()}


def _are_whole_numbers(texts: AnyArray) -> bool:
    return all(_WHOLE.fullmatch(text or "") for text in set(texts.tolist()))


def _home(names: Names, tables: Sequence[Table]) -> Table:
    """The first table that has these columns. If none has, the error is that of the first."""
    for table in tables:
        with suppress(InputError):
            table.select(names)
            return table
    tables[0].select(names)
    return tables[0]


def line_up(tables: Sequence[tuple[Table, Given]], reading: Reading, drop: bool) -> list[Columns]:
    """Sets of features with no factors, in the order of the first one's rows.

    Columns that are factors elsewhere are still no features.
    """
    leader = tables[0][0]
    if isinstance(reading.ids, str) and _find(leader, reading.ids) is None:
        reading = replace(reading, ids=None)
    lined_up = []
    for table, given in tables:
        factors = [_find(table, name) for name in listed(reading.factor_columns or [])]
        positions = _feature_columns(table, given, _reserved(reading), factors)
        columns, _ = _in_order(table, positions, _plain(given), leader, reading, drop)
        lined_up.append(columns)
    return lined_up


def _reserved(reading: Reading) -> list[str]:
    """The names of the columns that are neither features nor factors."""
    given = [reading.groups, reading.ids, reading.input_column, reading.sequence]
    given += SPACE_AFTER if reading.sequence is not None else ()
    if isinstance(span := reading.span, str):
        given += [name.strip() for name in span.split(",")]
    elif isinstance(span, list | tuple):
        given += span
    return [name for name in given if isinstance(name, str)]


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
            order = join(table, _labels(table, name, may_lack=True), leader, ids, drop)
            x = x.take(order)
            if (order < 0).any() and not isinstance(x.matrix, Lazy):  # -1 is a missing row
                x = replace(x, matrix=_blanked(x.matrix, order < 0))
            return x, order
        taken = {*chosen, *others, *(_find(table, reserved) for reserved in _reserved(reading))}
        spare = [
            other
            for at, other in enumerate(table.names)
            if at not in taken and not other.isdigit() and other not in table.index_names
        ]
        if spare:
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
