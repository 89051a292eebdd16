"""From whatever the user passed, files or not, to features and factors that are in step."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from everyprobe.checks.whole_numbers import names_ids
from everyprobe.core.errors import InputError
from everyprobe.core.options import Reading, spelled
from everyprobe.io.sources.arrays import (
    as_factors,
    as_features,
    as_labels,
    as_table,
    has_index_columns,
)
from everyprobe.io.sources.beside_labels import read_beside
from everyprobe.io.sources.by_columns import as_cells, subgroups_in
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.index_order import other_orders
from everyprobe.io.sources.spare_columns import repeating_index
from everyprobe.rows import Columns, RowColumns, Rows, Schema
from everyprobe.rows.recoding import with_bits_unpacked, with_missing

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table

STREAM_ABOVE = 128 * 2**20  # bytes
_ROLES = {"controls": "the controls", "sample_weight": "the weights"}

notes = logging.getLogger("everyprobe.reading")


@contextmanager
def quiet() -> Iterator[None]:
    """For a reading whose notes a later one will give."""

    def never(record: logging.LogRecord) -> bool:
        return False

    notes.addFilter(never)
    try:
        yield
    finally:
        notes.removeFilter(never)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def read_features(data: Any, role: str, options: Mapping[str, Any] | None = None) -> Columns:
    """Features with no factors beside them."""
    reading = Reading(**options or {})
    (features,) = Reader(reading).in_step(Given(data, role, reading.feature_columns))
    return features.in_memory()


def read_with_controls(
    features: Any, controls: Any, like: Schema, options: Mapping[str, Any]
) -> tuple[Columns, Columns]:
    """The controls stand where the factors would, since they too may hold categories."""
    named, reading = _names_columns(controls), Reading(**options)
    given = {"": Given(features, columns=reading.feature_columns)}
    reader = Reader(replace(reading, factor_columns=controls if named else None))
    rows = reader.rows(given, None if named else controls, "the controls", like, whole=False)
    return rows.representation.in_memory(), rows.factors.in_memory()


class Reader:
    """It reads each file once, however many parts it plays."""

    def __init__(
        self, reading: Reading, drop: bool = False, stream_above: float = math.inf
    ) -> None:
        self._reading, self._drop, self._stream_above = reading, drop, stream_above
        self._tables: dict[object, Table] = {}
        self._held: list[Any] = []  # so that no later input gets the id of an earlier one

    def for_test(self, given: Mapping[str, Any]) -> "Reader":
        """Names of columns serve for the test rows too. Values for each row must come again."""
        ours, unset = self._reading.beside, dict[str, Any]()
        if "by" in given:  # only the scored rows have subgroups
            ours["by"] = given["by"]
        if self._reading.groups is not None:  # they are labels, and so are read apart
            given = {name: values for name, values in given.items() if name != "groups"}
        if extra := given.keys() - ours.keys():
            name = min(extra)
            raise InputError(
                f"The test rows have {name!r} and the training rows do not; give "
                f"{spelled(name)} too, or leave it out."
            )
        for name in sorted(ours.keys() - given.keys()):
            if name in _ROLES and not _names_columns(ours[name]):
                raise InputError(
                    f"The test rows lack {_ROLES[name]}; name columns that both sets have, or "
                    f"pass test=(features, factors, {{{name!r}: ...}})."
                )
            if name == "noise" or (name == "repeats" and not isinstance(ours[name], str)):
                unset[name] = None  # the noise of the training rows then stands for theirs
        other = copy(self)
        other._reading = replace(self._reading, **given, **unset)
        return other

    def rows(
        self,
        features: Mapping[str, Given],
        factors: Any,
        role: str = "the factors",
        like: Schema | None = None,
        whole: bool = True,
        like_controls: Schema | None = None,
        spare: bool = False,
        scored: bool = True,
        **labels: Any,
    ) -> Rows:
        """The factors default to the table of the features. Categories are those of `like`.

        Factors that are `Given` are read as features are. A batch is not `whole`.
        Each of the `labels` is None, a value for each row, or a column's name. With `spare`, the
        columns that are left over are read too. Only rows that are `scored` get their subgroups.
        """
        reading, beside = self._reading, self._reading.beside
        noise = beside.pop("noise", None)
        labels["repeats"] = beside.pop("repeats", None)
        embedding = factors if isinstance(factors, Given) else None
        if embedding:
            factors, role = embedding.data, embedding.role
        # What goes beside the labels is named among the columns, or is a table of its own.
        label_columns = {name: given for name, given in labels.items() if isinstance(given, str)}
        separate = {
            name: Given(given, _ROLES[name], option=name)
            for name, given in beside.items()
            if name in _ROLES and not _names_columns(given)
        }
        listed = {name: given for name, given in beside.items() if name not in separate}
        inputs = [*features.values(), *separate.values()]
        by_row = {name: given for name, given in labels.items() if not is_path(given)}
        by_row |= {name: given.data for name, given in separate.items()}
        by_names: Any = reading.by if _names_columns(reading.by) else None
        by_table = None
        if scored and reading.by is not None and by_names is None:
            by_table, by_row["by"] = self.table(as_cells(reading.by), "by"), reading.by
        chooses_columns = bool(label_columns or listed or by_names or is_path(reading.by)) or any(
            names is not None
            for names in (reading.factor_columns, reading.categorical, reading.input_column)
        )
        may_hold_ids = any(_share_ids(given.data, factors) for given in features.values())
        chooses_columns = chooses_columns or (may_hold_ids and not embedding)
        if factors is None or chooses_columns or _needs_tables([*inputs, Given(factors)]):
            from everyprobe.io.sources.assembly import Wanted, assemble  # Arrow imports slowly

            tables = {name: self._with_table(given) for name, given in features.items()}
            of_factors = (
                next(iter(tables.values()))[0] if factors is None else self.table(factors, role)
            )
            others = {name: self._with_table(given) for name, given in separate.items()}
            wanted = Wanted(
                labels=label_columns,
                columns=listed,
                tables=others,
                like=like,
                like_controls=like_controls,
                drop=self._drop,
                whole=whole,
                embedding=embedding,
                spare=spare,
                by=by_names,
                by_table=by_table,
                reads_by=scored,
            )
            assembled = assemble(tables, of_factors, reading, wanted)
            x, z, read_labels, parts, spare_columns, by = assembled
            labels |= read_labels
            self._tell_notes()
        else:
            x = {name: as_features(given.data, given.role) for name, given in features.items()}
            z = as_features(factors, role) if embedding else as_factors(factors, role, like, whole)
            parts, spare_columns, by = {}, {}, {}
            if by_table is not None:
                by = subgroups_in(by_table, by_table.select(None), reading)
            for name, given in separate.items():
                if name == "controls":
                    parts[name] = as_factors(given.data, given.role, like_controls, whole)
                else:
                    parts[name] = as_features(given.data, given.role)
        z = self._recoded(z, embedding)
        for name, given in features.items():
            x[name] = z if given is embedding else self._recoded(x[name], given)
        parts = {name: self._recoded(part) for name, part in parts.items()}
        labels = {name: as_labels(one, name) for name, one in labels.items() if one is not None}
        weights, stated_noise = read_beside(parts, noise, z, self._drop)
        if spare and not isinstance(reading.ids, str):  # a join would have moved the rows
            for data in (factors, *(given.data for given in features.values())):
                spare_columns |= repeating_index(data)
        columns = RowColumns(
            labels=labels,
            controls=parts.get("controls"),
            weights=weights,
            noise=stated_noise,
            spare=spare_columns,
            by=by,
        )
        orders = None
        if reading.ids is None:  # or else the user has said how the rows pair up
            orders = other_orders(
                self._indexed(factors),
                {name: self._indexed(given.data) for name, given in features.items()},
                {name: self._indexed(data) for name, data in by_row.items()},
            )
        return Rows(features=x, factors=z, columns=columns, other_orders=orders)

    def _indexed(self, data: Any) -> Any:
        """Its table, if one was made of it."""
        return self._tables.get(_key(data), data) if self._tables else data

    def has_column(self, name: str, *inputs: Given) -> bool:
        """Whether any of these inputs has it."""
        tables = (self.table(one.data, one.role) for one in inputs if one.data is not None)
        return any(table.named and table.find(name) is not None for table in tables)

    def in_step(self, *features: Given) -> list[Columns]:
        """Sets of features with no factors, in the order of the first one's rows."""
        if _needs_tables(features):
            from everyprobe.io.sources.assembly import line_up

            matrices = line_up([*map(self._with_table, features)], self._reading, self._drop)
            self._tell_notes()
        else:
            matrices = [as_features(given.data, given.role) for given in features]
        pairs = zip(matrices, features, strict=True)
        return [self._recoded(columns, given) for columns, given in pairs]

    def _with_table(self, given: Given) -> tuple["Table", Given]:
        return self.table(given.data, given.role), given

    def _recoded(self, columns: Columns, given: Given | None = None) -> Columns:
        if self._reading.missing_value is not None:
            columns = with_missing(columns, self._reading.missing_codes)
        may_be_packed = given and given.may_be_packed and given.option == "feature_columns"
        packed = self._reading.unpack_bits and may_be_packed
        return with_bits_unpacked(columns) if packed else columns

    def table(self, data: Any, role: str) -> "Table":
        from everyprobe.io.sources.files import Files

        key = _key(data)
        self._held.append(data)
        if key not in self._tables and is_path(data):
            self._tables[key] = Files.of(data).read(self._reading, self._stream_above)
        elif key not in self._tables:
            self._tables[key] = as_table(data, role)
        return self._tables[key]

    def _tell_notes(self) -> None:
        for table in self._tables.values():
            table.tell_notes()


def _key(data: Any) -> object:
    """It is the same for inputs that are one table."""
    if not is_path(data):
        return id(data)
    from everyprobe.io.sources.files import Files

    files = Files.of(data)
    return tuple(path.resolve() for path in files.paths), files.key


def _names_columns(given: Any) -> bool:
    """Text names columns, unless it is a path. A list of labels, unlike one of names, repeats."""
    if isinstance(given, str):
        from everyprobe.io.sources.files import Files

        return not Files.are_named_by(given)
    texts = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    return texts and len(set(given)) == len(given)


def _share_ids(features: Any, factors: Any) -> bool:
    """Whether two frames both have a column that may name their rows, whose order then matters."""
    ours, theirs = (
        [*getattr(frame, "column_names", getattr(frame, "columns", ()))]
        for frame in (features, factors)
    )
    shared = {name for name in {*ours} & {*theirs} if isinstance(name, str)}
    return features is not factors and any(name == ours[0] or names_ids(name) for name in shared)


def _needs_tables(inputs: Iterable[Given]) -> bool:
    """Arrays and frames are taken whole, with no Arrow, unless a choice is made among columns."""
    return any(
        is_path(given.data) or given.columns is not None or has_index_columns(given.data)
        for given in inputs
    )
