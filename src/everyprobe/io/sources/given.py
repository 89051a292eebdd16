"""An input as the user passed it, before anything is read."""

from typing import Any, NamedTuple

from everyprobe.core.options import Names


class Given(NamedTuple):
    """One set of features, as the user passed it."""

    data: Any
    role: str = "the features"
    columns: Names = None
    option: str = "feature_columns"  # the one that chooses its columns
    may_be_packed: bool = True  # whether `unpack_bits` applies to it
