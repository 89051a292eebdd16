"""Second-order steps for smooth blocks: L-BFGS on all the rows, in the Fisher information's metric.

In a stack of smooth blocks, most changes of one block can nearly be undone by the next. Adam crawls
along these valleys, and stops short of the mixing.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, optimize

from everyprobe.core.types import AnyArray, Floats
from everyprobe.learn import relative
from everyprobe.learn.curves import PARTS, kind_of
from everyprobe.learn.descent import Arrays, State, take
from everyprobe.learn.flow_steps import loss_of
from everyprobe.learn.invertible import depth_of
from everyprobe.learn.runs import Run, Weights
from everyprobe.learn.training import Trainer

MOST_WEIGHTS = 4_000  # the information takes their square
_BATCH_ROWS, _MOST_BATCHES, _INFORMATION_BATCHES = 512, 256, 16
_DAMPING = 0.003  # added to the information's diagonal
_RELATIVE_DAMPING = 1e-5  # and so is this share of that diagonal
_MOST_SLOPE = 1e4  # of a row. A steeper one would swamp the information
_TOO_FAR = 1e3  # the loss of a trial step that overflows, from which the search steps back
_BY_SEGMENT = "log_scale"  # its information is diagonal: each segment's share of the rows


def n_weights(weights: Weights) -> int:
    return sum(array.size for name, array in weights.items() if name != _BY_SEGMENT)


@dataclass(frozen=True)
class Polish:
    """It leaves the sources' shapes alone, which the last block would trade for a warp of each."""

    CHECKS: ClassVar[int] = 1

    trainer: Trainer

    def validation_loss(self, weights: Weights) -> float:
        return loss_of(weights, self.trainer.validation)

    def advance(self, run: Run, seed: int, rates: Floats) -> tuple[State, float]:
        """As many iterations as there are rates. It chooses their lengths itself."""
        rows = self.trainer.rows
        order = np.random.default_rng(seed).permutation(len(rows["x"]))
        size = min(_BATCH_ROWS, len(order))
        count = min(len(order) // size, _MOST_BATCHES)
        batches = take(rows, order[: count * size].reshape(count, size))
        chart = _Chart(run.weights, batches)
        found = optimize.minimize(
            chart.loss_and_gradient,
            np.zeros(chart.size),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": len(rates), "maxcor": 20, "ftol": 0},
        )
        return (chart.weights_at(found.x), run.momentum, run.second_moment), float(found.fun)


class _Chart:
    """Coordinates around some weights, in which the information is near the identity."""

    def __init__(self, weights: Weights, batches: dict[str, AnyArray]) -> None:
        self._depth = depth = depth_of(weights)
        self._centre = relative.padded(weights)
        self._batches = jax.device_put(batches)
        free = {"maps": slice(depth + 1), **dict.fromkeys(PARTS[kind_of(weights)], slice(depth))}
        self._free = free | {name: slice(None) for name in ("skew", "lags") if name in weights}
        count = min(len(batches["x"]), _INFORMATION_BATCHES)
        slopes = np.vstack([self._row_slopes(take(batches, at)) for at in range(count)])
        slopes = slopes.clip(-_MOST_SLOPE, _MOST_SLOPE)
        information = (slopes.T @ slopes).astype(float) / len(slopes)
        information += np.diag(_DAMPING + _RELATIVE_DAMPING * information.diagonal())
        self._root = np.asfortranarray(linalg.cholesky(information))
        self._scale_unit = len(weights[_BY_SEGMENT]) ** 0.5
        self.size = len(information) + weights[_BY_SEGMENT].size

    def weights_at(self, point: Floats) -> Weights:
        return relative.unpadded(relative.moved(self._centre, self._steps(point)), self._depth)

    def loss_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        steps = self._steps(point)
        weights = relative.moved(self._centre, steps)
        loss, slopes = jax.device_get(_on_all_rows(weights, self._depth, self._batches))
        if not all(np.isfinite(each).all() for each in (loss, *slopes.values())):
            return _TOO_FAR, np.zeros_like(point)
        maps = weights["maps"][: self._depth + 1, :, :-1].astype(float)
        loss = float(loss) - np.linalg.slogdet(maps)[1].sum()
        # The gradient is relative to the moved maps, and the coordinates to those at the centre.
        moves = np.eye(maps.shape[1] + 1) - np.pad(steps["maps"], ((0, 0), (0, 1), (0, 0)))
        slopes["maps"] = slopes["maps"] @ np.linalg.inv(moves).swapaxes(1, 2)
        shared = np.concatenate([slopes[name][part].ravel() for name, part in self._free.items()])
        shared = linalg.solve_triangular(self._root, shared, trans="T", check_finite=False)
        return loss, -np.r_[shared, self._scale_unit * slopes[_BY_SEGMENT].ravel()]

    def _steps(self, point: Floats) -> Weights:
        shared, scales = np.split(point, [len(self._root)])
        left = linalg.solve_triangular(self._root, shared, check_finite=False)
        steps = {name: np.zeros_like(array) for name, array in self._centre.items()}
        steps[_BY_SEGMENT].flat[:] = self._scale_unit * scales
        for name, part in self._free.items():
            own, left = np.split(left, [steps[name][part].size])
            steps[name][part] = own.reshape(steps[name][part].shape)
        return steps

    def _row_slopes(self, batch: Arrays) -> AnyArray:
        slopes = jax.device_get(_by_row(self._centre, self._depth, batch))
        parts = [slopes[name][:, part] for name, part in self._free.items()]
        flat = np.hstack([part.reshape(len(part), -1) for part in parts])
        return np.asarray(np.nan_to_num(flat, posinf=0, neginf=0))


@jax.jit
def _on_all_rows(weights: Arrays, depth: int, batches: Arrays) -> Any:
    def of_batch(batch: Arrays) -> Any:
        slopes, trace = relative.gradient(weights, depth, batch)
        return trace.loss, slopes

    return jax.tree.map(lambda each: jnp.mean(each, axis=0), jax.lax.map(of_batch, batches))


@jax.jit
def _by_row(weights: Arrays, depth: int, batch: Arrays) -> Any:
    def of_row(row: Arrays) -> Arrays:
        slopes, _ = relative.gradient(weights, depth, take(row, None))
        return {name: slope for name, slope in slopes.items() if name != _BY_SEGMENT}

    return jax.vmap(of_row)(batch)
