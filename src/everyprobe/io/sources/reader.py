"""From whatever the user passed, files or not, to features and factors that are in step."""

import logging
import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from everyprobe.core.data import Columns, Dataset, Schema
from everyprobe.core.data.recoding import with_bits_unpacked, with_missing
from everyprobe.core.options import Names, Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.sources.arrays import (
    as_factors,
    as_features,
    as_labels,
    as_table,
    has_index_columns,
)
from everyprobe.io.sources.index_order import index_order

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table

STREAM_ABOVE = 128 * 2**20  # bytes

notes = logging.getLogger("everyprobe.reading")


class Given(NamedTuple):
    """One set of features, as the user passed it."""

    data: Any
    role: str = "the features"
    columns: Names = None
    option: str = "feature_columns"  # the one that chooses its columns


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def read_features(data: Any, role: str, options: Mapping[str, Any] | None = None) -> Columns:
    """Features with no factors beside them."""
    reading = Reading(**options or {})
    (found,) = Reader(reading).in_step(Given(data, role, reading.feature_columns))
    return found.in_memory()


def read_whole(path: Any, role: str, as_factors: bool, like: Schema | None) -> Columns:
    """A file that is passed where no option chooses among its columns."""
    if not as_factors:
        return read_features(path, role)
    return Reader(Reading()).dataset({}, path, role, like).factors


def read_array(path: Any, role: str) -> AnyArray:
    """A file's numbers as a matrix, or its only column as a vector of numbers or of labels."""
    from everyprobe.io.tables.decoding import has_numbers, labels

    table = Reader(Reading())._table(path, role)
    if len(own := table.select(None)) == 1 and not has_numbers(table, own[0]):
        return labels(table, own[0])
    values = read_features(path, role).values
    return values[:, 0] if values.shape[1] == 1 else values


class Reader:
    """It reads each file once, however many parts it plays."""

    def __init__(
        self, reading: Reading, drop: bool = False, stream_above: float = math.inf
    ) -> None:
        self._reading, self._drop, self._stream_above = reading, drop, stream_above
        self._tables: dict[object, Table] = {}

    def dataset(
        self,
        features: Mapping[str, Given],
        factors: Any,
        role: str = "the factors",
        like: Schema | None = None,
        whole: bool = True,
        **labels: Any,
    ) -> Dataset:
        """The factors default to the table of the features. Categories are those of `like`.

        A batch is not `whole`. Each of the `labels` is None, a value a row, or a column's name.
        """
        reading = self._reading
        named = {name: each for name, each in labels.items() if isinstance(each, str)}
        choices = reading.factor_columns, reading.categorical, *named.values()
        if factors is None or _needs_tables([*features.values(), Given(factors)], *choices):
            from everyprobe.io.tables.assembly import assemble  # Arrow is slow to import

            tables = {name: (self._table(*each[:2]), each) for name, each in features.items()}
            own = next(iter(tables.values()))[0] if factors is None else self._table(factors, role)
            x, z, found, findings = assemble(tables, own, reading, like, named, self._drop, whole)
            labels |= found
            self._tell_notes()
        else:
            x = {name: as_features(each.data, each.role) for name, each in features.items()}
            z = as_factors(factors, role, like, whole)
            findings = index_order(
                factors, *(each.data for each in features.values()), *labels.values()
            )
        x = {name: self._recoded(each, features[name].option) for name, each in x.items()}
        own_labels = {
            name: as_labels(each, name) for name, each in labels.items() if each is not None
        }
        return Dataset(x, self._recoded(z), own_labels, findings=findings)

    def in_step(self, *features: Given) -> list[Columns]:
        """Sets of features with no factors, in the order of the first one's rows."""
        if not _needs_tables(features):
            return [self._recoded(as_features(*each[:2]), each.option) for each in features]
        from everyprobe.io.tables.assembly import line_up

        tables = [(self._table(*each[:2]), each) for each in features]
        found = line_up(tables, self._reading, self._drop)
        self._tell_notes()
        return [self._recoded(own, each.option) for own, each in zip(found, features, strict=True)]

    def _recoded(self, columns: Columns, option: str | None = None) -> Columns:
        if self._reading.missing_value is not None:
            columns = with_missing(columns, self._reading.missing_codes)
        packed = self._reading.unpack_bits and option == "feature_columns"
        return with_bits_unpacked(columns) if packed else columns

    def _table(self, data: Any, role: str) -> "Table":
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
            for note in [note for note in dict.fromkeys(table.notes) if note not in table.told]:
                notes.warning("%s", note)
                table.told.add(note)


def _needs_tables(given: Any, *choices: object) -> bool:
    """Arrays and frames are taken whole, with no Arrow, unless a choice is made among columns."""
    return any(
        is_path(each.data) or each.columns is not None or has_index_columns(each.data)
        for each in given
    ) or any(each is not None for each in choices)
