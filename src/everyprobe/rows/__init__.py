"""Matrices, their columns, and the folds of their rows."""

from everyprobe.rows.batch import Batch, Source
from everyprobe.rows.columns import DROP_REMEDY, Columns, check_same_rows
from everyprobe.rows.device_arrays import OnDevice
from everyprobe.rows.folds import Block, Layout, lay_out
from everyprobe.rows.lazy import Lazy
from everyprobe.rows.matrices import Indirect, Matrix
from everyprobe.rows.rows import Dataset
from everyprobe.rows.schema import Schema, positions_in
from everyprobe.rows.standardize import Standard

__all__ = ["DROP_REMEDY", "Batch", "Block", "Columns", "Dataset", "Indirect", "Layout", "Lazy"]
__all__ += [
    "Matrix",
    "OnDevice",
    "Schema",
    "Source",
    "Standard",
    "check_same_rows",
    "lay_out",
    "positions_in",
]
