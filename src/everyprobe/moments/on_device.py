"""Moments that are formed on an accelerator, through the array API.

The products are in float64, which neither TF32 nor autocast touches.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.moments.comoments import Dense, Moments, WeightSums, summed, sums_of
from everyprobe.rows import Batch, Block
from everyprobe.rows.device_arrays import OnDevice, double_precision
from everyprobe.rows.matrices import take

_JOINED_VALUES = 2**25
_PADDING = 256  # JAX compiles each operation once per shape, so few shapes are used


@dataclass(frozen=True)
class _Running:
    count: int
    weights: WeightSums | None
    mean: Any  # these two are on the device
    scatter: Any


class DeviceMoments:
    """Count, mean and scatter per block. They leave the device only when they are asked for."""

    def __init__(self, like: OnDevice) -> None:
        self.like = like.take(np.arange(1))  # a copy, so that the batch can be freed
        self._n_controls = 0
        self._blocks: dict[Block, _Running] = {}

    def add(self, features: OnDevice, batch: Batch) -> None:
        self._n_controls = batch.n_controls
        rest = batch.controls_and_factors if batch.n_controls else batch.factors
        step = _JOINED_VALUES // (features.shape[1] + rest.shape[1])
        for start in range(0, len(features), step):
            span = slice(start, start + step)
            rows = features.take(span).beside(take(rest, span)).array
            part = batch.take(span)
            with double_precision():
                for block, members in part.rows_by_block().items():
                    weights = None if part.weights is None else part.weights[members]
                    self._blocks[block] = self._continued(block, rows, members, weights)

    def on_host(self) -> dict[Block, Moments]:
        return {
            block: Dense(
                count=running.count,
                n_features=self.like.shape[1] + self._n_controls,
                mean=self.like.to_host(running.mean),
                scatter=self.like.to_host(running.scatter),
                n_controls=self._n_controls,
                weights=running.weights,
            )
            for block, running in self._blocks.items()
        }

    def _continued(
        self, block: Block, rows: Any, members: Ints, row_weights: Floats | None
    ) -> _Running:
        """The block's moments with these members of `rows`. The padding has a weight of 0."""
        xp, device = self.like.xp, self.like.device
        padding = (0, -len(members) % _PADDING)
        roots = np.ones(len(members)) if row_weights is None else np.sqrt(row_weights)
        scale = xp.asarray(np.pad(roots, padding)[:, None], device=device)
        taken = xp.take(rows, xp.asarray(np.pad(members, padding, "edge"), device=device), axis=0)
        before = self._blocks.get(block) or _Running(0, None, mean=taken[0, :], scatter=0)
        count = before.count + len(members)
        weights = summed(before.weights, sums_of(row_weights))
        mass = weights[0] if weights else count
        shifted = (taken - before.mean) * scale
        sums = xp.sum(shifted if row_weights is None else shifted * scale, axis=0)
        scatter = before.scatter + shifted.T @ shifted - sums[:, None] * sums[None, :] / mass
        return _Running(count, weights, before.mean + sums / mass, scatter)
