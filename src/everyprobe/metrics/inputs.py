"""What every score does with its input first."""

from typing import Any

import numpy as np

from everyprobe.core.data import Columns, check_same_rows
from everyprobe.core.errors import InputError, counted
from everyprobe.core.types import AnyArray, Floats, Mask
from everyprobe.io.sources.arrays import as_columns


def checked(data: Any, role: str, least_rows: int = 3) -> Columns:
    columns = as_columns(data, role)
    if len(columns) < least_rows:
        raise InputError(
            f"Found {counted(len(columns), 'row')} in {role} and this score needs {least_rows}; "
            "add rows."
        )
    columns.check_finite()
    return columns


def checked_pair(features: Any, factors: Any, least_rows: int = 3) -> tuple[Columns, Columns]:
    x = checked(features, "the features", least_rows)
    z = checked(factors, "the factors", least_rows)
    check_same_rows(x, z)
    if not varying(z.values).any():
        raise InputError("Every factor is constant; give at least one factor that varies.")
    return x, z


def varying(values: AnyArray) -> Mask:
    return np.asarray(values.min(axis=0) < values.max(axis=0))


def unit_columns(values: AnyArray) -> Floats:
    """Centred columns of length 1. A constant column becomes exactly 0."""
    centred = np.subtract(values, values[0], dtype=np.float64)
    centred -= centred.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    centred /= np.where(lengths > 0, lengths, 1)
    return np.asarray(centred)
