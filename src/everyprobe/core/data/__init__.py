"""Matrices, their columns, and the folds of their rows."""

from everyprobe.core.data.columns import DROP_REMEDY, Columns, check_same_rows
from everyprobe.core.data.dataset import Dataset
from everyprobe.core.data.device_arrays import OnDevice
from everyprobe.core.data.folds import Block, Layout, lay_out
from everyprobe.core.data.lazy import Lazy
from everyprobe.core.data.matrices import Indirect, Matrix
from everyprobe.core.data.schema import Schema, positions_in
from everyprobe.core.data.source import Batch, Source
from everyprobe.core.data.standardize import Standard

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
