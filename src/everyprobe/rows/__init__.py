"""Matrices, their columns, what goes with their rows, and the folds of those."""

from everyprobe.rows.batch import Batch
from everyprobe.rows.columns import DROP_REMEDY, Columns, check_same_rows
from everyprobe.rows.device_arrays import OnDevice
from everyprobe.rows.folds import Block, Layout
from everyprobe.rows.lazy import Lazy
from everyprobe.rows.matrices import Indirect, Matrix
from everyprobe.rows.plan import FoldPlan
from everyprobe.rows.rows import RowColumns, Rows
from everyprobe.rows.schema import Schema, positions_in
from everyprobe.rows.standardize import Standard

__all__ = [
    "DROP_REMEDY",
    "Batch",
    "Block",
    "Columns",
    "FoldPlan",
    "Indirect",
    "Layout",
    "Lazy",
    "Matrix",
    "OnDevice",
    "RowColumns",
    "Rows",
    "Schema",
    "Standard",
    "check_same_rows",
    "positions_in",
]
