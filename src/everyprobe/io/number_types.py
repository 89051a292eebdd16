"""Types of number, with the narrow floats that are widened as they are read."""

import re
from typing import Any

import numpy as np

_NARROW = re.compile(r"b?float16|float8_\w+")


def named_type(name: str) -> np.dtype[Any]:
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name, name))


def narrow_type(dtype: object) -> np.dtype[Any] | None:
    """NumPy's, JAX's or PyTorch's type as NumPy's, if it is a float of under four bytes."""
    name = str(dtype).removeprefix("torch.")
    if name == "|V2":  # NumPy saves bfloat16 as two plain bytes
        name = "bfloat16"
    return named_type(name) if _NARROW.fullmatch(name) else None


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or narrow_type(dtype) is not None


def rounding_step(dtype: np.dtype[Any]) -> float:
    """From 1 to the next float, and 0 for whole numbers."""
    import ml_dtypes

    if not is_float(dtype):
        return 0.0
    return float(ml_dtypes.finfo(dtype.type).eps)  # type: ignore[no-untyped-call]
