"""A file that is passed in place of an array, where no option chooses among its columns."""

from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray
from everyprobe.io.paths import PathLike
from everyprobe.io.sources.assembly import Wanted, assemble, line_up
from everyprobe.io.sources.files import Files
from everyprobe.io.sources.given import Given
from everyprobe.io.tables.decoding import is_mostly_numbers, labels
from everyprobe.io.tables.table import Table
from everyprobe.rows import Columns, Schema


def read_as_features(path: PathLike, role: str) -> Columns:
    return _features_of(Files.of(path).read(Reading()), Given(path, role))


def read_as_factors(path: PathLike, like: Schema | None) -> Columns:
    table = Files.of(path).read(Reading())
    factors = assemble({}, table, Reading(), Wanted(like=like)).factors
    table.tell_notes()
    return factors


def read_as_array(path: PathLike, role: str) -> AnyArray:
    """A file's numbers as a matrix, or its only column as a vector of numbers or of labels."""
    table = Files.of(path).read(Reading())
    positions = table.select(None)
    if len(positions) == 1 and not is_mostly_numbers(table, positions[0]):
        return labels(table, positions[0])
    values = _features_of(table, Given(path, role)).values
    return values[:, 0] if values.shape[1] == 1 else values


def _features_of(table: Table, given: Given) -> Columns:
    (features,) = line_up([(table, given)], Reading(), drop=False)
    table.tell_notes()
    return features.in_memory()
