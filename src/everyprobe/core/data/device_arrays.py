"""Rows on an accelerator, and their moments, formed there through the array API.

The products are in float64, which neither TF32 nor autocast touches.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from everyprobe.core.data.folds import Block, Layout
from everyprobe.core.moments.comoments import Dense, Moments
from everyprobe.core.types import AnyArray, Ints, Mask, Matrix

_JOINED_VALUES = 2**25
_PADDING = 256  # JAX compiles each operation once per shape, so few shapes are used


class OnDevice:
    """A matrix of PyTorch, JAX or CuPy. Indexing copies the chosen values to the host."""

    def __init__(self, array: Any, dtype: Any, to_host: Callable[[Any], AnyArray]) -> None:
        import array_api_compat

        self.array, self.dtype, self.to_host = array, np.dtype(dtype), to_host
        self.xp: Any = array_api_compat.array_namespace(array)
        self.device = array_api_compat.device(array)
        self.shape: tuple[int, int] = tuple(array.shape)
        self.size = self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, chosen: Any) -> AnyArray:
        return np.asarray(self.part(chosen))

    def __array__(self, dtype: Any = None, copy: Any = None) -> AnyArray:
        return self.to_host(self.array)

    def part(self, chosen: Any) -> "OnDevice":
        with double_precision():
            return OnDevice(self.array[chosen], self.dtype, self.to_host)

    def incomplete(self) -> Mask:
        return self.to_host(self.xp.any(self.xp.isnan(self.array), axis=1))

    def all_below(self, limit: float) -> bool:
        xp = self.xp
        if self.dtype.kind != "f" or not self.size:
            return True
        with double_precision():
            # Not by the maximum, which in JAX can pass over a NaN.
            wide = self.dtype.itemsize > 4
            return bool(xp.all(xp.abs(self.array) < limit if wide else xp.isfinite(self.array)))

    def beside(self, other: Matrix) -> Any:
        """A float64 copy of both, side by side on this device."""
        xp = self.xp
        with double_precision():
            if isinstance(other, OnDevice) and (other.xp, other.device) == (xp, self.device):
                second = other.array
            else:
                second = xp.asarray(np.array(other, dtype=np.float64), device=self.device)
            return xp.concat([xp.astype(each, xp.float64) for each in (self.array, second)], axis=1)


class DeviceMoments:
    """Count, mean and scatter per block. They leave the device only when they are asked for."""

    def __init__(self, like: OnDevice) -> None:
        self._xp, self._device, self._to_host = like.xp, like.device, like.to_host
        self._d = like.shape[1]
        self._blocks: dict[Block, tuple[int, Any, Any]] = {}

    def suits(self, features: Matrix) -> bool:
        own = self._xp, self._device
        return isinstance(features, OnDevice) and (features.xp, features.device) == own

    def add(self, features: OnDevice, factors: Matrix, layout: Layout) -> None:
        step = _JOINED_VALUES // (features.shape[1] + factors.shape[1])
        for start in range(0, len(features), step):
            span = slice(start, min(start + step, len(features)))
            second = factors.part(span) if isinstance(factors, OnDevice) else factors[span]
            self.add_joined([features.part(span).beside(second)], layout.cut(start, span.stop))

    def add_joined(self, batches: Sequence[Any], layout: Layout) -> None:
        """Batches from `OnDevice.beside`."""
        with double_precision():
            rows = batches[0] if len(batches) == 1 else self._xp.concat(list(batches), axis=0)
            for block, members in layout.rows_by_block().items():
                self._blocks[block] = self._continued(block, rows, members)

    def on_host(self) -> dict[Block, Moments]:
        return {
            block: Dense(count, self._d, self._to_host(mean), self._to_host(scatter))
            for block, (count, mean, scatter) in self._blocks.items()
        }

    def _continued(self, block: Block, rows: Any, members: Ints) -> tuple[int, Any, Any]:
        xp = self._xp
        padded = np.pad(members, (0, -len(members) % _PADDING), mode="edge")
        real = xp.asarray(np.arange(len(padded))[:, None] < len(members), device=self._device)
        taken = xp.take(rows, xp.asarray(padded, device=self._device), axis=0)
        count, origin, scatter = self._blocks.get(block) or (0, taken[0, :], 0)
        shifted = (taken - origin) * xp.astype(real, xp.float64)
        count, sums = count + len(members), xp.sum(shifted, axis=0)
        scatter = scatter + shifted.T @ shifted - sums[:, None] * sums[None, :] / count
        return count, origin + sums / count, scatter


def double_precision() -> AbstractContextManager[Any]:
    """JAX truncates float64 unless it is told not to."""
    jax = sys.modules.get("jax")
    if jax is None:
        return nullcontext()
    home = jax if hasattr(jax, "enable_x64") else jax.experimental  # it moved in JAX 0.8
    allowed: AbstractContextManager[Any] = home.enable_x64(True)
    return allowed
