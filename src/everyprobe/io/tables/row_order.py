"""Whether two lists of labels name the same rows in different orders."""

from collections.abc import Sequence
from typing import Any


def is_reordered(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Labels that repeat name no row."""
    return first != second and set(first) == set(second) and len(set(first)) == len(first)
