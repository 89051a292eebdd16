"""Moments that are formed on an accelerator, through the array API.

The products are in float64, which neither TF32 nor autocast touches.
"""

from typing import Any

import numpy as np

from everyprobe.core.data import Block, Layout
from everyprobe.core.data.device_arrays import OnDevice, double_precision
from everyprobe.core.data.matrices import Matrix, take
from everyprobe.core.moments.comoments import Dense, Moments
from everyprobe.core.types import Ints

_JOINED_VALUES = 2**25
_PADDING = 256  # JAX compiles each operation once per shape, so few shapes are used


class DeviceMoments:
    """Count, mean and scatter per block. They leave the device only when they are asked for."""

    def __init__(self, like: OnDevice) -> None:
        self.like = like.take(np.arange(1))  # a copy, so that the batch can be freed
        self._blocks: dict[Block, tuple[int, Any, Any]] = {}

    def add(self, features: OnDevice, factors: Matrix, layout: Layout) -> None:
        step = _JOINED_VALUES // (features.shape[1] + factors.shape[1])
        for span in (slice(at, at + step) for at in range(0, len(features), step)):
            rows = features.take(span).beside(take(factors, span)).array
            with double_precision():
                for block, members in layout.take(span).rows_by_block().items():
                    self._blocks[block] = self._continued(block, rows, members)

    def on_host(self) -> dict[Block, Moments]:
        d, to_host = self.like.shape[1], self.like.to_host
        return {
            block: Dense(count, d, to_host(mean), to_host(scatter))
            for block, (count, mean, scatter) in self._blocks.items()
        }

    def _continued(self, block: Block, rows: Any, members: Ints) -> tuple[int, Any, Any]:
        xp, device = self.like.xp, self.like.device
        padded = np.pad(members, (0, -len(members) % _PADDING), mode="edge")
        real = xp.asarray(np.arange(len(padded))[:, None] < len(members), device=device)
        taken = xp.take(rows, xp.asarray(padded, device=device), axis=0)
        count, origin, scatter = self._blocks.get(block) or (0, taken[0, :], 0)
        shifted = (taken - origin) * xp.astype(real, xp.float64)
        count, sums = count + len(members), xp.sum(shifted, axis=0)
        scatter = scatter + shifted.T @ shifted - sums[:, None] * sums[None, :] / count
        return count, origin + sums / count, scatter
