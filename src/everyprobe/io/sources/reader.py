"""From whatever the user passed, files or not, to features and factors that are in step."""

import logging
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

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
from everyprobe.io.sources.given import Given as Given
from everyprobe.io.sources.index_order import index_order
from everyprobe.rows import Columns, Dataset, Schema
from everyprobe.rows.recoding import with_bits_unpacked, with_missing

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table

STREAM_ABOVE = 128 * 2**20  # bytes
_ROLES = {"controls": "the controls", "sample_weight": "the weights"}

notes = logging.getLogger("everyprobe.reading")


@contextmanager
def quiet() -> Iterator[None]:
    """For a reading whose notes a later one will give."""
    notes.addFilter(never := lambda _: False)
    try:
        yield
    finally:
        notes.removeFilter(never)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def read_features(data: Any, role: str, options: Mapping[str, Any] | None = None) -> Columns:
    """Features with no factors beside them."""
    reading = Reading(**options or {})
    (found,) = Reader(reading).in_step(Given(data, role, reading.feature_columns))
    return found.in_memory()


def read_with_controls(
    features: Any, controls: Any, like: Schema, options: Mapping[str, Any]
) -> list[Columns]:
    """The controls stand where the factors would, since they too may hold categories."""
    named, reading = _names_columns(controls), Reading(**options)
    given = {"": Given(features, columns=reading.feature_columns)}
    reader = Reader(replace(reading, factor_columns=controls if named else None))
    rows = reader.dataset(given, None if named else controls, "the controls", like, False)
    return [rows.features[""].in_memory(), rows.factors.in_memory()]


class Reader:
    """It reads each file once, however many parts it plays."""

    def __init__(
        self, reading: Reading, drop: bool = False, stream_above: float = math.inf
    ) -> None:
        self._reading, self._drop, self._stream_above = reading, drop, stream_above
        self._tables: dict[object, Table] = {}

    def for_test(self, given: Mapping[str, Any]) -> "Reader":
        """Names of columns serve for the test rows too. Values for each row must come again."""
        own, rest = self._reading.beside, dict[str, Any]()
        for name in given.keys() - own.keys():
            raise InputError(
                f"The test rows have {name!r} and the training rows do not; give "
                f"{spelled(name)} too, or leave it out."
            )
        for name in own.keys() - given.keys():
            if name in _ROLES and not _names_columns(own[name]):
                raise InputError(
                    f"The test rows lack {_ROLES[name]}; name columns that both sets have, or "
                    f"pass test=(features, factors, {{{name!r}: ...}})."
                )
            if name == "noise" or (name == "repeats" and not isinstance(own[name], str)):
                rest[name] = None  # the noise of the training rows then stands for theirs
        other = copy(self)
        other._reading = replace(self._reading, **given, **rest)
        return other

    def dataset(
        self,
        features: Mapping[str, Given],
        factors: Any,
        role: str = "the factors",
        like: Schema | None = None,
        whole: bool = True,
        like_controls: Schema | None = None,
        **labels: Any,
    ) -> Dataset:
        """The factors default to the table of the features. Categories are those of `like`.

        Factors that are `Given` are read as features are. A batch is not `whole`.
        Each of the `labels` is None, a value a row, or a column's name.
        """
        reading, beside = self._reading, self._reading.beside
        noise, labels["repeats"] = beside.pop("noise", None), beside.pop("repeats", None)
        embedding = factors if isinstance(factors, Given) else None
        factors, role = embedding[:2] if embedding else (factors, role)
        named = {name: each for name, each in labels.items() if isinstance(each, str)}
        listed = {
            name: each
            for name, each in beside.items()
            if name not in _ROLES or _names_columns(each)
        }
        joined = {
            name: Given(each, _ROLES[name], option=name)
            for name, each in beside.items()
            if name not in listed
        }
        choices = reading.factor_columns, reading.categorical, *named.values(), *listed.values()
        every = [*features.values(), *joined.values(), Given(factors)]
        if factors is None or _needs_tables(every, *choices):
            from everyprobe.io.sources.assembly import Wanted, assemble  # Arrow imports slowly

            tables = {name: (self.table(*each[:2]), each) for name, each in features.items()}
            own = next(iter(tables.values()))[0] if factors is None else self.table(factors, role)
            others = {name: (self.table(*each[:2]), each) for name, each in joined.items()}
            wanted = Wanted(
                named, listed, others, like, like_controls, self._drop, whole, embedding
            )
            x, z, found, more, findings = assemble(tables, own, reading, wanted)
            labels |= found
            self._tell_notes()
        else:
            x = {name: as_features(each.data, each.role) for name, each in features.items()}
            z = as_features(factors, role) if embedding else as_factors(factors, role, like, whole)
            more = {
                name: as_factors(*each[:2], like_controls, whole)
                if name == "controls"
                else as_features(*each[:2])
                for name, each in joined.items()
            }
            findings = index_order(factors, *(each.data for each in every[:-1]), *labels.values())
        x = {
            k: own if features[k] is embedding else self._recoded(own, features[k].option)
            for k, own in x.items()
        }
        z, more = self._recoded(z), {name: self._recoded(each) for name, each in more.items()}
        own_labels = {
            name: as_labels(each, name) for name, each in labels.items() if each is not None
        }
        rest = read_beside(more, noise, z, self._drop)
        return Dataset(x, z, own_labels, None, 0, findings, more.get("controls"), *rest)

    def in_step(self, *features: Given) -> list[Columns]:
        """Sets of features with no factors, in the order of the first one's rows."""
        if not _needs_tables(features):
            return [self._recoded(as_features(*each[:2]), each.option) for each in features]
        from everyprobe.io.sources.assembly import line_up

        tables = [(self.table(*each[:2]), each) for each in features]
        found = line_up(tables, self._reading, self._drop)
        self._tell_notes()
        return [self._recoded(own, each.option) for own, each in zip(found, features, strict=True)]

    def _recoded(self, columns: Columns, option: str | None = None) -> Columns:
        if self._reading.missing_value is not None:
            columns = with_missing(columns, self._reading.missing_codes)
        packed = self._reading.unpack_bits and option == "feature_columns"
        return with_bits_unpacked(columns) if packed else columns

    def table(self, data: Any, role: str) -> "Table":
        from everyprobe.io.sources.files import Files

        files = Files.of(data) if is_path(data) else None
        key = (tuple(each.resolve() for each in files.paths), files.key) if files else id(data)
        if key not in self._tables:
            reading = self._reading
            self._tables[key] = (
                files.read(reading, self._stream_above) if files else as_table(data, role)
            )
        return self._tables[key]

    def _tell_notes(self) -> None:
        for table in self._tables.values():
            table.tell_notes()


def _names_columns(given: Any) -> bool:
    """Text names columns, unless it is a path. A list of labels, unlike one of names, repeats."""
    if isinstance(given, str):
        from everyprobe.io.sources.files import Files

        return not Files.are_named_by(given)
    texts = isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
    return texts and len(set(given)) == len(given)


def _needs_tables(given: Any, *choices: object) -> bool:
    """Arrays and frames are taken whole, with no Arrow, unless a choice is made among columns."""
    return any(
        is_path(each.data) or each.columns is not None or has_index_columns(each.data)
        for each in given
    ) or any(each is not None for each in choices)
