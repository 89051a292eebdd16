"""Moments that are formed on an accelerator, through the array API.

The products are in float64, which neither TF32 nor autocast touches.
"""

from typing import Any

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Dense, Moments, summed, sums_of
from everyprobe.rows import Batch, Block
from everyprobe.rows.device_arrays import OnDevice, double_precision
from everyprobe.rows.matrices import take

_JOINED_VALUES = 2**25
_PADDING = 256  # JAX compiles each operation once per shape, so few shapes are used

_Running = tuple[int, tuple[float, float] | None, Any, Any]  # count, weights, mean and scatter


class DeviceMoments:
    """Count, mean and scatter per block. They leave the device only when they are asked for."""

    def __init__(self, like: OnDevice) -> None:
        self.like = like.take(np.arange(1))  # a copy, so that the batch can be freed
        self._n_controls = 0
        self._blocks: dict[Block, _Running] = {}

    def add(self, features: OnDevice, batch: Batch) -> None:
        self._n_controls = batch.n_controls
        rest = batch.beside_features if batch.n_controls else batch.factors
        step = _JOINED_VALUES // (features.shape[1] + rest.shape[1])
        for span in (slice(at, at + step) for at in range(0, len(features), step)):
            rows, part = features.take(span).beside(take(rest, span)).array, batch.take(span)
            with double_precision():
                for block, members in part.rows_by_block().items():
                    weights = None if part.weights is None else part.weights[members]
                    self._blocks[block] = self._continued(block, rows, members, weights)

    def on_host(self) -> dict[Block, Moments]:
        k, to_host = self._n_controls, self.like.to_host
        return {
            block: Dense(
                count, self.like.shape[1] + k, *map(to_host, arrays), n_controls=k, weights=weights
            )
            for block, (count, weights, *arrays) in self._blocks.items()
        }

    def _continued(self, block: Block, rows: Any, members: Ints, own: Floats | None) -> _Running:
        xp, device, padding = self.like.xp, self.like.device, (0, -len(members) % _PADDING)
        roots = np.pad(np.ones(len(members)) if own is None else np.sqrt(own), padding)
        scale = xp.asarray(roots[:, None], device=device)
        taken = xp.take(rows, xp.asarray(np.pad(members, padding, "edge"), device=device), axis=0)
        count, weights, origin, scatter = self._blocks.get(block) or (0, None, taken[0, :], 0)
        count, weights = count + len(members), summed(weights, sums_of(own))
        shifted, mass = (taken - origin) * scale, weights[0] if weights else count
        sums = xp.sum(shifted if own is None else shifted * scale, axis=0)
        scatter = scatter + shifted.T @ shifted - sums[:, None] * sums[None, :] / mass
        return count, weights, origin + sums / mass, scatter
