"""What every score does with its input first."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, counted
from everyprobe.core.options import Reading
from everyprobe.core.types import AnyArray, Floats, Mask
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.reader import Reader
from everyprobe.rows import Columns, Matrix, Schema
from everyprobe.rows.matrices import pieces


def checked(columns: Columns, least_rows: int) -> Columns:
    if len(columns) < least_rows:
        raise InputError(
            f"Found {counted(len(columns), 'row')} in {columns.role} and this score needs "
            f"{least_rows}; add rows."
        )
    columns.check_finite()
    return columns.in_memory()


def checked_features(options: Mapping[str, Any], **given: Any) -> list[Columns]:
    reading = Reading(**options)
    inputs = [
        Given(data, f"the {name.replace('_', ' ')}", reading.feature_columns)
        for name, data in given.items()
    ]
    return [checked(columns, 2) for columns in Reader(reading).in_step(*inputs)]


def checked_pair(
    features: Any,
    factors: Any,
    options: Mapping[str, Any],
    least_rows: int = 3,
    like: Schema | None = None,
) -> tuple[Columns, Columns]:
    reading = Reading(**options)
    given = {"": Given(features, columns=reading.feature_columns)}
    rows = Reader(reading).rows(given, factors, like=like, ids=reading.ids)
    x = checked(rows.features[""], least_rows)
    z = checked(rows.factors, least_rows)
    if not like:
        z = z.without_empty_levels()
    if not varying(z.values).any():
        raise InputError("Every factor is constant; give at least one factor that varies.")
    return x, z


def varying(matrix: Matrix) -> Mask:
    first = matrix[:1]
    return np.asarray(np.any([(piece != first).any(axis=0) for piece in pieces(matrix)], axis=0))


def unit_columns(values: AnyArray) -> Floats:
    """Centred columns of length 1. A constant column becomes exactly 0."""
    centred = np.subtract(values, values[0], dtype=np.float64)
    centred -= centred.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    centred /= np.where(lengths > 0, lengths, 1)
    return np.asarray(centred)
