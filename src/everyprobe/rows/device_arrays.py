"""Matrices on an accelerator."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from everyprobe.core.types import AnyArray, Mask
from everyprobe.rows.matrices import LARGEST_VALUE, Indirect, Matrix


class OnDevice(Indirect):
    """A matrix of PyTorch, JAX or CuPy. Indexing copies the chosen values to the host."""

    def __init__(self, array: Any, dtype: Any, to_host: Callable[[Any], AnyArray]) -> None:
        import array_api_compat

        self.array, self.dtype, self.to_host = array, np.dtype(dtype), to_host
        self.xp: Any = array_api_compat.array_namespace(array)
        self.device, self.shape = array_api_compat.device(array), tuple(array.shape)

    def take(self, rows: Any) -> "OnDevice":
        with double_precision():
            return OnDevice(self.array[rows], self.dtype, self.to_host)

    def load(self) -> AnyArray:
        return self.to_host(self.array)

    def __getitem__(self, rows: Any) -> AnyArray:
        return self.take(rows).load()

    def incomplete(self) -> Mask:
        return self.to_host(self.xp.any(self.xp.isnan(self.array), axis=1))

    def surely_usable(self) -> bool:
        xp, array = self.xp, self.array
        if self.dtype.kind != "f" or not self.size:
            return True
        with double_precision():
            # Not by the maximum, which in JAX can pass over a NaN.
            wide = self.dtype.itemsize > 4
            return bool(xp.all(xp.abs(array) < LARGEST_VALUE if wide else xp.isfinite(array)))

    def is_beside(self, other: Matrix) -> bool:
        return isinstance(other, OnDevice) and (other.xp, other.device) == (self.xp, self.device)

    def beside(self, other: Matrix) -> "OnDevice":
        """A float64 copy of both, side by side on this device."""
        xp = self.xp
        with double_precision():
            if isinstance(other, OnDevice) and self.is_beside(other):
                second = other.array
            else:
                second = xp.asarray(np.array(other, dtype=np.float64), device=self.device)
            both = xp.concat(
                [xp.astype(array, xp.float64) for array in (self.array, second)], axis=1
            )
        return OnDevice(both, np.float64, self.to_host)

    @classmethod
    def stacked(cls, parts: Sequence["OnDevice"]) -> "OnDevice":
        with double_precision():
            whole = parts[0].xp.concat([part.array for part in parts], axis=0)
        return cls(whole, parts[0].dtype, parts[0].to_host)


def double_precision() -> AbstractContextManager[Any]:
    """JAX truncates float64 unless it is told not to."""
    jax = sys.modules.get("jax")
    if jax is None:
        return nullcontext()
    home = jax if hasattr(jax, "enable_x64") else jax.experimental  # it moved in JAX 0.8
    allowed: AbstractContextManager[Any] = home.enable_x64(True)
    return allowed
